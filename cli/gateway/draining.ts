import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { UserError } from "../terminal/errors.ts";
import { plural } from "../terminal/output.ts";
import type { AdminClient } from "./client.ts";

const RENEW_HOLD_MS = SECOND_MS;
const LONGEST_TURN_MS = 15 * MINUTE_MS;

/** A deploy restarts every object, and a model call that it cuts off cannot be made again. */
export function whileIdle<Result>(admin: AdminClient, work: () => Promise<Result>): Promise<Result> {
  return holdingNewTurns(admin, async () => {
    if (!(await drain(admin, LONGEST_TURN_MS))) throw new UserError("Turns are still in flight, so nothing was run.");
    return work();
  });
}

/** A drain sweep's hold lapses by itself, so it is renewed for as long as `work` takes. */
export async function holdingNewTurns<Result>(admin: AdminClient, work: () => Promise<Result>): Promise<Result> {
  const hold = () => admin.all("sweep", { sweep: "drain" });
  // A gateway with no tenant yet has no turn to hold, and its first question should not wait.
  if ((await hold()).length === 0) return work();
  const done = new AbortController();
  const renewing = (async () => {
    while (await sleep(RENEW_HOLD_MS, true, { signal: done.signal }).catch(() => false)) await hold().catch(() => {});
  })();
  const result = await work().finally(() => {
    done.abort();
    return renewing;
  });
  await admin.all("sweep", { sweep: "resume" });
  return result;
}

/** False if some turn outlasted the wait. */
export async function drain(admin: AdminClient, waitMs: number): Promise<boolean> {
  const endMs = Date.now() + waitMs;
  for (let first = true; Date.now() < endMs; first = false) {
    const busy = (await admin.all("sweep", { sweep: "drain" })).reduce((sum, swept) => sum + swept.busy, 0);
    if (busy === 0) return true;
    if (first) console.error(`Waiting up to ${waitMs / SECOND_MS} s for ${plural(busy, "turn")} in flight …`);
    await sleep(100);
  }
  return false;
}
