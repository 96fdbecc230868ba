// Erases one speaker's words, files and name. Their entries and the keys of their acts stay, with no text, so that the
// bills add up and a redelivery is not paid for again. Every part is safe to repeat.

import type { Forgotten } from "../../../shared/api/history-routes.ts";
import { holdsSpeaker, withoutSpeaker } from "../../../shared/domain/chat/forgetting.ts";
import { freshThread } from "../../../shared/domain/chat/thread.ts";
import { firstLaneOf } from "../../../shared/domain/entry/admission.ts";
import { type Entry, isOpen, outcomeOf } from "../../../shared/domain/entry/entry.ts";
import { dropRequestsOfApprovals, withdrawApprovals } from "../chat/approvals.ts";
import { withdrawProposal } from "../chat/commands.ts";
import { removalsOf } from "../chat/removals.ts";
import { markResolved } from "../chat/retry.ts";
import { keyOfSpeaker } from "../chat/speakers.ts";
import { eraseUnusedFiles } from "../engine/files.ts";
import { stop } from "../engine/phase.ts";
import type { Transaction } from "../engine/transaction.ts";
import { eraseLog } from "../jobs/artifacts.ts";

const ROWS_A_PAGE = 10_000;
const OWN_ENTRIES_A_PAGE = 500;
const THREADS_A_PAGE = 200;

/** `after` is empty at first. Gives where to go on, or null at its end. */
type Stage = (tx: Transaction, speaker: string, after: string, counts: Forgotten) => string | number | null;

const STAGES: Stage[] = [stopWork, eraseEntries, eraseFromThreads, eraseExchanges];

/** `named` is CHANNEL:ID. A cursor is a stage's number and its place in that. */
export function forgetSpeaker(tx: Transaction, named: string, cursor = "0:"): Forgotten {
  const speaker = keyOfSpeaker(tx, named);
  const counts = { entries: 0, exchanges: 0, threads: 0, files: 0, open: 0, next: null };
  const first = Number(cursor[0]);
  for (const [index, stage] of STAGES.entries()) {
    const next = index < first ? null : stage(tx, speaker, index === first ? cursor.slice(2) : "", counts);
    if (next !== null) return { ...counts, next: `${index}:${next}` };
  }
  return counts;
}

/** An open entry needs its text until it settles, so those are only counted. */
function stopWork(tx: Transaction, speaker: string, _after: string, counts: Forgotten): null {
  for (const name of tx.multiparts.names()) if (name.includes(` ${speaker} `)) tx.multiparts.delete(name);
  // Last first, and each read afresh, because ending one may wake another.
  for (const { id } of tx.entries.ofSpeaker(speaker).toReversed()) {
    const entry = tx.entries.get(id);
    const work = entry?.kind === "turn" ? entry : entry && jobStartedBy(tx, entry);
    if (isOpen(work)) stop(tx, work);
  }
  tx.speakerNames.delete(speaker);
  counts.open = tx.entries.ofSpeaker(speaker).length;
  return null;
}

function eraseEntries(tx: Transaction, speaker: string, after: string, counts: Forgotten): number | null {
  const range = { above: Number(after) || 0, below: Number.MAX_SAFE_INTEGER, isNewestFirst: false };
  const search = { ...range, speaker, limit: OWN_ENTRIES_A_PAGE, lookedAt: ROWS_A_PAGE };
  const own = tx.history.search(search);
  const lanes = new Set(own.filter(({ kind }) => kind === "turn").map(firstLaneOf));
  const filesBefore = countFiles(tx, lanes);
  for (const entry of own) eraseText(tx, entry);
  for (const lane of lanes) eraseFromLane(tx, lane, speaker, counts);
  counts.entries += own.length;
  counts.files += filesBefore - countFiles(tx, lanes);
  return own[OWN_ENTRIES_A_PAGE - 1]?.id ?? tx.history.lastLookedAt(search);
}

/** A thread that is in use can outlive the entries of its oldest turns. */
function eraseFromThreads(tx: Transaction, speaker: string, after: string, counts: Forgotten): string | null {
  const lanes = tx.threads.namesAfter(after, THREADS_A_PAGE);
  for (const lane of lanes) {
    const thread = tx.threads.find(lane, 0);
    if (!thread || !holdsSpeaker(thread, speaker)) continue;
    const filesBefore = countFiles(tx, [lane]);
    eraseFromLane(tx, lane, speaker, counts);
    counts.files += filesBefore - countFiles(tx, [lane]);
  }
  return lanes[THREADS_A_PAGE - 1] ?? null;
}

function eraseExchanges(tx: Transaction, speaker: string, after: string, counts: Forgotten): number | null {
  const { erased, next } = tx.exchanges.eraseOf(speaker, Number(after) || 0, ROWS_A_PAGE);
  counts.exchanges += erased;
  return next;
}

function eraseText(tx: Transaction, entry: Entry): void {
  tx.mailbox.delete(entry.key);
  if (entry.standsFor) tx.mailbox.delete(entry.standsFor);
  if (entry.kind === "command") withdrawProposal(tx, entry);
  const job = jobStartedBy(tx, entry);
  if (job) {
    tx.jobRequests.delete(String(job.id));
    eraseLog(tx, job.id);
    eraseText(tx, job);
  }
  if (isOpen(entry)) return;
  const isKept = outcomeOf(entry) === "needs-operator" || entry.retryUntilMs !== undefined;
  if (isKept) markResolved(tx, entry, "abandon", null);
}

function jobStartedBy({ entries }: Transaction, entry: Entry): Entry | null {
  return entry.workflow === "chat" && entry.follows ? entries.get(entry.follows) : null;
}

/** Other people's requests repeat the thread as it was, so what is kept of those goes too. */
function eraseFromLane(tx: Transaction, lane: string, speaker: string, counts: Forgotten): void {
  const { threads, payloads } = tx;
  const thread = threads.find(lane, 0);
  if (thread) {
    const left = withoutSpeaker(thread, speaker, removalsOf(tx));
    threads.replace(lane, left);
    if (thread.last || left.history.length < thread.history.length) counts.threads++;
  }
  withdrawApprovals(tx, lane, ({ entry }) => entry.speaker === speaker);
  dropRequestsOfApprovals(tx, lane);
  for (const entry of [...tx.entries.inLane(lane), ...tx.history.parkedIn(lane)]) {
    const payload = payloads.find(entry);
    if (!payload || !("ask" in payload) || !payload.request) continue;
    const spent = { body: "", input: [], thread: freshThread("", null), offer: undefined };
    payloads.put(entry, {
      ...payload,
      request: { ...payload.request, ...(!isOpen(entry) && spent), isOutdated: true },
    });
  }
  eraseUnusedFiles(tx, lane);
}

function countFiles({ files }: Transaction, lanes: Iterable<string>): number {
  return [...lanes].reduce((sum, lane) => sum + files.inLane(lane).length, 0);
}
