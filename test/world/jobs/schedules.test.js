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

it("keeps every promise while jobs are steered and their issues closed", { timeout: 120_000 }, async () => {
  const kinds = ["steered", "steered", "steered", "closed", "withdrawn"];
  const found = [];
  for (let seed = 1; seed <= 30; seed++) {
    const { violations } = await runJobSchedule(seed, { kinds });
    found.push(...violations.map((violation) => `seed ${seed}: ${violation}`));
  }
  expect(found).toEqual([]);
});
