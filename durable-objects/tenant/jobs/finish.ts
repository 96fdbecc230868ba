// From a container's result to the job's one ending: its pull request, its review, its bill and its last comment.

import { dialectOf } from "../../../shared/channels/index.ts";
import { type Bill, closeBill, releaseBill } from "../../../shared/domain/billing/bill.ts";
import { earn } from "../../../shared/domain/billing/charge.ts";
import { isIn, type JobEntry, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { isProviderRefusal, stopOf, stopWords } from "../../../shared/domain/jobs/calls.ts";
import { untried } from "../../../shared/domain/jobs/job.ts";
import { baseFor, branchFor, eventOf, type JobResult, mayPush } from "../../../shared/domain/jobs/request.ts";
import {
  finalComment,
  type JobOutcome,
  type JobSummary,
  pullWording,
  reviewText,
} from "../../../shared/domain/jobs/status-comment.ts";
import { phrasesOf } from "../../../shared/domain/jobs/triggers.ts";
import { DAY_MS, MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import type { RetryPolicy } from "../../../shared/domain/util/retry.ts";
import type { ForgeResult } from "../../../shared/forges/forge.ts";
import type { ForgeRequest, Survey } from "../../../shared/forges/requests.ts";
import type { ReportOf } from "../../../shared/protocol/tasks.ts";
import { hidesCosts } from "../engine/balance.ts";
import { rebilled, takeBudgetWarnings } from "../engine/billing.ts";
import { end } from "../engine/delivery.ts";
import { alert, retryLater, type Transaction } from "../engine/transaction.ts";
import type { JobReport } from "../store/payloads.ts";
import { withAbout } from "./about.ts";
import { closeTranscript, writeLog } from "./artifacts.ts";
import { recordTickEnding } from "./cron.ts";
import { startFollowUps } from "./enqueue.ts";
import { wakeNextHeld } from "./hold.ts";
import { amend, jobOf, startedOf } from "./payload.ts";
import { repliesRequest } from "./replies.ts";
import { acknowledgeComments } from "./steering.ts";

/** A refusal may be the forge finding the pull request that a doubtful attempt opened, so it is looked at again. */
const TRIES_AFTER_A_REFUSAL = 3;
const TRIES_FOR_REPLIES = 5;
const LOOKS_FOR_A_REVIEW = 5;

type Publishing = JobEntry<"publishing">;

/** The broker's own record of a refused call outweighs whatever the container says. */
export function afterResult(tx: Transaction, entry: JobEntry, result: JobResult): OpenEntry {
  const stop = entry.work && stopOf(entry.work, result);
  const { caps, settings } = startedOf(tx, entry).started.profile;
  if (stop)
    return stopEarly(tx, entry, { kind: stop.kind, ...stopWords(stop, caps, entry.bill?.calls ?? [], hidesCosts(tx)) });
  if (result.status === "timed-out")
    return stopEarly(tx, entry, { kind: "timed-out", seconds: settings.timeout_seconds });
  if (result.status !== "done")
    return stopEarly(tx, entry, { kind: result.stoppedBy === "shutdown" ? "runner-shut-down" : "job-failed" });
  if (result.unapplied) return stopEarly(tx, entry, { kind: "not-applied" });
  const { request, started } = startedOf(tx, entry);
  // A draft follows its latest job, even one that had nothing to add.
  const followsDraft = started.survey.hasDraftPull && !result.checkpointed && !result.review;
  return mayPush(request) && (hasWorkToPropose(result, started.survey) || followsDraft)
    ? publishing(tx, entry, "pull")
    : afterPull(tx, entry);
}

function hasWorkToPropose(result: JobResult, { branchSha, isBranchMerged, hasUnproposedWork }: Survey): boolean {
  if (result.pushed) return true;
  // After a question, what the agent describes may have been held back from the branch.
  return result.pullRequest && !result.question ? branchSha !== null && !isBranchMerged : hasUnproposedWork === true;
}

/** What was pushed is paid for, so it gets a draft. With no result, only the forge knows whether anything was. */
export function stopEarly(tx: Transaction, entry: JobEntry, cutShort: JobOutcome): OpenEntry {
  const { request, result } = jobOf(tx, entry);
  const mayHavePushed = result ? result.pushed : mayPush(request) && Boolean(entry.bill?.calls.length);
  if (!mayHavePushed) return endJob(tx, entry, cutShort);
  amend(tx, entry, { cutShort });
  return publishing(tx, entry, "pull");
}

export function publishRequest(tx: Transaction, entry: Publishing): ForgeRequest {
  const { output, inDoubt, failures } = entry.progress;
  const { request, result, started, cutShort } = startedOf(tx, entry);
  const job = summaryOf(tx, entry);
  const subject = eventOf(request)?.subject;
  const replies = output === "replies" && repliesRequest(tx, entry, job.phrases);
  if (replies) return replies;
  if (output === "review" && subject?.pull && result?.review) {
    const review = reviewText(result.review, job.phrases);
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
    pull: {
      head: job.branch,
      base,
      wording: pullWording(job, cutShort ?? { kind: "done" }),
      maxBody: job.dialect.maxPullBody,
      reviewer: eventOf(request)?.actor ?? null,
      isRepeat: inDoubt || failures > 0,
      ...(result
        ? { isUpdateOnly: !hasWorkToPropose(result, started.survey) }
        : { unlessAt: started.survey.branchSha }),
    },
  };
}

export function recordPublishing(tx: Transaction, entry: Publishing, { result }: ReportOf<"forge">): OpenEntry {
  const { output, failures, sinceMs, inDoubt } = entry.progress;
  if (output === "replies") {
    // A thread that gets no reply is only given again, which is not worth holding the ending back for long.
    const isWorthAnother = result.kind !== "ok" && result.kind !== "refused" && failures < TRIES_FOR_REPLIES;
    return (isWorthAnother && retryLater(tx, entry, forgeRetry(result, sinceMs))) || afterReplies(tx, entry);
  }
  const isReviewMissing = result.kind === "ok" && result.value.type === "review" && !result.value.isPosted;
  if (result.kind === "ok" && !isReviewMissing) {
    const published =
      result.value.type === "pull" ? { pull: result.value.pull ?? undefined } : { reviewed: true as const };
    amend(tx, entry, published);
    return output === "pull" ? afterPull(tx, entry) : endJob(tx, entry, { kind: "done" });
  }
  // The review now goes in a comment, so a forge that cannot be asked must not count as one that has none.
  if (output === "review" && (result.kind === "refused" || (isReviewMissing && failures >= LOOKS_FOR_A_REVIEW)))
    return endJob(tx, entry, { kind: "done" });
  const doubted = { ...entry, progress: { ...entry.progress, inDoubt: inDoubt || result.kind === "unknown" } };
  const isRefused = result.kind === "refused" && failures >= TRIES_AFTER_A_REFUSAL;
  return (
    (!isRefused && retryLater(tx, doubted, forgeRetry(result, sinceMs))) ||
    endJob(tx, entry, jobOf(tx, entry).cutShort ?? { kind: "publish-failed" })
  );
}

function afterPull(tx: Transaction, entry: JobEntry): OpenEntry {
  const { cutShort } = startedOf(tx, entry);
  if (cutShort) return endJob(tx, entry, cutShort);
  return repliesRequest(tx, entry, phrasesIn(tx)) ? publishing(tx, entry, "replies") : afterReplies(tx, entry);
}

function afterReplies(tx: Transaction, entry: JobEntry): OpenEntry {
  const { request, result } = startedOf(tx, entry);
  return result?.review && eventOf(request)?.subject.pull
    ? publishing(tx, entry, "review")
    : endJob(tx, entry, { kind: "done" });
}

function publishing({ nowMs }: Transaction, entry: JobEntry, output: Publishing["progress"]["output"]): OpenEntry {
  return { ...entry, progress: { ...untried("publishing", nowMs), output, inDoubt: false } };
}

export function phrasesIn({ tenant }: Transaction): string[] {
  return phrasesOf(tenant.config.jobs?.rules ?? []);
}

/** A job's comments are read by the customer. Undefined for a tenant with no prices, whose comments give the cost. */
export function shownPrice(tx: Transaction, { bill }: JobEntry): number | undefined {
  return hidesCosts(tx) ? (bill?.charge?.microUsd ?? 0) : undefined;
}

function summaryOf(tx: Transaction, entry: JobEntry): JobSummary {
  const { request, result = null, pull = null, reviewed = false, started, wasClosed } = jobOf(tx, entry);
  const dialect = dialectOf(tx.tenant.channel(entry.room).settings);
  if (!dialect) throw new TypeError("The channel is not a forge");
  const priced = entry.bill?.priced ?? false;
  return {
    id: entry.id,
    request,
    calls: entry.bill?.calls ?? [],
    priced,
    priceMicroUsd: shownPrice(tx, entry),
    branch: branchFor(request, entry.id),
    result,
    pull,
    reviewed,
    hasVerify: started?.profile.settings.verify !== undefined,
    wasClosed,
    phrases: phrasesIn(tx),
    dialect,
  };
}

/** Gives the job its one ending, and closes its bill. A job that no container ever took is given back. */
export function endJob(tx: Transaction, entry: JobEntry, outcome: JobOutcome): OpenEntry {
  const { kind } = outcome;
  if (kind !== "done" && kind !== "stopped" && kind !== "not-permitted" && !("shortfall" in outcome))
    alert(tx, kind, subjectOf(tx, entry, outcome));
  // Cancelling is no way around a fixed price, since what was pushed is kept.
  const close = (bill: Bill) => closeBill(kind === "done" || kind === "stopped" ? earn(bill) : bill);
  const closed = rebilled(tx, acknowledgeComments(tx, entry), entry.work ? close : releaseBill);
  const reply = finalComment(summaryOf(tx, closed), outcome);
  const text = [reply.text, ...(entry.work ? takeBudgetWarnings(tx) : [])].join("\n\n");
  const { origin, isByHand } = jobOf(tx, entry).request;
  const sequels = [
    ...(kind === "done" ? startFollowUps(tx, entry) : []),
    ...(origin.kind === "tick" && !isByHand ? recordTickEnding(tx, origin.id, reply.ending) : []),
  ];
  writeLog(tx, entry, "ending", `\n${[text, ...reply.notes, ...sequels].join("\n\n")}\n`);
  closeTranscript(tx, entry);
  wakeNextHeld(tx, entry);
  const { pull } = jobOf(tx, entry);
  leaveReport(tx, entry, { reply: { ...reply, text }, pullUrl: pull?.url ?? null });
  return end(tx, pull ? withAbout(tx, closed, { pull_request: pull.number }) : closed, { ...reply, text });
}

/** For the chat that follows the job, which is woken when the job is saved. */
function leaveReport({ entries, payloads }: Transaction, { followedBy }: JobEntry, jobReport: JobReport): void {
  const follower = followedBy === undefined ? null : entries.get(followedBy);
  const payload = isIn(follower, "following") && payloads.find(follower);
  if (follower && payload && "ask" in payload) payloads.put(follower, { ...payload, jobReport });
}

/** What an alert is about. A provider's refusal is its runtime's trouble, and not the repository's. */
function subjectOf(tx: Transaction, entry: JobEntry, outcome: JobOutcome): string {
  return "why" in outcome && isProviderRefusal(outcome.kind)
    ? startedOf(tx, entry).started.profile.settings.runtime
    : entry.room;
}

/** A forge is left alone for as long as it asks, or else longer after each failure, and is given up after a day. */
export function forgeRetry(result: ForgeResult<unknown>, sinceMs: number): RetryPolicy {
  const retryAfterMs = (result.kind === "deferred" && result.retryAfterMs) || undefined;
  const patienceMs = (result.kind === "deferred" && result.patienceMs) || DAY_MS;
  return { maxWaitMs: 5 * MINUTE_MS, retryAfterMs, giveUpAtMs: sinceMs + patienceMs };
}
