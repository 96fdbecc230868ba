// Counting failures, backing off and giving up, for everything that is tried again.

export interface RetryPolicy {
  /** The first repeat is quick by default, since most faults are brief. */
  firstWaitMs?: number;
  maxWaitMs: number;
  /** The wait that the other side asked for, which replaces ours. */
  retryAfterMs?: number;
  giveUpAtMs?: number;
}

export function backoffMs(failures: number, maxWaitMs: number, firstWaitMs = 250): number {
  return Math.min(maxWaitMs, firstWaitMs * 2 ** failures);
}

/** The state with one more failure counted, and the wait before the next attempt. */
export function nextRetry<State extends { failures: number }>(
  state: State,
  { firstWaitMs, maxWaitMs, retryAfterMs, giveUpAtMs = Number.POSITIVE_INFINITY }: RetryPolicy,
  nowMs: number,
): { state: State; waitMs: number; givesUp: boolean } {
  const waitMs = retryAfterMs ?? backoffMs(state.failures, maxWaitMs, firstWaitMs);
  return { state: { ...state, failures: state.failures + 1 }, waitMs, givesUp: nowMs >= giveUpAtMs };
}
