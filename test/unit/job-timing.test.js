import { describe, expect, it } from "vitest";
import { afterResending, firstMark, isDue, lookBackToMs, missed } from "../../shared/domain/forge/redelivery.ts";
import { pausedUntilMs } from "../../shared/domain/jobs/pause-windows.ts";

const MINUTE = 60_000;

describe("a pause window", () => {
  const window = (from, to, more) => ({ from: from * 60, to: to * 60, tz: "UTC", ...more });
  const [night, berlin] = [window(22, 6), { tz: "Europe/Berlin" }];

  // 2027-01-01 is a Friday. Berlin's clocks go forward on 03-28 and back on 10-31, both at 01:00 UTC.
  it.each([
    ["includes its start", [window(9, 17)], "01-01T09:00", "01-01T17:00"],
    ["excludes its end", [window(9, 17)], "01-01T17:00", null],
    ["runs over midnight", [night], "01-01T23:00", "01-02T06:00"],
    ["belongs to the day on which it starts", [{ ...night, days: ["fri"] }], "01-02T05:59", "01-02T06:00"],
    ["is shut on another day", [{ ...night, days: ["sat"] }], "01-02T05:59", null],
    ["runs past its last date", [{ ...night, dateTo: "2027-01-01" }], "01-02T01:00", "01-02T06:00"],
    ["is shut before its first", [{ ...night, dateFrom: "2027-01-02" }], "01-02T01:00", null],
    [
      "ends with the latest that is open",
      [window(9, 12), window(10, 15), window(14, 20)],
      "01-01T11:00",
      "01-01T15:00",
    ],
    ["keeps a half-hour zone's time", [window(9, 17, { tz: "Asia/Kolkata" })], "01-01T03:30", "01-01T11:30"],
    [
      "keeps a western zone's day",
      [window(18, 23, { tz: "America/Denver", days: ["fri"] })],
      "01-02T02:00",
      "01-02T06:00",
    ],
    ["is an hour shorter in spring", [{ ...night, ...berlin }], "03-27T22:00", "03-28T04:00"],
    ["is an hour longer in autumn", [{ ...night, ...berlin }], "10-30T22:00", "10-31T05:00"],
  ])("%s", (_, windows, now, end) => {
    const at = (time) => time && Date.parse(`2027-${time}Z`);
    expect(pausedUntilMs(windows, at(now))).toBe(at(end));
  });
});

describe("redelivery", () => {
  const attempt = (delivery, status, atMs) => ({ delivery, handle: `${delivery}@${atMs}`, status, atMs });
  const handles = (attempts, mark) => missed(attempts, mark).map(({ handle }) => handle);

  it("picks what never got through, oldest first, and gives up after three tries", () => {
    const attempts = [attempt("late", 502, 5), attempt("mended", 202, 4), attempt("mended", 500, 3)];
    attempts.push(attempt("silent", null, 2), attempt("silent", null, 6), attempt("large", 413, 1));
    const twice = ["late", "late"].reduce(afterResending, firstMark(0));
    expect(handles(attempts, twice)).toEqual(["silent@2", "late@5"]);
    expect(handles(attempts, afterResending(twice, "late"))).toEqual(["silent@2"]);
  });

  it("looks back to the last sweep, and never to before the channel was applied", () => {
    const mark = firstMark(100 * MINUTE);
    expect(lookBackToMs(mark, 200 * MINUTE)).toBe(100 * MINUTE);
    expect(lookBackToMs({ ...mark, sweptAtMs: 150 * MINUTE }, 200 * MINUTE)).toBe(145 * MINUTE);
    expect([104, 105].map((minute) => isDue(mark, true, minute * MINUTE))).toEqual([false, true]);
  });
});
