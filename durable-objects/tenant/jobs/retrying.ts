import type { Asked } from "../../../shared/channels/forge/forge.ts";
import { backoffMs, MINUTE_MS } from "../../../shared/domain/limits.ts";

/** How long to leave a forge alone: as long as it asks, or else longer after each failure. */
export function retryWaitMs(asked: Asked<unknown>, failures: number): number {
  return (asked.kind === "deferred" && asked.retryAfterMs) || backoffMs(failures, 5 * MINUTE_MS);
}
