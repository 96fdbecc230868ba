// The comments on an Azure work item.

import * as z from "zod";
import { type Api, escaped, id, list, text, timeMs } from "../api.ts";
import type { Forge, Posted, Repository } from "../forge.ts";
import { done, ok } from "../results.ts";
import { identified, projectPath, query } from "./api.ts";
import { fromHtml, toHtml } from "./html.ts";

const PREVIEW = { "api-version": "7.1-preview.4" };
const MAX_PAGES = 40;

/** Microsoft's schema says `id`, and its samples `commentId`. */
const numbered = z.union([
  z.object({ id }),
  z.object({ commentId: id }).transform(({ commentId }) => ({ id: commentId })),
]);
const page = z.object({
  comments: list(numbered.and(z.object({ text, createdBy: identified, createdDate: timeMs }))),
  continuationToken: text,
});

export function workItemComments(api: Api) {
  return {
    /** Reads from the newest back, and no further than it must. */
    async comments(repo, { number }, sinceMs) {
      const found: Posted[] = [];
      let continuationToken = "";
      for (let count = 0; count < MAX_PAGES; count++) {
        const next = query({ ...PREVIEW, order: "desc", $top: "200", ...(continuationToken && { continuationToken }) });
        const result = await api.get(commentsPath(repo, number) + next, page);
        if (result.kind !== "ok") return result;
        const recent = result.value.comments.filter(({ createdDate }) => createdDate >= sinceMs);
        found.push(...recent.map(({ id, text, createdBy }) => ({ id, body: fromHtml(text), authorId: createdBy.id })));
        continuationToken = result.value.continuationToken;
        if (!continuationToken || recent.length < result.value.comments.length) return ok(found.reverse());
      }
      return { kind: "unknown" };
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

function commentsPath(repo: Repository, number: number): string {
  return `${projectPath(repo)}/wit/workItems/${number}/comments`;
}
