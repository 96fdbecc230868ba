import assert from "node:assert/strict";
import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { atMost, row } from "../report.js";
import { withRig } from "../rig.js";

const ENTRIES = { floor: "counted-floor.js", tollgate: "counted-tollgate.js" };
const POLL_MS = 250;
const MOST_POLLS = 240;

export async function writes() {
  const rows = await Promise.all(
    Object.entries(RUNTIMES).map(async ([runtime, label]) => {
      const tenants = { acme: { runtime, rooms: ["telegram:-1", "telegram:-2"] } };
      const turns = await withRig({ tenants, entries: ENTRIES }, async (sides) => {
        // This one also pays for creating the tenant's tables.
        await costOfTurn(sides, "telegram:-1");
        return { first: await costOfTurn(sides, "telegram:-2"), "follow-up": await costOfTurn(sides, "telegram:-2") };
      });
      return Object.entries(turns).flatMap(([turn, costs]) => [
        row(`Rows written, ${turn} turn: ${label}`, costs, (cost) => cost.rows, atMost(12)),
        row(`Queue messages, ${turn} turn: ${label}`, costs, (cost) => cost.messages, atMost(1)),
      ]);
    }),
  );
  return {
    rows: rows.flat(),
    notes: ["Rows written: SQLite's own count, plus each key-value write and alarm set, once the alarms have fired."],
  };
}

export async function costOfTurn(sides, room, input = SMALL) {
  const costs = Object.entries(sides).map(async ([name, { url, outside }]) => {
    const before = await countsAtRest(url);
    await outside.ask(room, input);
    const after = await countsAtRest(url);
    return [name, { rows: after.rows - before.rows, messages: after.messages - before.messages }];
  });
  return Object.fromEntries(await Promise.all(costs));
}

async function countsAtRest(url) {
  let last;
  for (let poll = 0; poll < MOST_POLLS; poll++) {
    const counts = await (await fetch(`${url}/counts`)).json();
    if (last && !last.busy && !counts.busy && counts.rows === last.rows) return counts;
    last = counts;
    await sleep(POLL_MS);
  }
  assert.fail("The Worker never came to rest");
}
