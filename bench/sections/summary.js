import { billOfLongTurns } from "./bill.js";
import { killsOf } from "./kills.js";
import { burst, latencyBesideThink } from "./peers.js";
import { workerStart } from "./startup.js";
import { writes } from "./writes.js";

/** The figures that Tollgate is judged by, from one run. */
export async function summary() {
  const timed = [await burst(), await latencyBesideThink(), await workerStart()];
  // These are counts, and spend their time waiting.
  const counted = await Promise.all([killsOf(["model-api", "openai-resumable"]), writes(), billOfLongTurns()]);
  const parts = [...timed, ...counted];
  return { rows: parts.flatMap(({ rows }) => rows), notes: [...new Set(parts.flatMap(({ notes }) => notes))] };
}
