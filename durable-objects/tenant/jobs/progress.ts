// Keeps a job's status comment up to date while it waits for a runner and while it works. Each report is a revision of
// the message that the ending will replace. It gets one attempt, and no failure of it stops the job.

import { answer } from "../../../shared/domain/chat/notices.ts";
import { recordSend } from "../../../shared/domain/entry/delivery.ts";
import type { JobEntry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { costWords } from "../../../shared/domain/jobs/calls.ts";
import { disarm } from "../../../shared/domain/jobs/disarm.ts";
import { progressComment, reportDueInMs, type Standing, stageOf } from "../../../shared/domain/jobs/progress.ts";
import { workWords } from "../../../shared/domain/jobs/status-comment.ts";
import { KIB, MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import type { ReportOf, SendTask } from "../../../shared/protocol/tasks.ts";
import { abandonProvisional, say, sendTask } from "../engine/delivery.ts";
import type { Transaction } from "../engine/transaction.ts";
import { phrasesIn, shownPrice } from "./finish.ts";
import { isStillOurs, jobOf } from "./payload.ts";
import { unreadComments } from "./steering.ts";

type Reporting = JobEntry<"offering" | "working">;

/** The entry with a new revision wanted, or the task that sends it. Null when the phase can get on with its own work. */
export function reportProgress(tx: Transaction, entry: Reporting): Reporting | SendTask | null {
  const { delivery, report } = entry;
  // A comment that somebody has deleted comes back only for the ending.
  if (!delivery.messages[0]?.slot || !isStillOurs(tx, entry)) return null;
  if (report?.isSending) return sendTask(tx, entry);
  const standing = standingOf(tx, entry);
  const last = report ?? { standing: null, atMs: delivery.startedAtMs };
  if (!standing || reportDueInMs(standing, last, tx.nowMs) > 0) return null;

  const work = disarm(workWords(jobOf(tx, entry).request), KIB, phrasesIn(tx));
  const text = progressComment(entry.id, standing, work, costSoFar(tx, entry));
  return { ...say(tx, entry, answer(text)), report: { standing, isSending: true, atMs: tx.nowMs } };
}

export function costSoFar(tx: Transaction, entry: JobEntry): string {
  const calls = entry.bill?.calls.filter(({ state }) => state !== "reserved") ?? [];
  return costWords(calls, entry.bill?.priced ?? false, shownPrice(tx, entry));
}

/** A free runner takes a job at its first offer. One that a pause keeps away is not missing. */
export function isWithoutRunner({ tenant }: Transaction, { progress }: JobEntry<"offering">): boolean {
  return progress.failures > 1 && !tenant.config.suspension;
}

export function recordProgress<Of extends OpenEntry>(
  { nowMs }: Transaction,
  entry: Of,
  { result, revision }: ReportOf<"send">,
): Of {
  const { delivery } = recordSend(entry.delivery, result, nowMs, revision);
  if (result.kind === "done")
    return { ...entry, delivery, report: { standing: entry.report?.standing ?? null, isSending: false, atMs: nowMs } };
  const restMs = Math.max(MINUTE_MS, ("retryAfterMs" in result && result.retryAfterMs) || 0);
  return { ...entry, delivery, report: { standing: null, isSending: false, atMs: nowMs + restMs } };
}

/** For an entry that is taken from its step. An edit on its way may land late, so the ending must be sent again after it. */
export function abandonProgress<Of extends OpenEntry>(entry: Of, nowMs: number): Of {
  if (!entry.report?.isSending) return entry;
  return { ...abandonProvisional(entry, nowMs), report: { standing: null, isSending: false, atMs: nowMs } };
}

/** Null when there is nothing sure to say. */
function standingOf(tx: Transaction, entry: Reporting): Standing | null {
  const { progress, bill } = entry;
  if (progress.phase === "offering")
    return isWithoutRunner(tx, { ...entry, progress }) ? { stage: "no-runner", unread: 0, calls: 0 } : null;
  if (progress.suspected || tx.nowMs >= progress.deadlineMs) return null;
  const made = bill?.calls ?? [];
  const calls = made.filter(({ state }) => state !== "reserved").length;
  return { stage: stageOf(progress.stage, made.length), unread: unreadComments(tx, entry).length, calls };
}
