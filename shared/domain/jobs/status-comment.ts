// Everything that Tollgate writes on a forge about a job: its status comment, its pull request and its review.

import type { Call } from "../billing/bill.ts";
import type { Shortfall } from "../billing/budget.ts";
import { capWords, type Reply, resetWords, timeWords } from "../chat/notices.ts";
import type { Ending } from "../entry/entry.ts";
import { withoutDraftPrefixes } from "../forge/draft-title.ts";
import type { Dialect } from "../forge/event.ts";
import { literal, verbatim } from "../util/markdown.ts";
import { utcMinute } from "../util/time.ts";
import { type CallStop, costWords, type StopWords } from "./calls.ts";
import { disarm, disarmTitle, disarmToFit } from "./disarm.ts";
import type { Hold, JobFault, Obstacle, SurveyRefusal } from "./job.ts";
import { type PullWording, ROOM_FOR_MARKS } from "./pull-request.ts";
import {
  checkpointRef,
  eventOf,
  flowOf,
  flowPath,
  type JobRequest,
  type JobResult,
  mayPush,
  type ReviewRequest,
  type StopCause,
} from "./request.ts";

const MAX_TITLE = 200;
const MAX_SUMMARY = 4000;
const MAX_BODY = 30_000;
const MAX_VERIFY_OUTPUT = 3000;
const MAX_PATHS = 10;
const MAX_COMMENTS = 5;
const MAX_REMARKS = 50;

/** All that is known of a job when something is written about it. */
export interface JobSummary {
  id: number;
  request: JobRequest;
  calls: Call[];
  priced: boolean;
  /** What the customer is charged, which is shown in place of the cost. */
  priceMicroUsd?: number;
  branch: string;
  result: JobResult | null;
  pull: { number: number; url: string; draft?: boolean; isTheirs?: true } | null;
  reviewed: boolean;
  /** It was stopped by the closing of its issue. */
  wasClosed?: true;
  hasVerify: boolean;
  /** Our own trigger phrases, which we post only as code, where they start nothing. */
  phrases: string[];
  dialect: Pick<Dialect, "pullSigil" | "maxPullBody" | "closesFromCode">;
}

export type JobOutcome =
  | { kind: "done" }
  | { kind: "over-budget" | "no-credit" | "soft-hold"; shortfall: Shortfall }
  /** A model call was refused. */
  | ({ kind: CallStop["kind"] } & StopWords)
  | { kind: "timed-out"; seconds: number }
  | { kind: "unworkable-repository"; obstacle: Obstacle }
  | { kind: SurveyRefusal | Exclude<JobFault, CallStop["kind"]> | "not-ready" | "not-permitted" | "stopped" };

const STAGES = {
  checkout: "checking the code out",
  setup: "running `setup`",
  agent: "the agent was working",
  push: "pushing",
};

const OBSTACLES: Record<Obstacle, string> = {
  archived: "The repository is archived or disabled, so it takes no commits. Make it writable",
  mirror: "The repository is a mirror, so it takes no commits. Use the repository that it mirrors",
  "no-pull-requests": "Pull requests are turned off in this repository. Turn them on",
  "no-push": "Tollgate's account may not push to this repository. Give it write access",
  "name-taken": "The repository has a branch named `pi`, so git can make no branch under `pi/`. Rename it",
};

const STOPS: Partial<Record<StopCause, string>> = {
  refused: "A model call was refused.",
  model: "A model call failed.",
  "output-limit": "The model's answer was cut off at `max_output_tokens`.",
  conflict: "The agent left a merge with conflicts unresolved, and that is never committed.",
};

export const OUTDATED: Reply = {
  ending: { outcome: "refused", reason: "outdated" },
  text: "**Refused.** The pull request may have new commits since this was asked. Look at them, and ask again.",
  notes: [],
};

