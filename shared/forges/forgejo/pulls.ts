// Forgejo's pull requests, with their reviews and checks.

import * as z from "zod";
import { writeTitle } from "../../domain/forge/draft-title.ts";
import { type ReviewState, whole } from "../../domain/forge/event.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, escaped, id, list, text, timeMs } from "../api.ts";
import type { Forge, PostedOnALine } from "../forge.ts";
import { actor, posted, pullRequestOf, repoPath, reviewsPath } from "../hub.ts";
import { isNotFound, mapResult, ok } from "../results.ts";
import { getAll, isFromFork, sides } from "./api.ts";
import { threadAt } from "./context.ts";

const STATES: Record<ReviewState, string> = {
  approved: "APPROVED",
  changes_requested: "REQUEST_CHANGES",
  commented: "COMMENT",
};

const pull = sides.extend({ number: z.int(), html_url: z.string(), state: z.string() });
type Pull = z.output<typeof pull>;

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
  original_position: z.int().default(0),
  body: text,
  updated_at: timeMs,
});
const statuses = z.object({
  statuses: list(z.object({ context: z.string(), status: z.string(), description: text })),
});

export function pullCalls(api: Api) {
  return {
    async findPullRequest(repo, head, base) {
      const isWanted = (found: Pull) =>
        found.state === "open" && found.head.ref === head && found.base.ref === base && !isFromFork(found);

      // This route is quick, but cannot take a slash in the base, and gives a closed one even when another is open.
      if (!base.includes("/")) {
        const first = await api.get(`${repoPath(repo)}/pulls/${escaped(base)}/${escaped(head)}`, pull);
        if (isNotFound(first)) return ok(null);
        if (first.kind !== "ok" || isWanted(first.value)) return mapResult(first, pullRequestOf);
      }
      const open = await getAll(api, `${repoPath(repo)}/pulls?state=open&base_branch=${escaped(base)}`, list(pull));
      return mapResult(open, (pulls) => pulls.filter(isWanted).map(pullRequestOf)[0] ?? null);
    },

    async pullRequestsFrom(repo, head) {
      const open = await getAll(api, `${repoPath(repo)}/pulls?state=open`, list(pull));
      return mapResult(open, (pulls) =>
        pulls.filter((found) => found.head.ref === head && !isFromFork(found)).map(pullRequestOf),
      );
    },

    async openPullRequest(repo, wanted) {
      const { head, base, body } = wanted;
      const title = writeTitle("forgejo", wanted);
      return mapResult(
        await api.send("POST", `${repoPath(repo)}/pulls`, { head, base, title, body }, pull),
        pullRequestOf,
      );
    },

    /** A review's webhook has no id, so it is found by its author and its words. */
    async complete(repo, webhook) {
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
    },

    reviews: (repo, number) => getAll(api, reviewsPath(repo, number), list(posted)),

    async lineComments(repo, number) {
      const all = await getAll(api, reviewsPath(repo, number), list(review));
      if (all.kind !== "ok") return all;
      const found: PostedOnALine[] = [];
      for (const { id: reviewId, state, comments_count } of all.value) {
        if (state === "PENDING" || comments_count === 0) continue;
        const comments = await api.get(`${reviewsPath(repo, number)}/${reviewId}/comments`, list(lineComment));
        if (comments.kind !== "ok") return comments;
        for (const { user, resolver, position, original_position, updated_at: atMs, ...said } of comments.value)
          found.push({
            ...said,
            thread: threadAt(said.path, position || -original_position),
            reviewId,
            author: user ?? null,
            isResolved: !!resolver,
            line: position || null,
            atMs,
          });
      }
      return ok(found);
    },

    async failedChecks(repo, _number, sha) {
      return mapResult(
        await api.get(`${repoPath(repo)}/commits/${escaped(sha)}/status?limit=50`, statuses),
        (combined) =>
          combined.statuses
            .filter(({ status }) => status === "failure" || status === "error")
            .map(({ context, description }) => ({
              name: context,
              summary: description,
              source: / \/ .* \(\w+\)$/.test(context) ? context : undefined,
            })),
      );
    },
  } satisfies Partial<Forge>;
}
