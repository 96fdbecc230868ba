import { assess, type Catalogue, catalogueDigest, type Policy } from "./confinement.ts";
import { MINUTE_MS } from "./limits.ts";

/** The cron trigger measures every 15 minutes, so two misses in a row cost nothing. */
const FRESH_MS = 50 * MINUTE_MS;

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
        problem: "The member's catalogue of tools is not the one that was certified.",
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
