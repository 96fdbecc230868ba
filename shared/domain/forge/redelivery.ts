import { DAY_MS, MINUTE_MS } from "../util/limits.ts";

/** GitHub keeps no more. */
const REACH_MS = 3 * DAY_MS;
/** A forge lists an attempt a while after it made it, and by its own clock. */
const OVERLAP_MS = 5 * MINUTE_MS;
const MAX_RESENDS = 3;
const MOST_REMEMBERED = 5000;
/** The same bytes would get the same answer. */
const FINAL_STATUSES = [413, 415];

export interface DeliveryAttempt {
  /** The same for every attempt at one delivery. */
  delivery: string;
  /** What the forge needs to send it again. */
  handle: string;
  /** Null if no answer came. */
  status: number | null;
  atMs: number;
}

/** How far one channel's log has been dealt with. */
export interface RedeliveryMark {
  /** What failed before the channel was first applied was never meant for us. */
  firstAtMs: number;
  sweptAtMs: number;
  resent: [delivery: string, times: number][];
  /** The token has been let read a repository's log, so a refusal now is a right that was lost. */
  hasRead?: true;
  /** Until then a run is at work on it, and no other starts. */
  leasedUntilMs?: number;
  /** A sweep that one run had no time to finish. It has dealt with the rooms up to `after`, by name. */
  cursor?: { startedAtMs: number; after: string; hasGaps: boolean };
}

export function firstMark(nowMs: number): RedeliveryMark {
  return { firstAtMs: nowMs, sweptAtMs: nowMs, resent: [] };
}

/** A log for each room takes calls for each room, which count against the token's rate. */
export function isDue(
  { sweptAtMs, leasedUntilMs = 0 }: RedeliveryMark,
  isChannelWide: boolean,
  nowMs: number,
): boolean {
  return nowMs >= leasedUntilMs && nowMs - sweptAtMs >= (isChannelWide ? 5 : 15) * MINUTE_MS;
}

export function lookBackToMs({ firstAtMs, sweptAtMs }: RedeliveryMark, nowMs: number): number {
  // Some logs keep whole seconds.
  return Math.max(firstAtMs - (firstAtMs % 1000), sweptAtMs - OVERLAP_MS, nowMs - REACH_MS);
}

/** One attempt for each delivery that never got through, oldest first, so that a cancellation still follows its job. */
export function missed(attempts: DeliveryAttempt[], { resent }: RedeliveryMark): DeliveryAttempt[] {
  const times = new Map(resent);
  const isSettled = ({ status }: DeliveryAttempt) =>
    status !== null && ((status >= 200 && status < 300) || FINAL_STATUSES.includes(status));
  const inOrder = attempts.toReversed().sort((a, b) => a.atMs - b.atMs);
  return [...Map.groupBy(inOrder, ({ delivery }) => delivery)].flatMap(([delivery, all]) =>
    all.some(isSettled) || (times.get(delivery) ?? 0) >= MAX_RESENDS ? [] : all.slice(0, 1),
  );
}

export function afterResending(mark: RedeliveryMark, delivery: string): RedeliveryMark {
  const times = new Map(mark.resent).get(delivery) ?? 0;
  const others = mark.resent.filter(([other]) => other !== delivery).slice(1 - MOST_REMEMBERED);
  return { ...mark, resent: [...others, [delivery, times + 1]] };
}
