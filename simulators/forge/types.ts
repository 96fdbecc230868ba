import type { GitStore } from "./git.ts";

export interface Account {
  id: number;
  login: string;
  isBot: boolean;
}

/** A person, or an organisation, group or project. A person's `id` is that of their account. */
export interface Owner {
  id: number;
  name: string;
  isPerson: boolean;
  admin: Account;
}

export const PERMISSIONS = ["none", "read", "triage", "write", "admin"] as const;
export type Permission = (typeof PERMISSIONS)[number];

export interface Repo {
  id: number;
  owner: Owner;
  /** Without its owner's. */
  name: string;
  defaultBranch: string;
  isPrivate: boolean;
  isArchived?: boolean;
  forkOf: Repo | null;
  grants: Map<Account, Permission>;
  protectedBranches: Set<string>;
  git: GitStore;
  /** To any branch. */
  pushedAtMs: number;
  /** When each branch first appeared. */
  branchedAtMs: Map<string, number>;
  issues: Issue[];
  pulls: Pull[];
  /** Oldest first. A later one with the same name and sha replaces the earlier. */
  checks: Check[];
}

interface Discussion {
  id: number;
  number: number;
  repo: Repo;
  author: Account;
  title: string;
  body: string;
  state: "open" | "closed";
  labels: string[];
  /** Oldest first, with those on lines. */
  comments: Comment[];
  /** All that has happened to it, oldest first. */
  history: Happening[];
  createdAtMs: number;
  updatedAtMs: number;
}

export interface Issue extends Discussion {
  isPull: false;
}

export interface Pull extends Discussion {
  isPull: true;
  head: { repo: Repo; branch: string; sha: string };
  base: string;
  isDraft: boolean;
  /** A test sets it, beside closing the pull request. */
  isMerged?: boolean;
  /** Who has been asked for a review. */
  reviewers?: Account[];
  /** Who set it to merge by itself. Nothing here ever merges. */
  autoMergeBy: Account | null;
  reviews: Review[];
}

export type Topic = Issue | Pull;

export interface Comment {
  id: number;
  author: Account;
  body: string;
  /** Null unless it is on a line of a pull request. */
  place: Place | null;
  reviewId: number | null;
  /** The first comment of the thread that it was added to. */
  replyTo?: Comment;
  isResolved: boolean;
  createdAtMs: number;
  updatedAtMs: number;
}

export interface Place {
  path: string;
  /** Null for a line that was removed. */
  line: number | null;
  sha: string;
}

export type Verdict = "approved" | "changes_requested" | "commented";

export interface Review {
  id: number;
  author: Account;
  state: Verdict;
  body: string;
  sha: string;
  comments: Comment[];
  atMs: number;
}

export interface Check {
  id: number;
  sha: string;
  name: string;
  state: "pending" | "passed" | "failed";
  summary: string;
  /** Only the forge's own CI has these. */
  errors?: string[];
  log?: string;
}

export type Change =
  /** The labels that it was opened with make no `labelled` of their own. */
  | { type: "opened"; topic: Topic; labels: string[]; sha: string | null }
  | { type: "labelled"; topic: Topic; added: string[]; removed: string[]; before: string[] }
  | { type: "edited"; topic: Topic; before: { title: string; body: string } }
  | { type: "closed" | "reopened"; topic: Topic }
  | { type: "pushed"; topic: Pull; before: string; sha: string }
  | { type: "commented"; topic: Topic; comment: Comment }
  | { type: "comment-edited"; topic: Topic; comment: Comment; before: string }
  /** Its line comments make no `commented` of their own. */
  | { type: "reviewed"; topic: Pull; review: Review };

export type Happening = Change & { id: number; actor: Account; atMs: number };

/** `read` is any GET of the API, and `write` any other call of it. */
export type ForgeOperation = "read" | "write" | "git" | "deliver";

/**
 * A call that is `down` or `throttled` is not carried out, and one that is `lost` is, with no answer.
 * A delivery that is `down` never arrives, one that is `lost` is logged as unanswered, and one that is `doubled` arrives twice.
 */
export type ForgeFault = "down" | "throttled" | "lost" | "doubled";
