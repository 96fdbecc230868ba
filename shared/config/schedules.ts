import { Cron } from "croner";
import * as z from "zod";
import { DAY_MS } from "../domain/util/limits.ts";
import { name, roomReference } from "./fields.ts";

export const timeZone = z
  .string()
  .refine(
    (zone) => works(() => Intl.DateTimeFormat("en", { timeZone: zone })),
    'Use a name such as "Europe/Berlin" or "UTC".',
  );

/** The library would also take a date here, and run it once. */
export const cronPattern = z
  .string()
  .refine(
    (cron) => /^(@\w+|\S+(\s+\S+){4,5})$/.test(cron) && !cron.includes(":") && works(() => new Cron(cron).nextRun()),
    'Use a cron pattern that can occur, such as "0 9 * * MON": minute, hour, day of the month, month, weekday.',
  );

export const scheduleSettings = z.strictObject({
  name: name.describe("A name for the schedule."),
  cron: cronPattern.describe('When to ask, such as `"0 9 * * MON"`: minute, hour, day of the month, month, weekday.'),
  time_zone: timeZone.describe('The zone of `cron`, such as `"Europe/Berlin"`.'),
  room: roomReference.describe("Where the answer goes, as `CHANNEL:ID`. It must be covered by `rooms`."),
  question: z.string().regex(/\S/, "Write the question to ask.").describe("What to ask."),
});
export type ScheduledQuestion = z.output<typeof scheduleSettings>;

export type Timing = Pick<ScheduledQuestion, "cron" | "time_zone">;

/** A time that the clocks skip comes as they jump, and one that they repeat comes once. */
export function nextTickMs({ cron, time_zone }: Timing, afterMs: number): number {
  return new Cron(cron, { timezone: time_zone }).nextRun(new Date(afterMs))?.getTime() ?? Number.POSITIVE_INFINITY;
}

/** A clock that steps back must not repeat a tick. But one that was days ahead must not silence the schedule until then. */
export function plannedTickMs(schedule: Timing, heldMs: number | undefined, nowMs: number): number {
  const holds = heldMs !== undefined && (heldMs <= nowMs + DAY_MS || heldMs <= nextTickMs(schedule, nowMs + DAY_MS));
  return holds ? heldMs : nextTickMs(schedule, nowMs);
}

function works(attempt: () => unknown): boolean {
  try {
    return Boolean(attempt());
  } catch {
    return false;
  }
}
