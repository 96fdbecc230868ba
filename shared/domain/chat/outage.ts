// What a turn does while its runtime turns it away without running it: wait and ask again, switch to the tenant's
// fallback, or give up. And when a runtime whose calls keep ending in doubt may be tried again.

import { MINUTE_MS, SECOND_MS } from "../util/limits.ts";
import { backoffMs, nextRetry } from "../util/retry.ts";
import type { RunFault, RunResult } from "./run.ts";

export const SWITCH_AFTER_MS = 10 * SECOND_MS;
const MAX_WAIT_MS = 20 * SECOND_MS;
const MOST_SERVER_ERRORS = 3;
const DOUBTS_BEFORE_A_HOLD = 3;

export type NotRun = Extract<RunResult, { kind: "deferred" | "rejected" }>;

/** A turn's attempts so far, none of which ran. */
export interface Outage {
  failures: number;
  /** Since when it has been asking the runtime that it is on. */
  sinceMs: number;
  deadlineMs: number;
  serverErrors: number;
  /** The runtime that it is not on has refused it for good. */
  isOtherOut: boolean;
}

export type OutageChange =
  { next: "retry" | "switch"; outage: Outage; waitMs: number } | { next: "give-up"; fault: RunFault };

export function startOutage(deadlineMs: number, nowMs: number): Outage {
  return { failures: 0, sinceMs: nowMs, deadlineMs, serverErrors: 0, isOtherOut: false };
}

/** With two runtimes that are both busy, the turn goes back and forth, so that it finds whichever recovers first. */
export function afterNotRun(before: Outage, result: NotRun, hasOther: boolean, nowMs: number): OutageChange {
  const serverErrors = before.serverErrors + Number(result.cause === "server-error");
  const lasting = result.kind === "rejected" ? result.cause : serverErrors >= MOST_SERVER_ERRORS ? "run-failed" : null;
  const retryAfterMs = result.kind === "deferred" ? result.retryAfterMs : undefined;
  const { state, waitMs } = nextRetry({ ...before, serverErrors }, { maxWaitMs: MAX_WAIT_MS, retryAfterMs }, nowMs);
  const switchAtMs = lasting ? nowMs : Math.max(nowMs, before.sinceMs + SWITCH_AFTER_MS);
  if (hasOther && !before.isOtherOut && switchAtMs <= nowMs + waitMs && switchAtMs < before.deadlineMs) {
    const outage = { ...state, sinceMs: switchAtMs, serverErrors: 0, isOtherOut: lasting !== null };
    return { next: "switch", outage, waitMs: switchAtMs - nowMs };
  }
  const leftMs = before.deadlineMs - nowMs;
  if (lasting || leftMs <= (retryAfterMs ?? 0)) return { next: "give-up", fault: lasting ?? "timed-out" };
  return { next: "retry", outage: state, waitMs: Math.min(waitMs, leftMs) };
}

/** The calls in a row that ended in doubt, for one tenant on one runtime. Each holds its worst case against the budget. */
export interface Doubts {
  count: number;
  lastAtMs: number;
  /** The turn that was last let through to try. */
  trial: number | null;
}

export function isHolding(doubts: Doubts | undefined): doubts is Doubts {
  return doubts !== undefined && doubts.count >= DOUBTS_BEFORE_A_HOLD;
}

/** Trials grow rarer, or a runtime that fails at once would still take every waiting turn. */
export function nextTrialAtMs({ count, lastAtMs }: Doubts): number {
  return lastAtMs + backoffMs(count - DOUBTS_BEFORE_A_HOLD, MINUTE_MS, 5 * SECOND_MS);
}
