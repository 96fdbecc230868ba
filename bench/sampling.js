import { sleep } from "../shared/timing.ts";
import { percentile } from "./report.js";

/** A turn's last commit comes after its answer is visible, and must not run into the next sample. */
const PAUSE_MS = 5;

export const LATENCY_TARGET_MS = 25;
export const p50 = (samples) => percentile(samples, 0.5);
export const p95 = (samples) => percentile(samples, 0.95);

/** Asks one question at a time for `forMs`, going round the rooms and the sides. Gives `{ floor, tollgate }` by room. */
export async function sampleLatency(sides, rooms, input, forMs) {
  const samples = Object.fromEntries(rooms.map((room) => [room, { floor: [], tollgate: [] }]));
  const endMs = performance.now() + forMs;
  for (let round = 0; performance.now() < endMs; round++) {
    for (const room of rooms) {
      // Going first is taken in turns too.
      for (const name of round % 2 === 0 ? ["floor", "tollgate"] : ["tollgate", "floor"]) {
        samples[room][name].push(await sides[name].outside.ask(room, input));
        await sleep(PAUSE_MS);
      }
    }
  }
  return samples;
}
