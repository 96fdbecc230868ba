// GitLab's merge requests, with their notes, reviews and checks. An issue's notes are read in the same way.

import * as z from "zod";
import {
  type Actor,
  type FailedCheck,
  type ForgeEvent,
  type Topic,
  type WebhookEvent,
  whole,
} from "../../domain/forge/event.ts";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import {
  type Api,
  beforeWriting,
  id,
  identified,
  list,
  mapResult,
  nullIfNotFound,
  ok,
  resultOf,
  text,
  timeMs,
} from "../api.ts";
import type { ForgeResult, NewPullRequest, Posted, PostedOnALine, PullRequest, Repository } from "../forge.ts";
import { actor, getAll, isFromFork, mergeRequestPath, notesPath, projectPath, projects, segment } from "./api.ts";

const MAX_TITLE = 255;

const REJECTED = { kind: "refused", cause: "rejected" } as const;

/** A merge request at one commit. */
export interface Revision {
  repo: Repository;
  number: number;
  sha: string;
}

const brief = z
  .object({ iid: z.int(), web_url: z.string() })
  .transform(({ iid, web_url }): PullRequest => ({ number: iid, url: web_url }));
const ownOrNull = z
  .intersection(brief, projects)
  .transform(({ number, url, ...sides }) => (isFromFork(sides) ? null : { number, url }));
const approvals = z.object({ approved_by: list(z.object({ user: identified, approved_at: timeMs.nullish() })) });
const version = z.object({ id, head_commit_sha: text, created_at: timeMs });
const built = z.object({ sha: text, head_pipeline: z.object({ sha: z.string(), project_id: id }).nullish() });
const status = z.object({ name: z.string(), status: z.string(), description: text, allow_failure: z.boolean() });

const note = z.object({
  id,
  body: text,
  author: actor,
  system: z.boolean(),
  // Whoever writes a note through the API may leave out either path.
  position: z.object({ old_path: text, new_path: text, new_line: z.int().nullish() }).nullish(),
  resolved: z.boolean().nullish(),
});
const created = note.extend({ created_at: timeMs });
const discussion = z.object({ notes: z.array(note.extend({ updated_at: timeMs })) });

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

/** GitLab builds a webhook in the background, so the head that it names may have been pushed after the act. */
export async function complete(
  api: Api,
  repo: Repository,
  webhook: WebhookEvent,
): Promise<ForgeResult<ForgeEvent | "outdated" | null>> {
  const event = whole(webhook);
  if (!event || event.act.type === "pull") return ok(event);
  const { act, actor, subject } = event;
  const acted = act.type === "review" ? await approvalTime(api, repo, subject.number, actor) : ok(act.atMs);
  if (acted.kind !== "ok") return acted;
  const atMs = acted.value;
  if (atMs === "taken-back") return ok(null);
  const dated = { ...event, act: { ...act, atMs: atMs ?? act.atMs } };
  if (!subject.pull?.fromFork) return ok(dated);
  if (atMs === null) return ok("outdated");
  const pushed = await versionAt(api, { repo, number: subject.number, sha: subject.pull.headSha });
  // A webhook's times may be whole seconds.
  return mapResult(pushed, (found) => (found && found.created_at < atMs + SECOND_MS ? dated : "outdated"));
}

/** An approval's webhook has only the merge request's time, which a push moves. Null on a server too old to say. */
async function approvalTime(
  api: Api,
  repo: Repository,
  number: number,
  actor: Actor,
): Promise<ForgeResult<number | null | "taken-back">> {
  const result = await api.get(`${mergeRequestPath(repo, number)}/approvals`, approvals);
  return mapResult(nullIfNotFound(result), (standing) => {
    if (!standing) return null;
    const given = standing.approved_by.find(({ user }) => user.id === actor.id);
    return given ? (given.approved_at ?? null) : "taken-back";
  });
}

