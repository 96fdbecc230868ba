// What every forge adapter implements, and the settings that each one takes.

import * as z from "zod";
import { type Secret, token } from "../config/fields.ts";
import type { Visibility } from "../domain/broker/submodules.ts";
import type { Committer } from "../domain/forge/committer.ts";
import type { CheckOutput, Comment, Issue } from "../domain/forge/context.ts";
import type {
  Actor,
  Dialect,
  FailedCheck,
  ForgeEvent,
  LabelAddition,
  PostedOnALine,
  Topic,
  WebhookEvent,
} from "../domain/forge/event.ts";
import type { CheckedAt, OpenPull } from "../domain/forge/failed-check.ts";
import type { DeliveryAttempt } from "../domain/forge/redelivery.ts";
import type { Obstacle } from "../domain/jobs/job.ts";
import type { PullText } from "../domain/jobs/pull-request.ts";
import type { ReviewRequest } from "../domain/jobs/request.ts";

/** Unsure is never a no, and never a yes. */
export type ForgeResult<Value> =
  | { kind: "ok"; value: Value }
  /** Provably not done, and worth another try. `patienceMs` bounds the tries, where the cause may turn out to last. */
  | { kind: "deferred"; retryAfterMs?: number; patienceMs?: number }
  /** No verdict came back. A write may have happened. */
  | { kind: "unknown" }
  | { kind: "refused"; cause: "credential" | "not-found" | "rejected" };

export type ForgeFailure = Exclude<ForgeResult<never>, { kind: "ok" }>;

/** What `Forge.complete` makes of a webhook. */
export type Completed = ForgeResult<ForgeEvent | "outdated" | null>;

export type ReceivedWebhook =
  | { kind: "forged" }
  /** Authentic, and nothing that a rule could match. `malformed` is a kind that we act on, with fields missing. */
  | { kind: "ignored"; reason: "unknown-event" | "not-an-act" | "malformed" }
  /** The hook is set up in a way that cannot work. */
  | { kind: "misconfigured"; problem: string }
  | { kind: "event"; event: WebhookEvent };

export interface Repository {
  id: string;
  /** As a room is written, such as `acme/widgets`. */
  name: string;
  /** Of the account, group or project that holds it. */
  ownerId: string;
  defaultBranch: string;
  /** Why no job could deliver its work here, where the forge says so. */
  obstacle?: Obstacle;
}

export interface Posted {
  id: string;
  body: string;
  authorId: string;
}

export type { DeliveryAttempt, PostedOnALine };

export interface PullRequest {
  number: number;
  url: string;
}

/** A pull request at one commit. */
export interface Revision {
  repo: Repository;
  number: number;
  sha: string;
}

export interface NewPullRequest extends PullText {
  head: string;
  base: string;
}

export interface ClosedPull {
  /** The head that was merged. Null if it was closed without a merge. */
  mergedSha: string | null;
}

export interface GitRemote {
  url: string;
  /** With the credential. */
  headers: Record<string, string>;
  /** Asked to take an LFS object, it adds one of that id from any repository that the credential can read. */
  linksLfsObjects?: true;
}

/** Whose hooks to look at. */
export type HookOwner = { kind: "channel" } | { kind: "repository"; id: string } | { kind: "owner"; id: string };

/** `isPartial` when a log was too long to read to its end. */
export type AttemptsRead = ForgeResult<DeliveryAttempt[]> & { isPartial?: true };

/** A forge's own record of what it sent. */
export interface DeliveryLog {
  /** One hook serves all the channel's rooms. Otherwise each room has its own. */
  isChannelWide: boolean;
  /** The attempts since then, newest first, of each hook whose URL's path ends in `hookPath`. */
  attempts(owner: HookOwner, hookPath: string, sinceMs: number): Promise<AttemptsRead>;
  /** Where each of the owner's hooks delivers. */
  hookUrls(owner: HookOwner): Promise<ForgeResult<string[]>>;
  resend(owner: HookOwner, handle: string): Promise<ForgeResult<null>>;
}

/** What a job is told besides its event. */
export interface ContextCalls {
  /** What people wrote on the topic itself, oldest first. */
  thread(repo: Repository, topic: Topic): Promise<ForgeResult<Comment[]>>;
  /** What comes before an issue's number in a link to it. */
  issuesUrl(repo: Repository): string;
  /** Null if it is not for every reader of the repository to see. */
  issue(repo: Repository, number: number): Promise<ForgeResult<Issue | null>>;
  /** The name by which `image` finds what a link leads to. Null unless that is an upload on this very forge. */
  uploadAt(repo: Repository, link: string): string | null;
  /** `linked` are the numbers of the linked issues, which may be where it is shown. */
  image(repo: Repository, topic: Topic, upload: string, linked?: number[]): Promise<ForgeResult<Uint8Array>>;
  checkOutput(repo: Repository, sha: string, source: string): Promise<ForgeResult<CheckOutput>>;
  replyInThread(repo: Repository, number: number, thread: string, body: string): Promise<ForgeResult<null>>;
  /** At least the open pull requests that a check there could belong to. */
  pullsChecked(repo: Repository, at: CheckedAt): Promise<ForgeResult<OpenPull[]>>;
}

/**
 * One forge's wire format, and nothing else: the gate, the matcher and the reporter are shared. Calls make one
 * request at a time, never throw, and go only to the configured address. There is no way here to merge or to approve.
 */
