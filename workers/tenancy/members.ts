// Mints, adopts, confines, measures and deletes the account that a runtime gives a tenant: its member.

import { randomUUID } from "node:crypto";
import type { Env } from "../../durable-objects/env.ts";
import type { Page } from "../../shared/api/route.ts";
import { memberOf } from "../../shared/config/tenant-config.ts";
import {
  backTo,
  doubtfulMint,
  isSameMember,
  MEMBER_LIFETIME_MS,
  type Member,
  mayServeElsewhere,
  noting,
  retiredTokenOf,
} from "../../shared/domain/tenancy/lifecycle.ts";
import {
  type Attestation,
  assess,
  changesFor,
  type MemberId,
  type Observation,
  type Policy,
  type Recording,
} from "../../shared/domain/tenancy/member.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import type { HeldMember } from "../../shared/protocol/provisioning.ts";
import { storedMembership } from "../../shared/runtimes/index.ts";
import type { Bearer, Listed } from "../../shared/runtimes/membership.ts";
import { eachPage, registry, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";
import { Overtaken, type ProvisioningRun, Stopped, Throttled, unanswered } from "./provisioning-run.ts";

export const MEASURING_MS = 10 * SECOND_MS;

type Seen = Extract<Observation, { kind: "seen" }>;

export function observe({ member, token }: HeldMember, signal: AbortSignal): Promise<Observation> {
  return storedMembership.observe({ url: member.url, credential: token }, signal);
}

export function seen(observation: Observation): Seen {
  if (observation.kind === "seen") return observation;
  const { kind, problem, fix } = observation;
  throw new Stopped(kind === "unreachable" ? kind : "refused", "chat.credential", problem, fix);
}

export async function acceptedOperator(run: ProvisioningRun, url: string, purpose: string) {
  const operator = run.needOperatorAt(url, purpose);
  const accepted = await operator.isAccepted();
  if (accepted === null) throw unanswered("say whether the operator's token is good");
  if (accepted) return { operator, ...accepted };
  throw new Stopped(
    "refused",
    "",
    "IronClaw does not accept IRONCLAW_OPERATOR_TOKEN as its operator's.",
    "Set it to the token that the server was started with.",
  );
}

/** The ids are the runtime's own word for the token, and never the operator's. */
export async function adopt(run: ProvisioningRun, url: string, token: string): Promise<HeldMember> {
  const { member: id } = seen(await storedMembership.observe({ url, credential: token }, run.signal));
  const { serving } = run.members;
  if (serving?.token === token && isSameMember(serving.member, id))
    return { member: { ...serving.member, url }, token };
  // It only sharpens the expiry, so a rate limit does not hold the tenant up.
  const listed = await run
    .operatorAt(url)
    ?.find(id.userId)
    .catch(() => null);
  const createdAtMs = typeof listed === "object" ? listed?.createdAtMs : undefined;
  const expiresAtMs = (createdAtMs ?? Date.now()) + MEMBER_LIFETIME_MS;
  return {
    member: { ...id, url, provenance: "adopted", expiresAtMs, isExpiryKnown: createdAtMs !== undefined },
    token,
  };
}

/** A mint cannot be repeated safely, so the name that it asks for is saved first, and its reply at once. */
export async function mint(run: ProvisioningRun, url: string): Promise<HeldMember> {
  const { operator, runtimeTenant } = await acceptedOperator(run, url, "create the tenant's IronClaw account");
  const fresh = { name: `tollgate-${run.config.name}-${randomUUID().slice(0, 8)}`, asked: 0, saved: 0 };
  const before = run.lifecycle.mint ?? fresh;
  const { name, asked, saved } = before;
  const intent = { ...before, url, asked: asked + 1 };
  run.lifecycle = { ...run.lifecycle, mint: intent };
  await run.save();
  const made = await operator.mint(name).catch((error) => {
    // Nothing was minted, so there is no orphan to look for.
    if (error instanceof Throttled) run.lifecycle = { ...run.lifecycle, mint: { ...intent, asked } };
    throw error;
  });
  if (!made) throw unanswered("create an account");

  const held = { member: created(url, runtimeTenant, made), token: made.token };
  run.members = { ...run.members, candidate: held };
  run.lifecycle = { ...run.lifecycle, member: held.member, mint: { ...intent, saved: saved + 1 } };
  try {
    await run.save();
  } catch (error) {
    // This is the only copy of the token, and the run that got in between may be the tenant's last.
    const retired = retiredTokenOf(run.config.name, held.member, "orphaned", Date.now());
    if (error instanceof Overtaken) await registry(run.env).addRetiredToken({ retired, token: held.token });
    throw error;
  }
  return held;
}

/**
 * Nobody should have seen an orphan's token, but it works, so it is retired. The save comes after the listing: it
 * fails if another run has kept one of those members meanwhile, and stops any that was about to.
 */
export async function retireOrphans(run: ProvisioningRun): Promise<void> {
  const intent = doubtfulMint(run.lifecycle);
  if (!intent) return;
  const { operator, runtimeTenant } = await acceptedOperator(
    run,
    intent.url,
    "look for an account whose token was lost",
  );
  const found = await operator.named(intent.name);
  if (!found) throw unanswered("list its accounts");
  const held = Object.values(run.members).map((each) => each?.member.userId);
  for (const orphan of found.filter(({ userId }) => !held.includes(userId)))
    run.retire(created(intent.url, runtimeTenant, orphan), null, "orphaned");
  run.lifecycle = { ...run.lifecycle, mint: { ...intent, isRestored: undefined } };
  await run.save();
}

/** Gives what the member's settings are afterwards. Only that is believed. */
export async function confine(run: ProvisioningRun, held: HeldMember, policy: Policy): Promise<Seen> {
  const before = seen(await observe(held, run.signal));
  const assessed = assess(policy, before.catalogue);
  if (assessed.verdict === "verified") return before;
  if (assessed.verdict === "unverifiable") throw new Hopeless(assessed.problem, assessed.fix);
  run.lifecycle = noting(run.lifecycle, "found_drifted", Date.now());
  for (const change of changesFor(policy, before.catalogue)) {
    const result = await storedMembership.change({ url: held.member.url, credential: held.token }, change, run.signal);
    if (result === "throttled") throw new Throttled();
    if (result === "failed") throw unanswered("take a change to the account's settings");
    if (result === "ignored")
      throw needsNewMember(run, held, change.kind === "tool" ? change.id : "Automatic approval");
  }
  return seen(await observe(held, run.signal));
}

/** No run will ever get this member confined. */
export class Hopeless extends Stopped {
  constructor(problem: string, fix: string) {
    super("refused", "chat.credential", problem, fix);
  }
}

/** Undoes the one thing that a run can have created. A member that was adopted is left exactly as it is. */
export function compensate(run: ProvisioningRun): void {
  const { candidate, serving } = run.members;
  if (candidate?.member.provenance !== "created") return;
  run.retire(candidate.member, candidate.token, "compensated");
  run.members = { serving, candidate: null };
  const rewound = { ...backTo(run.lifecycle, "member_minted"), member: serving?.member ?? null };
  run.lifecycle = noting(rewound, "compensated", Date.now());
}

function needsNewMember(run: ProvisioningRun, { member }: HeldMember, setting: string): Hopeless {
  const fix =
    member.provenance === "created"
      ? `Run \`tollgate rotate member ${run.config.name}\`.`
      : "Give the tenant another IronClaw account's token, or leave `credential` out to have one created.";
  return new Hopeless(
    `${setting} was switched back on, and IronClaw will not switch it off again. The tenant needs a new IronClaw account.`,
    fix,
  );
}

function created(url: string, runtimeTenant: MemberId["runtimeTenant"], { userId, createdAtMs }: Listed): Member {
  return {
    url,
    runtimeTenant,
    userId,
    provenance: "created",
    expiresAtMs: createdAtMs + MEMBER_LIFETIME_MS,
    isExpiryKnown: true,
  };
}

export function measure(member: Bearer, waitMs = MEASURING_MS): Promise<Observation> {
  return withTimeout(Math.min(waitMs, MEASURING_MS), (signal) => storedMembership.observe(member, signal));
}

/** Null if the runtime did not answer. */
export async function attestMember(
  env: Env,
  tenant: string,
  member: Bearer,
  recording: Recording,
): Promise<Attestation | null> {
  return tenantObject(env, tenant).attest(memberOf(member.url, member.credential), await measure(member), recording);
}

export async function attestTenant(
  env: Env,
  tenant: string,
  recording: Recording,
): Promise<Attestation | "no-member" | "unreachable"> {
  const member = await tenantObject(env, tenant).member();
  return member ? ((await attestMember(env, tenant, member, recording)) ?? "unreachable") : "no-member";
}

/** Tries each token that may still work. Gives the entries that the runtime did not answer for. */
export async function probeRetiredTokens(env: Env, after: number): Promise<Page<number>> {
  const { items, next } = await registry(env).retiredTokensToProbe(after, TENANTS_A_PAGE);
  const silent = await mapConcurrently(items, TENANTS_AT_ONCE, async ({ id, member, token }) => {
    const observation = await measure({ url: member.url, credential: token });
    await registry(env).recordProbe(id, observation);
    return observation.kind === "unreachable" ? [id] : [];
  });
  return { items: silent.flat(), next };
}

/**
 * Deletes the retired members that Tollgate created, where this run has the operator's token. Gives how many must
 * wait for a turn that is under way.
 */
export async function deleteRetired(run: ProvisioningRun): Promise<number> {
  const { env, config, lifecycle } = run;
  const isLeaving = lifecycle.departed > 0;
  let inUse = 0;
  await eachPage(
    (after) => registry(env).retiredTokens(after, TENANTS_A_PAGE, config.name),
    async (retiredTokens) => {
      for (const retired of retiredTokens) {
        if (!isLeaving && mayServeElsewhere(lifecycle, retired)) continue;
        const { id, member, why, deletedAtMs } = retired;
        const operator = member.provenance === "created" && deletedAtMs === null && run.operatorAt(member.url);
        if (!operator) continue;
        if (why === "replaced" && !isLeaving && (await tenantObject(env, config.name).hasTurnsOfAnotherMember()))
          inUse++;
        else if (await operator.remove(member.userId)) await registry(env).recordDeletion(id);
        else throw unanswered("delete an account that is no longer used");
      }
    },
  );
  return inUse;
}
