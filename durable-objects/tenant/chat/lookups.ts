// Lets the messages of one person's flood share a look-up, since the service's rate limit is shared by every tenant of
// the bot. Any other message is looked up by itself.

import { type ChatEntry, type Entry, isIn } from "../../../shared/domain/entry/entry.ts";
import { FLOOD } from "../../../shared/domain/entry/flood.ts";
import { MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ProbeTask, ReportOf } from "../../../shared/protocol/tasks.ts";
import { leftOutAtMs } from "../engine/repeats.ts";
import { type Transaction, waiting } from "../engine/transaction.ts";
import { probeTask, recordProbe } from "./prepare.ts";

/** For so long after the service's reply, a flood is judged by it. */
const SHARED_FOR_MS = 10 * SECOND_MS;
const SHORTEST_WAIT_MS = SECOND_MS / 4;

type Queued = ChatEntry<"queued">;

/** Null if nothing has to be asked. Otherwise the task, or the entry as another's look-up leaves it. */
export function lookUpForTurn(tx: Transaction, entry: Queued): ProbeTask | Entry | null {
  const task = probeTask(tx, entry);
  if (!task || task.probing.speaker === null) return task;
  const { lookups, nowMs } = tx;
  const name = nameOf(tx, entry, task);
  const last = lookups.get(name);
  if (last && last.by !== entry.id && isFlooding(tx, entry)) {
    const { by, atMs, result } = last;
    if (result && isRecent(tx, atMs)) return recordProbe(tx, entry, { kind: "probe", result });
    const asker = result ? null : tx.entries.get(by);
    if (isIn(asker, "queued") && !asker.progress.held && probeTask(tx, asker)) {
      const retriesInMs = asker.schedule.state === "waiting" ? asker.schedule.dueAtMs - nowMs : 0;
      const waitMs = Math.max(0, retriesInMs, (nowMs - atMs) / 4) + SHORTEST_WAIT_MS;
      return waiting(tx, entry, Math.min(waitMs, MINUTE_MS));
    }
  }
  lookups.set(name, { by: entry.id, atMs: nowMs, result: null });
  return task;
}

export function recordLookUp(tx: Transaction, entry: Queued, report: ReportOf<"probe">): Entry {
  const { result } = report;
  const task = probeTask(tx, entry);
  const name = task && nameOf(tx, entry, task);
  const isLatest = name !== null && tx.lookups.get(name)?.by === entry.id;
  if (task && isLatest && (result.kind === "reachable" || result.kind === "refused")) {
    // That a room takes messages is never passed on: it may have refused one since.
    if (result.kind === "reachable" && task.probing.room) tx.lookups.delete(name);
    else tx.lookups.set(name, { by: entry.id, atMs: tx.nowMs, result });
  }
  return recordProbe(tx, entry, report);
}

/** With the version, so that nothing that was learned under another token is used. */
function nameOf({ tenant }: Transaction, { room, speaker }: Queued, { probing }: ProbeTask): string {
  return `${tenant.config.version} ${room} ${speaker} ${probing.room}`;
}

/** Refusals end too quickly to pile up, so a run of them counts too. */
function isFlooding(tx: Transaction, entry: Queued): boolean {
  if (isRecent(tx, leftOutAtMs(tx, entry))) return true;
  let open = 0;
  for (const speaker of tx.entries.speakers.get().values())
    if (speaker === entry.speaker && ++open >= FLOOD) return true;
  return false;
}

function isRecent({ nowMs }: Transaction, atMs: number): boolean {
  return Math.abs(nowMs - atMs) < SHARED_FOR_MS;
}
