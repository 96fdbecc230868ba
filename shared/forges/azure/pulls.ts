// Azure's pull requests, with their threads and checks.

import * as z from "zod";
import type { FailedCheck } from "../../domain/forge/event.ts";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import { type Api, beforeWriting, done, escaped, list, mapResult, text, timeMs } from "../api.ts";
import type { ForgeResult, NewPullRequest, Posted, PostedOnALine, PullRequest, Repository } from "../forge.ts";
import {
  actorOf,
  commentId,
  commit,
  HEADS,
  identityRef,
  isFromFork,
  isWritten,
  projectPath,
  pullPath,
  pullSides,
  query,
  repoPath,
  threadComment,
  values,
  webUrl,
} from "./api.ts";

const PAGE = 1000;
const MOST_CHANGES = 2000;

const RESOLVED = ["fixed", "wontFix", "closed", "byDesign"];

const iteration = z.object({
  id: z.int(),
  author: identityRef.nullish(),
  createdDate: timeMs,
  sourceRefCommit: commit,
});
export type Iteration = z.output<typeof iteration>;

/** A deleted file has no path. */
const changes = z.object({
  changeEntries: list(z.object({ changeTrackingId: z.int(), item: z.object({ path: text }) })),
});

const thread = z.object({
  id: z.int(),
  status: text,
  isDeleted: z.boolean().optional(),
  comments: list(threadComment),
  threadContext: z.object({ filePath: text, rightFileStart: z.object({ line: z.int() }).nullish() }).nullish(),
  pullRequestThreadContext: z
    .object({ iterationContext: z.object({ secondComparingIteration: z.int() }).nullish() })
    .nullish(),
});
const created = z.object({ id: z.int(), comments: z.tuple([z.object({ id: z.int() })]) });

/** `path` is empty for a comment on the pull request as a whole. */
type Said = Posted & PostedOnALine & { iteration: number | undefined };

const status = z.object({
  id: z.int(),
  state: text,
  description: text,
  context: z.object({ name: z.string(), genre: text }),
  iterationId: z.int().nullish(),
});
/** Only a build's evaluation has a commit in its context. */
const evaluation = z.object({
  status: text,
  context: z
    .object({
      lastMergeSourceCommitId: text,
      buildDefinitionName: text,
      buildOutputPreview: z.object({ errors: list(z.object({ message: text })).optional() }).nullish(),
    })
    .nullish(),
});

/** The states that a pull request's source has been in, oldest first. */
export async function iterations(api: Api, repo: Repository, number: number): Promise<ForgeResult<Iteration[]>> {
  const all = await api.get(`${pullPath(repo, number)}/iterations`, values(iteration));
  return mapResult(all, (found) => found.toSorted((a, b) => a.id - b.id));
}

export async function iterationOf(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
): Promise<ForgeResult<number | null>> {
  const all = await iterations(api, repo, number);
  return mapResult(all, (found) => found.findLast(({ sourceRefCommit }) => sourceRefCommit === sha)?.id ?? null);
}

/** For each file that an iteration changes, the id by which Azure follows it through later pushes. */
export async function trackingIds(
  api: Api,
  repo: Repository,
  number: number,
  iteration: number,
): Promise<ForgeResult<Map<string, number>>> {
  const result = await api.get(
    `${pullPath(repo, number)}/iterations/${iteration}/changes?$top=${MOST_CHANGES}`,
    changes,
  );
  return mapResult(
    result,
    ({ changeEntries }) =>
      new Map(changeEntries.map(({ item, changeTrackingId }) => [item.path.slice(1), changeTrackingId])),
  );
}

