import { LEASE_MS, MINUTE_MS } from "./limits.ts";

/** Who moves an open entry next. Every state but `behind` has a time at which the alarm steps in. */
export type Schedule =
  /** An earlier entry of its lane is open, and wakes it on settling. */
  | { state: "behind" }
  | { state: "waiting"; dueAtMs: number }
  /** A queue message was sent. It may be lost, so another follows at `dueAtMs`. */
  | { state: "woken"; dueAtMs: number; wakes: number }
  /** A step is carrying out the entry's task. A dead step says nothing, so only expiry reveals it. */
  | { state: "leased"; dueAtMs: number };

/**
 * The queue seldom loses a message, so it is given as long as a step, and one alarm serves for both.
 * Repeats slow down, so that a backlog in the queue does not feed itself.
 */
export function woken(schedule: Schedule, nowMs: number): Schedule {
  const wakes = schedule.state === "woken" ? schedule.wakes + 1 : 0;
  return { state: "woken", wakes, dueAtMs: nowMs + (wakes === 0 ? LEASE_MS : MINUTE_MS) };
}

export function leased(nowMs: number): Schedule {
  return { state: "leased", dueAtMs: nowMs + LEASE_MS };
}

export function dueAt(schedule: Schedule): number | null {
  return schedule.state === "behind" ? null : schedule.dueAtMs;
}
