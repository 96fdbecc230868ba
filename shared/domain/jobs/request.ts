// What a job is asked to do, and what its container may ask for in return.

import type { Actor } from "../chat/approval.ts";
import { type ForgeEvent, topicName, topicOf } from "../forge/event.ts";
import type { RepositoryRef } from "../forge/repositories.ts";
import { isoTime } from "../util/time.ts";

export const BUILT_IN_FLOWS = ["fix", "review", "address-review"];
const OWN_BRANCHES = "pi/";

export const isOwnBranch = (branch: string) => branch.startsWith(OWN_BRANCHES);

export type Work = { flow: string } | { command: string };

/** The `run` of a rule. */
export interface Recipe {
  work: Work;
  instructions: string | null;
  image: string | null;
  skillsDir: string | null;
  packages: boolean;
  resume: boolean;
  /** The cron rule whose model and limits apply. */
  cronRule: string | null;
  /** Names the model, turns and effort of a forge's rule that has its own. */
  choice?: string;
}

export type Matched = { index: number; type: string } & ({ label: string } | { phrase: string } | { action: string });

export type Origin =
  | { kind: "event"; event: ForgeEvent; matched: Matched; replica: number | null }
  | { kind: "operator" }
  /** `asker` wrote `/job`, or approved what the assistant proposed. */
  | { kind: "chat"; asker: Actor }
  | {
      kind: "tick";
      id: string;
      pattern: string;
      folder: string;
      scheduledForMs: number;
      previousRunAtMs: number | null;
    }
  /** `branch` is its parent's. */
  | { kind: "follow-up"; branch: string; depth: number };

/** What was approved. It is kept whole for a rerun. */
export interface JobRequest {
  repository: RepositoryRef;
  origin: Origin;
  recipe: Recipe;
  /** An operator asked for it, by `tollgate run` or `rerun`. */
  isByHand: boolean;
  /** Only where a branch with the job's number was there before it. */
  branchSuffix?: string;
  /** Its flow is marked so. Each survey reads this afresh. */
  isReadOnly?: boolean;
}

export function plainRecipe(flow: string, instructions: string): Recipe {
  return { work: { flow }, instructions, image: null, skillsDir: null, packages: true, resume: false, cronRule: null };
}

export function eventOf({ origin }: JobRequest): ForgeEvent | null {
  return origin.kind === "event" ? origin.event : null;
}

/** A fork's code stays a fork's on the branch that a job made from it. */
export function isOnFork(request: JobRequest, survey: { isBranchOfFork?: boolean }): boolean {
  return eventOf(request)?.subject.pull?.fromFork === true || survey.isBranchOfFork === true;
}

export function flowOf({ recipe: { work } }: JobRequest): string | null {
  return "flow" in work ? work.flow : null;
}

export function flowPath(flow: string): string {
  return `.pi/skills/${flow}/SKILL.md`;
}

export function isReview(request: JobRequest): boolean {
  return flowOf(request) === "review";
}

/** A read-only flow may run a stranger's `setup` with the job's token, so the container's word is not enough. */
export function mayPush(request: JobRequest): boolean {
  return !isReview(request) && !request.isReadOnly;
}

/** The branch that an issue or a pull request stands for. A fork's names are a stranger's to choose, so it has none. */
function homeBranch({ subject: { number, pull } }: ForgeEvent): string | null {
  if (!pull) return `${OWN_BRANCHES}issue-${number}`;
  return pull.fromFork ? null : pull.headRef;
}

/** Never a pull request's own branch unless we made it: a fork's may be called `main`. */
export function branchFor({ origin, branchSuffix = "" }: JobRequest, entry: number): string {
  if (origin.kind === "follow-up") return origin.branch;
  if (origin.kind !== "event") return `${OWN_BRANCHES}job-${entry}${branchSuffix}`;
  const { event, replica } = origin;
  const { number, pull } = event.subject;
  const home = homeBranch(event);
  const branch = home?.startsWith(OWN_BRANCHES) ? home : `${OWN_BRANCHES}pr-${number}-${pull?.headSha.slice(0, 7)}`;
  return replica === null ? branch : `${branch}-r${replica}`;
}

export const CHECKPOINT_SECONDS = 60;

/** Not branches, so they start no CI and no pull request can be opened from them. */
function checkpointsOf(branch: string): string {
  return `refs/tollgate/checkpoints/${branch}/`;
}

export function isCheckpointOf(branch: string, ref: string): boolean {
  return ref.startsWith(checkpointsOf(branch)) && /^job-\d+$/.test(ref.slice(checkpointsOf(branch).length));
}

/** Where a job keeps work that is not on its branch. */
export function checkpointRef(branch: string, entry: number): string {
  return `${checkpointsOf(branch)}job-${entry}`;
}

/** Every tenant numbers from 1, so a repository's earlier tenant may have used the same name. */
export function mayShareItsBranchName({ origin, branchSuffix }: JobRequest): boolean {
  return origin.kind !== "event" && origin.kind !== "follow-up" && branchSuffix === undefined;
}

/** Work on a colleague's pull request is proposed to their branch. */
export function baseFor(request: JobRequest, branch: string, defaultBranch: string): string {
  const pull = eventOf(request)?.subject.pull;
  if (!pull) return defaultBranch;
  return pull.fromFork || pull.headRef === branch ? pull.baseRef : pull.headRef;
}

/** Jobs with the same `line` and `replica` could push to one branch, so they run in turn. */
export interface LineOfWork {
  line: string;
  replica: string;
}

