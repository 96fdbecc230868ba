import assert from "node:assert/strict";
import { DAY_MS } from "../shared/domain/util/limits.ts";
import { sleep } from "../shared/platform/timing.ts";
import { SMALL } from "./inputs.js";

const SPAN_MS = 28 * DAY_MS;
const COPIES_AT_ONCE = 50_000;

/** Gives a tenant of filled-tollgate.js `size` entries: one real turn, and copies of it. */
export async function fillJournal({ url, admin, outside }, tenant, room, size) {
  await outside.ask(room, SMALL);
  while ((await admin.call("getTenant", { tenant })).open > 0) await sleep(10);
  const spread = { tenant, startMs: Date.now() - SPAN_MS, everyMs: Math.floor(SPAN_MS / size) };
  for (let from = 2; from <= size; from += COPIES_AT_ONCE) {
    const to = Math.min(size, from + COPIES_AT_ONCE - 1);
    const body = JSON.stringify({ ...spread, from, to, isLast: to === size });
    const response = await fetch(`${url}/fill`, { method: "POST", body });
    assert(response.ok, await response.text());
  }
  assert.equal((await admin.call("getTenant", { tenant })).needs_operator, size / 100);
  const days = await admin.all("listUsage", { tenant });
  assert.equal(
    days.reduce((sum, { turns }) => sum + turns, 0),
    size,
  );
}