export function noRoundsLeft(rounds: number, [phrase]: string[]): Reply {
  const had = `This pull request has had its ${rounds} automatic ${rounds === 1 ? "round" : "rounds"}, so no job was started.`;
  const next = phrase ? `To have it worked on, write a comment with ${literal(phrase)}.` : "A person has to fix it.";
  return {
    ending: { outcome: "refused", reason: "no-rounds-left" },
    text: `**A check failed again.** ${had} ${next}`,
    notes: [],
  };
}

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
  const { said, comments } = agentsWords(job, outcome);
  const text = [
    headline(job, outcome),
    whereTheWorkIs(job, outcome),
    disarm(said, MAX_SUMMARY, phrases),
    ...losses(job),
    nextStep(job, outcome),
    accounts(job),
  ]
    .filter(Boolean)
    .join("\n\n");
  // A review that could not be posted as one is still worth reading.
  const asked =
    outcome.kind === "done" && result
      ? [...comments, ...(result.review && !reviewed ? [inProse(result.review)] : [])]
      : [];
  return {
    ending: endingOf(outcome),
    text,
    notes: asked.map((comment) => disarmToFit(comment, MAX_BODY, phrases)).filter(Boolean),
  };
}

export function pullWording(job: JobSummary, outcome: JobOutcome): PullWording {
  const { request, result, phrases } = job;
  const { pullSigil, maxPullBody, closesFromCode } = job.dialect;
  const subject = eventOf(request)?.subject;
  // A pull request must not describe changes that it does not hold.
  const requested = result?.unapplied ? null : result?.pullRequest;
  const asked = requested?.title.trim() || subject?.title || request.recipe.instructions || job.branch;
  const safe = (text: string, room: number) => disarmToFit(text, Math.min(room, MAX_BODY), phrases, closesFromCode);
  const failure = result?.verified === false && result.verifyOutput?.trim();
  const output = failure ? verbatim(failure.slice(-Math.min(MAX_VERIFY_OUTPUT, maxPullBody / 4))) : "";
  const doubt = whyADraft(job, outcome);
  const isUnchecked = job.hasVerify && result?.verified !== true;
  const standing = doubt || (isUnchecked && "The latest job did not run `verify`.");
  const status = [standing, safe(output, maxPullBody / 3), accounts(job)].filter(Boolean).join("\n\n");
  const described = requested?.body || (outcome.kind === "done" && result?.summary) || "";
  return {
    // Whether it is a draft is not the title's to say.
    title: disarmTitle(withoutDraftPrefixes(asked.trim()), MAX_TITLE, phrases),
    description: safe(described, maxPullBody - status.length - ROOM_FOR_MARKS) || "The agent gave no description.",
    isRequested: Boolean(requested),
    link: subject ? (subject.pull ? `Follows ${pullSigil}${subject.number}.` : `Closes #${subject.number}.`) : "",
    status,
    draft: doubt ? true : isUnchecked ? null : false,
  };
}

/** Empty if there is no reason. */
function whyADraft(job: JobSummary, outcome: JobOutcome): string {
  const { result } = job;
  if (outcome.kind !== "done") return `${headline(job, outcome)} The work is unfinished, so this is a draft.`;
  if (questionOf(job)) return "**The agent is waiting for an answer, so this is a draft.**";
  if (result?.verified === false) return "**`verify` failed, so this is a draft.**";
  return result?.leftOut?.length ? "**The forge would not take all of the changes, so this is a draft.**" : "";
}

/** Whether the agent finished, and all that it did was kept and passed `verify`. */
export function isWhole(request: JobRequest, result: JobResult): boolean {
  const { status, verified, leftOut, droppedEdits } = result;
  const hasLosses = Boolean(leftOut?.length || droppedEdits?.length);
  return status === "done" && verified !== false && !hasLosses && !questionOf({ request, result });
}

