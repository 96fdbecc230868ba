// Deletes retired members, and finds out whether their tokens still work.

import type { Env } from "../../durable-objects/env.ts";
import type { Page } from "../../shared/api/route.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import { eachPage, registry, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";
import { observe } from "./members.ts";
import { type ProvisioningRun, unanswered } from "./provisioning-run.ts";

const PROBE_MS = 10 * SECOND_MS;

/** Tries each token that may still work. Gives the entries that the runtime did not answer for. */
export async function probeRetiredTokens(env: Env, after: number): Promise<Page<number>> {
  const { items, next } = await registry(env).retiredTokensToProbe(after, TENANTS_A_PAGE);
  const unanswered = await mapConcurrently(items, TENANTS_AT_ONCE, async ({ id, member, token }) => {
    const observation = await withTimeout(PROBE_MS, (signal) => observe({ member, token }, signal));
    await registry(env).recordProbe(id, observation);
    return observation.kind === "unreachable" ? [id] : [];
  });
  return { items: unanswered.flat(), next };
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
      for (const { id, member, why, deletedAtMs } of retiredTokens) {
        const operator = member.provenance === "created" && deletedAtMs === null && run.operatorAt(member.url);
        if (!operator) continue;
        if (why === "replaced" && !isLeaving && (await tenantObject(env, config.name).hasTurnsOfAnotherMember()))
          inUse++;
        else if (await operator.remove(member.userId)) await registry(env).recordDeletion(id);
        else throw unanswered("delete a member that is no longer used");
      }
    },
  );
  return inUse;
}
