// Everything that Tollgate writes on a forge about a job: its status comment, its pull request and its review.

import type { Call } from "../billing/bill.ts";
import type { Shortfall } from "../billing/budget.ts";
import { capWords, type Reply, resetWords, timeWords } from "../chat/notices.ts";
import type { Ending } from "../entry/entry.ts";
import type { Dialect } from "../forge/event.ts";
import { literal, withCodeClosed } from "../util/markdown.ts";
import { utcMinute } from "../util/time.ts";
import { type CallStop, costWords } from "./calls.ts";
import { disarm } from "./disarm.ts";
import type { Hold, JobFault, SurveyRefusal } from "./job.ts";
import { eventOf, flowOf, flowPath, type JobRequest, type JobResult, type ReviewRequest } from "./request.ts";

const MAX_TITLE = 200;
const MAX_SUMMARY = 4000;
const MAX_BODY = 30_000;
/** What we add to an agent's description. */
const OUR_WORDS = 300;
const MAX_COMMENTS = 5;
const MAX_REMARKS = 50;

/** All that is known of a job when something is written about it. */
export interface JobSummary {
  id: number;
  request: JobRequest;
  calls: Call[];
  priced: boolean;
  branch: string;
  result: JobResult | null;
  pull: { number: number; url: string } | null;
  reviewed: boolean;
  /** It was stopped by the closing of its issue. */
  wasClosed?: true;
  /** Our own trigger phrases, which we must never post. */
  phrases: string[];
  dialect: Pick<Dialect, "pullSigil" | "maxPullBody">;
}

export type JobOutcome =
  | { kind: "done" }
  | { kind: "over-budget" | "soft-hold"; shortfall: Shortfall }
  /** A model call was refused. `why` gives the cause and the next step. */
  | { kind: CallStop["kind"]; why: string }
  | { kind: "timed-out"; seconds: number }
  | { kind: SurveyRefusal | Exclude<JobFault, CallStop["kind"]> | "not-ready" | "stopped" };

const STAGES = {
  checkout: "checking the code out",
  setup: "running `setup`",
  agent: "the agent was working",
  push: "pushing",
};

export const OUTDATED: Reply = {
  ending: { outcome: "refused", reason: "outdated" },
  text: "**Refused.** The pull request may have new commits since this was asked. Look at them, and ask again.",
  notes: [],
};

export function workWords({ recipe: { work }, origin }: JobRequest): string {
  const what = "flow" in work ? `the flow ${literal(work.flow)}` : `the command ${literal(work.command)}`;
  return origin.kind === "event" && origin.replica !== null ? `${what}, as replica ${origin.replica}` : what;
}

/** It stands until the job ends, so it must still read true after a wait. */
export function announcement(id: number, request: JobRequest, hold: Hold | null, phrases: string[]): string {
  const start =
    hold?.kind === "paused"
      ? ` A pause holds it until ${utcMinute(hold.untilMs)}.`
      : hold &&
        ` It starts when ${hold.kind === "busy" ? "a job ahead of it has ended" : "the operator lets jobs run"}.`;
  const text = `**Job ${id} is ${hold ? "accepted" : "under way"}**, with ${workWords(request)}.${start ?? ""}`;
  return disarm(`${text} This comment will say how it ends.`, MAX_SUMMARY, phrases);
}

/** The status comment's last text, and after it any comments that the agent asked for. */
export function finalComment(job: JobSummary, outcome: JobOutcome): Reply {
  const { result, phrases, reviewed } = job;
  const safe = (text: string, maxLength: number) => withCodeClosed(disarm(text, maxLength, phrases));
  const summary = safe(result?.summary ?? "", MAX_SUMMARY);
  const kept = result?.pushed && !job.pull ? `Its commits are on the branch ${literal(job.branch)}.` : "";
  const text = [headline(job, outcome), kept, summary, accounts(job)].filter(Boolean).join("\n\n");
  // A review that could not be posted as one is still worth reading.
  const asked =
    outcome.kind === "done" && result
      ? [...result.comments.slice(0, MAX_COMMENTS), ...(result.review && !reviewed ? [inProse(result.review)] : [])]
      : [];
  return { ending: endingOf(outcome), text, notes: asked.map((comment) => safe(comment, MAX_BODY)).filter(Boolean) };
}

export function pullRequestText(job: JobSummary): { title: string; body: string; draft: boolean } {
  const { request, result, phrases } = job;
  const { pullSigil, maxPullBody } = job.dialect;
  const subject = eventOf(request)?.subject;
  const asked = result?.pullRequest?.title.trim() || subject?.title || request.recipe.instructions || job.branch;
  const draft = result?.verified === false;
  const body = [
    draft && "**`verify` failed, so this is a draft.**",
    fitted(result?.pullRequest?.body || result?.summary || "", maxPullBody - OUR_WORDS, phrases),
    subject && (subject.pull ? `Follows ${pullSigil}${subject.number}.` : `Closes #${subject.number}.`),
    accounts(job),
  ];
  return {
    title: disarm(asked.replace(/\s+/g, " "), MAX_TITLE, phrases),
    body: body.filter(Boolean).join("\n\n"),
    draft,
  };
}