/** An agent may ask in a comment, or in its last words. That counts only if it did nothing else. */
function questionOf({ result, request }: Pick<JobSummary, "result" | "request">): string | null {
  if (!result || result.question) return result?.question ?? null;
  if (result.pushed || result.pullRequest || result.review || !mayPush(request)) return null;
  const asks = result.comments.find((comment) => /[\p{L}\p{N}`"')][?？][*_]*(\s|$)/u.test(comment));
  return asks ?? (/[?？]$/.test(result.summary.trim()) ? result.summary : null);
}

/** What goes in the status comment, and what follows it. Nothing is said twice. */
function agentsWords(job: JobSummary, outcome: JobOutcome): { said: string; comments: string[] } {
  const { summary = "", comments = [], question, stoppedBy } = job.result ?? {};
  // After a refusal the summary is only the error that the agent was given.
  const isEcho = "why" in outcome || stoppedBy === "refused" || /^\d{3} \{/.test(summary);
  const said = outcome.kind === "done" || !isEcho ? summary : "";
  const asked =
    (outcome.kind === "done" || outcome.kind === "not-applied") && question && !said.includes(question) ? question : "";
  return {
    said: [asked, said].filter(Boolean).join("\n\n"),
    comments: comments.filter((comment) => comment !== question).slice(0, MAX_COMMENTS),
  };
}

function pullLink({ number, url }: { number: number; url: string }, { dialect }: JobSummary): string {
  return `[${dialect.pullSigil}${number}](${url})`;
}

function whereTheWorkIs(job: JobSummary, outcome: JobOutcome): string {
  const { pull, result, branch, id } = job;
  const isInHeadline = outcome.kind === "done" && !questionOf(job);
  const inPull = pull ? `, in ${pull.draft ? "the draft " : ""}pull request ${pullLink(pull, job)}` : "";
  const where = result?.unapplied ? "change no file, and are only in the history of" : "are on";
  const places = [
    (pull || result?.pushed) && !isInHeadline && `Its commits ${where} the branch ${literal(branch)}${inPull}.`,
    result?.checkpointed && `Work that is not on the branch is kept at ${literal(checkpointRef(branch, id))}.`,
  ];
  return places.filter(Boolean).join(" ");
}

/** Changes that the agent made, and that are not on the branch. */
function losses({ result, phrases }: JobSummary): string[] {
  const { droppedEdits = [], leftOut = [], pushRejected } = result ?? {};
  const named = (paths: string[]) =>
    paths.slice(0, MAX_PATHS).map(literal).join(", ") + (paths.length > MAX_PATHS ? " and more" : "");
  return [
    droppedEdits.length > 0 && `The agent's edits to ${named(droppedEdits)} were thrown away.`,
    leftOut.length > 0 && `The changes to ${named(leftOut)} were left out. A person has to make them.`,
    pushRejected && `The forge rejected a push:\n\n${verbatim(pushRejected.trim().slice(-1000))}`,
  ].map((text) => disarm(text || "", MAX_SUMMARY, phrases));
}

function nextStep(job: JobSummary, outcome: JobOutcome): string {
  const { request, result, pull, phrases } = job;
  const { origin } = request;
  const phrase = origin.kind === "event" && "phrase" in origin.matched ? origin.matched.phrase : phrases[0];
  const place = origin.kind === "event" ? "" : pull && " on the pull request";
  const ask = phrase && place !== null ? `write a comment${place} with ${literal(phrase)}` : "start the job again";
  if (outcome.kind !== "done") {
    // The cap that let no call through would stop the next job too.
    const mustRaise = outcome.kind === "over-cap" && job.calls.length === 0;
    if ("why" in outcome) return `${outcome.when ?? (mustRaise ? "Once it is raised" : "To carry on")}, ${ask}.`;
    if (outcome.kind === "not-applied") return `To have them made again on top of that push, ${ask}.`;
    // With no result, nobody has said whether there is a checkpoint.
    if (!result && !pull && job.calls.length > 0 && hasStoppedEarly(job, outcome))
      return `To carry on from whatever it had saved, ${ask}.`;
    if (hasStoppedEarly(job, outcome))
      return `To ${pull || result?.pushed || result?.checkpointed ? "carry on" : "try again"}, ${ask}.`;
    return outcome.kind === "job-failed" ? `Once that is put right, ${ask}.` : "";
  }
  if (questionOf(job)) return `To answer, ${ask}${phrase ? " and your answer" : ", with your answer in the request"}.`;
  if (!mayPush(request) && (result?.droppedEdits?.length || !result?.review))
    return `The flow ${literal(flowOf(request) ?? "")} is read-only, so it keeps no edits. For a change, ask again without naming that flow.`;
  if (pull) return result?.verified === false ? `For another try, ${ask}.` : "";
  return result?.review ? "" : `If a change is needed after all, ${ask} and say what is missing.`;
}

/** The agent had begun, and something other than a person stopped it. */
function hasStoppedEarly({ calls, result }: JobSummary, { kind }: JobOutcome): boolean {
  if (kind === "job-failed") return result?.stoppedBy !== undefined || calls.length > 0;
  return kind === "timed-out" || kind === "runner-lost" || kind === "runner-shut-down";
}

export function reviewText({ body, comments }: ReviewRequest, phrases: string[]): ReviewRequest {
  const remarks = comments
    .slice(0, MAX_REMARKS)
    .map((remark) => ({ ...remark, body: disarm(remark.body, MAX_SUMMARY, phrases) }));
  return { body: disarmToFit(body, MAX_BODY, phrases), comments: remarks };
}

function shortfallWords(shortfall: Shortfall): string {
  if (shortfall.whose === "credit")
    return "The team's credit does not cover another job. Ask again when credit has been added.";
  const { whose, cap } = shortfall;
  const what =
    whose === "soft-hold" ? "is nearly used, and the rest is held for an operator" : "does not cover another job";
  return `${whose === "repository" ? "This repository's" : "The"} ${capWords(cap)} ${what}. It resets ${resetWords(cap)}.`;
}

function pullState(
  { id, result, hasVerify }: JobSummary,
  { draft, isTheirs }: NonNullable<JobSummary["pull"]>,
): string {
  if (result?.verified === false) {
    const output =
      result.verifyOutput?.trim() && !isTheirs
        ? "The end of the output is in its description."
        : `An operator can read the output with \`tollgate logs\`, for job ${id}.`;
    return ` \`verify\` failed on it${draft && !isTheirs ? ", so it is a draft" : ""}. ${output}`;
  }
  if (!draft) return "";
  if (isTheirs) return " It is a draft.";
  if (result?.leftOut?.length) return " It is a draft, because the forge would not take all of the changes.";
  if (hasVerify && !result?.verified) return " It is a draft, because `verify` has not passed on it.";
  return " It stays a draft until a person marks it ready.";
}

function headline(job: JobSummary, outcome: JobOutcome): string {
  const { pull, result, request, id, wasClosed } = job;
  const skill = literal(flowPath(flowOf(request) ?? ""));
  const seeLog = `An operator can read why with \`tollgate logs\`, for job ${id}.`;
  if ("why" in outcome)
    return `**Stopped early.${outcome.kind === "over-cap" ? " Over its cap." : ""}** ${outcome.why}`;
  switch (outcome.kind) {
    case "done":
      if (questionOf(job)) return "**Waiting for your answer.**";
      if (pull) return `**Pull request ${pullLink(pull, job)}**.${pullState(job, pull)}`;
      if (result?.review) return "**Reviewed.** No change was made.";
      return mayPush(request) && !result?.droppedEdits?.length ? "**No change needed.**" : "**No change was made.**";
    case "unworkable-repository":
      return `**Refused.** ${OBSTACLES[outcome.obstacle]}, and ask again.`;
    case "over-budget":
    case "no-credit":
    case "soft-hold":
      return `**Refused.** ${shortfallWords(outcome.shortfall)}`;
    case "no-such-repository":
      return "**Refused.** The forge has no such repository, or the token cannot see it.";
    case "not-chainable":
      return `**Refused.** A follow-up needs \`ai-trigger: allow\` in the front matter of ${skill}.`;
    case "unprotected-branch":
      return "**Refused.** The default branch is not protected. Protect it so that Tollgate's account cannot push to it, and ask again. If your plan does not allow that, an operator can set `allow_unprotected = true` for this repository, under `[jobs.repos]` in `tenant.toml`.";
    case "empty-repository":
      return "**Refused.** The repository has no commit on its default branch. Push a first commit, and ask again.";
    case "unknown-flow":
      return `**Refused.** The default branch has no ${skill}, or \`repo_context\` is \`none\`, which allows only the built-in flows and the operator's.`;
    case "lands-by-itself":
      return "**Refused.** The pull request from this job's branch is set to land by itself, so new commits would land unseen. Turn that off, and ask again.";
    case "not-ready":
      return request.origin.kind === "chat"
        ? "**Refused.** That repository is not, or is no longer, one of this team's."
        : "**Refused.** Jobs are not set up here.";
    case "not-permitted":
      return "**Refused.** The person who asked is not listed in this repository's `from_chat`.";
    case "timed-out":
      return `**Stopped early. Timed out.** The limit is ${timeWords(outcome.seconds)}.`;
    case "stopped":
      return `**Cancelled.**${wasClosed ? " The issue was closed. To go on, reopen it and ask again." : ""}`;
    case "no-runner":
      return "**Failed.** No runner took the job.";
    case "runner-lost":
      return "**Stopped early.** Its runner stopped answering, and the job was not run again.";
    case "runner-shut-down":
      return "**Stopped early.** Its runner was shut down.";
    case "forge-refused":
    case "forge-down":
      return "**Failed.** The repository could not be read.";
    case "not-applied":
      return "**Not applied.** The job's changes conflict with a push that came while it ran.";
    case "publish-failed":
      return "**Failed.** The pull request could not be opened or brought up to date.";
    case "job-failed": {
      const stage = result?.stage ? ` while ${STAGES[result.stage]}` : "";
      // The container's own words follow, and would say the same.
      if (result?.stage === "setup" && /\bsetup\b/.test(result.summary)) return `**Failed.** ${seeLog}`;
      if (!hasStoppedEarly(job, outcome)) return `**Failed**${stage}. ${seeLog}`;
      const cause = result?.stoppedBy && STOPS[result.stoppedBy];
      return `**Stopped early.** ${cause ?? `It failed${stage}.`} ${seeLog}`;
    }
  }
}

function endingOf({ kind }: JobOutcome): Ending {
  switch (kind) {
    case "done":
      return { outcome: "answered", reason: null };
    case "stopped":
      return { outcome: "cancelled", reason: kind };
    case "over-budget":
    case "no-credit":
    case "unprotected-branch":
    case "empty-repository":
    case "unknown-flow":
    case "lands-by-itself":
    case "not-ready":
    case "not-permitted":
    case "soft-hold":
    case "not-chainable":
    case "unworkable-repository":
    case "no-such-repository":
      return { outcome: "refused", reason: kind };
    default:
      return { outcome: "failed", reason: kind };
  }
}

function accounts({ id, calls: made, priced, priceMicroUsd }: JobSummary): string {
  return `Job ${id} · ${costWords(made, priced, priceMicroUsd)}`;
}

function inProse({ body, comments }: ReviewRequest): string {
  return [
    body,
    ...comments
      .slice(0, MAX_REMARKS)
      .map(
        ({ path, line, body: remark }) =>
          `${literal(`${path}:${line}`)}:${/^\s*(```|~~~)/.test(remark) ? "\n" : " "}${remark}`,
      ),
  ].join("\n\n");
}