/** Into any base, unless one is given. */
export async function activePulls(
  api: Api,
  apiUrl: string,
  repo: Repository,
  head: string,
  base?: string,
): Promise<ForgeResult<PullRequest[]>> {
  const search = query({
    "searchCriteria.status": "active",
    "searchCriteria.sourceRefName": HEADS + head,
    ...(base && { "searchCriteria.targetRefName": HEADS + base }),
    $top: String(PAGE),
  });
  const found = await api.get(`${repoPath(repo)}/pullRequests${search}`, values(pullSides));
  // The rest of a full page could hide one that is set to complete by itself.
  if (found.kind === "ok" && found.value.length >= PAGE) return { kind: "unknown" };
  return mapResult(found, (pulls) =>
    pulls.filter((pull) => !isFromFork(pull)).map(({ pullRequestId }) => linked(apiUrl, repo, pullRequestId)),
  );
}

export async function openPullRequest(
  api: Api,
  apiUrl: string,
  repo: Repository,
  { head, base, title, body, draft }: NewPullRequest,
): Promise<ForgeResult<PullRequest>> {
  const request = {
    sourceRefName: HEADS + head,
    targetRefName: HEADS + base,
    title,
    description: body,
    isDraft: draft,
  };
  const opened = await api.send("POST", `${repoPath(repo)}/pullRequests`, request, pullSides);
  return mapResult(opened, ({ pullRequestId }) => linked(apiUrl, repo, pullRequestId));
}

export async function landsByItself(api: Api, repo: Repository, number: number): Promise<ForgeResult<boolean>> {
  const pull = pullSides.extend({ autoCompleteSetBy: z.object({}).nullish() });
  return mapResult(await api.get(pullPath(repo, number), pull), ({ autoCompleteSetBy }) => !!autoCompleteSetBy);
}

function linked(apiUrl: string, repo: Repository, number: number): PullRequest {
  return { number, url: `${webUrl(apiUrl, repo)}/pullrequest/${number}` };
}

/** This route has no pages. */
async function allSaid(api: Api, repo: Repository, number: number): Promise<ForgeResult<Said[]>> {
  const threads = await api.get(`${pullPath(repo, number)}/threads`, values(thread));
  return mapResult(threads, (all) => all.filter(({ isDeleted }) => !isDeleted).flatMap(saidIn));
}

