import {
  type Entry,
  holdsLease,
  isOpen,
  leased,
  logAttempt,
  mayClaim,
  type OpenEntry,
  settle,
  timeNeededMs,
} from "../../../shared/domain/entry/entry.ts";
import type { LeasedTask, Report, Task } from "../../../shared/protocol/tasks.ts";
import { appendTask, recordAppend, runCommand, withdrawProposal } from "../chat/commands.ts";
import {
  holdTurn,
  probeTask,
  readTask,
  recordOwnMeasurement,
  recordProbe,
  recordRead,
  recordReprobe,
  reprobeTask,
  startTurn,
} from "../chat/prepare.ts";
import { cancelTask, mayLearnUsage, recordLateUsage, recordRunResult, runTask } from "../chat/run.ts";
import { nextJobMove, recordJobReport } from "../jobs/workflow.ts";
import { end, notice, recordSendResult, sendTask } from "./delivery.ts";
import type { Journal } from "./journal.ts";
import { renewKey, retryIfKeyRotated } from "./key-rotation.ts";

/** Null when there is nothing to do: queues redeliver, so that is routine. */
export function claim(journal: Journal, id: number, leftMs: number): LeasedTask | null {
  const entry = journal.entries.get(id);
  return entry && isOpen(entry) && mayClaim(entry) ? advance(journal, entry, leftMs) : null;
}

/** The claim was undone, so this is its only trace. */
export function noteFailedClaim({ entries }: Journal, id: number): void {
  const entry = entries.get(id);
  if (entry && isOpen(entry)) entries.put({ ...entry, failedSteps: entry.failedSteps + 1 });
}

/** "stale" when the lease has passed to another, in which case nothing is written. */
export function report(
  journal: Journal,
  id: number,
  epoch: number,
  news: Report,
  leftMs: number,
): LeasedTask | null | "stale" {
  const entry = journal.entries.get(id);
  if (!entry || !isOpen(entry) || !holdsLease(entry, epoch)) return "stale";
  const trail = logAttempt(entry.trail, entry.progress.phase, resultOf(news), journal.nowMs);
  return advance(journal, record(journal, { ...entry, failedSteps: 0, trail }, news), leftMs);
}

/** Moves the entry as far as it goes without the outside world, and writes it once. */
function advance(journal: Journal, from: Entry, leftMs: number): LeasedTask | null {
  let entry = from;
  while (isOpen(entry) && entry.schedule.state !== "waiting" && entry.schedule.state !== "behind") {
    const next = nextMove(journal, entry);
    if ("progress" in next) {
      entry = next;
    } else if (leftMs < timeNeededMs(entry.progress)) {
      journal.wake(entry);
      return null;
    } else {
      const epoch = entry.epoch + 1;
      journal.save({ ...entry, epoch, schedule: leased(journal.nowMs) });
      return { epoch, task: next };
    }
  }
  journal.save(entry);
  return null;
}

/** The entry after a move that needs nothing from outside, or else the task that it is waiting for. */
function nextMove(journal: Journal, entry: OpenEntry): Entry | Task {
  const { progress } = entry;
  switch (progress.phase) {
    case "queued": {
      const payload = journal.spool.get(entry.id);
      const { ask, reply } = payload;
      if (ask.kind === "command" && ask.name === "share") withdrawProposal(journal, entry);
      if (reply) return end(journal, entry, payload, reply);
      // The room may be another team's by now, so nothing more of this one's is started there.
      if (!journal.setup.rooms.has(entry.room))
        return end(journal, entry, payload, notice(journal, "refused", "room-left"));
      const held = ask.kind === "question" && holdTurn(journal, entry, progress);
      if (held) return held;
      const probe = probeTask(journal, entry, payload);
      if (probe) return probe;
      if (ask.kind === "command") return runCommand(journal, entry, payload, ask);
      return readTask(journal, entry, payload, ask) ?? startTurn(journal, entry, payload, ask, null);
    }
    case "appending":
      return appendTask(journal, entry);
    case "running":
      if (progress.run.responseId === null) renewKey(journal, entry);
      return runTask(journal, entry, progress.run);
    case "metering":
      return runTask(journal, entry, progress.run);
    case "cancelling":
      return cancelTask(journal, entry, progress.run);
    case "showing": {
      if (progress.unprobed) return reprobeTask(journal, entry);
      const task = sendTask(journal, entry, progress);
      // An edit can be repeated, but a new message would double the one that the old gateway has probably posted.
      if (task?.kind === "open" && entry.fromBackup) return settle(entry, progress, "restored", journal.nowMs);
      if (task) return task;
      const { run, ending } = progress;
      return run && ending.outcome === "answered" && mayLearnUsage(journal, entry)
        ? { ...entry, progress: { ...progress, phase: "metering", run } }
        : settle(entry, progress, null, journal.nowMs);
    }
    default:
      return nextJobMove(journal, entry, progress);
  }
}

function record(journal: Journal, entry: OpenEntry, news: Report): Entry {
  const { progress } = entry;
  if (news.kind === "run" && progress.phase === "running")
    return recordRunResult(journal, entry, progress, retryIfKeyRotated(journal, entry, news.result));
  if (news.kind === "send" && progress.phase === "showing")
    return recordSendResult(journal, entry, progress, news.result);
  if (news.kind === "probe" && progress.phase === "queued") return recordProbe(journal, entry, progress, news.result);
  if (news.kind === "probe" && progress.phase === "showing")
    return recordReprobe(journal, entry, progress, news.result);
  if (news.kind === "attest") return recordOwnMeasurement(journal, entry, news.of, news.observation);
  if (news.kind === "read" && progress.phase === "queued")
    return recordRead(journal, entry, news.basis, news.selection);
  if (news.kind === "append" && progress.phase === "appending")
    return recordAppend(journal, entry, progress, news.result);
  if (news.kind === "cancel" && progress.phase === "cancelling") {
    return { ...recordLateUsage(journal, entry, news.usage), progress: { ...progress, phase: "showing" } };
  }
  if (news.kind === "run" && progress.phase === "metering") {
    const usage = "usage" in news.result ? news.result.usage : null;
    return settle(recordLateUsage(journal, entry, usage), progress, null, journal.nowMs);
  }
  const recorded = recordJobReport(journal, entry, news);
  if (!recorded) throw new TypeError("The report does not answer the task");
  return recorded;
}

/** In words of ours, and never a service's. */
function resultOf(news: Report): string {
  if (news.kind === "attest") return `attest ${news.observation.kind}`;
  if (news.kind === "read") return `records ${news.selection.state}`;
  if (!("result" in news)) return news.kind;
  const { result } = news;
  return "cause" in result ? `${result.kind} ${result.cause}` : result.kind;
}
