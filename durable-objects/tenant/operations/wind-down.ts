import { memberOf } from "../../../shared/config/tenant-config.ts";
import { isOpen, settle } from "../../../shared/domain/entry/entry.ts";
import { stopTurn } from "../chat/run.ts";
import type { Journal } from "../engine/journal.ts";
import { cancelJob } from "../jobs/gate.ts";

/** Gives how many entries must still be waited for. With `force`, that is only those in the middle of a step. */
export function windDown(journal: Journal, force: boolean): number {
  const { entries, gatherings } = journal;
  for (const entry of entries.waitingIn("held"))
    if (entry.progress.phase === "held" && entry.progress.why !== "busy") cancelJob(journal, entry);
  if (!force) return entries.openCount + gatherings.names().length;
  for (const id of entries.openIds()) {
    // Ending one entry wakes the next, so each is read again.
    const entry = entries.get(id);
    if (!entry || !isOpen(entry) || cancelJob(journal, entry)) continue;
    if (entry.progress.phase === "queued" || entry.progress.phase === "running")
      journal.interrupt(stopTurn(journal, entry));
    // Parked, a reply that is stuck goes into the export with its text.
    else if (entry.progress.phase === "showing" && entry.schedule.state === "waiting")
      journal.save(settle(entry, entry.progress, "channel-down", journal.nowMs));
  }
  return entries.scheduled("leased").length + entries.scheduled("woken").length;
}

export function hasTurnsOfAnotherMember({ entries, spool, setup }: Journal): boolean {
  return entries.inLanes("").some(({ id, progress }) => {
    const runtime = "run" in progress && progress.run ? spool.get(id).request?.runtime : undefined;
    return runtime !== undefined && memberOf(runtime.url, runtime.credential) !== setup.expected?.of;
  });
}