export function reviewText({ body, comments }: ReviewRequest, phrases: string[]): ReviewRequest {
  const remarks = comments
    .slice(0, MAX_REMARKS)
    .map((remark) => ({ ...remark, body: disarm(remark.body, MAX_SUMMARY, phrases) }));
  return { body: withCodeClosed(disarm(body, MAX_BODY, phrases)), comments: remarks };
}

/** Disarming lengthens a text, so it is cut shorter until what comes out fits. */
function fitted(text: string, maxLength: number, phrases: string[]): string {
  for (let length = Math.min(MAX_BODY, maxLength); ; length = Math.floor(length * 0.9)) {
    const safe = withCodeClosed(disarm(text, length, phrases));
    if (safe.length <= maxLength) return safe;
  }
}

function shortfallWords({ whose, cap }: Shortfall): string {
  const what =
    whose === "soft-hold" ? "is nearly used, and the rest is held for an operator" : "does not cover another job";
  return `${whose === "repository" ? "This repository's" : "The"} ${capWords(cap)} ${what}. It resets ${resetWords(cap)}.`;
}

function headline({ pull, result, request, id, dialect, wasClosed }: JobSummary, outcome: JobOutcome): string {
  const skill = literal(flowPath(flowOf(request) ?? ""));
  const seeLog = `An operator can read why with \`tollgate logs\`, for job ${id}.`;
  if ("why" in outcome) return `**${outcome.kind === "over-cap" ? "Over its cap" : "Stopped early"}.** ${outcome.why}`;
  switch (outcome.kind) {
    case "done":
      if (pull)
        return `**Pull request [${dialect.pullSigil}${pull.number}](${pull.url})**${result?.verified === false ? ". `verify` failed on it." : "."}`;
      return result?.review ? "**Reviewed.** No change was made." : "**No change needed.**";
    case "over-budget":
    case "soft-hold":
      return `**Refused.** ${shortfallWords(outcome.shortfall)}`;
    case "no-such-repository":
      return "**Refused.** The forge has no such repository, or the token cannot see it.";
    case "not-chainable":
      return `**Refused.** A follow-up needs \`ai-trigger: allow\` in the front matter of ${skill}.`;
    case "unprotected-branch":
      return "**Refused.** The default branch is not protected against pushes. Protect it, and ask again. If your plan does not allow that, an operator can set `allow_unprotected = true` for this repository, under `[jobs.repos]` in `tenant.toml`.";
    case "empty-repository":
      return "**Refused.** The repository has no default branch yet.";
    case "unknown-flow":
      return `**Refused.** The default branch has no ${skill}, or \`repo_context\` is \`none\`, which allows only the built-in flows and the operator's.`;
    case "lands-by-itself":
      return "**Refused.** The pull request from this job's branch is set to land by itself, so new commits would land unseen. Turn that off, and ask again.";
    case "not-ready":
      return "**Refused.** Jobs are not set up here.";
    case "timed-out":
      return `**Timed out.** The limit is ${timeWords(outcome.seconds)}.`;
    case "stopped":
      return `**Cancelled.**${wasClosed ? " The issue was closed. To go on, reopen it and ask again." : ""}`;
    case "no-runner":
      return "**Failed.** No runner took the job.";
    case "runner-lost":
      return "**Failed.** Its runner stopped answering, and the job was not run again.";
    case "forge-refused":
    case "forge-down":
      return "**Failed.** The repository could not be read.";
    case "publish-failed":
      return "**Failed.** The pull request could not be opened.";
    case "job-failed":
      return `**Failed**${result?.stage ? ` while ${STAGES[result.stage]}` : ""}. ${seeLog}`;
  }
}

function endingOf({ kind }: JobOutcome): Ending {
  switch (kind) {
    case "done":
      return { outcome: "answered", reason: null };
    case "stopped":
      return { outcome: "cancelled", reason: kind };
    case "over-budget":
    case "unprotected-branch":
    case "empty-repository":
    case "unknown-flow":
    case "lands-by-itself":
    case "not-ready":
    case "soft-hold":
    case "not-chainable":
    case "no-such-repository":
      return { outcome: "refused", reason: kind };
    default:
      return { outcome: "failed", reason: kind };
  }
}

function accounts({ id, calls: made, priced }: JobSummary): string {
  return `Job ${id} · ${costWords(made, priced)}`;
}

function inProse({ body, comments }: ReviewRequest): string {
  return [
    body,
    ...comments.slice(0, MAX_REMARKS).map(({ path, line, body: remark }) => `${literal(`${path}:${line}`)}: ${remark}`),
  ].join("\n\n");
}
