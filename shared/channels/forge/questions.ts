import type { ForgeEvent, LabelAddition } from "../../domain/forge-event.ts";
import { BUILT_IN_FLOWS, type JobRequest } from "../../domain/job.ts";
import type { ReviewRequest } from "../../domain/job-result.ts";
import type { Asked, Forge, NewPullRequest, PullRequest, Repository } from "./forge.ts";
import { isOurs, marked } from "./marks.ts";
import { beforeWriting, ok } from "./wire.ts";

/** What the journal can ask of any forge. Each is safe to repeat. */
export type ForgeQuestion =
  | { type: "gate"; event: ForgeEvent }
  | { type: "survey"; request: JobRequest; branch: string }
  | { type: "pull"; repositoryId: string; pull: NewPullRequest }
  | {
      type: "review";
      repositoryId: string;
      number: number;
      sha: string;
      review: ReviewRequest;
      tag: string;
      mayPost: boolean;
    };

export interface Survey {
  repository: Repository;
  defaultBranch: { sha: string; isProtected: boolean } | null;
  hasFlow: boolean;
  /** Where the job's own branch stands, if an earlier job left one. */
  branchSha: string | null;
  landsByItself: boolean;
  pullRef: string | null;
}

export type ForgeAnswer =
  | { type: "gate"; mayWrite: boolean; added: LabelAddition[] }
  | { type: "survey"; survey: Survey }
  | { type: "pull"; pull: PullRequest }
  | { type: "review"; isPosted: boolean };

/** Carries the first failure out of a run of calls. */
class Unanswered extends Error {
  readonly failure: Exclude<Asked<never>, { kind: "ok" }>;

  constructor(failure: Unanswered["failure"]) {
    super(failure.kind);
    this.failure = failure;
  }
}

async function must<Value>(call: Promise<Asked<Value>>): Promise<Value> {
  const asked = await call;
  if (asked.kind !== "ok") throw new Unanswered(asked);
  return asked.value;
}

export async function askForge(forge: Forge, ourId: string, question: ForgeQuestion): Promise<Asked<ForgeAnswer>> {
  try {
    return { kind: "ok", value: await answer(forge, ourId, question) };
  } catch (error) {
    if (error instanceof Unanswered) return error.failure;
    throw error;
  }
}

async function answer(forge: Forge, ourId: string, question: ForgeQuestion): Promise<ForgeAnswer> {
  switch (question.type) {
    case "gate": {
      const { event } = question;
      const repository = await must(forge.repositoryById(event.repository.id));
      const mayWrite = await must(forge.mayWrite(repository.name, event.actor));
      const added =
        mayWrite && event.act.type === "labels" ? await must(forge.labelsAdded(repository.name, event)) : [];
      return { type: "gate", mayWrite, added };
    }
    case "survey":
      return { type: "survey", survey: await survey(forge, question.request, question.branch) };
    case "pull": {
      const { repositoryId, pull } = question;
      const repo = (await must(forge.repositoryById(repositoryId))).name;
      // A forge refuses a second open pull request from one branch, so a repeat can only find the first.
      const open = await must(forge.findPullRequest(repo, pull.head, pull.base));
      return { type: "pull", pull: open ?? (await must(forge.openPullRequest(repo, pull))) };
    }
    case "review": {
      const { repositoryId, number, sha, review, tag, mayPost } = question;
      const repo = (await must(beforeWriting(forge.repositoryById(repositoryId)))).name;
      if (!mayPost) {
        const reviews = await must(forge.reviews(repo, number));
        return { type: "review", isPosted: reviews.some((posted) => isOurs(posted, ourId, tag)) };
      }
      await must(forge.postReview(repo, number, sha, { ...review, body: marked(review.body, tag) }));
      return { type: "review", isPosted: true };
    }
  }
}

async function survey(forge: Forge, request: JobRequest, branch: string): Promise<Survey> {
  const { repositoryId, flow, event } = request;
  const repository = await must(forge.repositoryById(repositoryId));
  const { name } = repository;
  const defaultBranch = await must(forge.branch(name, repository.defaultBranch));
  const hasFlow =
    BUILT_IN_FLOWS.includes(flow) ||
    (defaultBranch !== null && (await must(forge.hasFile(name, defaultBranch.sha, `.pi/skills/${flow}/SKILL.md`))));
  const own = await must(forge.branch(name, branch));
  const landsByItself = own !== null && (await must(branchLandsByItself(forge, name, branch)));
  const pullRef = event?.subject.pull ? forge.pullRef(event.subject.number) : null;
  return { repository, defaultBranch, hasFlow, branchSha: own?.sha ?? null, landsByItself, pullRef };
}

/** Whether a push to this branch would reach any other unreviewed. */
export async function branchLandsByItself(forge: Forge, repo: string, branch: string): Promise<Asked<boolean>> {
  const open = await forge.pullRequestsFrom(repo, branch);
  if (open.kind !== "ok") return open;
  for (const { number } of open.value) {
    const lands = await forge.landsByItself(repo, number);
    if (lands.kind !== "ok" || lands.value) return lands;
  }
  return ok(false);
}
