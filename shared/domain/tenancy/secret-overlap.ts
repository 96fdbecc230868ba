import { DAY_MS, HOUR_MS } from "../util/limits.ts";

export const USUAL_OVERLAP_MS = HOUR_MS;
export const LONGEST_OVERLAP_MS = 7 * DAY_MS;
/** A slip may be put right, more than once, before the sender has changed at all. */
const MOST_FORMER = 4;

/** A replaced secret that is still taken as proof, since its sender changes at another moment than we do. */
interface FormerSecret {
  secret: string;
  untilMs: number;
}

export interface Overlapping {
  former?: FormerSecret[];
}

export function stillGood({ former = [] }: Overlapping, nowMs: number): string[] {
  return former.filter(({ untilMs }) => nowMs < untilMs).map(({ secret }) => secret);
}

/** No earlier overlap outlasts the new one, so replacing a secret with no overlap leaves only the new value. */
export function afterReplacing(
  secret: string,
  { former = [] }: Overlapping,
  overlapMs: number,
  nowMs: number,
): FormerSecret[] {
  const endMs = nowMs + overlapMs;
  return [...former, { secret, untilMs: endMs }]
    .map((each) => ({ ...each, untilMs: Math.min(each.untilMs, endMs) }))
    .filter(({ untilMs }) => nowMs < untilMs)
    .slice(-MOST_FORMER);
}
