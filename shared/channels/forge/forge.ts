import type { Actor, ForgeEvent, LabelAddition } from "../../domain/forge-event.ts";
import type { ReviewRequest } from "../../domain/job-result.ts";

/** Unsure is never a no, and never a yes. */
export type Asked<Value> =
  | { kind: "ok"; value: Value }
  /** Provably not done, and worth another try. */
  | { kind: "deferred"; retryAfterMs?: number }
  /** No verdict came back. A write may have happened. */
  | { kind: "unknown" }
  | { kind: "refused"; cause: "credential" | "not-found" | "rejected" };

export type Delivered =
  | { kind: "forged" }
  /** Authentic, and nothing that a rule could match: an edit, a push, a ping. */
  | { kind: "ignored" }
  /** The hook is set up in a way that cannot work. */
  | { kind: "misconfigured"; problem: string }
  | { kind: "event"; event: ForgeEvent };

export interface Repository {
  id: string;
  name: string;
  defaultBranch: string;
}

export interface Posted {
  id: string;
  body: string;
  authorId: string;
}

export interface PullRequest {
  number: number;
  url: string;
}

export interface NewPullRequest {
  head: string;
  base: string;
  title: string;
  body: string;
  draft: boolean;
}

/**
 * One forge's wire format, and nothing else: the gate, the matcher and the reporter are shared. Calls make one
 * request at a time, never throw, and go only to the configured address. `repo` is a repository's current name.
 * There is no way here to merge or to approve.
 */
export interface Forge {
  receive(headers: Headers, body: Uint8Array): Delivered;
  whoAmI(): Promise<Asked<Actor>>;
  repositoryByName(name: string): Promise<Asked<Repository>>;
  repositoryById(id: string): Promise<Asked<Repository>>;
  mayWrite(repo: string, actor: Actor): Promise<Asked<boolean>>;
  /** The labels that this very delivery added, and none that were merely present. */
  labelsAdded(repo: string, event: ForgeEvent): Promise<Asked<LabelAddition[]>>;
  /** Null if there is no such branch. */
  branch(repo: string, name: string): Promise<Asked<{ sha: string; isProtected: boolean } | null>>;
  hasFile(repo: string, sha: string, path: string): Promise<Asked<boolean>>;
  /** The ref in the base repository that holds a pull request's head. */
  pullRef(number: number): string;
  /** The open pull request from this branch of the same repository. */
  findPullRequest(repo: string, head: string, base: string): Promise<Asked<PullRequest | null>>;
  /** Every open one from this branch of the same repository, whatever its base. */
  pullRequestsFrom(repo: string, head: string): Promise<Asked<PullRequest[]>>;
  /** Whether it is set to land by itself, so that a push to its branch would reach the base unreviewed. */
  landsByItself(repo: string, number: number): Promise<Asked<boolean>>;
  openPullRequest(repo: string, pull: NewPullRequest): Promise<Asked<PullRequest>>;
  comments(repo: string, number: number, sinceMs: number): Promise<Asked<Posted[]>>;
  postComment(repo: string, number: number, body: string): Promise<Asked<{ id: string }>>;
  editComment(repo: string, id: string, body: string): Promise<Asked<null>>;
  reviews(repo: string, number: number): Promise<Asked<Posted[]>>;
  /** Posts remarks on that commit, with no verdict. */
  postReview(repo: string, number: number, sha: string, review: ReviewRequest): Promise<Asked<null>>;
  gitRemote(repo: string): { url: string; authorization: string };
}

export interface ForgeWire<Settings> {
  /** The word for this forge in the `run.kind` of triggers.json. */
  triggerKind: string;
  /** `signal` bounds every call made through the result. */
  connect(settings: Settings, signal: AbortSignal): Forge;
}
