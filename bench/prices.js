// Cloudflare's marginal prices in USD: what one more costs once the paid plan's allowances are used up.
const A_MILLION = 1e6;
const OBJECT_SECOND = (0.128 * 12.5) / A_MILLION;
/** Cloudflare's own median. An object is billed while it waits, and locally it hardly does. */
const QUEUE_SEND_SECONDS = 0.06;

export const PLAN_A_MONTH = 5;

const meter = (name, amountOf, price) => ({ name, amountOf, price });
const METERS = [
  meter("Worker requests", (used) => used.workerRequests, 0.3 / A_MILLION),
  // It is a difference between two runs, which noise can make negative.
  meter("Worker CPU ms", (used) => Math.max(0, used.cpuMs), 0.02 / A_MILLION),
  // A message is written, read and deleted.
  meter("queue operations", (used) => 3 * used.messages, 0.4 / A_MILLION),
  meter("object requests", (used) => used.objectRequests, 0.15 / A_MILLION),
  meter("object seconds", (used) => used.objectMs / 1000 + used.queueSends * QUEUE_SEND_SECONDS, OBJECT_SECOND),
  meter("rows written", (used) => used.rows, 1 / A_MILLION),
  meter("rows read", (used) => used.rowsRead, 0.001 / A_MILLION),
  meter("log lines", (used) => used.logLines, 0.6 / A_MILLION),
  meter("KB-months stored", (used) => used.byteMonths / 1000, 0.2 / A_MILLION),
];

/** The parts, dearest first, and their sum. */
export function billOf(used) {
  const parts = METERS.map(({ name, amountOf, price }) => ({
    name,
    amount: amountOf(used),
    usd: amountOf(used) * price,
  }));
  return { parts: parts.sort((a, b) => b.usd - a.usd), usd: parts.reduce((sum, { usd }) => sum + usd, 0) };
}
