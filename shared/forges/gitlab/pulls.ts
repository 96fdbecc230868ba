// GitLab's merge requests, with their notes, reviews and checks. An issue's notes are read in the same way.

import * as z from "zod";
import { type Actor, type FailedCheck, type Topic, whole } from "../../domain/forge/event.ts";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import { MINUTE_MS, SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, forgeResultOf, id, identified, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, Posted, PullRequest, Repository, Revision } from "../forge.ts";
import { attempt, beforeWriting, done, firstOf, mapResult, must, nullIfNotFound, ok, refuse } from "../results.ts";
import { actor, getAll, isFromFork, mergeRequestPath, notesPath, projectPath, projects, segment } from "./api.ts";
import { titleOf } from "./pull-updates.ts";

/** GitLab takes in a push in the background, and until then says that its branch does not exist. */
const BRANCH_LAG = { kind: "deferred", retryAfterMs: 5 * SECOND_MS, patienceMs: 5 * MINUTE_MS } as const;
const unseenBranch = z.object({
  message: z.object({ source_branch: z.array(z.string()).refine((faults) => faults.includes("does not exist")) }),
});

const brief = z
  .object({ iid: z.int(), web_url: z.string() })
  .transform(({ iid, web_url }): PullRequest => ({ number: iid, url: web_url }));
const ownOrNull = z
  .intersection(brief, projects)
  .transform(({ number, url, ...sides }) => (isFromFork(sides) ? null : { number, url }));
const approvals = z.object({ approved_by: list(z.object({ user: identified, approved_at: timeMs.nullish() })) });
const version = z.object({ id, head_commit_sha: text, created_at: timeMs });
const built = z.object({ sha: text, head_pipeline: z.object({ sha: z.string(), project_id: id }).nullish() });
const autoMerge = z.object({ merge_when_pipeline_succeeds: z.boolean() });
const status = z.object({ id, name: z.string(), status: z.string(), description: text, allow_failure: z.boolean() });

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
const discussion = z.object({ id: z.string(), notes: z.array(note.extend({ updated_at: timeMs })) });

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

