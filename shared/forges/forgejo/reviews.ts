import * as z from "zod";
import {
  type FailedCheck,
  type ForgeEvent,
  type ReviewState,
  type WebhookEvent,
  whole,
} from "../../domain/forge/event.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Posted, PostedOnALine, Repository } from "../forge.ts";
import { actor, posted, repoPath, reviewsPath } from "../hub.ts";
import { id, list, text, timeMs } from "../shapes.ts";
import { mapResult, ok } from "../wire.ts";
import { getAll } from "./api.ts";

const STATES: Record<ReviewState, string> = {
  approved: "APPROVED",
  changes_requested: "REQUEST_CHANGES",
  commented: "COMMENT",
};

const review = z.object({
  id,
  user: actor.nullish(),
  state: z.string(),
  body: text,
  commit_id: text,
  comments_count: z.int(),
  updated_at: timeMs,
});
const lineComment = z.object({
  user: actor.nullish(),
  resolver: actor.nullish(),
  path: z.string(),
  position: z.int(),
  body: text,
  updated_at: timeMs,
});
const statuses = z.object({
  statuses: list(z.object({ context: z.string(), status: z.string(), description: text })),
});

/** A review's webhook has no id, so it is found by its author and its words. */
export async function complete(
  api: Api,
  repo: Repository,
  webhook: WebhookEvent,
): Promise<ForgeResult<ForgeEvent | "outdated" | null>> {
  const event = whole(webhook);
  if (event?.act.type !== "review") return ok(event);
  const { act, actor, subject } = event;
  return mapResult(await getAll(api, reviewsPath(repo, subject.number), list(review)), (reviews) => {
    const alike = reviews.filter(
      ({ user, state, body }) =>
        user?.id === actor.id && state === STATES[act.state] && body.trim() === act.body.trim(),
    );
    const found = alike.findLast(({ updated_at }) => updated_at <= act.atMs + SECOND_MS) ?? alike.at(-1);
    if (!found) return null;
    if (subject.pull?.fromFork && found.commit_id !== subject.pull.headSha) return "outdated";
    return { ...event, act: { ...act, id: found.id, atMs: Math.max(act.atMs, found.updated_at) } };
  });
}

export function reviews(api: Api, repo: Repository, number: number): Promise<ForgeResult<Posted[]>> {
  return getAll(api, reviewsPath(repo, number), list(posted));
}

export async function lineComments(api: Api, repo: Repository, number: number): Promise<ForgeResult<PostedOnALine[]>> {
  const all = await getAll(api, reviewsPath(repo, number), list(review));
  if (all.kind !== "ok") return all;
  const found: PostedOnALine[] = [];
  for (const { id: reviewId, state, comments_count } of all.value) {
    if (state === "PENDING" || comments_count === 0) continue;
    const comments = await api.get(`${reviewsPath(repo, number)}/${reviewId}/comments`, list(lineComment));
    if (comments.kind !== "ok") return comments;
    for (const { user, resolver, path, position, body, updated_at: atMs } of comments.value)
      found.push({
        reviewId,
        author: user ?? null,
        isResolved: !!resolver,
        path,
        line: position || null,
        body,
        atMs,
      });
  }
  return ok(found);
}

export async function failedChecks(api: Api, repo: Repository, sha: string): Promise<ForgeResult<FailedCheck[]>> {
  return mapResult(await api.get(`${repoPath(repo)}/commits/${escaped(sha)}/status?limit=50`, statuses), (combined) =>
    combined.statuses
      .filter(({ status }) => status === "failure" || status === "error")
      .map(({ context, description }) => ({ name: context, summary: description })),
  );
}
