// The part of GitHub's wire format that Gitea and Forgejo adopted unchanged.

import { createHmac } from "node:crypto";
import * as z from "zod";
import type { Comment, Issue } from "../domain/forge/context.ts";
import { hasDraftPrefix } from "../domain/forge/draft-title.ts";
import type { Actor, ForgeAct, PullHead, Subject, Topic } from "../domain/forge/event.ts";
import type { OpenPull } from "../domain/forge/failed-check.ts";
import type { RepositoryRef } from "../domain/forge/repositories.ts";
import { isSameSecret } from "../platform/crypto.ts";
import { type Api, base64Text, escaped, id, identified, list, text, timeMs } from "./api.ts";
import type { Forge, ForgeResult, Posted, PullRequest, Repository } from "./forge.ts";
import { done, isNotFound, mapResult, nullIfNotFound, ok, refused } from "./results.ts";

export const REPOSITORY_NAME = { pattern: /^[\w.-]+\/[\w.-]+$/, example: "acme/widgets" };

/** Gitea's own actors (Actions, the ghost of a deleted account) have ids below 1. */
export const actor = z
  .object({ id: z.int(), login: z.string(), type: z.string().optional() })
  .transform(
    ({ id, login, type }): Actor => ({ id: String(id), login, isBot: id < 1 || type?.toLowerCase() === "bot" }),
  );

/** There is no user on a review that was asked of a team, or once an account is deleted. */
export const posted = z
  .object({ id, body: text, user: identified.nullish() })
  .transform(({ id, body, user }): Posted => ({ id, body, authorId: user?.id ?? "" }));

const workability = z.object({
  archived: z.boolean().nullish(),
  mirror: z.boolean().nullish(),
  has_pull_requests: z.boolean().nullish(),
  permissions: z.object({ pull: z.boolean().nullish(), push: z.boolean().nullish() }).nullish(),
});

export const repository = workability
  .extend({ id, full_name: z.string(), owner: identified, default_branch: z.string() })
  .transform(
    (repo): Repository => ({
      id: repo.id,
      name: repo.full_name,
      ownerId: repo.owner.id,
      defaultBranch: repo.default_branch,
      obstacle: obstacleIn(repo),
    }),
  );

function obstacleIn(repo: z.output<typeof workability>): Repository["obstacle"] {
  if (repo.archived) return "archived";
  if (repo.mirror) return "mirror";
  if (repo.has_pull_requests === false) return "no-pull-requests";
  return repo.permissions?.pull && repo.permissions.push === false ? "no-push" : undefined;
}

/** What issues and pull requests have in common. */
export const issue = z.object({
  number: z.int().positive(),
  title: z.string(),
  body: text,
  state: z.string(),
  labels: list(z.object({ name: z.string() })),
  updated_at: timeMs,
  closed_at: timeMs.nullish(),
});

export const comment = z
  .object({ id, body: text, user: actor.nullish(), updated_at: timeMs })
  .transform(({ id, body, user, updated_at }): Comment => ({ id, body, author: user ?? null, atMs: updated_at }));

/** Who opened a pull request, and how. */
export const opening = z.object({ user: actor.nullish(), draft: z.boolean().optional(), created_at: timeMs });

/** Null unless the webhook says that this issue has been closed. */
export function closingOf(action: string, about: z.output<typeof issue>): ForgeAct | null {
  const isClosing = action === "closed" && about.state === "closed";
  return isClosing ? { type: "closed", atMs: about.closed_at ?? about.updated_at } : null;
}

/** What every webhook about an issue or a pull request has. */
export const envelope = z.object({
  action: z.string(),
  repository: z
    .object({ id, owner: identified.optional() })
    .transform(({ id, owner }) => ({ id, ownerId: owner?.id ?? null })),
  sender: actor,
});

export const isAboutATopic = z.union([z.object({ issue: z.object({}) }), z.object({ pull_request: z.object({}) })]);

/** The client for one kind of call on one repository. */
type ApiFor = (purpose: "look" | "fetch" | "writeIssues" | "writePulls", repo: RepositoryRef) => Api;

const standing = z.object({ permission: z.string(), user: identified.nullable() });
/** A directory comes as a list of what it holds. */
const entry = z.union([
  z.object({ type: z.string(), size: z.int(), content: base64Text }),
  list(z.unknown()).transform(() => null),
]);

