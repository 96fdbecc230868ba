import { runChatJobSchedule } from "./jobs/chat-schedules.js";
import { runJobSchedule } from "./jobs/schedules.js";
import { runSchedule } from "./schedules.js";
import { runToolSchedule } from "./tools/schedules.js";

function scheduleOf(seed) {
  if (seed % 5 === 0) return runJobSchedule;
  if (seed % 10 === 7) return runToolSchedule;
  return seed % 20 === 13 ? runChatJobSchedule : runSchedule;
}

/**
 * The one schedule that a seed stands for, in the tests and in the bulk runner alike. Every fifth has jobs, every tenth
 * has approvals, every twentieth has jobs from a chat, and every third sends every step through the queue.
 */
export async function runSeed(seed, queueEveryStep = seed % 3 === 0) {
  return scheduleOf(seed)(seed, { queueEveryStep });
}
