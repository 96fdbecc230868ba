import type { Asked } from "../../../shared/channels/forge/forge.ts";
import type { ForgeAnswer, ForgeQuestion } from "../../../shared/channels/forge/questions.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import type { JobProgress } from "../../../shared/domain/job.ts";
import { baseFor, eventOf } from "../../../shared/domain/job-request.ts";
import type { JobResult } from "../../../shared/domain/job-result.ts";
import { DAY_MS } from "../../../shared/domain/limits.ts";
import { pullRequestText, reviewText } from "../../../shared/domain/reporter.ts";
import type { Journal } from "../journal.ts";
import { amend, startedOf, tallyOf } from "./contents.ts";
import { endJob, storyOf } from "./ending.ts";
import { retryWaitMs } from "./retrying.ts";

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

export function publishQuestion(journal: Journal, entry: OpenEntry, { output, inDoubt }: Publishing): ForgeQuestion {
  const { request, result, started } = startedOf(journal, entry);
  const story = storyOf(journal, entry);
  const subject = eventOf(request)?.subject;
  if (output === "review" && subject?.pull && result?.review) {
    const review = reviewText(result.review, story.phrases);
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
  const base = baseFor(request, story.branch, started.survey.repository.defaultBranch);
  return {
    type: "pull",
    repository: request.repository,
    pull: { head: story.branch, base, ...pullRequestText(story) },
  };
}

export function recordPublishing(
  journal: Journal,
  entry: OpenEntry,
  progress: Publishing,
  asked: Asked<ForgeAnswer>,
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