/** An issue, or a pull request, and the pull request that came of it are one line. */
export function lineOfWork(event: ForgeEvent, replica: number | null): LineOfWork {
  const home = homeBranch(event);
  const suffix = replica === null ? "" : `-r${replica}`;
  return home?.startsWith(OWN_BRANCHES)
    ? lineOfBranch(home + suffix)
    : { line: topicName(topicOf(event.subject)), replica: suffix };
}

/** The pull request that a job made this branch from, if any. */
export function pullBehind(branch: string): number | null {
  const [, pull] = /^pr-(\d+)-[\da-f]{7}(-r\d)*$/.exec(branch.slice(OWN_BRANCHES.length)) ?? [];
  return pull ? Number(pull) : null;
}

export function lineOfBranch(branch: string): LineOfWork {
  const stem = branch.replace(/(-r\d)+$/, "");
  const number = pullBehind(branch);
  return { line: number === null ? stem : topicName({ number, isPull: true }), replica: branch.slice(stem.length) };
}

/** The branch under which a job's transcript is kept. Null if it has none. */
export function resumeBranch(request: JobRequest): string | null {
  const event = eventOf(request);
  return event && request.recipe.resume ? homeBranch(event) : null;
}

export interface FollowUpLimits {
  per_job: number;
  depth: number;
}

/** A follow-up's task counts as the operator's words, so no job that has read a forge's or a chat's may write one. */
export function followUpsAllowed({ origin }: JobRequest, { per_job, depth }: FollowUpLimits): number {
  return origin.kind === "event" || origin.kind === "chat" || depthOf(origin) >= depth ? 0 : per_job;
}

export function depthOf(origin: Origin): number {
  return origin.kind === "follow-up" ? origin.depth : 0;
}

export interface ReviewRequest {
  body: string;
  /** `line` counts in the new version of the file. */
  comments: { path: string; line: number; body: string }[];
}

export interface FollowUp {
  flow: string;
  task: string;
}

/**
 * Why work was left unfinished. `refused` is a model call that the broker turned away, `model` one that failed,
 * `shutdown` a runner that was told to stop, and `conflict` a merge that the agent left unresolved.
 */
export const STOP_CAUSES = ["time", "refused", "model", "output-limit", "shutdown", "conflict"] as const;
export type StopCause = (typeof STOP_CAUSES)[number];

/** What the container says of its run. It is untrusted: everything in it is checked, capped and posted by other code. */
export interface JobResult {
  /** `done` includes finding nothing to do, and finding that it cannot be done. */
  status: "done" | "stopped" | "timed-out" | "failed";
  /** Where a failed run failed. */
  stage?: "checkout" | "setup" | "agent" | "push";
  /** The agent's last words. */
  summary: string;
  /** Whether this run added commits to the job's branch. */
  pushed: boolean;
  /** Null when there is no `verify` command, or it did not run. */
  verified: boolean | null;
  pullRequest: { title: string; body: string } | null;
  comments: string[];
  review: ReviewRequest | null;
  /** To the review threads that it dealt with. */
  replies?: { thread: string; body: string }[];
  followUps: FollowUp[];
  /** Only if the status is not `done`. Without it, `stage` and `summary` say what failed. */
  stoppedBy?: StopCause;
  /** The agent needs this answered before it can go on. The status is `done`, and any work is unfinished. */
  question?: string;
  /** The end of what `verify` printed, if it failed the last time. */
  verifyOutput?: string;
  /** Paths whose changes were thrown away: those of a read-only flow, or inside a submodule. */
  droppedEdits?: string[];
  /** What the forge said when it rejected a push. If `pushed` is true, it then took the work without `leftOut`. */
  pushRejected?: string;
  /** CI files whose changes the forge would not take. */
  leftOut?: string[];
  /** Its changes conflict with a push that came meanwhile. Its commits are in the branch's history, and change no file. */
  unapplied?: boolean;
  /** Whether work that is not on the branch is at the job's checkpoint ref (`checkpointRef`). */
  checkpointed?: boolean;
}

const lastPart = (path: string) => path.split(/[\\/]/).findLast(Boolean);

/** A job's cause, in the shape that skills written for pi-dispatch read from `/job/event.json`. */
export function eventFile({ origin }: JobRequest, job: { key: string; repository: string; sha: string }): object {
  const local = { folder: lastPart(job.repository), sha: job.sha };
  switch (origin.kind) {
    case "operator":
    case "chat":
      return { source: "manual", ...local };
    case "follow-up":
      return { source: "chain", ...local };
    case "tick":
      return {
        source: "cron",
        ...local,
        folder: lastPart(origin.folder),
        trigger: { id: origin.id, pattern: origin.pattern },
        scheduledFor: isoTime(origin.scheduledForMs),
        previousRunAt: isoTime(origin.previousRunAtMs),
      };
    case "event":
      return { delivery: job.key, matched: origin.matched, ...forgeFacts(origin.event, job.repository) };
  }
}

function forgeFacts({ words, actor, subject, act }: ForgeEvent, repository: string): object {
  const { number, title, body, pull } = subject;
  const head = pull && { ref: pull.headRef, sha: pull.headSha, repo: pull.fromFork ? null : repository };
  return {
    ...words,
    repository: { full_name: repository },
    sender: { id: /^\d+$/.test(actor.id) ? Number(actor.id) : actor.id },
    ...(pull
      ? { pull_request: { number, title, body, head, base: { ref: pull.baseRef } } }
      : { issue: { number, title, body } }),
    ...(act.type === "comment" && { comment: { body: act.body } }),
    ...(act.type === "review" && { review: { id: act.id, body: act.body, state: act.state } }),
  };
}
