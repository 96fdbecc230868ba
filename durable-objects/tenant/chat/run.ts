// A turn's paid call: the task that sends it or fetches its result, and what each result does to the thread, the bill
// and the ending. What a result proves is decided in shared/domain/chat/run.ts.

import { closeBill, releaseBill, settleCall } from "../../../shared/domain/billing/bill.ts";
import type { Usage } from "../../../shared/domain/billing/price.ts";
import { textOf } from "../../../shared/domain/chat/content.ts";
import { answer, CUT_SHORT, RESTARTED_FOR_RECORDS, type Reply } from "../../../shared/domain/chat/notices.ts";
import { mayHaveRun, type RunResult, recordAttempt } from "../../../shared/domain/chat/run.ts";
import { extend, retire } from "../../../shared/domain/chat/thread.ts";
import { type ChatEntry, NEWLY_QUEUED, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { SECOND_MS, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import type { CancelTask, RunTask } from "../../../shared/protocol/tasks.ts";
import { membershipOf, traitsOf } from "../../../shared/runtimes/index.ts";
import type { Submission } from "../../../shared/runtimes/runtime.ts";
import { estimateUsage, rebilled, takeBudgetWarnings } from "../engine/billing.ts";
import { end, notice, placeOf } from "../engine/delivery.ts";
import { alert, type Transaction, waiting } from "../engine/transaction.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { forgetAttestation } from "./attestation.ts";

/** IronClaw allows a member 120 reads a minute, shared by all its running turns. */
const POLL_MS_A_TURN = 600;
const FASTEST_POLL_MS = SECOND_MS;
const SLOWEST_POLL_MS = 15 * SECOND_MS;

type Running = ChatEntry<"running">;
type Started = ChatEntry<"running" | "cancelling" | "metering">;

export function requestOf({ payloads }: Transaction, entry: OpenEntry): CommittedRequest {
  const { request } = payloads.get(entry, "ask");
  if (!request) throw new RangeError("A started turn has no committed request");
  return request;
}

export function runTask(tx: Transaction, entry: Started): RunTask {
  const { phase, run } = entry.progress;
  const { runtime } = requestOf(tx, entry);
  const submission = submissionOf(tx, entry);
  const showTypingIn = phase === "running" ? placeOf(tx, entry) : null;
  if (run.responseId === null) return { kind: "submit", runtime, turn: submission, showTypingIn };

  const { body, ...turn } = submission;
  const sharers = membershipOf(runtime) ? tx.entries.runningTurns.get().size : 0;
  const pollMs = Math.min(SLOWEST_POLL_MS, Math.max(FASTEST_POLL_MS, POLL_MS_A_TURN * sharers));
  return { kind: "fetch", runtime, turn, responseId: run.responseId, pollMs, showTypingIn };
}

export function cancelTask(tx: Transaction, entry: Started): CancelTask {
  const { runtime } = requestOf(tx, entry);
  return { kind: "cancel", runtime, turn: submissionOf(tx, entry), responseId: entry.progress.run.responseId };
}

export function recordRun(tx: Transaction, before: Running, result: RunResult): OpenEntry {
  const change = recordAttempt(before.progress.run, result, tx.nowMs);
  const { run } = change;
  const entry: Running = { ...before, progress: { phase: "running", run } };
  if (change.next === "continue") return waiting(tx, entry, change.waitMs);
  if (change.next === "answer") return answered(tx, entry, change.result);
  if (change.next === "restart") {
    // Back to the start, since a fresh thread needs its records again, and so another reservation.
    retireThread(tx, entry);
    return { ...released(tx, entry), progress: { ...NEWLY_QUEUED, paced: true, deadlineMs: run.deadlineMs } };
  }

  const { runtime } = requestOf(tx, entry);
  const fault = change.next === "cancel" ? "timed-out" : change.fault;
  if (fault === "runtime-credential" && membershipOf(runtime) && !mayHaveRun(run) && !entry.wasTurnedAway) {
    // It provably never ran, so it can wait for the member that replaces this one.
    forgetAttestation(tx);
    return { ...released(tx, entry), wasTurnedAway: true, progress: NEWLY_QUEUED };
  }
  if (fault !== "model-declined") alert(tx, fault, runtime.kind);
  const reply = notice(tx, change.next === "park" ? "needs-operator" : "failed", fault);
  if (change.next === "cancel") return cancel(tx, entry, reply);
  // A parked run may still be going, and a message sent to its thread would be fed into it.
  if (fault === "context-full" || (change.next === "park" && run.chained)) retireThread(tx, entry);
  return end(tx, change.next === "release" ? released(tx, entry) : metered(tx, entry, change.usage), reply);
}

/** Its step loses its lease, so a late answer is refused. */
export function stopRun(tx: Transaction, entry: Running): OpenEntry {
  const reply = notice(tx, "cancelled", "stopped");
  return mayHaveRun(entry.progress.run) ? cancel(tx, entry, reply) : end(tx, released(tx, entry), reply);
}

export function recordLateUsage<Of extends Started>(tx: Transaction, entry: Of, usage: Usage | null): Of {
  return usage ? metered(tx, entry, usage) : entry;
}

/** The response id, the thread, the usage and the answer are written in one transaction. */
function answered(tx: Transaction, entry: Running, result: Extract<RunResult, { kind: "answered" }>): OpenEntry {
  const payload = tx.payloads.get(entry, "ask");
  const request = requestOf(tx, entry);
  if (payload.conversational && payload.ask.kind === "question") {
    const { keepsThread } = traitsOf(request.runtime);
    const history = (request.thread.turns > 0 && !keepsThread && tx.threads.get(entry.lane, 0)?.history) || [];
    const turn = {
      input: request.input,
      question: payload.ask.text,
      answer: result.parts,
      bodyBytes: byteLength(request.body),
      usage: result.usage,
      responseId: keepsThread ? result.id : null,
    };
    tx.threads.put(entry.lane, extend({ ...request.thread, history }, turn), tx.nowMs + THREAD_KEPT_MS);
  }
  const paid = metered(tx, entry, result.usage ?? estimateUsage(request, result.parts));
  const notes = [
    result.cutShort ? CUT_SHORT : [],
    request.resetForRecords ? RESTARTED_FOR_RECORDS : [],
    takeBudgetWarnings(tx),
  ];
  // Nothing can be replayed now, and the bytes would be decrypted again for every message.
  tx.payloads.put(entry, { ...payload, request: { ...request, body: "", input: [], thread: retire(request.thread) } });
  return end(tx, paid, answer(textOf(result.parts), notes.flat()));
}

function cancel(tx: Transaction, entry: Running, reply: Reply): ChatEntry<"cancelling"> {
  const { run } = entry.progress;
  if (run.chained) retireThread(tx, entry);
  const unmetered = metered(tx, entry, null);
  const { delivery } = end(tx, unmetered, reply);
  return { ...unmetered, delivery, progress: { phase: "cancelling", run, ending: reply.ending } };
}

function retireThread({ threads, nowMs }: Transaction, { lane }: OpenEntry): void {
  const thread = threads.get(lane, nowMs);
  if (thread) threads.put(lane, retire(thread), nowMs + THREAD_KEPT_MS);
}

/** Settles the turn's last call, and closes its bill. */
function metered<Of extends Started>(tx: Transaction, entry: Of, usage: Usage | null): Of {
  return rebilled(tx, entry, (bill) => closeBill(settleCall(bill, entry.progress.run.call, usage ?? "unmetered")));
}

/** The last call provably never ran. The turn costs nothing unless an earlier one did. */
function released(tx: Transaction, entry: Running): Running {
  return rebilled(tx, entry, (bill) => {
    const left = settleCall(bill, entry.progress.run.call, "not-run");
    return left.calls.length === 0 ? releaseBill(left) : left;
  });
}

function submissionOf(tx: Transaction, entry: Started): Submission {
  const { call, key, deadlineMs } = entry.progress.run;
  const { body, thread } = requestOf(tx, entry);
  const lane = `${tx.tenant.config.incarnation} ${entry.lane}`;
  return { key, body, lane, entry: entry.id, call, deadlineMs, threadId: thread.pointer?.threadId ?? null };
}
