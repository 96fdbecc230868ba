import { expect, it } from "vitest";
import { runSchedule } from "./schedules.js";

// WORLD_SEED=17 replays one schedule and prints its trace. WORLD_SEEDS=5000 runs that many, from WORLD_FIRST_SEED.
const { WORLD_SEED, WORLD_SEEDS = 25, WORLD_FIRST_SEED = 1 } = process.env;
const seeds = WORLD_SEED
  ? [Number(WORLD_SEED)]
  : Array.from({ length: Number(WORLD_SEEDS) }, (_, index) => Number(WORLD_FIRST_SEED) + index);

it.each(seeds)("keeps the four promises, and settles once the faults stop, with WORLD_SEED=%i", async (seed) => {
  const { troubles, violations, trace } = await runSchedule(seed);
  if (WORLD_SEED) console.log(trace.join("\n"));
  expect(violations, `with ${troubles.join(", ")}: ${violations[0]}`).toEqual([]);
});

it("replays a seed exactly, and gives another seed another schedule", async () => {
  const { trace, bills } = await runSchedule(1);
  expect(bills).toBeGreaterThan(0);
  expect((await runSchedule(1)).trace).toEqual(trace);
  expect((await runSchedule(2)).trace).not.toEqual(trace);
});
