import { expect, it } from "vitest";
import { runJobSchedule } from "./schedules.js";

// JOB_SEED=17 replays one schedule and prints its trace.
const { JOB_SEED } = process.env;
const seeds = JOB_SEED ? [Number(JOB_SEED)] : Array.from({ length: 30 }, (_, index) => index + 1);

it.each(seeds)("keeps the four promises for jobs, with JOB_SEED=%i", async (seed) => {
  const { troubles, violations, trace } = await runJobSchedule(seed);
  if (JOB_SEED) console.log(trace.join("\n"));
  expect(violations, `with ${troubles.join(", ")}: ${violations[0]}`).toEqual([]);
});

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