/** Each push makes a version. This is the newest that has this head. */
export async function versionAt(
  api: Api,
  { repo, number, sha }: Revision,
): Promise<ForgeResult<z.output<typeof version> | undefined>> {
  const versions = nullIfNotFound(await getAll(api, `${mergeRequestPath(repo, number)}/versions`, version));
  return mapResult(versions, (newestFirst) => newestFirst?.find(({ head_commit_sha }) => head_commit_sha === sha));
}

export async function openFrom(
  api: Api,
  repo: Repository,
  branches: { source_branch: string; target_branch?: string },
): Promise<ForgeResult<PullRequest[]>> {
  const open = await getAll(api, `${projectPath(repo)}/merge_requests`, ownOrNull, { state: "opened", ...branches });
  return mapResult(open, (all) => all.filter((found) => found !== null));
}

export function openMergeRequest(
  api: Api,
  repo: Repository,
  wanted: NewPullRequest,
): Promise<ForgeResult<PullRequest>> {
  const title = [...`${wanted.draft ? "Draft: " : ""}${wanted.title}`].slice(0, MAX_TITLE).join("");
  const request = { source_branch: wanted.head, target_branch: wanted.base, title, description: wanted.body };
  return api.send("POST", `${projectPath(repo)}/merge_requests`, request, brief);
}

/** The flag has an old name. It stands for every kind of auto-merge, a place on a merge train included. */
export async function landsByItself(api: Api, repo: Repository, number: number): Promise<ForgeResult<boolean>> {
  const result = await api.get(mergeRequestPath(repo, number), z.object({ merge_when_pipeline_succeeds: z.boolean() }));
  return mapResult(result, (request) => request.merge_when_pipeline_succeeds);
}

/** A commit's statuses take in the jobs of its pipelines. */
export async function failedChecks(api: Api, { repo, number, sha }: Revision): Promise<ForgeResult<FailedCheck[]>> {
  const request = await api.get(mergeRequestPath(repo, number), built);
  if (request.kind !== "ok") return request;
  // A merged results pipeline runs on a commit of its own.
  const { sha: head, head_pipeline: pipeline } = request.value;
  const commits = new Set(head === sha && pipeline?.project_id === repo.id ? [sha, pipeline.sha] : [sha]);
  const failed: FailedCheck[] = [];
  for (const commit of commits) {
    const statuses = await getAll(api, `${projectPath(repo)}/repository/commits/${segment(commit)}/statuses`, status);
    if (statuses.kind !== "ok") return statuses;
    for (const { name, status, description, allow_failure } of statuses.value)
      if (status === "failed" && !allow_failure) failed.push({ name, summary: description });
  }
  return ok(failed);
}

/** What people wrote on the topic itself, oldest first. */
export async function comments(
  api: Api,
  repo: Repository,
  topic: Topic,
  sinceMs: number,
): Promise<ForgeResult<Posted[]>> {
  const path = `${notesPath(repo, topic)}?order_by=created_at&sort=desc&per_page=100`;
  // This route has no filter by time, so it is read until a page on which all are too old.
  const recent = z.array(created).transform((notes) => notes.filter(({ created_at }) => created_at >= sinceMs));
  return mapResult(await api.getAll(path, recent, 1), (notes) =>
    notes
      .filter(({ system, position }) => !system && !position)
      .map(({ id, body, author }) => ({ id, body, authorId: author.id }))
      .reverse(),
  );
}

export async function lineComments(api: Api, repo: Repository, number: number): Promise<ForgeResult<PostedOnALine[]>> {
  return mapResult(await getAll(api, `${mergeRequestPath(repo, number)}/discussions`, discussion), (discussions) =>
    discussions
      .flatMap(({ notes }) => notes)
      .flatMap(({ system, position, body, author, resolved, updated_at: atMs }) => {
        if (system || !position) return [];
        const place = { path: position.new_path || position.old_path, line: position.new_line ?? null };
        return { ...place, body, author, reviewId: null, atMs, isResolved: resolved === true };
      }),
  );
}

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
