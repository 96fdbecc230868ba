import type { Cap } from "./budget.ts";
import { disarm } from "./disarming.ts";
import type { Ending } from "./entry.ts";
import { type JobFault, type JobRequest, type JobTally, type SurveyRefusal, spendOf } from "./job.ts";
import type { JobResult, ReviewRequest } from "./job-result.ts";
import { literal, withCodeClosed } from "./markdown.ts";
import { capWords, type Reply, resetWords } from "./notices.ts";

const MAX_TITLE = 200;
const MAX_SUMMARY = 4000;
const MAX_BODY = 30_000;
const MAX_COMMENTS = 5;
const MAX_REMARKS = 50;

/** All that is known of a job when something is written about it. */
export interface Story {
  id: number;
  request: JobRequest;
  tally: JobTally;
  priced: boolean;
  branch: string;
  result: JobResult | null;
  pull: { number: number; url: string } | null;
  reviewed: boolean;
  /** Our own trigger phrases, which we must never post. */
  phrases: string[];
}

export type Conclusion =
  | { kind: "done" }
  | { kind: "over-budget"; cap: Cap }
  | { kind: SurveyRefusal | JobFault | "not-ready" | "timed-out" | "stopped" };

const STAGES = {
  checkout: "checking the code out",
  setup: "running `setup`",
  agent: "the agent was working",
  push: "pushing",
};

export function announcement(id: number, { flow }: JobRequest): string {
  return `**Job ${id} is under way**, with the flow ${literal(flow)}. This comment will say how it ends.`;
}

/** The status comment's last text, and after it any comments that the agent asked for. */
export function conclude(story: Story, conclusion: Conclusion): Reply {
  const { result, phrases, reviewed } = story;
  const safe = (text: string, maxLength: number) => withCodeClosed(disarm(text, maxLength, phrases));
  const summary = safe(result?.summary ?? "", MAX_SUMMARY);
  const kept = result?.pushed && !story.pull ? `Its commits are on the branch ${literal(story.branch)}.` : "";
  const text = [headline(story, conclusion), kept, summary, accounts(story)].filter(Boolean).join("\n\n");
  // A review that could not be posted as one is still worth reading.
  const asked =
    conclusion.kind === "done" && result
      ? [...result.comments.slice(0, MAX_COMMENTS), ...(result.review && !reviewed ? [inProse(result.review)] : [])]
      : [];
  return { ending: endingOf(conclusion), text, notes: asked.map((comment) => safe(comment, MAX_BODY)).filter(Boolean) };
}

export function pullRequestText(story: Story): { title: string; body: string; draft: boolean } {
  const { request, result, phrases } = story;
  const subject = request.event?.subject;
  const asked = result?.pullRequest?.title.trim() || subject?.title || request.instructions || story.branch;
  const draft = result?.verified === false;
  const body = [
    draft && "**`verify` failed, so this is a draft.**",
    withCodeClosed(disarm(result?.pullRequest?.body ?? result?.summary ?? "", MAX_BODY, phrases)),
    subject && (subject.pull ? `Follows #${subject.number}.` : `Closes #${subject.number}.`),
    accounts(story),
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

function headline({ pull, result, request, id }: Story, conclusion: Conclusion): string {
  const seeLog = `An operator can read why with \`tollgate logs\`, for job ${id}.`;
  switch (conclusion.kind) {
    case "done":
      if (pull)
        return `**Pull request [#${pull.number}](${pull.url})**${result?.verified === false ? ". `verify` failed on it." : "."}`;
      return result?.review ? "**Reviewed.** No change was made." : "**No change needed.**";
    case "over-budget":
      return `**Refused.** The ${capWords(conclusion.cap)} does not cover another job. It resets ${resetWords(conclusion.cap)}.`;
    case "unprotected-branch":
      return "**Refused.** The default branch is not protected. Protect it, and ask again.";
    case "empty-repository":
      return "**Refused.** The repository has no default branch yet.";
    case "unknown-flow":
      return `**Refused.** The default branch has no ${literal(`.pi/skills/${request.flow}/SKILL.md`)}, or \`repo_context\` is \`none\`, which allows only the built-in flows.`;
    case "lands-by-itself":
      return "**Refused.** The pull request from this job's branch is set to land by itself, so new commits would land unseen. Turn that off, and ask again.";
    case "not-ready":
      return "**Refused.** Jobs are not set up here.";
    case "over-cap":
      return "**Over its cap.** The job was stopped before it could spend more.";
    case "timed-out":
      return "**Timed out.**";
    case "stopped":
      return "**Cancelled.**";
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

function endingOf({ kind }: Conclusion): Ending {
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
      return { outcome: "refused", reason: kind };
    default:
      return { outcome: "failed", reason: kind };
  }
}

function accounts({ id, tally, priced }: Story): string {
  const { tokens, microUsd } = spendOf(tally);
  const bound = tally.reserved.length > 0 ? "at most " : "";
  const cost = priced || tokens === 0 ? `${bound}$${(microUsd / 1e6).toFixed(4)}` : "price unknown";
  return `Job ${id} · ${tally.calls} model ${tally.calls === 1 ? "call" : "calls"} · ${bound}${tokens.toLocaleString("en-US")} tokens · ${cost}`;
}

function inProse({ body, comments }: ReviewRequest): string {
  return [
    body,
    ...comments.slice(0, MAX_REMARKS).map(({ path, line, body: remark }) => `${literal(`${path}:${line}`)}: ${remark}`),
  ].join("\n\n");
}