/** The calls that are the same on both. `onLine` gives the fields that put a remark on a line of the new file. */
export function commonCalls(to: ApiFor, onLine: (line: number) => object) {
  const toWriteOn = (repo: Repository, { isPull }: Topic) => to(isPull ? "writePulls" : "writeIssues", repo);
  return {
    repositoryByName: (name) => to("look", { name }).get(repoPath({ name }), repository),
    repositoryById: (id) => to("look", { id }).get(`/repositories/${escaped(id)}`, repository),
    pullRef: (number) => `refs/pull/${number}/head`,
    postComment: (repo, topic, body) =>
      toWriteOn(repo, topic).send("POST", commentsPath(repo, topic), { body }, identified),

    editComment(repo, topic, comment, body) {
      const path = `${repoPath(repo)}/issues/comments/${escaped(comment)}`;
      return toWriteOn(repo, topic).send("PATCH", path, { body }, identified).then(done);
    },

    async readFile(repo, sha, path) {
      const url = `${repoPath(repo)}/contents/${escaped(path)}?ref=${escaped(sha)}`;
      const result = nullIfNotFound(await to("fetch", repo).get(url, entry));
      if (result.kind !== "ok") return result;
      if (result.value?.type !== "file") return ok(null);
      // A file that is too large for this route comes with no content, which must not read as an empty file.
      return result.value.size > 0 && result.value.content === "" ? refused("rejected") : ok(result.value.content);
    },

    async postReview(repo, number, commit, review) {
      const comments = review.comments.map(({ path, line, body }) => ({ path, body, ...onLine(line) }));
      const request = { event: "COMMENT", commit_id: commit, body: review.body, comments };
      return done(await to("writePulls", repo).send("POST", reviewsPath(repo, number), request, identified));
    },
  } satisfies Partial<Forge>;
}

export function subjectOf<Pull>(about: z.output<typeof issue>, pull: Pull | null): Subject<Pull> {
  const { number, title, body, labels } = about;
  return { number, title, body, labels: labels.map(({ name }) => name), pull };
}

/** Where there are no drafts, the title says that it is one. */
export function openPullOf(found: z.output<typeof issue> & z.output<typeof opening>, head: PullHead): OpenPull {
  const isDraft = found.draft || hasDraftPrefix(found.title);
  return { subject: subjectOf(found, head), author: found.user ?? null, isDraft, openedAtMs: found.created_at };
}

export async function readIssue(api: Api, repo: Repository, number: number): Promise<ForgeResult<Issue>> {
  const found = await api.get(`${repoPath(repo)}/issues/${number}`, issue.extend({ user: actor.nullish() }));
  return mapResult(found, ({ title, body, user, updated_at }) => ({
    title,
    body,
    author: user ?? null,
    atMs: updated_at,
  }));
}

export function pullRequestOf({ number, html_url }: { number: number; html_url: string }): PullRequest {
  return { number, url: html_url };
}

export function repoPath({ name }: Pick<Repository, "name">): string {
  return `/repos/${escaped(name)}`;
}

export function collaboratorPath(repo: Repository, { login }: Actor): string {
  return `${repoPath(repo)}/collaborators/${escaped(login)}`;
}

export function commentsPath(repo: Repository, { number }: Topic, sinceMs?: number): string {
  const since = sinceMs === undefined ? "" : `?since=${new Date(sinceMs).toISOString().replace(/\.\d+/, "")}`;
  return `${repoPath(repo)}/issues/${number}/comments${since}`;
}

export function reviewsPath(repo: Repository, number: number): string {
  return `${repoPath(repo)}/pulls/${number}/reviews`;
}

export function askForReview(api: Api, repo: Repository, number: number, who: Actor): Promise<ForgeResult<null>> {
  const path = `${repoPath(repo)}/pulls/${number}/requested_reviewers`;
  return api.send("POST", path, { reviewers: [who.login] }, z.unknown()).then(done);
}

/** The forge's word for what the actor may do. Null if their account no longer goes by that login. */
export async function permissionOf(api: Api, repo: Repository, who: Actor): Promise<ForgeResult<string | null>> {
  const result = await api.get(`${collaboratorPath(repo, who)}/permission`, standing);
  // Either the account is gone, or the token cannot see the repository.
  if (isNotFound(result)) return mapResult(await api.get(repoPath(repo), identified), () => null);
  return mapResult(result, ({ permission, user }) => (user?.id === who.id ? permission : null));
}

/** Forges send weaker proofs beside this one. Accepting any of several would let the sender pick. */
export function hasHubSignature(secret: string, headers: Headers, body: Uint8Array): boolean {
  const expected = createHmac("sha256", secret).update(body).digest("hex");
  return secret !== "" && isSameSecret(headers.get("x-hub-signature-256") ?? "", `sha256=${expected}`);
}
