import * as z from "zod";
import { timeZone } from "../config/schedules.ts";
import { WEEKDAYS } from "../domain/jobs/pause-windows.ts";

const time = z.string().regex(/^([01]?\d|2[0-3]):[0-5]\d$/, 'Write a time from "00:00" to "23:59".');
const date = z.iso.date("Write a date as YYYY-MM-DD.");
const weekday = z
  .string()
  .overwrite((day) => day.trim().toLowerCase().slice(0, 3))
  .pipe(z.enum(WEEKDAYS));

export function minuteOfDay(written: string): number {
  const [hours = 0, minutes = 0] = written.split(":").map(Number);
  return hours * 60 + minutes;
}

const window = z
  .strictObject({
    scope: z
      .string()
      .trim()
      .min(1, 'Name a repository, a folder or "*".')
      .describe("A repository, `owner/*`, a folder of `jobs.folders`, or `*`."),
    from: time.describe('The first minute of the window, such as `"22:00"`.'),
    to: time.describe("The first minute after it. A window may run over midnight."),
    tz: timeZone.default("UTC").describe("The zone of these times."),
    days: z
      .array(weekday)
      .min(1, "Name a day, or leave the key out.")
      .optional()
      .describe('Only windows that start on these days, such as `["fri", "sat"]`.'),
    dateFrom: date.optional().describe("Only those that start on or after this date, as YYYY-MM-DD."),
    dateTo: date.optional().describe("Only those that start on or before this date."),
  })
  .refine(({ from, to }) => minuteOfDay(from) !== minuteOfDay(to), {
    path: ["to"],
    error: "Make it differ from `from`.",
  })
  .refine(({ dateFrom, dateTo }) => !dateFrom || !dateTo || dateFrom <= dateTo, {
    path: ["dateTo"],
    error: "It must not be before dateFrom.",
  });

/** tenants/NAME/pause-windows.json */
export const pauseWindowsFile = z.looseObject({
  windows: z
    .array(window)
    .max(100)
    .describe("Times in which no job starts. A job waits for the window's end, with nothing reserved."),
});
