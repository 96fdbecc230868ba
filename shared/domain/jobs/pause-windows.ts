import { DAY_MS, MINUTE_MS } from "../util/limits.ts";
import { isoDate, wallClockMs } from "../util/time.ts";

export const WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"] as const;
const MINUTES_A_DAY = DAY_MS / MINUTE_MS;

export interface PauseWindow {
  scope: string;
  /** Minutes after midnight. The start is inside the window and the end is not. */
  from: number;
  to: number;
  tz: string;
  /** These three are about the day on which the window starts. */
  days?: (typeof WEEKDAYS)[number][];
  dateFrom?: string;
  dateTo?: string;
}

/** The latest end among the windows that are open now, or null if none is. */
export function pausedUntilMs(windows: PauseWindow[], nowMs: number): number | null {
  const ends = windows.filter((window) => isOpen(window, nowMs)).map((window) => endMs(window, nowMs));
  return ends.length > 0 ? Math.max(...ends) : null;
}

function isOpen({ from, to, tz, days, dateFrom, dateTo }: PauseWindow, atMs: number): boolean {
  const startMs = lastAt(from, wallClockMs(atMs, tz));
  const date = isoDate(startMs);
  return (
    wallClockMs(atMs, tz) < startMs + ((to - from + MINUTES_A_DAY) % MINUTES_A_DAY) * MINUTE_MS &&
    (days?.some((day) => day === WEEKDAYS[new Date(startMs).getUTCDay()]) ?? true) &&
    date >= (dateFrom ?? date) &&
    date <= (dateTo ?? date)
  );
}

function endMs(window: PauseWindow, nowMs: number): number {
  const wallEndMs = lastAt(window.to, wallClockMs(nowMs, window.tz)) + DAY_MS;
  const plainMs = nowMs + wallEndMs - wallClockMs(nowMs, window.tz);
  // The clocks may change before then.
  const correctedMs = plainMs + wallEndMs - wallClockMs(plainMs, window.tz);
  return correctedMs > nowMs && !isOpen(window, correctedMs) ? correctedMs : plainMs;
}

/** The last time that the clock showed this minute of the day. */
function lastAt(minute: number, wallMs: number): number {
  return wallMs - ((wallMs - minute * MINUTE_MS) % DAY_MS);
}
