import { isOpen, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { afterRestore, firstUnusedEntry, type Restoration } from "../../../shared/domain/entry/resolution.ts";
import { MAILBOX_KEPT_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { traitsOf } from "../../../shared/runtimes/index.ts";
import { admitMultipart } from "../chat/admit.ts";
import { notice, settleWithout } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import { forgetTicks } from "../engine/schedules.ts";
import { writeLog } from "../jobs/artifacts.ts";

const PARKED_JOB = `
[The gateway was restored from a backup that was made while this job was open. The old gateway may have finished it.
Look at the repository before you run it again.]
`;

/** Takes a journal that has come out of a backup to where nothing in it can be paid for again. */
export function adaptJournal(journal: Journal, restoration: Restoration): void {
  const { entries, gatherings, spool } = journal;
  journal.nowMs = restoration.restoredAtMs;
  for (const name of gatherings.names()) admitMultipart(journal, name);
  for (const id of entries.openIds()) {
    // Read only now, since parking one entry wakes the next of its lane.
    const entry = entries.get(id);
    if (!entry || !isOpen(entry)) continue;
    const progress = afterRestore(entry, replayUntilMs(journal, entry));
    if (progress === "park") park(journal, entry);
    else entries.put({ ...entry, progress, fromBackup: true });
  }
  entries.markParkedAsFromBackup();
  markRestore(journal, restoration);
  forgetTicks(journal);
  pause(journal);
  spool.flush();
}

function replayUntilMs({ spool, setup, nowMs }: Journal, { id, progress }: OpenEntry): number | null {
  const runtime = progress.phase === "running" && spool.get(id).request?.runtime;
  return runtime && traitsOf(runtime).dedupes ? nowMs + setup.config.limits.turn_seconds * SECOND_MS : null;
}

/** Its room is shown nothing: a notice could follow, or replace, the answer that the old gateway gave. */
function park(journal: Journal, entry: OpenEntry): void {
  const reply = notice(journal, "needs-operator", "restored");
  if (entry.kind === "job") writeLog(journal, entry, "ending", PARKED_JOB);
  else if (entry.kind === "turn" && journal.setup.channel(entry.room).collection)
    journal.mailbox.put(entry.standsFor ?? entry.key, reply, journal.nowMs + MAILBOX_KEPT_MS);
  journal.alarms.raise("restored", entry.room, journal.nowMs);
  journal.save(settleWithout(journal, entry, reply.ending));
}

/** An entry of its own shows the gap in the journal, and makes the numbering go on from past it. */
function markRestore(journal: Journal, restoration: Restoration): void {
  const facts = { key: restoration.backup, kind: "command", room: "restore", lane: "restore", speaker: null } as const;
  const mark = journal.append(facts);
  journal.save(settleWithout(journal, mark, { outcome: "answered", reason: null }));
  journal.entries.renumber(mark.id, firstUnusedEntry(mark.id, restoration));
  const since = isoTime(restoration.takenAtMs);
  journal.alarms.raise("restored", `spending since ${since} is not counted`, journal.nowMs);
}

/** The Registry was read earlier than this object, so its next version may be lower than the one held here. */
function pause({ kv, vault, setup: { config } }: Journal): void {
  kv.put("config", vault.encrypt("config", { ...config, version: -1, suspension: config.suspension ?? "paused" }));
}
