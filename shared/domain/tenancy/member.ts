// A member is a tenant's own account on a runtime such as IronClaw. This file says how it must be confined, and judges
// whether it still is.

import { digest } from "../util/digest.ts";
import { MINUTE_MS } from "../util/limits.ts";
import type { CapabilityProfile } from "./capabilities.ts";

/** A catalogue that does not list the way out cannot show that it is shut. */
const WITNESS = "builtin.http";
/** Listed only by a server that was started with its sandbox. */
const SANDBOX = "builtin.shell";
/** These could add tools, actors or destinations while the rest are still being switched off. */
const CHANGES_AUTHORITY =
  /^builtin\.(admin_configuration_replace|extension_(?!search)|ironhub_install|skill_(?!list)|spawn_subagent|notification_channels_set|trace_commons\.(account_login_link|onboard|profile_token))/;

/** The cron trigger measures every 15 minutes, so two misses in a row cost nothing. */
const FRESH_MS = 50 * MINUTE_MS;

interface Tool {
  id: string;
  state: string;
  isLocked: boolean;
}

/** What a member's settings list. The model has a few capabilities that are not in it. */
interface Catalogue {
  tools: Tool[];
  /** Null if the row is missing. */
  approvesAll: boolean | null;
}

export interface Policy {
  allowed: string[];
  digest: string;
}

export type Change = { kind: "approval-off" } | { kind: "tool"; id: string; state: "disabled" | "always_allow" };

type Assessment =
  | { verdict: "verified" }
  | { verdict: "drifted"; problem: string }
  /** No write can mend it. */
  | { verdict: "unverifiable"; problem: string; fix: string };

/** Who a token belongs to, by the runtime's own word. */
export interface MemberId {
  runtimeTenant: string;
  userId: string;
}

export type Unseen = { kind: "rejected" | "unsealed" | "unreachable"; problem: string; fix: string };

export type Observation = { kind: "seen"; member: MemberId; catalogue: Catalogue } | Unseen;

/** The catalogue that confinement left, under the policy of that time. */
export interface Certificate {
  policy: string;
  catalogue: string;
}

/** What the latest measurement of a member found. `of` is a digest of the member that was measured. */
export type Attestation = { of: string; atMs: number } & (
  | ({ verdict: "verified" } & Certificate)
  | { verdict: "drifted" | "unverifiable" | "rejected" | "unsealed"; problem: string; fix: string }
);

/** What to do with a measurement: keep it, keep it only if it is news, or keep nothing. */
export type Recording = "renew" | "if-changed" | "look";

export interface Expected {
  of: string;
  policy: Policy;
  certificate: Certificate | null;
  /** How an operator confines this member again. */
  command: string;
}

/**
 * Records reach a model in its request, so a service needs no tool to read them. No tool only reads the network, only
 * reads files or only listens either, so `read-only` egress, writes and outreach open none. The sandbox reaches the
 * network, so it needs both its own grant and egress.
 */
export function policyFor({ runtime_tools, egress }: CapabilityProfile): Policy {
  return runtime_tools === "sandbox" && egress !== "none" ? allowing([SANDBOX]) : NO_TOOLS;
}

export const NO_TOOLS = allowing([]);

function allowing(allowed: string[]): Policy {
  return { allowed, digest: digest(allowed, WITNESS, "approval off") };
}

export function catalogueDigest({ tools, approvesAll }: Catalogue): string {
  return digest(tools.map(({ id, state, isLocked }) => `${id} ${state} ${isLocked}`).sort(), approvesAll);
}

/** The writes that would bring it within the policy, in the order in which to make them. */
export function changesFor({ allowed }: Policy, { tools, approvesAll }: Catalogue): Change[] {
  const changes = tools.flatMap(({ id, state, isLocked }) => {
    // A tool that asks would leave its turn waiting on a gate that nobody sees.
    const wanted = allowed.includes(id) ? ("always_allow" as const) : ("disabled" as const);
    // One that is on only by automatic approval would start asking when that goes off.
    const isSettled = state === wanted && !(approvesAll && wanted === "always_allow");
    return isLocked || isSettled ? [] : [{ kind: "tool" as const, id, state: wanted }];
  });
  const rank = ({ id, state }: (typeof changes)[number]) =>
    state !== "disabled" ? 2 : CHANGES_AUTHORITY.test(id) ? 0 : 1;
  return [...(approvesAll ? [{ kind: "approval-off" } as const] : []), ...changes.sort((a, b) => rank(a) - rank(b))];
}

export function assess(policy: Policy, catalogue: Catalogue): Assessment {
  const { tools, approvesAll } = catalogue;
  const unverifiable = (problem: string, fix = "Use a version of IronClaw whose settings are as in 1.4.") =>
    ({ verdict: "unverifiable", problem, fix }) as const;
  const has = (id: string) => tools.some((tool) => tool.id === id);
  if (!has(WITNESS))
    return unverifiable(`The IronClaw account's tools do not list ${WITNESS}, so it cannot be shown to be off.`);
  if (approvesAll === null)
    return unverifiable("The IronClaw account's settings do not say whether tools are approved automatically.");
  if (!policy.allowed.every(has))
    return unverifiable(
      "The service asks for a sandbox, and this IronClaw has none.",
      'Start IronClaw with its sandboxed profile, or set runtime_tools to "none".',
    );
  const stuck = tools.find(
    ({ id, state, isLocked }) => isLocked && (id === WITNESS ? state !== "disabled" : state === "always_allow"),
  );
  if (stuck) return unverifiable(`The tool ${stuck.id} is locked, and is not off.`);

  const changes = changesFor(policy, catalogue).map((change) =>
    change.kind === "tool" ? change.id : "automatic approval",
  );
  if (changes.length === 0) return { verdict: "verified" };
  const more = changes.length > 3 ? ` and ${changes.length - 3} more` : "";
  return {
    verdict: "drifted",
    problem: `The IronClaw account's settings are outside its policy: ${changes.slice(0, 3).join(", ")}${more}.`,
  };
}

/** Null if nothing was learnt. */
export function attest(observation: Observation, expected: Expected, atMs: number): Attestation | null {
  const { of, policy, certificate, command } = expected;
  if (observation.kind === "unreachable") return null;
  if (observation.kind !== "seen")
    return { of, atMs, verdict: observation.kind, problem: observation.problem, fix: observation.fix };
  const fix = `Run \`${command}\`.`;
  const assessed = assess(policy, observation.catalogue);
  if (assessed.verdict !== "verified") return { of, atMs, fix, ...assessed };
  const found = { policy: policy.digest, catalogue: catalogueDigest(observation.catalogue) };
  return isSameCertificate(found, certificate)
    ? { of, atMs, verdict: "verified", ...found }
    : {
        of,
        atMs,
        verdict: "drifted",
        problem: "The IronClaw account's catalogue of tools is not the one that was certified.",
        fix,
      };
}

export function vouchesFor(
  attestation: Attestation | null,
  { of, policy, certificate }: Expected,
  nowMs: number,
): attestation is Extract<Attestation, { verdict: "verified" }> {
  return (
    attestation?.verdict === "verified" &&
    attestation.of === of &&
    attestation.policy === policy.digest &&
    isSameCertificate(attestation, certificate) &&
    Math.abs(nowMs - attestation.atMs) < FRESH_MS
  );
}

function isSameCertificate(one: Certificate, other: Certificate | null): boolean {
  return one.policy === other?.policy && one.catalogue === other.catalogue;
}
