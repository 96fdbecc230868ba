import { billOfLongTurns } from "./bill.js";
import { killsOf } from "./kills.js";
import { burst, latencyBesideThink } from "./peers.js";
import { workerStart } from "./startup.js";
import { writes } from "./writes.js";

/** The figures that Tollgate is judged by, as sections that run one after another. */
export const SUMMARY = { burst, latency: latencyBesideThink, startup: workerStart, counts };

/** These spend most of their time waiting, so they wait together. */
async function counts() {
  const parts = [];
  const meanwhile = async () => {
    parts.push(...(await Promise.all([writes(), billOfLongTurns()])));
  };
  parts.unshift(await killsOf(["model-api", "openai-resumable"], meanwhile));
  return { rows: parts.flatMap(({ rows }) => rows), notes: parts.flatMap(({ notes }) => notes) };
}
