import { SECOND_MS } from "./limits.ts";

/** Starts, counted by the second and in order. Some are promised for the future. */
export type Pace = [second: number, starts: number][];

/** Starts are only known to the second, so the window is a second longer than a minute. */
const WINDOW_SECONDS = 61;

/** Gives the next turn its own start time, so that turns which must wait do not all wake together. */
export function bookStart(pace: Readonly<Pace>, perMinute: number, nowMs: number): { pace: Pace; startAtMs: number } {
  const now = Math.floor(nowMs / SECOND_MS);
  const recent = pace.filter(([second]) => second > now - WINDOW_SECONDS);
  const last = recent.at(-1);
  let counted = 0;
  // Only the latest `perMinute` starts can hold a turn back, so a long backlog is not kept here.
  const oldest = recent.findLastIndex(([, starts]) => {
    counted += starts;
    return counted >= perMinute;
  });
  const kept = recent.slice(Math.max(0, oldest));
  const start = Math.max(now, last?.[0] ?? now, (recent[oldest]?.[0] ?? -WINDOW_SECONDS) + WINDOW_SECONDS);
  const booked: Pace = last?.[0] === start ? kept.with(-1, [start, last[1] + 1]) : [...kept, [start, 1]];
  return { pace: booked, startAtMs: Math.max(nowMs, start * SECOND_MS) };
}
