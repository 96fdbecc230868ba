import { expect, it } from "vitest";
import { runSeed } from "./seeds.js";

// WORLD_SEED=17 replays one schedule and prints its trace. `npm run simulate` runs any number.
const { WORLD_SEED } = process.env;
const seeds = WORLD_SEED ? [Number(WORLD_SEED)] : Array.from({ length: 100 }, (_, index) => index + 1);

it.each(seeds)("keeps the five promises, and settles once the faults stop, with WORLD_SEED=%i", async (seed) => {
  const { troubles, violations, trace } = await runSeed(seed);
  if (WORLD_SEED) console.log(trace.join("\n"));
  expect(violations, `with ${troubles.join(", ")}: ${violations[0]}`).toEqual([]);
});

it("replays a seed exactly, and gives another seed another schedule", async () => {
  const { trace, bills } = await runSeed(39);
  expect(bills).toBeGreaterThan(0);
  expect((await runSeed(2)).trace).not.toEqual(trace);
  expect((await runSeed(39)).trace).toEqual(trace);
});