function saidIn({ id, status, comments, threadContext, pullRequestThreadContext }: z.output<typeof thread>): Said[] {
  return comments.filter(isWritten).map((comment) => ({
    id: commentId(id, comment.id),
    body: comment.content,
    authorId: comment.author.id,
    author: actorOf(comment.author),
    atMs: comment.lastContentUpdatedDate,
    path: threadContext?.filePath.replace(/^\//, "") ?? "",
    line: threadContext?.rightFileStart?.line ?? null,
    isResolved: RESOLVED.includes(status),
    reviewId: null,
    iteration: pullRequestThreadContext?.iterationContext?.secondComparingIteration,
  }));
}

export async function comments(
  api: Api,
  repo: Repository,
  number: number,
  sinceMs: number,
): Promise<ForgeResult<Posted[]>> {
  return mapResult(await allSaid(api, repo, number), (said) =>
    said.filter(({ path, atMs }) => !path && atMs >= sinceMs).map(({ id, body, authorId }) => ({ id, body, authorId })),
  );
}

export async function lineComments(api: Api, repo: Repository, number: number): Promise<ForgeResult<PostedOnALine[]>> {
  return mapResult(await allSaid(api, repo, number), (said) =>
    said.filter(({ path }) => path).map(({ id: _id, authorId: _author, iteration: _iteration, ...onALine }) => onALine),
  );
}

/** The thread starts closed, since a branch policy may hold a pull request back while any is active. */
export async function postComment(
  api: Api,
  repo: Repository,
  number: number,
  content: string,
  place: object = {},
): Promise<ForgeResult<{ id: string }>> {
  const request = { status: "closed", comments: [{ parentCommentId: 0, commentType: "text", content }], ...place };
  const posted = await api.send("POST", `${pullPath(repo, number)}/threads`, request, created);
  return mapResult(posted, ({ id, comments: [first] }) => ({ id: commentId(id, first.id) }));
}

export async function editComment(
  api: Api,
  repo: Repository,
  number: number,
  id: string,
  content: string,
): Promise<ForgeResult<null>> {
  const [thread = "", comment = "1"] = id.split(".");
  const path = `${pullPath(repo, number)}/threads/${escaped(thread)}/comments/${escaped(comment)}`;
  return done(await api.send("PATCH", path, { content }, z.object({ id: z.int() })));
}

/**
 * Azure has no reviews, so each remark is a thread. The body, which carries the mark, goes last: once it can be found,
 * all of the review is there. A repeat leaves out the remarks that an earlier try posted.
 */
export async function postReview(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
  review: ReviewRequest,
): Promise<ForgeResult<null>> {
  const found = await beforeWriting(iterationOf(api, repo, number, sha));
  if (found.kind !== "ok") return found;
  const iteration = found.value;
  if (iteration === null) return { kind: "refused", cause: "rejected" };
  const tracked = await beforeWriting(trackingIds(api, repo, number, iteration));
  if (tracked.kind !== "ok") return tracked;
  if (review.comments.some(({ path }) => !tracked.value.has(path))) return { kind: "refused", cause: "rejected" };
  const earlier = await beforeWriting(allSaid(api, repo, number));
  if (earlier.kind !== "ok") return earlier;

  const onThisCommit = earlier.value.filter((said) => said.iteration === iteration);
  for (const { path, line, body } of review.comments) {
    if (onThisCommit.some((said) => said.path === path && said.line === line && said.body === body)) continue;
    const posted = await postComment(api, repo, number, body, placeOf(path, line, iteration, tracked.value));
    if (posted.kind !== "ok") return posted;
  }
  return done(await postComment(api, repo, number, review.body));
}

/** An iteration that is compared with itself is shown against the base. */
function placeOf(path: string, line: number, iteration: number, tracked: Map<string, number>): object {
  const position = { line, offset: 1 };
  return {
    threadContext: { filePath: `/${path}`, rightFileStart: position, rightFileEnd: position },
    pullRequestThreadContext: {
      changeTrackingId: tracked.get(path),
      iterationContext: { firstComparingIteration: iteration, secondComparingIteration: iteration },
    },
  };
}

/** A check reports in one of three places: on the commit, on the pull request, or as a build policy. */
export async function failedChecks(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
): Promise<ForgeResult<FailedCheck[]>> {
  const onCommit = await api.get(`${repoPath(repo)}/commits/${escaped(sha)}/statuses?latestOnly=true`, values(status));
  if (onCommit.kind !== "ok") return onCommit;
  const iteration = await iterationOf(api, repo, number, sha);
  if (iteration.kind !== "ok") return iteration;
  const onPull = await api.get(`${pullPath(repo, number)}/statuses`, values(status));
  if (onPull.kind !== "ok") return onPull;
  const current = onPull.value.filter(({ iterationId }) => !iterationId || iterationId === iteration.value);
  return mapResult(await failedBuilds(api, repo, number, sha), (builds) => [
    ...failedStatuses(onCommit.value),
    ...failedStatuses(current),
    ...builds,
  ]);
}

function failedStatuses(statuses: z.output<typeof status>[]): FailedCheck[] {
  const latest = new Map(
    statuses
      .toSorted((a, b) => a.id - b.id)
      .map((one) => [[one.context.genre, one.context.name].filter(Boolean).join("/"), one]),
  );
  return [...latest]
    .filter(([, { state }]) => state === "failed" || state === "error")
    .map(([name, { description }]) => ({ name, summary: description }));
}

async function failedBuilds(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
): Promise<ForgeResult<FailedCheck[]>> {
  const artifactId = `vstfs:///CodeReview/CodeReviewId/${repo.ownerId}/${number}`;
  const path = `${projectPath(repo)}/policy/evaluations${query({ artifactId, "api-version": "7.1-preview.1" })}`;
  return mapResult(await api.get(path, values(evaluation)), (all) =>
    all.flatMap(({ status, context }) => {
      if (status !== "rejected" || context?.lastMergeSourceCommitId !== sha) return [];
      const errors = context.buildOutputPreview?.errors ?? [];
      return { name: context.buildDefinitionName || "Build", summary: errors.map(({ message }) => message).join("\n") };
    }),
  );
}
