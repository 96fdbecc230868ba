import * as z from "zod";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, Posted, Repository } from "../forge.ts";
import { id, text } from "../shapes.ts";
import { beforeWriting, ok, resultOf } from "../wire.ts";
import { mergeRequestPath } from "./api.ts";
import { type Revision, versionAt } from "./merge-requests.ts";
import { comments } from "./notes.ts";

const REJECTED = { kind: "refused", cause: "rejected" } as const;

const changes = z.object({
  base_commit_sha: z.string(),
  start_commit_sha: z.string(),
  diffs: z.array(z.object({ old_path: z.string(), new_path: z.string(), diff: text })),
});
const draft = z.object({
  note: z.string(),
  position: z.object({ head_sha: text, new_path: text, new_line: z.int().nullish() }).nullish(),
});
type Draft = z.output<typeof draft>;

/** A review's body is a note like any other. */
export function reviews(api: Api, repo: Repository, number: number): Promise<ForgeResult<Posted[]>> {
  return comments(api, repo, { number, isPull: true }, 0);
}

/**
 * Nobody sees a draft, and one request publishes them all. So until that request nothing has been posted, and after
 * it the body is there to be found.
 */
export async function postReview(api: Api, revision: Revision, review: ReviewRequest): Promise<ForgeResult<null>> {
  const { repo, number } = revision;
  const path = `${mergeRequestPath(repo, number)}/draft_notes`;
  const remarks = await beforeWriting(placed(api, revision, review));
  if (remarks.kind !== "ok") return remarks;
  const staged = await beforeWriting(stage(api, path, [{ note: review.body }, ...remarks.value]));
  if (staged.kind !== "ok") return staged;
  const published = await api.send("POST", `${path}/bulk_publish`, {}, z.unknown());
  if (published.kind !== "ok") return published;
  // Another job's review, staged at the same moment, may have cleared these drafts away.
  const posted = await reviews(api, repo, number);
  const isThere = posted.kind === "ok" && posted.value.some(({ body }) => body.trim() === review.body.trim());
  return isThere ? ok(null) : { kind: "unknown" };
}

/** GitLab drops a draft that fits no line without a word, so a remark outside the diff is refused here. */
async function placed(
  api: Api,
  revision: Revision,
  { comments: remarks }: ReviewRequest,
): Promise<ForgeResult<Draft[]>> {
  const { repo, number, sha } = revision;
  if (remarks.length === 0) return ok([]);
  const version = await versionAt(api, revision);
  if (version.kind !== "ok") return version;
  if (!version.value) return REJECTED;
  const changed = await api.get(`${mergeRequestPath(repo, number)}/versions/${version.value.id}`, changes);
  if (changed.kind !== "ok") return changed;

  const { base_commit_sha: base_sha, start_commit_sha: start_sha, diffs } = changed.value;
  const drafts: Draft[] = [];
  for (const { path, line, body } of remarks) {
    const file = diffs.find(({ new_path }) => new_path === path);
    const lines = file && linesAt(file.diff, line);
    if (!file || !lines) return REJECTED;
    const commits = { base_sha, start_sha, head_sha: sha };
    const position = { position_type: "text", ...commits, old_path: file.old_path, new_path: path, ...lines };
    drafts.push({ note: body, position });
  }
  return ok(drafts);
}

/** An added line is named by its new number, and an unchanged one only by both. */
function linesAt(diff: string, wanted: number): { new_line: number; old_line?: number } | null {
  let [oldLine, newLine] = [0, 0];
  for (const row of diff.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(row);
    if (hunk) [oldLine, newLine] = [Number(hunk[1]), Number(hunk[2])];
    else if (row.startsWith("-")) oldLine++;
    else if (row.startsWith("+") && newLine++ === wanted) return { new_line: wanted };
    else if (row.startsWith(" ")) {
      if (newLine++ === wanted) return { new_line: wanted, old_line: oldLine };
      oldLine++;
    }
  }
  return null;
}

/** Makes our drafts exactly these. It keeps what a try that was cut off has made, so a long review still finishes. */
async function stage(api: Api, path: string, wanted: Draft[]): Promise<ForgeResult<null>> {
  const left = await api.get(path, z.array(draft.extend({ id })));
  if (left.kind !== "ok") return left;
  const missing = new Map(wanted.map((note) => [keyOf(note), note]));
  for (const note of left.value) {
    if (missing.delete(keyOf(note))) continue;
    const deleted = await api.call("DELETE", `${path}/${note.id}`, undefined, (answer) =>
      resultOf(answer, z.unknown()),
    );
    if (deleted.kind !== "ok") return deleted;
  }
  for (const note of missing.values()) {
    const made = await api.send("POST", path, note, z.object({ id }));
    if (made.kind !== "ok") return made;
  }
  return ok(null);
}

function keyOf({ note, position }: Draft): string {
  return JSON.stringify(position?.new_line ? [note, position.head_sha, position.new_path, position.new_line] : [note]);
}
