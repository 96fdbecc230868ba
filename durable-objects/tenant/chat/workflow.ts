// The phases of a question or a command in a chat.
//
//      ┌─── using ◄────┐
//      │      ▲        │
//      ├─► writing     │
//      ├─ signalling ◄─┤
//      ▼               ▼
//   queued ──────► running ──► (cancelling) ──► showing ──► (metering) ──► settled
//      ├─────────► appending ─────────────────────▲
//      ├─────────► following ─────────────────────┤
//      └────────── a command or a refusal ────────┘

import { abandonAttempt } from "../../../shared/domain/chat/run.ts";
import { recordSend } from "../../../shared/domain/entry/delivery.ts";
import { type ChatEntry, type Entry, settle } from "../../../shared/domain/entry/entry.ts";
import { SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { traitsOf } from "../../../shared/runtimes/index.ts";
import { abandonProvisional, end, notice, refuse, sendTask, showing } from "../engine/delivery.ts";
import { renewKey, retryIfKeyRotated } from "../engine/key-rotation.ts";
import { carryOn, nothingInDoubt, type Phase, park, type Workflows } from "../engine/phase.ts";
import type { Transaction } from "../engine/transaction.ts";
import { abandonProgress } from "../jobs/progress.ts";
import { openFiles, recordFile } from "./attachments.ts";
import { recordMeasurement } from "./attestation.ts";
import { recordAppend, runCommand, withdrawProposal } from "./commands.ts";
import { contextTask, recordContext } from "./context.ts";
import { afterDrafts, recordSlot } from "./drafts.ts";
import { turnDeadlineMs } from "./endings.ts";
import { follow, recordStatus } from "./following.ts";
import { asksForJob } from "./jobs.ts";
import { recordLiveRun } from "./live-check.ts";
import { lookUpForTurn, recordLookUp } from "./lookups.ts";
import { recordSign, resumeAsking } from "./outage.ts";
import { holdTurn, readTask, recordRead, startTurn } from "./prepare.ts";
import { cancelTask, recordLateUsage, recordRun, requestOf, runTask, stopRun } from "./run.ts";
import { recordOutcome, useNextTool } from "./tools.ts";
import { recordTranscription, startTranscription } from "./transcription.ts";
import { recordTrialPost } from "./trial-post.ts";
import { alertOfServer, recordWrite, takeUpDecision, writeTask } from "./writes.ts";

/** Asking a runtime can be cut short at any time, unlike a send. */
const ASKING_NEEDS_MS = 5 * SECOND_MS;
/** A write that is cut off is in doubt for good, so it starts only in a fresh step. */
const WRITE_NEEDS_MS = 20 * SECOND_MS;
const TOOL_NEEDS_MS = 12 * SECOND_MS;

/** Everything that is free, in order. It ends by committing a request and its reservation: for each recording, and then for the answer. */
const queued: Phase<ChatEntry<"queued">, "attest" | "probe" | "context" | "file" | "read"> = {
  next(tx, entry) {
    const { ask, reply } = tx.payloads.get(entry, "ask");
    if (ask.kind === "command" && ask.name === "share") withdrawProposal(tx, entry);
    if (reply) return end(tx, entry, reply);
    // The room may be another team's by now, so nothing more of this one's is started there.
    if (!tx.tenant.rooms.has(entry.room)) return refuse(tx, entry, "room-left");
    if (ask.kind === "command") return lookUpForTurn(tx, entry) ?? runCommand(tx, entry, ask);
    return (
      holdTurn(tx, entry) ??
      lookUpForTurn(tx, entry) ??
      takeUpDecision(tx, entry) ??
      contextTask(tx, entry, ask) ??
      openFiles(tx, entry, ask) ??
      startTranscription(tx, entry) ??
      readTask(tx, entry, ask) ??
      startTurn(tx, entry, ask, null)
    );
  },
  onReport: {
    attest: recordMeasurement,
    probe: recordLookUp,
    file: recordFile,
    context: recordContext,
    read: recordRead,
  },
  onLeaseLost: nothingInDoubt,
  onStop: stopUnstarted,
  // A turn's key would be the same, but not its bytes, and perhaps not its member. A `/job` may have had its job.
  afterRestore: (tx, entry) => (entry.kind === "turn" || asksForJob(tx, entry) ? "park" : entry),
};

/** The committed request is sent, or its response is fetched, until there is a result. */
const running: Phase<ChatEntry<"running">, "run"> = {
  next(tx, entry) {
    if (entry.progress.run.responseId === null) renewKey(tx, entry);
    return runTask(tx, entry);
  },
  onReport: {
    run(tx, entry, { result }) {
      const record = entry.liveCheck ? recordLiveRun : entry.isTranscribing ? recordTranscription : recordRun;
      return record(tx, entry, retryIfKeyRotated(tx, entry, result));
    },
  },
  // The runtime may have the request, so its reservation is never given back and no second key is used.
  onLeaseLost: (entry) => ({ ...entry, progress: { phase: "running", run: abandonAttempt(entry.progress.run) } }),
  onStop: stopRun,
  afterRestore(tx, entry) {
    // With a fallback, the old gateway may have been turned away and paid there.
    if (!traitsOf(requestOf(tx, entry).runtime).dedupes || tx.tenant.config.chat?.fallback) return "park";
    // The doubt rules out a second key, which the old gateway may have used.
    const run = { ...abandonAttempt(entry.progress.run), deadlineMs: turnDeadlineMs(tx) };
    return { ...entry, outage: undefined, progress: { phase: "running", run } };
  },
  needsMs: ASKING_NEEDS_MS,
  needsKeyUntilMs: ({ progress }) => progress.run.deadlineMs,
};

/** The tools that the model asked for are called, in order. One that reads may be called again. One that writes ends the entry with a request for approval. */
const using: Phase<ChatEntry<"using">, "tool"> = {
  next: useNextTool,
  onReport: {
    tool(tx, entry, { outcome, trouble }) {
      if (trouble) alertOfServer(tx, trouble.server, trouble.cause);
      return recordOutcome(tx, entry, outcome);
    },
  },
  onLeaseLost: nothingInDoubt,
  onStop: stopUnstarted,
  // The old gateway may have paid for the next round.
  afterRestore: park,
  needsMs: TOOL_NEEDS_MS,
};

/** An approved write is sent, once at most. The entry was made by the approval, and goes on `using` its turn's tools. */
const writing: Phase<ChatEntry<"writing">, "write"> = {
  next: writeTask,
  onReport: { write: (tx, entry, { result }) => recordWrite(tx, entry, result) },
  // The step committed `maybeSent` itself, if it got that far.
  onLeaseLost: nothingInDoubt,
  finishesTask: true,
  onStop: (_tx, entry) => ({ ...entry, progress: { ...entry.progress, isStopped: true } }),
  afterRestore: park,
  needsMs: WRITE_NEEDS_MS,
};

/**
 * The room is shown a message early: because the runtime has turned the turn away for a while, to find out whether the
 * bot may post there, or to hold drafts. The ending is its next revision.
 */
const signalling: Phase<ChatEntry<"signalling">, "send"> = {
  next: (tx, entry) =>
    entry.progress.isStopped ? stopSignalled(tx, entry) : (sendTask(tx, entry) ?? resumeAsking(tx, entry)),
  onReport: {
    send(tx, entry, report) {
      const { isStopped, isTrial, isForDrafts } = entry.progress;
      if (!isStopped) return (isTrial ? recordTrialPost : isForDrafts ? recordSlot : recordSign)(tx, entry, report);
      return { ...entry, delivery: recordSend(entry.delivery, report.result, tx.nowMs, report.revision).delivery };
    },
  },
  onLeaseLost: abandonProvisional,
  // A placeholder that is on its way would be left standing beside the ending.
  finishesTask: true,
  onStop: (tx, entry) =>
    entry.schedule.state === "leased"
      ? { ...entry, progress: { ...entry.progress, isStopped: true } }
      : stopSignalled(tx, entry),
  afterRestore: park,
  needsKeyUntilMs: ({ progress }) => progress.run?.deadlineMs ?? 0,
};

/** The ending is fixed, and the runtime is told once to stop. */
const cancelling: Phase<ChatEntry<"cancelling">, "cancel"> = {
  next: cancelTask,
  onReport: {
    cancel(tx, entry, { usage, ...drafts }) {
      const delivery = afterDrafts(tx, entry, drafts);
      return toShowing(recordLateUsage(tx, { ...entry, delivery }, usage));
    },
  },
  onLeaseLost: nothingInDoubt,
  onStop: null,
  // The thread's newest run is somebody else's by now.
  afterRestore: (_tx, entry) => toShowing(entry),
  needsMs: ASKING_NEEDS_MS,
  needsKeyUntilMs: ({ progress }) => progress.run.deadlineMs,
};

/** A confirmed note is added to the records, under an id that makes it safe to repeat. */
const appending: Phase<ChatEntry<"appending">, "append"> = {
  next: (tx, entry) => tx.payloads.get(entry, "append").append,
  onReport: { append: recordAppend },
  onLeaseLost: mayHaveAppended,
  onStop: null,
  afterRestore: (_tx, entry) => mayHaveAppended(entry),
};

/** The job that a `/job` started is shown until it ends. */
const following: Phase<ChatEntry<"following">, "send"> = {
  next: follow,
  onReport: { send: recordStatus },
  onLeaseLost: abandonProgress,
  // It ends when its job does, so it is the job that is stopped.
  onStop: null,
  afterRestore: park,
};

/** The answer is shown, and the runtime is asked once more for the usage that it left out. */
const metering: Phase<ChatEntry<"metering">, "run"> = {
  next: runTask,
  onReport: {
    run: (tx, entry, { result }) =>
      settle(recordLateUsage(tx, entry, "usage" in result ? result.usage : null), entry.progress, null, tx.nowMs),
  },
  onLeaseLost: nothingInDoubt,
  onStop: null,
  afterRestore: carryOn,
  needsMs: ASKING_NEEDS_MS,
};

export const CHAT: Workflows["chat"] = {
  queued,
  running,
  using,
  writing,
  signalling,
  cancelling,
  appending,
  following,
  showing: showing<ChatEntry<"showing">>(meterAfterwards),
  metering,
};

function stopUnstarted(tx: Transaction, entry: ChatEntry): Entry {
  return end(tx, entry, notice(tx, "cancelled", "stopped"));
}

function stopSignalled(tx: Transaction, entry: ChatEntry<"signalling">): Entry {
  const { run } = entry.progress;
  return run ? stopRun(tx, { ...entry, progress: { phase: "running", run } }) : stopUnstarted(tx, entry);
}

function toShowing(entry: ChatEntry<"cancelling">): ChatEntry<"showing"> {
  return { ...entry, progress: { ...entry.progress, phase: "showing" } };
}

/** After any failure the asker is no longer told that nothing was added. */
function mayHaveAppended(entry: ChatEntry<"appending">): ChatEntry<"appending"> {
  return { ...entry, progress: { ...entry.progress, failures: entry.progress.failures + 1 } };
}

/** A runtime that keeps its responses may report usage only on a later read. */
function meterAfterwards(tx: Transaction, entry: ChatEntry<"showing">): ChatEntry<"metering"> | null {
  const { run, ending } = entry.progress;
  const isMetered = entry.bill?.calls.at(-1)?.state === "metered";
  if (!run || ending.outcome !== "answered" || isMetered) return null;
  return traitsOf(requestOf(tx, entry).runtime).metersLate
    ? { ...entry, progress: { phase: "metering", run, ending } }
    : null;
}
