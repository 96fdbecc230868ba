import { meterBill } from "../../../shared/domain/billing/budget.ts";
import type { Usage } from "../../../shared/domain/billing/price.ts";
import { textOf } from "../../../shared/domain/chat/content.ts";
import { answer, CUT_SHORT, RESTARTED_FOR_RECORDS, type Reply } from "../../../shared/domain/chat/notices.ts";
import {
  abandonAttempt,
  mayHaveRun,
  type Run,
  type RunChange,
  type RunResult,
  recordAttempt,
} from "../../../shared/domain/chat/run.ts";
import { extend, retire, upgradeThread } from "../../../shared/domain/chat/thread.ts";
import { NEWLY_QUEUED, type OpenEntry, type Progress } from "../../../shared/domain/entry/entry.ts";
import { SECOND_MS, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import type { CancelTask, RunTask } from "../../../shared/protocol/tasks.ts";
import { membershipOf, traitsOf } from "../../../shared/runtimes/index.ts";
import type { Submission } from "../../../shared/runtimes/runtime.ts";
import { takeBudgetWarnings } from "../engine/billing.ts";
import { end, notice, placeOf } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import type { ChatPayload, CommittedRequest } from "../store/payloads.ts";
import { forgetAttestation } from "./prepare.ts";

/** IronClaw allows a member 120 reads a minute, shared by all its running turns. */
const POLL_MS_A_TURN = 600;
const POLL_RANGE_MS = [SECOND_MS, 15 * SECOND_MS] as const;

export type Running = Extract<Progress, { phase: "running" }>;
type Started = ChatPayload & { request: CommittedRequest };

export function runTask(journal: Journal, entry: OpenEntry, run: Run): RunTask {
  const payload = started(journal, entry);
  const { runtime } = payload.request;
  const submission = submissionOf(journal, entry, run, payload.request);
  const showTypingIn = entry.progress.phase === "running" ? placeOf(journal, entry, payload) : null;
  if (run.responseId === null) return { kind: "submit", runtime, turn: submission, showTypingIn };

  const { body, ...turn } = submission;
  const [fastestMs, slowestMs] = POLL_RANGE_MS;
  const sharers = membershipOf(runtime) ? journal.entries.runningTurns.members.size : 0;
  const pollMs = Math.min(slowestMs, Math.max(fastestMs, POLL_MS_A_TURN * sharers));
  return { kind: "fetch", runtime, turn, responseId: run.responseId, pollMs, showTypingIn };
}

export function cancelTask(journal: Journal, entry: OpenEntry, run: Run): CancelTask {
  const { request } = started(journal, entry);
  return {
    kind: "cancel",
    runtime: request.runtime,
    turn: submissionOf(journal, entry, run, request),
    responseId: run.responseId,
  };
}

export function recordRunResult(journal: Journal, before: OpenEntry, progress: Running, result: RunResult): OpenEntry {
  const change = recordAttempt(progress.run, result, journal.nowMs);
  const entry = { ...before, progress: { ...progress, run: change.run } };
  if (change.next === "continue") return journal.waiting(entry, change.waitMs);

  const payload = started(journal, entry);
  if (change.next === "restart") return restart(journal, entry, change.run);
  if (change.next === "answer") return answered(journal, entry, payload, change);

  const isMemberRefused =
    change.next === "release" && change.fault === "runtime-credential" && membershipOf(payload.request.runtime);
  if (isMemberRefused && !mayHaveRun(change.run) && !entry.wasTurnedAway) {
    // It provably never ran, so it can wait for the member that replaces this one.
    forgetAttestation(journal);
    return { ...journal.released(entry), wasTurnedAway: true, progress: NEWLY_QUEUED };
  }
  const fault = change.next === "cancel" ? "timed-out" : change.fault;
  if (fault !== "model-declined") journal.alarm(fault, payload.request.runtime.kind);
  const reply = notice(journal, change.next === "park" ? "needs-operator" : "failed", fault);
  if (change.next === "cancel") return cancel(journal, entry, change.run, payload, reply);
  if (fault === "context-full") retireThread(journal, entry);
  if (change.next === "release") return end(journal, journal.released(entry), payload, reply);
  if (change.next === "park") retireChain(journal, entry, change.run);
  return end(journal, metered(journal, entry, change.usage, payload), payload, reply);
}

/** Ends a turn that has no answer yet. Its step loses its lease, so a late answer is refused. */
export function stopTurn(journal: Journal, entry: OpenEntry): OpenEntry {
  const reply = notice(journal, "cancelled", "stopped");
  if (entry.progress.phase !== "running") return end(journal, entry, journal.spool.get(entry.id), reply);
  const run = entry.schedule.state === "leased" ? abandonAttempt(entry.progress.run) : entry.progress.run;
  const payload = started(journal, entry);
  return mayHaveRun(run)
    ? cancel(journal, entry, run, payload, reply)
    : end(journal, journal.released(entry), payload, reply);
}

export function recordLateUsage(journal: Journal, entry: OpenEntry, usage: Usage | null): OpenEntry {
  return usage ? metered(journal, entry, usage, started(journal, entry)) : entry;
}

/** A runtime that keeps its responses may report usage only on a later read. */
export function mayLearnUsage(journal: Journal, entry: OpenEntry): boolean {
  return entry.bill?.state === "unmetered" && traitsOf(started(journal, entry).request.runtime).resumes;
}

/** The response id, the thread, the usage and the answer are written in one transaction. */
function answered(
  journal: Journal,
  entry: OpenEntry,
  payload: Started,
  { result }: Extract<RunChange, { next: "answer" }>,
): OpenEntry {
  const { ask, request, conversational } = payload;
  if (conversational && ask.kind === "question") {
    const keptByRuntime = traitsOf(request.runtime).keepsThread;
    const continued = request.thread.turns > 0 && !keptByRuntime;
    const history = (continued && journal.threads.get(entry.lane, 0)?.history) || [];
    const turn = {
      input: typeof request.input === "string" ? [{ kind: "text" as const, text: request.input }] : request.input,
      question: ask.text,
      answer: result.parts,
      responseId: keptByRuntime ? result.id : null,
      bodyBytes: byteLength(request.body),
      usage: result.usage,
    };
    journal.threads.put(
      entry.lane,
      extend(upgradeThread({ ...request.thread, history }), turn),
      journal.nowMs + THREAD_KEPT_MS,
    );
  }
  const billed = metered(journal, entry, result.usage, payload);
  const notes = [
    result.cutShort ? CUT_SHORT : [],
    request.starved ? RESTARTED_FOR_RECORDS : [],
    takeBudgetWarnings(journal),
  ].flat();
  // Nothing can be replayed now, and the bytes would be opened again for every part.
  const lighter = { ...payload, request: { ...request, body: "", input: [], thread: retire(request.thread) } };
  return end(journal, billed, lighter, answer(textOf(result.parts), notes));
}

/** Back to the start, since a fresh thread needs its records again, and so another reservation. */
function restart(journal: Journal, entry: OpenEntry, secondRun: Run): OpenEntry {
  retireThread(journal, entry);
  return { ...journal.released(entry), progress: { ...NEWLY_QUEUED, paced: true, secondRun } };
}

function cancel(journal: Journal, entry: OpenEntry, run: Run, payload: Started, reply: Reply): OpenEntry {
  retireChain(journal, entry, run);
  const ended = end(journal, metered(journal, entry, null, payload), payload, reply);
  return { ...ended, progress: { ...ended.progress, phase: "cancelling", run } };
}

/** The run may still be going, and a message sent to its thread would be fed into it. */
function retireChain(journal: Journal, entry: OpenEntry, run: Run): void {
  if (run.chained) retireThread(journal, entry);
}

function retireThread({ threads, nowMs }: Journal, { lane }: OpenEntry): void {
  const thread = threads.get(lane, nowMs);
  if (thread) threads.put(lane, retire(thread), nowMs + THREAD_KEPT_MS);
}

function metered(journal: Journal, entry: OpenEntry, usage: Usage | null, { request }: Started): OpenEntry {
  return entry.bill ? journal.billed(entry, meterBill(entry.bill, usage, request.price)) : entry;
}

function started(journal: Journal, entry: OpenEntry): Started {
  const { request, ...payload } = journal.spool.get(entry.id);
  if (!request) throw new RangeError("A started turn has no committed request");
  return { ...payload, request };
}

function submissionOf(
  { setup }: Journal,
  { id, lane }: OpenEntry,
  { key, deadlineMs }: Run,
  { body, thread }: CommittedRequest,
): Submission {
  return {
    key,
    body,
    lane: `${setup.config.incarnation} ${lane}`,
    entry: id,
    call: 0,
    deadlineMs,
    threadId: thread.pointer?.threadId ?? null,
  };
}
