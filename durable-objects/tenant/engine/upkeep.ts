import { dayOf } from "../../../shared/domain/billing/budget.ts";
import { nextPart } from "../../../shared/domain/entry/delivery.ts";
import { isOpen, isWedged, type OpenEntry, revokeLease, settle } from "../../../shared/domain/entry/entry.ts";
import { healthOf } from "../../../shared/domain/operations/alerts.ts";
import { ENTRY_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { admitMultipart } from "../chat/admit.ts";
import { ExpiringStore } from "../store/expiring.ts";
import { settleWithout } from "./delivery.ts";
import type { Journal } from "./journal.ts";
import { admitDueTicks, nextTickAtMs } from "./schedules.ts";

const COMPACTION_PAGE = 200;
const COMPACTION_PAGES = 50;

/** Queues whatever is due: scheduled questions, finished waits, lost wake-ups and expired leases. */
export function requeueDue(journal: Journal): void {
  admitDueTicks(journal);
  for (const name of journal.gatherings.expiring(journal.nowMs)) admitMultipart(journal, name);
  for (const entry of journal.entries.due(journal.nowMs)) requeue(journal, entry);
}

/** For a restart that is known to have killed every step and emptied the queue. The epochs make it safe regardless. */
export function requeueAll(journal: Journal): void {
  const { entries } = journal;
  for (const entry of [...entries.scheduled("woken"), ...entries.scheduled("leased"), ...entries.waitingIn("offering")])
    requeue(journal, entry);
}

/** A turn that was held waits for a time no later than the hold's end. Waking another early only makes it ask again. */
export function endDrain(journal: Journal): void {
  const heldUntilMs = journal.drainingUntilMs;
  journal.drainingUntilMs = 0;
  for (const entry of journal.entries.due(heldUntilMs)) {
    const { schedule, progress } = entry;
    if (schedule.state === "waiting" && progress.phase === "queued" && !progress.paced && progress.failures === 0)
      journal.wake(entry);
  }
}

export function nextDueAtMs(journal: Journal): number {
  const { entries, gatherings } = journal;
  return Math.min(
    nextTickAtMs(journal),
    entries.nextDueAtMs() ?? Number.POSITIVE_INFINITY,
    gatherings.nextExpiryMs() ?? Number.POSITIVE_INFINITY,
  );
}

export function checkProgress(journal: Journal): void {
  if (healthOf(journal.entries.backlog(), journal.nowMs) === "stalled") journal.alarm("stalled", "journal");
}

export function compact(journal: Journal): void {
  const { history, ledger, nowMs } = journal;
  for (const shelf of Object.values(journal))
    if (shelf instanceof ExpiringStore && shelf !== journal.gatherings) shelf.dropExpired(nowMs);
  ledger.forgetOldShares(dayOf(nowMs));
  for (let page = 0; page < COMPACTION_PAGES; page++) {
    if (!history.compact(nowMs - ENTRY_KEPT_MS, COMPACTION_PAGE)) return;
  }
}

function requeue(journal: Journal, entry: OpenEntry): void {
  if (entry.schedule.state === "leased") journal.log("lease-expired", { entry: entry.id, phase: entry.progress.phase });
  const freed = revokeLease(entry, journal.nowMs);
  if (!isOpen(freed)) journal.save(freed);
  else if (!isWedged(freed)) journal.wake(freed);
  else giveUp(journal, freed);
}

/** Reads nothing of the entry's text, since that may be what fails. So its room gets no notice. */
function giveUp(journal: Journal, entry: OpenEntry): void {
  const { progress } = entry;
  if ("ending" in progress) {
    // The ending stands, so that an answer which was paid for can be sent again and cannot be bought again.
    journal.save(settle(entry, progress, nextPart(progress.delivery) && "wedged", journal.nowMs));
    return;
  }
  journal.alarm("wedged", entry.room);
  journal.threads.delete(entry.lane);
  journal.save(settleWithout(journal, entry, { outcome: "needs-operator", reason: "wedged" }));
}
