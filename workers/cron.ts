import type { Env } from "../durable-objects/env.ts";
import { MINUTE_MS } from "../shared/domain/limits.ts";
import { logError } from "../shared/log.ts";
import { mapConcurrently } from "../shared/timing.ts";
import { activate } from "./activation.ts";
import { askLookout, sendAlarms } from "./alarms.ts";
import { attestMember } from "./attesting.ts";
import { startPulse } from "./heartbeat.ts";
import { eachPage, registry, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject, twice } from "./objects.ts";
import { redeliverMissed } from "./redelivery.ts";

/** Waking every tenant every minute would be most of an idle tenant's bill. */
const MINUTES_A_ROUND = 15;
const ROUNDS_A_COMPACTION = 4;
const MINUTES_A_HEARTBEAT = 5;

/** Alarms go out even if the watchdog fails. The heartbeat does not. */
export async function everyMinute(env: Env, scheduledTimeMs: number): Promise<void> {
  const minute = Math.floor(scheduledTimeMs / MINUTE_MS);
  await watchdog(env, minute).finally(() => sendAlarms(env));
  if (minute % MINUTES_A_HEARTBEAT === 0) await startPulse(env);
}

/** Finishes what nothing else would: dropped alarms, configuration that was never pushed, and missed deliveries. */
async function watchdog(env: Env, minute: number): Promise<void> {
  const share = { index: minute % MINUTES_A_ROUND, of: MINUTES_A_ROUND };
  const compacting = Math.floor(minute / MINUTES_A_ROUND) % ROUNDS_A_COMPACTION === 0;
  const watch = async (tenant: string) => {
    const failed = (error: unknown) => logError("watch-failed", error, { tenant });
    try {
      const seen = await twice(() => tenantObject(env, tenant).watch(compacting));
      if (seen?.member) await attestMember(env, tenant, seen.member, "renew").catch(failed);
      return seen ? [{ tenant, inspection: seen.inspection }] : [];
    } catch (error) {
      failed(error);
      return [{ tenant, inspection: null }];
    }
  };

  await eachPage(
    (after) => registry(env).tenantNames(after, TENANTS_A_PAGE, share),
    async (tenants) => askLookout(env, "record", (await mapConcurrently(tenants, TENANTS_AT_ONCE, watch)).flat()),
  );
  await eachPage(
    (after) => registry(env).unfinished(after, TENANTS_A_PAGE, share),
    (dossiers) => activate(env, dossiers),
  );
  if (compacting && share.index === 0) await registry(env).destroyExpiredTokens();
  if (share.index === 0) await askLookout(env, "tidy");
  await redeliverMissed(env, "due");
}
