// A turn's paid call: the task that sends it or fetches its result, and what each result does to the thread, the bill
// and the ending. What a result proves is decided in shared/domain/chat/run.ts.

import { earn } from "../../../shared/domain/billing/charge.ts";
import type { Usage } from "../../../shared/domain/billing/price.ts";
import { textOf } from "../../../shared/domain/chat/content.ts";
import { answer } from "../../../shared/domain/chat/notices.ts";
import { mayHaveRun, type RunResult, recordAttempt } from "../../../shared/domain/chat/run.ts";
import { retire } from "../../../shared/domain/chat/thread.ts";
import { isDrafting } from "../../../shared/domain/entry/delivery.ts";
import { type ChatEntry, isOpen, NEWLY_QUEUED, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { partialBookNote } from "../../../shared/domain/records/wording.ts";
import { SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { CancelTask, RunTask } from "../../../shared/protocol/tasks.ts";
import type { DraftSource } from "../../../shared/protocol/topics.ts";
import { membershipOf, traitsOf } from "../../../shared/runtimes/index.ts";
import type { Submission } from "../../../shared/runtimes/runtime.ts";
import { estimateUsage, rebilled, takeBudgetWarnings } from "../engine/billing.ts";
import { end, notice, placeOf } from "../engine/delivery.ts";
import { alert, type Transaction, waiting } from "../engine/transaction.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { retryWithLess } from "./attachments.ts";
import { forgetAttestation } from "./attestation.ts";
import { afterDrafts, draftingOf, giveSlot } from "./drafts.ts";
import { cancel, metered, released, retireThread, type WithCall } from "./endings.ts";
import { afterRefusal, alertSubjectOf, needsProbe, noteResult } from "./outage.ts";
import { rememberTurn } from "./remembering.ts";
import { withRetry } from "./retry.ts";
import { callsToTell, retryWithLessOfTools, startUsing, withoutForbiddenCalls } from "./tools.ts";

/** IronClaw allows a member 120 reads a minute, shared by all its running turns. */
const POLL_MS_A_TURN = 600;
const FASTEST_POLL_MS = SECOND_MS;
const SLOWEST_POLL_MS = 15 * SECOND_MS;

type Running = ChatEntry<"running">;

export function requestOf({ payloads }: Transaction, entry: OpenEntry): CommittedRequest {
  const { request } = payloads.get(entry, "ask");
  if (!request) throw new RangeError("A started turn has no committed request");
  return request;
}

export function runTask(tx: Transaction, entry: WithCall): RunTask {
  const { phase, run } = entry.progress;
  const { runtime } = requestOf(tx, entry);
  const submission = submissionOf(tx, entry);
  const shown =
    phase === "running"
      ? {
          showTypingIn: placeOf(tx, entry),
          hasMessage: Boolean(entry.delivery.messages[0]?.slot),
          drafting: entry.isTranscribing ? undefined : draftingOf(tx, entry),
        }
      : { showTypingIn: null };
  if (run.responseId === null)
    return { kind: "submit", runtime, turn: { ...submission, probesFirst: needsProbe(tx, runtime) }, ...shown };

  const { body, ...turn } = submission;
  const sharers = membershipOf(runtime) ? tx.entries.runningTurns.get().size : 0;
  const pollMs = Math.min(SLOWEST_POLL_MS, Math.max(FASTEST_POLL_MS, POLL_MS_A_TURN * sharers));
  return { kind: "fetch", runtime, turn, responseId: run.responseId, pollMs, ...shown };
}

/** Null if the act with this key will have no drafts. A runtime that drops repeats has no Call object. */
export function draftSourceOf(tx: Transaction, key: string): DraftSource | null {
  const { chat } = tx.tenant.config;
  if (!chat || chat.stream === false || (traitsOf(chat.runtime).dedupes && !chat.fallback)) return null;
  const admitted = tx.acts.get(key);
  const entry = admitted ? tx.entries.get(admitted.entry) : null;
  return isOpen(entry) && entry.kind === "turn" ? { lane: callLaneOf(tx, entry), entry: entry.id } : null;
}

export function cancelTask(tx: Transaction, entry: WithCall): CancelTask {
  const { runtime } = requestOf(tx, entry);
  const { responseId } = entry.progress.run;
  return { kind: "cancel", runtime, turn: submissionOf(tx, entry), responseId, endsDrafts: isDrafting(entry.delivery) };
}

export function recordRun(tx: Transaction, before: Running, reported: RunResult): OpenEntry {
  const result = withoutForbiddenCalls(tx, before, reported);
  const { runtime } = requestOf(tx, before);
  const { dedupes } = traitsOf(runtime);
  const change = recordAttempt(before.progress.run, result, !dedupes, tx.nowMs);
  const { run } = change;
  const mayGoOn = change.next === "continue" || change.next === "cancel";
  const delivery = mayGoOn ? before.delivery : afterDrafts(tx, before, result);
  const entry: Running = { ...before, delivery, error: result.error, progress: { phase: "running", run } };
  if (!dedupes) noteResult(tx, runtime, result, change.next === "cancel");
  switch (change.next) {
    case "continue":
      return result.kind === "running" && result.hasDraft ? giveSlot(tx, entry) : waiting(tx, entry, change.waitMs);
    case "answer":
      return answered(tx, entry, change.result);
    case "use-tools":
      return startUsing(tx, entry, change.result);
    case "restart":
      // Back to the start, since a fresh thread needs its records again, and so another reservation.
      retireThread(tx, entry);
      return { ...released(tx, entry), progress: { ...NEWLY_QUEUED, paced: true, deadlineMs: run.deadlineMs } };
    case "not-run":
      if (
        change.result.cause !== "runtime-credential" ||
        !membershipOf(runtime) ||
        mayHaveRun(run) ||
        entry.wasTurnedAway
      )
        return (
          retryWithLessOfTools(tx, entry, change.result) ??
          retryWithLess(tx, entry, change.result) ??
          afterRefusal(tx, entry, runtime, change.result)
        );
      // It can wait for the member that replaces this one.
      forgetAttestation(tx);
      return { ...released(tx, entry), wasTurnedAway: true, progress: NEWLY_QUEUED };
    case "cancel":
      alert(tx, "timed-out", alertSubjectOf(entry, runtime));
      return cancel(tx, ...withRetry(tx, entry, notice(tx, "failed", "timed-out")));
    default: {
      const { fault, usage } = change;
      const paid = metered(tx, entry, usage);
      if (fault === "model-declined") return end(tx, paid, notice(tx, "failed", fault));
      alert(tx, fault, alertSubjectOf(entry, runtime));
      // A runtime that drops repeats should never leave a doubt, and its run may still be going.
      const isParked = change.next === "doubt" && dedupes;
      if (isParked && run.chained) retireThread(tx, entry);
      return end(tx, ...withRetry(tx, paid, notice(tx, isParked ? "needs-operator" : "failed", fault)));
    }
  }
}

/** Its step loses its lease, so a late answer is refused. */
export function stopRun(tx: Transaction, entry: Running): OpenEntry {
  const reply = notice(tx, "cancelled", "stopped");
  return mayHaveRun(entry.progress.run) ? cancel(tx, entry, reply) : end(tx, released(tx, entry), reply);
}

export function recordLateUsage<Of extends WithCall>(tx: Transaction, entry: Of, usage: Usage | null): Of {
  return usage ? metered(tx, entry, usage) : entry;
}

/** The response id, the thread, the usage and the answer are written in one transaction. */
function answered(tx: Transaction, entry: Running, result: Extract<RunResult, { kind: "answered" }>): OpenEntry {
  const request = requestOf(tx, entry);
  // A model that was shown half an answer of its own would build on it.
  if (!result.broken) rememberTurn(tx, entry, request, result);
  const earned = result.broken || !entry.bill?.charge ? entry : rebilled(tx, entry, earn);
  const paid = {
    ...metered(tx, earned, result.usage ?? estimateUsage(request, result.parts)),
    model: result.model ?? entry.model,
  };
  const notes = [
    result.broken ? tx.tenant.words("broken_off") : result.cutShort ? tx.tenant.words("cut_short") : [],
    request.resetForRecords ? tx.tenant.words("restarted_for_records") : [],
    request.files?.notes ?? [],
    partialBookNote(tx.tenant.words, request.thread.provenance) ?? [],
    takeBudgetWarnings(tx),
  ];
  const cut = (result.broken || result.cutShort) && { isCutShort: true as const };
  const reply = { ...answer(textOf(result.parts), notes.flat()), ...callsToTell(tx, entry), ...cut };
  const ended = result.broken ? end(tx, ...withRetry(tx, paid, reply)) : end(tx, paid, reply);
  // Nothing can be replayed now, and the bytes would be decrypted again for every message.
  const spent = { ...request, body: "", input: [], thread: retire(request.thread), offer: undefined };
  tx.payloads.put(entry, { ...tx.payloads.get(entry, "ask"), request: spent, loop: undefined });
  return ended;
}

function submissionOf(tx: Transaction, entry: WithCall): Submission {
  const { call, key, deadlineMs } = entry.progress.run;
  const { body, thread, files, recording } = requestOf(tx, entry);
  const lane = callLaneOf(tx, entry);
  const sent = recording ? [recording] : files?.sent;
  const marked = sent?.length ? { files: { tenant: tx.tenant.config.name, sent }, recording } : {};
  return { key, body, lane, entry: entry.id, call, deadlineMs, threadId: thread.pointer?.threadId ?? null, ...marked };
}

/** A Call object refuses an entry older than its last, so those that go ahead have one of their own. */
function callLaneOf({ tenant }: Transaction, { lane, goesAhead }: OpenEntry): string {
  return `${tenant.config.incarnation} ${lane}${goesAhead ? " ahead" : ""}`;
}
