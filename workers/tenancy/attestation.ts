// Reads a member's settings from its runtime, for the Tenant object to judge.

import type { Env } from "../../durable-objects/env.ts";
import { memberOf } from "../../shared/config/tenant-config.ts";
import type { Attestation, Observation, Recording } from "../../shared/domain/tenancy/member.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { withTimeout } from "../../shared/platform/timing.ts";
import { storedMembership } from "../../shared/runtimes/index.ts";
import type { Bearer } from "../../shared/runtimes/membership.ts";
import { tenantObject } from "../objects.ts";

export const MEASURING_MS = 10 * SECOND_MS;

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
