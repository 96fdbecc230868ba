import * as z from "zod";
import { type Actor, type FailedCheck, type ForgeEvent, type WebhookEvent, whole } from "../../domain/forge/event.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, NewPullRequest, PullRequest, Repository } from "../forge.ts";
import { id, identified, list, text, timeMs } from "../shapes.ts";
import { mapResult, nullIfNotFound, ok } from "../wire.ts";
import { getAll, mergeRequestPath, projectPath, segment } from "./api.ts";
import { isFromFork, projects } from "./shapes.ts";

const MAX_TITLE = 255;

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
