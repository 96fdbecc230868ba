import { runSchedule } from "./schedules.js";

/** The one schedule that a seed stands for, in the tests and in the bulk runner alike. */
export async function runSeed(seed) {
  return runSchedule(seed);
}
