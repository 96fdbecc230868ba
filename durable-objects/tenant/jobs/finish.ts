import { dialectOf } from "../../../shared/channels/index.ts";
import { finalBill } from "../../../shared/domain/billing/calls.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { JobProgress } from "../../../shared/domain/jobs/job.ts";
import { baseFor, branchFor, eventOf, type JobResult } from "../../../shared/domain/jobs/request.ts";
import {
  finalComment,
  type JobOutcome,
  type JobSummary,
  pullRequestText,
  reviewText,
} from "../../../shared/domain/jobs/status-comment.ts";
import { phrasesOf } from "../../../shared/domain/jobs/triggers.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import type { ForgeResult } from "../../../shared/forges/forge.ts";
import type { ForgeRequest, ForgeResponse } from "../../../shared/forges/requests.ts";
import { takeBudgetWarnings } from "../engine/billing.ts";
import { end } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import { closeTranscript, writeLog } from "./artifacts.ts";
import { recordTickEnding } from "./cron.ts";
import { startFollowUps } from "./enqueue.ts";
import { wakeNextHeld } from "./hold.ts";
import { amend, payloadOf, startedOf, tallyOf } from "./payload.ts";
import { retryWaitMs } from "./workflow.ts";

/** A refusal may be the forge finding the pull request that a doubtful attempt opened, so it is looked at again. */
const TRIES_AFTER_A_REFUSAL = 3;
const LOOKS_FOR_A_REVIEW = 5;

type Publishing = Extract<JobProgress, { phase: "publishing" }>;

/** The broker's own record of a refused call outweighs whatever the container says. */
export function afterResult(journal: Journal, entry: OpenEntry, result: JobResult): OpenEntry {
  const { refusal } = tallyOf(entry);
  const { caps, settings } = startedOf(journal, entry).started.profile;
  if (refusal) return endJob(journal, entry, refusal === "over-cap" ? { kind: refusal, caps } : { kind: refusal });
  if (result.status === "timed-out")
    return endJob(journal, entry, { kind: "timed-out", seconds: settings.timeout_seconds });
  if (result.status !== "done") return endJob(journal, entry, { kind: "job-failed" });
  const hasCommits =
    result.pushed || (result.pullRequest !== null && startedOf(journal, entry).started.survey.branchSha !== null);
  return hasCommits ? publishing(journal, entry, "pull") : afterPull(journal, entry);
}

export function publishQuestion(journal: Journal, entry: OpenEntry, { output, inDoubt }: Publishing): ForgeRequest {
  const { request, result, started } = startedOf(journal, entry);
  const job = summaryOf(journal, entry);
  const subject = eventOf(request)?.subject;
  if (output === "review" && subject?.pull && result?.review) {
    const review = reviewText(result.review, job.phrases);
    // A review cannot be edited into place, so once it is in doubt it is only looked for.
    return {
      type: "review",
      repository: request.repository,
      number: subject.number,
      sha: subject.pull.headSha,
      review,
      tag: entry.key,
      mayPost: !inDoubt,
    };
  }
  const base = baseFor(request, job.branch, started.survey.repository.defaultBranch);
  return {
    type: "pull",
    repository: request.repository,
    pull: { head: job.branch, base, ...pullRequestText(job) },
  };
}

export function recordPublishing(
  journal: Journal,
  entry: OpenEntry,
  progress: Publishing,
  asked: ForgeResult<ForgeResponse>,
): OpenEntry {
  const { output, failures, sinceMs } = progress;
  const isReviewMissing = asked.kind === "ok" && asked.value.type === "review" && !asked.value.isPosted;
  if (asked.kind === "ok" && !isReviewMissing) {
    const published = asked.value.type === "pull" ? { pull: asked.value.pull } : { reviewed: true as const };
    amend(journal, entry, published);
    return output === "pull" ? afterPull(journal, entry) : endJob(journal, entry, { kind: "done" });
  }
  // The review now goes in a comment, so a forge that cannot be asked must not count as one that has none.
  if (output === "review" && (asked.kind === "refused" || (isReviewMissing && failures >= LOOKS_FOR_A_REVIEW)))
    return endJob(journal, entry, { kind: "done" });
  if ((asked.kind === "refused" && failures >= TRIES_AFTER_A_REFUSAL) || journal.nowMs - sinceMs > DAY_MS) {
    return endJob(journal, entry, { kind: "publish-failed" });
  }
  const again = { ...progress, failures: failures + 1, inDoubt: progress.inDoubt || asked.kind === "unknown" };
  return journal.waiting({ ...entry, progress: again }, retryWaitMs(asked, failures));
}

function afterPull(journal: Journal, entry: OpenEntry): OpenEntry {
  const { request, result } = startedOf(journal, entry);
  return result?.review && eventOf(request)?.subject.pull
    ? publishing(journal, entry, "review")
    : endJob(journal, entry, { kind: "done" });
}

function publishing({ nowMs }: Journal, entry: OpenEntry, output: Publishing["output"]): OpenEntry {
  return { ...entry, progress: { phase: "publishing", output, inDoubt: false, failures: 0, sinceMs: nowMs } };
}

export function phrasesIn({ setup }: Journal): string[] {
  return phrasesOf(setup.config.jobs?.rules ?? []);
}

export function summaryOf(journal: Journal, entry: OpenEntry): JobSummary {
  const { request, result = null, pull = null, reviewed = false } = payloadOf(journal, entry);
  const dialect = dialectOf(journal.setup.channelConfig(entry.room).settings);
  if (!dialect) throw new TypeError("The channel is not a forge");
  const priced = entry.bill?.priced ?? false;
  return {
    id: entry.id,
    request,
    tally: tallyOf(entry),
    priced,
    branch: branchFor(request, entry.id),
    result,
    pull,
    reviewed,
    phrases: phrasesIn(journal),
    dialect,
  };
}

/** Gives the job its one ending, and closes its bill. A job that no container ever took is given back. */
export function endJob(journal: Journal, entry: OpenEntry, outcome: JobOutcome): OpenEntry {
  const tally = tallyOf(entry);
  const { kind } = outcome;
  if (kind !== "done" && kind !== "stopped" && !("shortfall" in outcome)) journal.alarm(kind, entry.room);
  const billed =
    entry.bill && tally.claims > 0 ? journal.billed(entry, finalBill(entry.bill, tally)) : journal.released(entry);
  const reply = finalComment(summaryOf(journal, billed), outcome);
  const text = [reply.text, ...(tally.claims > 0 ? takeBudgetWarnings(journal) : [])].join("\n\n");
  const { origin, isByHand } = payloadOf(journal, entry).request;
  const sequels = [
    ...(kind === "done" ? startFollowUps(journal, entry) : []),
    ...(origin.kind === "tick" && !isByHand ? recordTickEnding(journal, origin.id, reply.ending) : []),
  ];
  writeLog(journal, entry, "ending", `\n${[text, ...reply.notes, ...sequels].join("\n\n")}\n`);
  closeTranscript(journal, entry, kind === "done");
  wakeNextHeld(journal, entry);

  const ended = end(journal, billed, payloadOf(journal, entry), { ...reply, text });
  const { delivery } = ended.progress;
  // An announcement that was cut off may be standing, and is found again by its mark.
  const announced = entry.progress.phase === "announcing" ? { abandonedOpens: 1 } : { slot: tally.slot };
  const parts = delivery.parts.map((part, index) => (index === 0 ? { ...part, ...announced } : part));
  return { ...ended, progress: { ...ended.progress, delivery: { ...delivery, parts } } };
}
