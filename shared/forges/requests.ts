// Carries out what a job needs from its forge, starting with the check of the author's permission.

import type { Committer } from "../domain/forge/committer.ts";
import { type ForgeEvent, type LabelAddition, type WebhookEvent, withBoundedText } from "../domain/forge/event.ts";
import { checkEvent, checkedAt, withoutSharedOutput } from "../domain/forge/failed-check.ts";
import type { RepositoryRef } from "../domain/forge/repositories.ts";
import type { ThreadReply } from "../domain/forge/review-threads.ts";
import { type FlowMarks, marksOf } from "../domain/jobs/flows.ts";
import { flowPath, pullBehind, type ReviewRequest } from "../domain/jobs/request.ts";
import { answerThreads, ContextReader } from "./context.ts";
import type { Forge, ForgeResult, PullRequest, Repository } from "./forge.ts";
import { isOurs, marked } from "./marks.ts";
import {
  anyIsReady,
  type BranchStanding,
  branchStandingOf,
  type PublishedPull,
  publishPull,
  type WantedPull,
} from "./publish.ts";
import { attempt, beforeWriting, isNotFound, must } from "./results.ts";

/** What the journal can ask of any forge. Each is safe to repeat. */
export type ForgeRequest = {
  repository: RepositoryRef;
} /** With `waitsForFeedback` false, context that cannot be read now is done without. */ & (
  | { type: "gate"; heard: WebhookEvent; waitsForFeedback: boolean; isCommand?: boolean }
  | { type: "replies"; number: number; replies: ThreadReply[] }
  | { type: "survey"; branch: string; flow: string | null; pull: number | null }
  | { type: "pull"; pull: WantedPull }
  | { type: "review"; number: number; sha: string; review: ReviewRequest; tag: string; mayPost: boolean }
);

type GateVerdict = "not-permitted" | "not-triggered" | "outdated" | { event: ForgeEvent; added: LabelAddition[] };

export interface Survey extends BranchStanding {
  repository: Repository;
  defaultBranch: { sha: string; isProtected: boolean } | null;
  /** Null if the default branch does not have the flow. */
  flow: FlowMarks | null;
  /** Where the job's own branch stands, if an earlier job left one. */
  branchSha: string | null;
  /** Whether that branch was made from an earlier pull request, and that was a fork's. */
  isBranchOfFork?: boolean;
  landsByItself: boolean;
  pullRef: string | null;
  committer?: Committer | null;
}

export type ForgeResponse =
  | { type: "no-such-name" }
  | { type: "replies" }
  | { type: "gate"; repository: Repository; verdict: GateVerdict }
  | { type: "survey"; survey: Survey }
  | { type: "pull"; pull: PublishedPull | null }
  | { type: "review"; isPosted: boolean };

type RequestOf<Type> = Extract<ForgeRequest, { type: Type }>;

export function askForge(forge: Forge, ourId: string, question: ForgeRequest): Promise<ForgeResult<ForgeResponse>> {
  return attempt(answer(forge, ourId, question));
}

async function answer(forge: Forge, ourId: string, question: ForgeRequest): Promise<ForgeResponse> {
  const ref = question.repository;
  const found = beforeWriting("id" in ref ? forge.repositoryById(ref.id) : forge.repositoryByName(ref.name));
  if ("name" in ref && isNotFound(await found)) return { type: "no-such-name" };
  const repo = await must(found);
  switch (question.type) {
    case "gate":
      return {
        type: "gate",
        repository: repo,
        verdict: await (question.heard.act.type === "check" ? gateCheck : gate)(forge, repo, ourId, question),
      };
    case "replies":
      await answerThreads(forge, repo, ourId, question);
      return { type: "replies" };
    case "survey":
      return { type: "survey", survey: await survey(forge, repo, question) };
    case "pull":
      return { type: "pull", pull: await publishPull(forge, ourId, repo, question.pull) };
    case "review": {
      const { number, sha, review, tag, mayPost } = question;
      if (!mayPost) {
        const reviews = await must(forge.reviews(repo, number));
        return { type: "review", isPosted: reviews.some((posted) => isOurs(posted, ourId, tag)) };
      }
      await must(forge.postReview(repo, number, sha, { ...review, body: marked(review.body, tag) }));
      return { type: "review", isPosted: true };
    }
  }
}

