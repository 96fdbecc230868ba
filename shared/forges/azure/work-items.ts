import * as z from "zod";
import { type Api, done, escaped, id, list, ok, text, timeMs } from "../api.ts";
import type { ForgeResult, Posted, Repository } from "../forge.ts";
import { identified, projectPath, query } from "./api.ts";
import { fromHtml, toHtml } from "./html.ts";

const PREVIEW = { "api-version": "7.1-preview.4" };
const MAX_PAGES = 40;

const numbered = z.object({ id });
const page = z.object({
  comments: list(z.object({ id, text, createdBy: identified, createdDate: timeMs })),
  continuationToken: text,
});

function commentsPath(repo: Repository, number: number): string {
  return `${projectPath(repo)}/wit/workItems/${number}/comments`;
}

/** Reads from the newest back, and no further than it must. */
export async function comments(
  api: Api,
  repo: Repository,
  number: number,
  sinceMs: number,
): Promise<ForgeResult<Posted[]>> {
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
}

export function postComment(
  api: Api,
  repo: Repository,
  number: number,
  body: string,
): Promise<ForgeResult<{ id: string }>> {
  return api.send("POST", commentsPath(repo, number) + query(PREVIEW), { text: toHtml(body) }, numbered);
}

export async function editComment(
  api: Api,
  repo: Repository,
  number: number,
  comment: string,
  body: string,
): Promise<ForgeResult<null>> {
  const path = `${commentsPath(repo, number)}/${escaped(comment)}${query(PREVIEW)}`;
  return done(await api.send("PATCH", path, { text: toHtml(body) }, numbered));
}
