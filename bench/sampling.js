import { sleep } from "../shared/platform/timing.ts";
import { percentile } from "./report.js";

/** A turn's last commit comes after its answer is visible, and must not run into the next sample. */
const PAUSE_MS = 5;

export const p50 = (samples) => percentile(samples, 0.5);
export const p95 = (samples) => percentile(samples, 0.95);

/** Going first is taken in turns too. */
const inTurns = (names, round) => names.map((_, index) => names[(index + round) % names.length]);

/** Asks one question at a time for `forMs`, going round the rooms and the sides. Gives each side's samples, by room. */
export async function sampleLatency(sides, rooms, input, forMs) {
  const samples = Object.fromEntries(rooms.map((room) => [room, {}]));
  const endMs = performance.now() + forMs;
  for (let round = 0; performance.now() < endMs; round++) {
    for (const room of rooms) {
      const serving = Object.keys(sides).filter((name) => name !== "peer" || room.startsWith("telegram:"));
      for (const name of inTurns(serving, round)) {
        const { outside } = sides[name];
        samples[room][name] ??= [];
        samples[room][name].push(await outside.ask(room, input));
        // Slack tells an app of its own posts too.
        await outside.slack.delivered();
        await sleep(PAUSE_MS);
      }
    }
  }
  return samples;
}

/** Gives the samples that each of `sides` returns, taken by turns. */
export async function interleaved({ warmUp, counted }, sides) {
  const samples = Object.fromEntries(Object.keys(sides).map((side) => [side, []]));
  for (let round = 0; round < warmUp + counted; round++) {
    for (const side of inTurns(Object.keys(sides), round)) {
      const sample = await sides[side]();
      if (round >= warmUp) samples[side].push(sample);
      await sleep(PAUSE_MS);
    }
  }
  return samples;
}

export async function timed(work) {
  const startMs = performance.now();
  await work();
  return Math.round(performance.now() - startMs);
}