/** A stranger costs one look-up, wherever the webhook says who it was. */
async function gate(
  forge: Forge,
  repo: Repository,
  ourId: string,
  { heard, waitsForFeedback, isCommand }: RequestOf<"gate">,
): Promise<GateVerdict> {
  if (heard.actor && !(await must(forge.mayWrite(repo, heard.actor)))) return "not-permitted";
  const completed = await must(forge.complete(repo, heard));
  if (completed === null) return "not-triggered";
  // It is said aloud, so only to somebody who is known to be a writer.
  if (completed === "outdated") return heard.actor ? "outdated" : "not-triggered";
  const event = withBoundedText(completed);
  if (event.actor.id !== heard.actor?.id && !(await must(forge.mayWrite(repo, event.actor)))) return "not-permitted";

  const { act, actor } = event;
  // GitHub sends a webhook for each of the labels that one click added.
  const told = act.type === "labels" ? act.added?.map((label) => ({ id: `at ${act.atMs}`, label, actor })) : [];
  const added = told ?? (forge.labelsAdded ? await must(forge.labelsAdded(repo, event)) : []);
  if (isCommand || (act.type === "labels" && added.length === 0)) return { event, added };
  return { event: await new ContextReader(forge, repo, ourId, event, waitsForFeedback).read(), added };
}

/** The webhook only says where to look. That the head has failed is the forge's own word, which may lag behind it. */
async function gateCheck(
  forge: Forge,
  repo: Repository,
  ourId: string,
  { heard, waitsForFeedback }: RequestOf<"gate">,
): Promise<GateVerdict> {
  const open = await must(forge.pullsChecked(repo, checkedAt(heard)));
  const bare = checkEvent(heard, open, ourId);
  if (!bare) return "not-triggered";
  const event = await new ContextReader(forge, repo, ourId, withBoundedText(bare), waitsForFeedback).read();
  const failed = event.feedback?.failedChecks;
  if (failed?.length === 0 && waitsForFeedback) await must(Promise.resolve({ kind: "deferred" }));
  return failed?.length ? { event: withoutSharedOutput(event, open), added: [] } : "not-triggered";
}

async function survey(
  forge: Forge,
  repository: Repository,
  { branch, flow, pull }: RequestOf<"survey">,
): Promise<Survey> {
  // By itself, since it may have to make the token that the others use.
  const defaultBranch = await must(forge.branch(repository, repository.defaultBranch));
  const [skill, own, namesake] = await Promise.all([
    flow && defaultBranch && must(forge.readFile(repository, defaultBranch.sha, flowPath(flow))),
    must(forge.branch(repository, branch)),
    must(forge.branch(repository, branch.replace(/\/.*/, ""))),
  ]);
  const open = own ? await must(forge.pullRequestsFrom(repository, branch)) : [];
  // Git keeps no branch `pi/a` beside a branch `pi`.
  const isNameTaken = !own && namesake !== null;
  // An outage is waited out, since a push under the wrong name could be refused after the job is paid for.
  const committer = forge.committer(repository);
  const isWithheld = (await committer).kind === "refused";
  const source = pullBehind(branch);
  return {
    ...(own && (await branchStandingOf(forge, repository, branch, own.sha, open))),
    repository: isNameTaken ? { ...repository, obstacle: repository.obstacle ?? "name-taken" } : repository,
    defaultBranch,
    flow: typeof skill === "string" ? marksOf(skill) : null,
    branchSha: own?.sha ?? null,
    isBranchOfFork: source !== null && source !== pull && (await mayBeFromFork(forge, repository, source)),
    landsByItself: await anyLandsByItself(forge, repository, open),
    committer: isWithheld ? null : await must(committer),
    pullRef: pull === null ? null : forge.pullRef(pull),
  };
}

/** True also if the pull request is gone, or is not shown. */
async function mayBeFromFork(forge: Forge, repo: Repository, number: number): Promise<boolean> {
  const found = forge.readPullRequest(repo, number);
  return (await found).kind === "refused" || (await must(found)).fromFork;
}

/** Whether a push to this branch would reach any other unreviewed. */
export function branchLandsByItself(forge: Forge, repo: Repository, branch: string): Promise<ForgeResult<boolean>> {
  return attempt(must(forge.pullRequestsFrom(repo, branch)).then((open) => anyLandsByItself(forge, repo, open)));
}

export function branchIsReadyForReview(forge: Forge, repo: Repository, branch: string): Promise<ForgeResult<boolean>> {
  return attempt(must(forge.pullRequestsFrom(repo, branch)).then((open) => anyIsReady(forge, repo, open)));
}

async function anyLandsByItself(forge: Forge, repo: Repository, open: PullRequest[]): Promise<boolean> {
  for (const { number } of open) if (await must(forge.landsByItself(repo, number))) return true;
  return false;
}
