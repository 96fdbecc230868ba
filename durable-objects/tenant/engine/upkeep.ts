// What the object's alarm and the watchdog do: queue whatever is due, notice a stall, and drop what has expired.

import { dayOf } from "../../../shared/domain/billing/budget.ts";
import { healthOf } from "../../../shared/domain/operations/alerts.ts";
import { ENTRY_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { admitMultipart } from "../chat/admit.ts";
import { sweepThreads } from "../chat/removals.ts";
import { requeue } from "./dispatch.ts";
import { eraseExpiredFiles } from "./files.ts";
import { expireHistory, historyExpiresAtMs } from "./history.ts";
import { admitDueTicks, nextTickAtMs } from "./schedules.ts";
import { alert, type Journal, type Transaction, wake } from "./transaction.ts";

const COMPACTION_PAGE = 200;
const COMPACTION_PAGES = 50;

/** Queues whatever is due: scheduled questions, finished waits, lost wake-ups and expired leases. */
export function requeueDue(tx: Transaction): void {
  expireHistory(tx);
  admitDueTicks(tx);
  for (const name of tx.multiparts.expiring(tx.nowMs)) admitMultipart(tx, name);
  for (const entry of tx.entries.due(tx.nowMs)) requeue(tx, entry);
}

/** For a restart that is known to have killed every step and emptied the queue. The epochs make it safe regardless. */
export function requeueAll(tx: Transaction): void {
  const { entries } = tx;
  for (const entry of [...entries.scheduled("woken"), ...entries.scheduled("leased"), ...entries.waitingIn("offering")])
    requeue(tx, entry);
}

/** A turn that was held waits for a time no later than the hold's end. Waking another early only makes it ask again. */
export function endDrain(tx: Transaction): void {
  const heldUntilMs = tx.memory.drainingUntilMs;
  tx.memory.drainingUntilMs = 0;
  for (const entry of tx.entries.due(heldUntilMs)) {
    const { schedule, progress } = entry;
    if (schedule.state === "waiting" && progress.phase === "queued" && !progress.paced && progress.failures === 0)
      wake(tx, entry);
  }
}

export function nextDueAtMs(journal: Journal): number {
  const { entries, multiparts } = journal;
  return Math.min(
    nextTickAtMs(journal),
    historyExpiresAtMs(journal),
    entries.nextDueAtMs() ?? Number.POSITIVE_INFINITY,
    multiparts.nextExpiryMs() ?? Number.POSITIVE_INFINITY,
  );
}

export function checkProgress(tx: Transaction): void {
  if (healthOf(tx.entries.backlog(), tx.nowMs) === "stalled") alert(tx, "stalled", "journal");
}

export function compact(tx: Transaction): void {
  const { history, ledger, nowMs } = tx;
  for (const store of tx.expiring) store.dropExpired(nowMs);
  eraseExpiredFiles(tx);
  for (let page = 0; page < COMPACTION_PAGES && !sweepThreads(tx); page++);
  ledger.forgetOldShares(dayOf(nowMs));
  for (let page = 0; page < COMPACTION_PAGES; page++) {
    if (!history.compact(nowMs - ENTRY_KEPT_MS, COMPACTION_PAGE)) return;
  }
}
