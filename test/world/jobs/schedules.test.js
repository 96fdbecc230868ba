import { expect, it } from "vitest";
import { runJobSchedule } from "./schedules.js";

it.each(["github", "gitlab", "azure"])(
  "replays a seed exactly on %s, and gives another seed another schedule",
  async (forge) => {
    const fixed = { forge, troubles: ["crashes", "queue", "services"], kinds: ["redelivered"] };
    const { trace, bills } = await runJobSchedule(1, fixed);
    expect(bills).toBeGreaterThan(0);
    expect((await runJobSchedule(1, fixed)).trace).toEqual(trace);
    expect((await runJobSchedule(2, fixed)).trace).not.toEqual(trace);
  },
);
