// The engine that both workflows run on. A step claims an entry and is leased one task. Its report, or the end of its
// lease, moves the entry on through its table of phases.

import { nextMessage } from "../../../shared/domain/entry/delivery.ts";
import {
  type Entry,
  holdsLease,
  isOpen,
  isWedged,
  logAttempt,
  mayClaim,
  type OpenEntry,
  settle,
} from "../../../shared/domain/entry/entry.ts";
import { LEASE_MS, SEND_NEEDS_MS } from "../../../shared/domain/util/limits.ts";
import type { LeasedTask, Report, Started, Task } from "../../../shared/protocol/tasks.ts";
import { leaveToOperator } from "./delivery.ts";
import { phaseOf } from "./phase.ts";
import { logEvent, save, type Transaction, wake } from "./transaction.ts";

/** Null when there is nothing to do: queues redeliver, so that is routine. */
export function claim(tx: Transaction, id: number, leftMs: number): LeasedTask | null {
  const entry = tx.entries.get(id);
  return isOpen(entry) && mayClaim(entry) ? advance(tx, entry, leftMs) : null;
}

/** For an act that is delivered again. Whoever took it in the first time may have died before claiming its entry. */
export function wakeIfUnclaimed({ acts, entries, effects }: Transaction, key: string): void {
  const act = acts.get(key);
  const entry = act && entries.get(act.entry);
  if (isOpen(entry) && mayClaim(entry)) effects.woken.push(entry);
}

/** Claims an act's entry for the caller that brought it, which then needs no wake-up and no place in the queue. */
export function claimAtOnce(tx: Transaction, key: string, leftMs: number): Started | null {
  const { acts, effects } = tx;
  const entry = acts.get(key)?.entry;
  if (entry === undefined) return null;
  effects.woken = effects.woken.filter(({ id }) => id !== entry);
  const leased = claim(tx, entry, leftMs);
  return leased && { entry, leased };
}

/** The claim was undone, so this is its only trace. */
export function noteFailedClaim({ entries }: Transaction, id: number): void {
  const entry = entries.get(id);
  if (isOpen(entry)) entries.put({ ...entry, failedSteps: entry.failedSteps + 1 });
}

/** "stale" when the lease has passed to another, in which case nothing is written. */
export function recordReport(
  tx: Transaction,
  id: number,
  epoch: number,
  news: Report,
  leftMs: number,
): LeasedTask | null | "stale" {
  const entry = tx.entries.get(id);
  if (!isOpen(entry) || !holdsLease(entry, epoch)) return "stale";
  const record = phaseOf(tx, entry).onReport[news.kind] as (tx: Transaction, entry: Entry, news: Report) => Entry;
  if (!record) throw new TypeError("The report does not answer the task");
  const logged = logAttempt({ ...entry, failedSteps: 0 }, entry.progress.phase, wordsFor(news), tx.nowMs);
  return advance(tx, record(tx, logged, news), leftMs);
}

/** Queues an entry whose wait is over, whose wake-up was lost, or whose step has gone silent. */
export function requeue(tx: Transaction, due: OpenEntry): void {
  const entry = due.schedule.state === "leased" ? revokeLease(tx, due) : due;
  if (!isOpen(entry)) save(tx, entry);
  else if (isWedged(entry)) save(tx, giveUp(tx, entry));
  else wake(tx, entry);
}

/** Moves the entry as far as it goes without the outside world, and writes it once. */
function advance(tx: Transaction, from: Entry, leftMs: number): LeasedTask | null {
  let entry = from;
  while (isOpen(entry) && entry.schedule.state !== "waiting" && entry.schedule.state !== "behind") {
    const phase = phaseOf(tx, entry);
    const next = phase.next(tx, entry);
    if (isEntry(next)) {
      entry = next;
    } else if (leftMs < (phase.needsMs ?? SEND_NEEDS_MS)) {
      wake(tx, entry);
      return null;
    } else {
      const epoch = entry.epoch + 1;
      save(tx, { ...entry, epoch, schedule: { state: "leased", dueAtMs: tx.nowMs + LEASE_MS } });
      return { epoch, task: next };
    }
  }
  save(tx, entry);
  return null;
}

function isEntry(next: Entry | Task): next is Entry {
  return "progress" in next;
}

function revokeLease(tx: Transaction, entry: OpenEntry): Entry {
  const { phase } = entry.progress;
  logEvent(tx, "lease-expired", { entry: entry.id, phase });
  const failed = logAttempt({ ...entry, failedSteps: entry.failedSteps + 1 }, phase, "lease-expired", tx.nowMs);
  return phaseOf(tx, entry).onLeaseLost(failed, tx.nowMs);
}

/** Reads nothing of the entry's text, since that may be what fails. So its room gets no notice. */
function giveUp(tx: Transaction, entry: OpenEntry): Entry {
  const { progress, delivery } = entry;
  // The ending stands, so that an answer which was paid for can be sent again and cannot be bought again.
  if ("ending" in progress) return settle(entry, progress, nextMessage(delivery) && "wedged", tx.nowMs);
  tx.threads.delete(entry.lane);
  return leaveToOperator(tx, entry, "wedged");
}

/** In words of ours, and never a service's. */
function wordsFor(news: Report): string {
  if (news.kind === "attest") return `attest ${news.observation.kind}`;
  if (news.kind === "read")
    return [
      news.selection && `records ${news.selection.state}`,
      news.findings && `documents ${news.findings === "unavailable" ? "unavailable" : "read"}`,
    ]
      .filter(Boolean)
      .join(", ");
  if (news.kind === "tool") return `${news.name} ${news.outcome.kind === "error" ? news.outcome.cause : "answered"}`;
  if (!("result" in news)) return news.kind;
  const { result } = news;
  const error = "error" in result ? result.error : undefined;
  const words = new Set([result.kind, "cause" in result && result.cause, error?.status, error?.code]);
  return [...words].filter(Boolean).join(" ");
}
