// Which endings a room is not shown, because the same person has just been told the same thing there. What was told is
// kept only in memory: a restart costs one notice more, and no turn writes a row for it.

import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { extendRun, FLOOD, startsThread } from "../../../shared/domain/entry/flood.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import type { Transaction } from "./transaction.ts";

/** Counts the ending, and says whether to leave it out. A refusal is shown once in a run, and a command's reply a few times. */
export function isRepeat(tx: Transaction, entry: OpenEntry, { ending, text }: Reply): boolean {
  const { noticeRuns, payloads, tenant, nowMs } = tx;
  // A program waits for each ending, and a message that stands already must be edited into one.
  if (entry.workflow !== "chat" || entry.speaker === null || tenant.collectsReplies(entry.room)) return false;
  if (entry.delivery.messages.length > 0) return false;
  // Its asker was told that it is being tried again.
  if (entry.standsFor) return false;
  if (entry.stoppedInFlood) return true;

  const { ask, inPrivate } = payloads.get(entry, "ask");
  const whose = runName(tx, entry);
  const before = noticeRuns.get(whose);
  const isRefusal = ending.outcome === "refused" && ending.reason !== "not-shared" && ending.reason !== "not-a-job";
  if (!isRefusal && (ask.kind === "question" || inPrivate)) {
    // Whatever refused them has passed, so the next refusal is news.
    if (ask.kind === "question" && before && before.lastEntry < entry.id) noticeRuns.delete(whose);
    return false;
  }
  const reply = digest(ask.kind === "command" && ask.name, text);
  const run = extendRun(before, entry, reply, nowMs);
  const isLeftOut = (run.times[reply] ?? 0) > (isRefusal ? 1 : FLOOD);
  noticeRuns.set(whose, { ...run, ...(isLeftOut && { leftOutAtMs: nowMs }) });
  return isLeftOut;
}

/** When an ending was last left out for the entry's speaker, where it was written. */
export function leftOutAtMs(tx: Transaction, entry: OpenEntry): number {
  return tx.noticeRuns.get(runName(tx, entry))?.leftOutAtMs ?? Number.NEGATIVE_INFINITY;
}

function runName({ payloads }: Transaction, entry: OpenEntry): string {
  const { address } = payloads.get(entry, "address");
  return `${entry.room} ${entry.speaker} ${startsThread(address) ? null : address.thread}`;
}
