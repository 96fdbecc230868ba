import { billOfLongTurns } from "./bill.js";
import { killsOf } from "./kills.js";
import { burst, latencyBesideThink } from "./peers.js";
import { workerStart } from "./startup.js";
import { writes } from "./writes.js";

/** The figures that Tollgate is judged by, as sections that run one after another. */
export const SUMMARY = { burst, latency: latencyBesideThink, startup: workerStart, counts };

/** These spend their time waiting, so they run together. */
async function counts() {
  const parts = await Promise.all([killsOf(["model-api", "openai-resumable"]), writes(), billOfLongTurns()]);
  return { rows: parts.flatMap(({ rows }) => rows), notes: parts.flatMap(({ notes }) => notes) };
}
