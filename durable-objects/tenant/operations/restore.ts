// Takes a journal that has come out of a backup to where nothing in it can be paid for again.

import { NEWLY_QUEUED } from "../../../shared/domain/entry/entry.ts";
import { firstUnusedEntry, type Restoration } from "../../../shared/domain/entry/resolution.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { admitMultipart } from "../chat/admit.ts";
import { withdrawRetries } from "../chat/retry.ts";
import { leaveToOperator, settleUnseen } from "../engine/delivery.ts";
import { phaseOf } from "../engine/phase.ts";
import { forgetTicks } from "../engine/schedules.ts";
import { append, save, type Transaction } from "../engine/transaction.ts";
import { writeLog } from "../jobs/artifacts.ts";

const PARKED_JOB = `
[The gateway was restored from a backup that was made while this job was open. The old gateway may have finished it.
Look at the repository before you run it again.]
`;

export function adaptJournal(tx: Transaction, restoration: Restoration): void {
  const { entries, multiparts } = tx;
  withdrawRetries(tx);
  for (const name of multiparts.names()) admitMultipart(tx, name);
  for (const entry of entries.eachOpen()) {
    const resumed = phaseOf(tx, entry).afterRestore(tx, entry);
    if (resumed === "park" && entry.kind === "job") writeLog(tx, entry, "ending", PARKED_JOB);
    // Its room is shown nothing: a notice could follow, or replace, the answer that the old gateway gave.
    if (resumed === "park") save(tx, leaveToOperator(tx, entry, "restored"));
    else entries.put({ ...resumed, fromBackup: true });
  }
  entries.markParkedAsFromBackup();
  markRestore(tx, restoration);
  forgetTicks(tx);
  pause(tx);
  entries.flush();
}

/** An entry of its own shows the gap in the journal, and makes the numbering go on from past it. */
function markRestore(tx: Transaction, restoration: Restoration): void {
  const facts = { key: restoration.backup, kind: "command", room: "restore", lane: "restore", speaker: null } as const;
  const mark = append(tx, { ...facts, workflow: "chat", progress: NEWLY_QUEUED });
  save(tx, settleUnseen(tx, mark, { outcome: "answered", reason: null }));
  tx.entries.renumber(mark.id, firstUnusedEntry(mark.id, restoration));
  const since = isoTime(restoration.takenAtMs);
  tx.alerts.raise("restored", `spending since ${since} is not counted`, tx.nowMs);
}

/** The Registry was read earlier than this object, so its next version may be lower than the one held here. */
function pause({ kv, vault, tenant: { config } }: Transaction): void {
  kv.put("config", vault.encrypt("config", { ...config, version: -1, suspension: config.suspension ?? "paused" }));
}
