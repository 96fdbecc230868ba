import { runJobSchedule } from "./jobs/schedules.js";
import { runSchedule } from "./schedules.js";

/** The one schedule that a seed stands for, in the tests and in the bulk runner alike. Every fifth has jobs. */
export async function runSeed(seed) {
  return seed % 5 === 0 ? runJobSchedule(seed) : runSchedule(seed);
}
