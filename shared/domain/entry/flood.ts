// What keeps one person's flood from becoming everybody's: who may pass it in a lane, and which replies to it are left
// out because the room has just been told the same.

import type { Address } from "../chat/message.ts";
import { type Limits, SECOND_MS } from "../util/limits.ts";
import type { OpenEntry } from "./entry.ts";

/** So many open messages from one person are a flood. */
export const FLOOD = 5;
/** A pause as long as this ends a run, so that whoever asks again later is told again. */
const PAUSE_MS = 10 * SECOND_MS;

/** The replies to messages that one person sent in one place, with no pause between them. */
export interface NoticeRun {
  /** A message that was admitted before this belongs to the run. */
  untilMs: number;
  lastEntry: number;
  /** How often each reply was due. */
  times: Readonly<Record<string, number>>;
  leftOutAtMs?: number;
}

/** Goes by when a message was admitted, so that a slow queue does not break a run up. */
export function extendRun(
  before: NoticeRun | undefined,
  { id, admittedAtMs }: OpenEntry,
  reply: string,
  nowMs: number,
): NoticeRun {
  const run: NoticeRun =
    before && admittedAtMs < before.untilMs ? before : { untilMs: nowMs + PAUSE_MS, lastEntry: id, times: {} };
  return {
    ...run,
    untilMs: Math.max(run.untilMs, admittedAtMs + PAUSE_MS),
    lastEntry: Math.max(run.lastEntry, id),
    times: { ...run.times, [reply]: (run.times[reply] ?? 0) + 1 },
  };
}

/** The speakers who have at least `least` of these entries. */
export function floodersAmong(entries: OpenEntry[], least = FLOOD): Set<string> {
  const counts = new Map<string, number>();
  for (const { speaker } of entries) if (speaker !== null) counts.set(speaker, (counts.get(speaker) ?? 0) + 1);
  return new Set([...counts].flatMap(([speaker, count]) => (count >= least ? [speaker] : [])));
}

/**
 * Null unless somebody else floods the lane, and this speaker does not. A bystander may enter a full lane, up to twice
 * its limit, and goes ahead unless that would pass a message of their own.
 */
export function asBystander(lane: OpenEntry[], speaker: string, limits: Limits): { goesAhead: boolean } | null {
  const flooders = floodersAmong(lane, Math.min(FLOOD, limits.open_per_lane));
  if (flooders.size === 0 || flooders.has(speaker) || lane.length >= 2 * limits.open_per_lane) return null;
  const own = lane.filter((entry) => entry.speaker === speaker);
  return { goesAhead: own.every(({ goesAhead, schedule }) => goesAhead || schedule.state !== "behind") };
}

/** Whether it was written in the room itself, and is answered in a new thread under it. */
export function startsThread({ thread, replyTo }: Address): boolean {
  return thread !== null && thread === replyTo;
}
