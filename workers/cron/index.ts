// What runs every minute: the watchdog, the alerts and the heartbeat.

import type { Env } from "../../durable-objects/env.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { exchange } from "../../shared/platform/http.ts";
import { log, logError } from "../../shared/platform/log.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import type { Heartbeat } from "../../shared/protocol/tasks.ts";
import { eachPage, registry, retryOnce, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";
import { activate } from "../tenancy/activation.ts";
import { attestMember } from "../tenancy/members.ts";
import { askAlertStore, sendAlerts } from "./alerts.ts";
import { redeliverMissed } from "./redelivery.ts";

/** Waking every tenant every minute would be most of an idle tenant's bill. */
const MINUTES_A_ROUND = 15;
const ROUNDS_A_COMPACTION = 4;
const MINUTES_A_HEARTBEAT = 5;
const CALL_MS = 10 * SECOND_MS;
/** A queue that is slower than this is not doing its work. */
const LATEST_MS = 2 * MINUTE_MS;

/** Alerts go out even if the watchdog fails. The heartbeat does not. */
export async function everyMinute(env: Env, scheduledTimeMs: number): Promise<void> {
  const minute = Math.floor(scheduledTimeMs / MINUTE_MS);
  await watchdog(env, minute).finally(() => sendAlerts(env));
  if (minute % MINUTES_A_HEARTBEAT === 0) await startHeartbeat(env);
}

/** Finishes what nothing else would: dropped alarms, configuration that was never pushed, and missed webhooks. */
async function watchdog(env: Env, minute: number): Promise<void> {
  const share = { index: minute % MINUTES_A_ROUND, of: MINUTES_A_ROUND };
  const compacting = Math.floor(minute / MINUTES_A_ROUND) % ROUNDS_A_COMPACTION === 0;
  const watch = async (tenant: string) => {
    const failed = (error: unknown) => logError("watch-failed", error, { tenant });
    try {
      const seen = await retryOnce(() => tenantObject(env, tenant).watch(compacting));
      if (seen?.member) await attestMember(env, tenant, seen.member, "renew").catch(failed);
      return seen ? [{ tenant, inspection: seen.inspection }] : [];
    } catch (error) {
      failed(error);
      return [{ tenant, inspection: null }];
    }
  };

  await eachPage(
    (after) => registry(env).tenantNames(after, TENANTS_A_PAGE, share),
    async (tenants) => askAlertStore(env, "record", (await mapConcurrently(tenants, TENANTS_AT_ONCE, watch)).flat()),
  );
  await eachPage(
    (after) => registry(env).unfinished(after, TENANTS_A_PAGE, share),
    (states) => activate(env, states),
  );
  if (compacting && share.index === 0) await registry(env).destroyExpiredTokens();
  if (share.index === 0) await askAlertStore(env, "tidy");
  await redeliverMissed(env, "due");
}

/** The heartbeat goes through the queue, as all work does, so that a dead consumer stops it too. */
async function startHeartbeat(env: Env): Promise<void> {
  if (await askAlertStore(env, "heartbeatUrl")) await env.STEPS.sendBatch([{ body: { pulseAtMs: Date.now() } }]);
}

export async function beat(env: Env, { pulseAtMs }: Heartbeat): Promise<void> {
  const url = Date.now() - pulseAtMs <= LATEST_MS && (await askAlertStore(env, "heartbeatUrl"));
  if (!url) return;
  const answer = await withTimeout(CALL_MS, (signal) => exchange(url, { signal }));
  if (!answer || answer.status >= 300) log("heartbeat-refused", { status: answer?.status ?? null });
}
