// A question's recordings become text before anything else is made of it. Each is a paid call of its own, on the turn's
// bill: it goes through `running` as the answer's call does, and then the turn is `queued` again.

import { settleCall } from "../../../shared/domain/billing/bill.ts";
import { audioUsage, worstAudioUsage } from "../../../shared/domain/billing/price.ts";
import { unseen, withOpened } from "../../../shared/domain/chat/attachments.ts";
import { textOf } from "../../../shared/domain/chat/content.ts";
import { type RunResult, runKey, startRun } from "../../../shared/domain/chat/run.ts";
import { freshThread } from "../../../shared/domain/chat/thread.ts";
import { nextRecording, withTranscript } from "../../../shared/domain/chat/voice.ts";
import { type ChatEntry, NEWLY_QUEUED, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { runtimeKind } from "../../../shared/runtimes/index.ts";
import { rebilled, reserve } from "../engine/billing.ts";
import { alert, billed, type Transaction, waiting } from "../engine/transaction.ts";
import { released } from "./endings.ts";
import { alertSubjectOf, holdForDoubts, noteResult } from "./outage.ts";
import { callDeadlineMs, outOfBudget, threadOf } from "./prepare.ts";
import { recordRun } from "./run.ts";
import { tokenAllowances } from "./token-budget.ts";

/** Commits the next recording's request and its reservation. Null when none is left, or the tenant names no runtime for it. */
export function startTranscription(tx: Transaction, queued: ChatEntry<"queued">): OpenEntry | null {
  const { nowMs, tenant, payloads, memory } = tx;
  const payload = payloads.get(queued, "ask");
  const next = nextRecording(payload.opened);
  // A tenant that is not verified would get no answer for its money.
  const plan = tenant.verified && tenant.config.chat?.transcription;
  const transcriber = plan && runtimeKind(plan.runtime).transcriber;
  if (!next || !transcriber) return queued.isTranscribing ? backInQueue(queued) : null;
  const known = [...(threadOf(tx, queued)?.transcripts ?? []), ...(payload.transcripts ?? [])];
  const transcript = known.find(({ id }) => id === next.recording.id);
  if (transcript && payload.ask.kind === "question") {
    const heard = withTranscript(
      payload.ask,
      payload.opened ?? [],
      next.index,
      transcript,
      tenant.config.limits.question_bytes,
    );
    payloads.put(queued, { ...payload, ...heard });
    return startTranscription(tx, queued) ?? queued;
  }
  if (nowMs < memory.drainingUntilMs) return waiting(tx, queued, memory.drainingUntilMs - nowMs);

  const { runtime, price } = plan;
  const entry = { ...queued, isTranscribing: true } as const;
  const held = holdForDoubts(tx, entry, runtime);
  if (held) return held;
  const { recording, seconds } = next;
  const { input, output, audioSeconds } = worstAudioUsage(seconds);
  const key = runKey(tenant.config.name, entry.key, entry.bill?.nextCall ?? 0);
  const wanted = { key, model: runtime.model, price, inputTokens: input, audioSeconds };
  const reservation = reserve(tx, entry, { ...wanted, outputLimits: [output] }, (day) =>
    tokenAllowances(tx, entry, wanted.price, day),
  );
  if (reservation.kind !== "granted") return outOfBudget(tx, entry, reservation);

  const body = transcriber.encode(runtime, recording);
  const request = { runtime, body, recording, input: [], thread: freshThread("", null), resetForRecords: false };
  payloads.put(entry, { ...payload, request });
  const run = startRun(reservation.call, key, callDeadlineMs(tx, entry), false);
  return { ...billed(tx, entry, reservation.bill), model: runtime.model, progress: { phase: "running", run } };
}

/** A recording that is refused for good is left out, like any other bad file. Every other failure is the turn's. */
export function recordTranscription(tx: Transaction, entry: ChatEntry<"running">, result: RunResult): OpenEntry {
  if (result.kind !== "answered" && result.kind !== "rejected") return recordRun(tx, entry, result);
  const { request, opened = [], ...payload } = tx.payloads.get(entry, "ask");
  const next = nextRecording(opened);
  if (!request || !next || payload.ask.kind !== "question") throw new RangeError("The turn has nothing to transcribe");
  noteResult(tx, request.runtime, result, false);

  if (result.kind === "rejected") {
    const cause = result.cause === "context-full" ? "runtime-rejected" : result.cause;
    alert(tx, cause, alertSubjectOf(entry, request.runtime));
    tx.payloads.put(entry, { ...payload, opened: withOpened(opened, next.index, unseen("not-transcribed")) });
    return backInQueue({ ...released(tx, entry), error: result.error });
  }
  const transcript = { id: next.recording.id, text: textOf(result.parts), isCut: result.cutShort };
  const heard = withTranscript(payload.ask, opened, next.index, transcript, tx.tenant.config.limits.question_bytes);
  tx.payloads.put(entry, { ...payload, ...heard, transcripts: [...(payload.transcripts ?? []), transcript] });
  const measured = audioUsage(next.seconds);
  const usage = result.usage ? { ...measured, ...result.usage } : { ...measured, isEstimate: true };
  const paid = rebilled(tx, entry, (bill) => settleCall(bill, entry.progress.run.call, usage));
  return backInQueue({ ...paid, error: undefined });
}

/** The next call has its own time, and owes nothing to this runtime's troubles. */
function backInQueue(entry: ChatEntry<"queued" | "running">): ChatEntry<"queued"> {
  return { ...entry, isTranscribing: undefined, outage: undefined, progress: NEWLY_QUEUED };
}