export interface Forge extends ContextCalls {
  receive(headers: Headers, body: Uint8Array): ReceivedWebhook;
  /**
   * Asks for what a webhook left out, and gives one that left nothing out as it is. "outdated" when the pull request's
   * head may be a commit that the actor never saw, and null when it turns out that nobody did anything to act on.
   */
  complete(repo: Repository, webhook: WebhookEvent): Promise<Completed>;
  whoAmI(): Promise<ForgeResult<Actor>>;
  /** Our own account, as the forge would know it in a commit. Null if it shows no address. */
  committer(repo: Repository): Promise<ForgeResult<Committer | null>>;
  /** When the token ends, where the forge will say. Null if it never does. */
  tokenExpiry?(): Promise<ForgeResult<number | null>>;
  ownerByName(name: string): Promise<ForgeResult<{ id: string }>>;
  repositoryByName(name: string): Promise<ForgeResult<Repository>>;
  repositoryById(id: string): Promise<ForgeResult<Repository>>;
  mayWrite(repo: Repository, actor: Actor): Promise<ForgeResult<boolean>>;
  /** Whether the forge shows that they may read its code. It may say no for a repository that is open to all. */
  mayRead(repo: Repository, actor: Actor): Promise<ForgeResult<boolean>>;
  /** Who can see its code, or any part of it, such as its issues. */
  visibility(repo: Repository, of: "code" | "anything"): Promise<ForgeResult<Visibility>>;
  /** The labels that this very webhook added, and none that were merely present. For webhooks that do not say. */
  labelsAdded?(repo: Repository, event: ForgeEvent): Promise<ForgeResult<LabelAddition[]>>;
  /** Null if there is no such branch. */
  branch(repo: Repository, name: string): Promise<ForgeResult<{ sha: string; isProtected: boolean } | null>>;
  /** Null if there is no such file. */
  readFile(repo: Repository, sha: string, path: string): Promise<ForgeResult<string | null>>;
  /** A ref in the base repository from which a pull request's head can be reached. */
  pullRef(number: number): string;
  /** The open pull request from this branch of the same repository. */
  findPullRequest(repo: Repository, head: string, base: string): Promise<ForgeResult<PullRequest | null>>;
  /** Every open one from this branch of the same repository, whatever its base. */
  pullRequestsFrom(repo: Repository, head: string): Promise<ForgeResult<PullRequest[]>>;
  /** Whether it is set to land by itself, so that a push to its branch would reach the base unreviewed. */
  landsByItself(repo: Repository, number: number): Promise<ForgeResult<boolean>>;
  openPullRequest(repo: Repository, pull: NewPullRequest): Promise<ForgeResult<PullRequest>>;
  readPullRequest(
    repo: Repository,
    number: number,
  ): Promise<ForgeResult<PullText & { author: Actor | null; fromFork: boolean }>>;
  updatePullRequest(repo: Repository, number: number, text: PullText): Promise<ForgeResult<null>>;
  askForReview(repo: Repository, number: number, who: Actor): Promise<ForgeResult<null>>;
  /** Those from this branch of the same repository that are merged or closed. Old ones may be left out. */
  closedPullRequestsFrom(repo: Repository, head: string): Promise<ForgeResult<ClosedPull[]>>;
  comments(repo: Repository, topic: Topic, sinceMs: number): Promise<ForgeResult<Posted[]>>;
  postComment(repo: Repository, topic: Topic, body: string): Promise<ForgeResult<{ id: string }>>;
  editComment(repo: Repository, topic: Topic, id: string, body: string): Promise<ForgeResult<null>>;
  lineComments(repo: Repository, number: number): Promise<ForgeResult<PostedOnALine[]>>;
  failedChecks(repo: Repository, number: number, sha: string): Promise<ForgeResult<FailedCheck[]>>;
  /** Wherever `postReview` puts a review's body. */
  reviews(repo: Repository, number: number): Promise<ForgeResult<Posted[]>>;
  /** Posts remarks on that commit, with no verdict. */
  postReview(repo: Repository, number: number, sha: string, review: ReviewRequest): Promise<ForgeResult<null>>;
  gitRemote(repo: Repository, purpose: "fetch" | "push"): Promise<ForgeResult<GitRemote>>;
  deliveryLog?: DeliveryLog;
}

export interface ForgeWire<Settings> {
  dialect: Dialect;
  /** What a repository's name may look like. A room may also end in `/*`. */
  repositoryName: { pattern: RegExp; example: string };
  /** Whether tenants may share the channel, because none of them can hold its secret. */
  isShareable?(settings: Settings): boolean;
  /** `signal` bounds every call made through the result. */
  connect(settings: Settings, signal: AbortSignal): Forge;
}

const RESERVED = /^(authorization|private-token|host|accept|content-.*|transfer-encoding|connection|git-protocol)$/i;

export const headerName = z.string().regex(/^[A-Za-z0-9-]+$/, "Use a header's name: letters, digits and hyphens.");

/** The keys that every forge channel has. */
export function forgeFields(secret: Secret) {
  const name = headerName.refine((header) => !RESERVED.test(header), "Tollgate sets that header itself.");
  const value = z.string().regex(/^[ -~]+$/, "Use a value of ASCII characters, on one line.");
  return {
    webhook_secret: secret(token).describe("The secret that you give the forge's webhook."),
    headers: z
      .record(name, secret(value))
      .default({})
      .describe("Headers for every call and git request, for a forge behind a tunnel."),
  };
}