export function pullCalls(api: Api) {
  return {
    pullRef: (number) => `refs/merge-requests/${number}/head`,
    findPullRequest: (repo, source_branch, target_branch) =>
      openFrom(api, repo, { source_branch, target_branch }).then(firstOf),
    pullRequestsFrom: (repo, source_branch) => openFrom(api, repo, { source_branch }),
    comments: (repo, topic, sinceMs) => comments(api, repo, topic, sinceMs),
    postComment: (repo, topic, body) => api.send("POST", notesPath(repo, topic), { body }, identified),
    editComment: (repo, topic, note, body) =>
      api.send("PUT", `${notesPath(repo, topic)}/${segment(note)}`, { body }, identified).then(done),
    reviews: (repo, number) => reviews(api, repo, number),

    openPullRequest(repo, wanted) {
      const title = titleOf(wanted);
      const request = { source_branch: wanted.head, target_branch: wanted.base, title, description: wanted.body };
      return api.call("POST", `${projectPath(repo)}/merge_requests`, request, (answer) =>
        answer?.status === 400 && unseenBranch.safeParse(answer.json).success
          ? BRANCH_LAG
          : forgeResultOf(answer, brief),
      );
    },

    /** The flag has an old name. It stands for every kind of auto-merge, a place on a merge train included. */
    async landsByItself(repo, number) {
      const result = await api.get(mergeRequestPath(repo, number), autoMerge);
      return mapResult(result, (request) => request.merge_when_pipeline_succeeds);
    },

    /** GitLab builds a webhook in the background, so the head that it names may have been pushed after the act. */
    async complete(repo, webhook) {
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
    },

    async lineComments(repo, number) {
      return mapResult(await getAll(api, `${mergeRequestPath(repo, number)}/discussions`, discussion), (discussions) =>
        discussions
          .flatMap(({ id, notes }) => notes.map((each) => ({ ...each, thread: id })))
          .flatMap(({ system, position, body, author, resolved, thread, updated_at: atMs }) => {
            if (system || !position) return [];
            const place = { path: position.new_path || position.old_path, line: position.new_line ?? null };
            return { ...place, body, author, reviewId: null, thread, atMs, isResolved: resolved === true };
          }),
      );
    },

    /** A commit's statuses take in the jobs of its pipelines. */
    async failedChecks(repo, number, sha) {
      const request = await api.get(mergeRequestPath(repo, number), built);
      if (request.kind !== "ok") return request;
      // A merged results pipeline runs on a commit of its own.
      const { sha: head, head_pipeline: pipeline } = request.value;
      const commits = new Set(head === sha && pipeline?.project_id === repo.id ? [sha, pipeline.sha] : [sha]);
      const failed: FailedCheck[] = [];
      for (const commit of commits) {
        const path = `${projectPath(repo)}/repository/commits/${segment(commit)}/statuses`;
        const statuses = await getAll(api, path, status);
        if (statuses.kind !== "ok") return statuses;
        for (const { id, name, status, description, allow_failure } of statuses.value)
          if (status === "failed" && !allow_failure) failed.push({ name, summary: description, source: id });
      }
      return ok(failed);
    },

    /**
     * Nobody sees a draft, and one request publishes them all. So until that request nothing has been posted, and after
     * it the body is there to be found.
     */
    async postReview(repo, number, sha, review) {
      const path = `${mergeRequestPath(repo, number)}/draft_notes`;
      const remarks = await beforeWriting(attempt(placed(api, { repo, number, sha }, review.comments)));
      if (remarks.kind !== "ok") return remarks;
      const staged = await beforeWriting(attempt(stage(api, path, [{ note: review.body }, ...remarks.value])));
      if (staged.kind !== "ok") return staged;
      const published = await api.send("POST", `${path}/bulk_publish`, {}, z.unknown());
      if (published.kind !== "ok") return published;
      // Another job's review, staged at the same moment, may have cleared these drafts away.
      const posted = await reviews(api, repo, number);
      const isThere = posted.kind === "ok" && posted.value.some(({ body }) => body.trim() === review.body.trim());
      return isThere ? ok(null) : { kind: "unknown" };
    },
  } satisfies Partial<Forge>;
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
async function versionAt(
  api: Api,
  { repo, number, sha }: Revision,
): Promise<ForgeResult<z.output<typeof version> | undefined>> {
  const versions = nullIfNotFound(await getAll(api, `${mergeRequestPath(repo, number)}/versions`, version));
  return mapResult(versions, (newestFirst) => newestFirst?.find(({ head_commit_sha }) => head_commit_sha === sha));
}

async function openFrom(
  api: Api,
  repo: Repository,
  branches: { source_branch: string; target_branch?: string },
): Promise<ForgeResult<PullRequest[]>> {
  const open = await getAll(api, `${projectPath(repo)}/merge_requests`, ownOrNull, { state: "opened", ...branches });
  return mapResult(open, (all) => all.filter((found) => found !== null));
}

/** What people wrote on the topic itself, oldest first. */
async function comments(api: Api, repo: Repository, topic: Topic, sinceMs: number): Promise<ForgeResult<Posted[]>> {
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

/** A review's body is a note like any other. */
function reviews(api: Api, repo: Repository, number: number): Promise<ForgeResult<Posted[]>> {
  return comments(api, repo, { number, isPull: true }, 0);
}

/** GitLab drops a draft that fits no line without a word, so a remark outside the diff is refused here. */
async function placed(api: Api, revision: Revision, remarks: ReviewRequest["comments"]): Promise<Draft[]> {
  const { repo, number, sha } = revision;
  if (remarks.length === 0) return [];
  const version = await must(versionAt(api, revision));
  if (!version) refuse("rejected");
  const changed = await must(api.get(`${mergeRequestPath(repo, number)}/versions/${version.id}`, changes));

  const { base_commit_sha: base_sha, start_commit_sha: start_sha, diffs } = changed;
  const drafts: Draft[] = [];
  for (const { path, line, body } of remarks) {
    const file = diffs.find(({ new_path }) => new_path === path);
    const lines = file && linesAt(file.diff, line);
    if (!file || !lines) refuse("rejected");
    const commits = { base_sha, start_sha, head_sha: sha };
    const position = { position_type: "text", ...commits, old_path: file.old_path, new_path: path, ...lines };
    drafts.push({ note: body, position });
  }
  return drafts;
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
async function stage(api: Api, path: string, wanted: Draft[]): Promise<void> {
  const left = await must(api.get(path, z.array(draft.extend({ id }))));
  const missing = new Map(wanted.map((note) => [keyOf(note), note]));
  for (const note of left) {
    if (missing.delete(keyOf(note))) continue;
    await must(api.call("DELETE", `${path}/${note.id}`, undefined, (answer) => forgeResultOf(answer, z.unknown())));
  }
  for (const note of missing.values()) await must(api.send("POST", path, note, z.object({ id })));
}

function keyOf({ note, position }: Draft): string {
  return JSON.stringify(position?.new_line ? [note, position.head_sha, position.new_path, position.new_line] : [note]);
}
