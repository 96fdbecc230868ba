import { mayHaveStraySlot } from "../../../shared/domain/entry/delivery.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { JobProgress } from "../../../shared/domain/jobs/job.ts";
import { branchFor, eventOf, flowOf } from "../../../shared/domain/jobs/request.ts";
import { backoffMs, DAY_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ForgeResult } from "../../../shared/forges/forge.ts";
import type { ForgeRequest } from "../../../shared/forges/requests.ts";
import type { Report, Task } from "../../../shared/protocol/tasks.ts";
import { placeOf, settleUnseen, settleWithout, tagOf } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import { endJob, publishQuestion, recordPublishing } from "./finish.ts";
import { recordGate } from "./gate.ts";
import { keepHolding } from "./hold.ts";
import { type GatePayload, isStillOurs, payloadOf, startedOf } from "./payload.ts";
import { watchOver } from "./session.ts";
import { recordAnnouncement, recordSurvey } from "./start.ts";

/** An offer is lost when its venue sleeps, or when it goes to a runner that has just died. */
const OFFER_AGAIN_MS = 5 * SECOND_MS;
const TRIES_FOR_FEEDBACK = 5;
const FAILURES_BEFORE_AN_ALERT = 6;

type Reading = Extract<JobProgress, { phase: "gating" | "surveying" }>;

export function nextJobMove(journal: Journal, entry: OpenEntry, progress: JobProgress): Entry | Task {
  const ask = (question: ForgeRequest): Task => ({
    kind: "forge",
    channel: journal.setup.channelConfig(entry.room),
    question,
  });
  switch (progress.phase) {
    case "gating": {
      const { heard, repository } = journal.spool.get<GatePayload>(entry.id);
      return ask({ type: "gate", repository, heard, waitsForFeedback: progress.failures < TRIES_FOR_FEEDBACK });
    }
    case "surveying": {
      const { request } = payloadOf(journal, entry);
      const subject = eventOf(request)?.subject;
      const wanted = {
        branch: branchFor(request, entry.id),
        flow: flowOf(request),
        pull: subject?.pull ? subject.number : null,
      };
      return ask({ type: "survey", repository: request.repository, ...wanted });
    }
    case "held":
      return keepHolding(journal, entry);
    case "announcing": {
      const payload = payloadOf(journal, entry);
      const doubtSinceMs = progress.delivery.parts.some(mayHaveStraySlot) ? entry.admittedAtMs : null;
      return {
        kind: "open",
        ...placeOf(journal, entry, payload),
        opening: { tag: tagOf(entry, 0), doubtSinceMs, text: payload.announcement },
      };
    }
    case "offering":
      if (journal.nowMs - progress.sinceMs > DAY_MS) return endJob(journal, entry, { kind: "no-runner" });
      return { kind: "offer", venue: startedOf(journal, entry).started.profile.settings.venue };
    case "working":
      return watchOver(journal, entry, progress);
    case "publishing":
      if (!isStillOurs(journal, entry)) return endJob(journal, entry, { kind: "not-ready" });
      return ask(publishQuestion(journal, entry, progress));
  }
}

/** Null if the report is not about this phase. */
export function recordJobReport(journal: Journal, entry: OpenEntry, news: Report): Entry | null {
  const { progress } = entry;
  if (news.kind === "send" && progress.phase === "announcing")
    return recordAnnouncement(journal, entry, progress, news.result);
  if (news.kind === "offer" && progress.phase === "offering") {
    const waitMs = Math.min(MINUTE_MS, OFFER_AGAIN_MS * (progress.failures + 1));
    return journal.waiting({ ...entry, progress: { ...progress, failures: progress.failures + 1 } }, waitMs);
  }
  if (news.kind !== "forge") return null;
  const { result } = news;
  if (progress.phase === "publishing") return recordPublishing(journal, entry, progress, result);
  if (progress.phase !== "gating" && progress.phase !== "surveying") return null;
  if (result.kind !== "ok") return recordUnsure(journal, entry, progress, result);
  if (result.value.type === "no-such-name") {
    if (progress.phase === "surveying") return endJob(journal, entry, { kind: "no-such-repository" });
    return settleUnseen(journal, entry, "not-a-room");
  }
  if (result.value.type === "gate") return recordGate(journal, entry, result.value);
  return result.value.type === "survey" ? recordSurvey(journal, entry, result.value.survey) : null;
}

/** Unsure is never denied and never allowed. A token that lacks a right is retried too, since an operator can mend it. */
function recordUnsure(
  journal: Journal,
  entry: OpenEntry,
  progress: Reading,
  asked: Exclude<ForgeResult<unknown>, { kind: "ok" }>,
): Entry {
  const { failures, phase } = progress;
  const fault = asked.kind === "refused" ? "forge-refused" : "forge-down";
  const sinceMs = failures === 0 ? journal.nowMs : progress.sinceMs;
  if (failures === (asked.kind === "refused" ? 0 : FAILURES_BEFORE_AN_ALERT)) journal.alarm(fault, entry.room);
  if (journal.nowMs - sinceMs > DAY_MS) {
    return phase === "gating"
      ? settleWithout(journal, entry, { outcome: "needs-operator", reason: fault })
      : endJob(journal, entry, { kind: fault });
  }
  const waitMs = retryWaitMs(asked, failures);
  return journal.waiting({ ...entry, progress: { ...progress, failures: failures + 1, sinceMs } }, waitMs);
}

/** How long to leave a forge alone: as long as it asks, or else longer after each failure. */
export function retryWaitMs(asked: ForgeResult<unknown>, failures: number): number {
  return (asked.kind === "deferred" && asked.retryAfterMs) || backoffMs(failures, 5 * MINUTE_MS);
}
