import * as fc from "fast-check";
import { it } from "vitest";

const SEED = Number(process.env.PROPERTY_SEED ?? 1);
const TIMES = Number(process.env.PROPERTY_TIMES ?? 1);
if (!Number.isInteger(SEED) || !(TIMES > 0)) throw new Error("PROPERTY_SEED is an integer, and PROPERTY_TIMES above 0");

export const TIME_LIMIT = { timeout: Math.max(1, TIMES) * 60_000 };

/** A test that `check` throws for none of so many generated cases. A failure shows the smallest case that was found. */
export function holds(name, runs, cases, check) {
  it(name, TIME_LIMIT, () => tryCases(runs, cases, check));
}

/** For a test that has something to set up first. */
export function tryCases(runs, cases, check) {
  const property = fc.asyncProperty(fc.record(cases), async (one) => void (await check(one)));
  return fc.assert(property, { seed: SEED, numRuns: Math.ceil(runs * TIMES), includeErrorInReport: true });
}
