// The comments on an Azure work item.

import * as z from "zod";
import type { Comment } from "../../domain/forge/context.ts";
import { type Api, escaped, id, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, Repository } from "../forge.ts";
import { done, mapResult, ok } from "../results.ts";
import { actorOf, identityRef, projectPath, query } from "./api.ts";
import { fromHtml, toHtml } from "./html.ts";

const PREVIEW = { "api-version": "7.1-preview.4" };
const MAX_PAGES = 40;

/** Microsoft's schema says `id`, and its samples `commentId`. */
const numbered = z.union([
  z.object({ id }),
  z.object({ commentId: id }).transform(({ commentId }) => ({ id: commentId })),
]);
const page = z.object({
  comments: list(
    numbered.and(z.object({ text, createdBy: identityRef, createdDate: timeMs, modifiedDate: timeMs.nullish() })),
  ),
  continuationToken: text,
});

export function workItemComments(api: Api) {
  return {
    async comments(repo, { number }, sinceMs) {
      return mapResult(await workItemThread(api, repo, number, sinceMs), (all) =>
        all.map(({ id, body, author }) => ({ id, body, authorId: author?.id ?? "" })),
      );
    },

    postComment(repo, { number }, body) {
      return api.send("POST", commentsPath(repo, number) + query(PREVIEW), { text: toHtml(body) }, numbered);
    },

    async editComment(repo, { number }, comment, body) {
      const path = `${commentsPath(repo, number)}/${escaped(comment)}${query(PREVIEW)}`;
      return done(await api.send("PATCH", path, { text: toHtml(body) }, numbered));
    },
  } satisfies Partial<Forge>;
}

/** Reads from the newest back, and no further than it must. */
export async function workItemThread(
  api: Api,
  repo: Repository,
  number: number,
  sinceMs: number,
): Promise<ForgeResult<Comment[]>> {
  const found: Comment[] = [];
  let continuationToken = "";
  for (let count = 0; count < MAX_PAGES; count++) {
    const next = query({ ...PREVIEW, order: "desc", $top: "200", ...(continuationToken && { continuationToken }) });
    const result = await api.get(commentsPath(repo, number) + next, page);
    if (result.kind !== "ok") return result;
    const recent = result.value.comments.filter(({ createdDate }) => createdDate >= sinceMs);
    for (const { id, text, createdBy, createdDate, modifiedDate } of recent)
      found.push({ id, body: fromHtml(text), author: actorOf(createdBy), atMs: modifiedDate ?? createdDate });
    continuationToken = result.value.continuationToken;
    if (!continuationToken || recent.length < result.value.comments.length) return ok(found.reverse());
  }
  return { kind: "unknown" };
}

function commentsPath(repo: Repository, number: number): string {
  return `${projectPath(repo)}/wit/workItems/${number}/comments`;
}
