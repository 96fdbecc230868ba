// Azure's pull requests, with their threads and checks.

import * as z from "zod";
import type { FailedCheck } from "../../domain/forge/event.ts";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import { type Api, escaped, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, Posted, PostedOnALine, PullRequest, Repository, Revision } from "../forge.ts";
import { attempt, beforeWriting, done, firstOf, mapResult, must, refuse } from "../results.ts";
import { actorOf, HEADS, identityRef, projectPath, pullPath, query, repoPath, values, webUrl } from "./api.ts";

const PAGE = 1000;
const MOST_CHANGES = 2000;

const BUILD_LINK = /(?:\/_build\/results\?buildId=|^vstfs:\/\/\/Build\/Build\/)(\d+)/;

const RESOLVED = ["fixed", "wontFix", "closed", "byDesign"];

export const commit = z.object({ commitId: z.string().regex(/^[0-9a-f]{40}$/) }).transform(({ commitId }) => commitId);

export const pullSides = z.object({
  pullRequestId: z.int().positive(),
  sourceRefName: z.string(),
  targetRefName: z.string().startsWith(HEADS),
  forkSource: z.object({ name: z.string().optional() }).nullish(),
});

export const threadComment = z.object({
  id: z.int(),
  author: identityRef,
  content: text,
  commentType: text,
  isDeleted: z.boolean().optional(),
  publishedDate: timeMs,
  lastUpdatedDate: timeMs.optional(),
  lastContentUpdatedDate: timeMs.optional(),
});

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
  targetUrl: text,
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
      buildId: z.int().nullish(),
      buildOutputPreview: z.object({ errors: list(z.object({ message: text })).optional() }).nullish(),
    })
    .nullish(),
});

export function pullCalls(api: Api, apiUrl: string) {
  const linked = (repo: Repository, number: number) => ({
    number,
    url: `${webUrl(apiUrl, repo)}/pullrequest/${number}`,
  });

  /** Into any base, unless one is given. */
  async function activePulls(repo: Repository, head: string, base?: string): Promise<ForgeResult<PullRequest[]>> {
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
      pulls.filter((pull) => !isFromFork(pull)).map(({ pullRequestId }) => linked(repo, pullRequestId)),
    );
  }

  return {
    // There is no ref for the head. It is this commit's second parent.
    pullRef: (number) => `refs/pull/${number}/merge`,
    findPullRequest: (repo, head, base) => activePulls(repo, head, base).then(firstOf),
    pullRequestsFrom: (repo, head) => activePulls(repo, head),
    reviews: (repo, number) => comments(api, repo, number, 0),
    postReview: (repo, number, sha, review) => attempt(postReview(api, { repo, number, sha }, review)),
    failedChecks: (repo, number, sha) => attempt(failedChecks(api, { repo, number, sha })),

    async openPullRequest(repo, { head, base, title, body, draft }) {
      const request = {
        sourceRefName: HEADS + head,
        targetRefName: HEADS + base,
        title,
        description: body,
        isDraft: draft,
      };
      const opened = await api.send("POST", `${repoPath(repo)}/pullRequests`, request, pullSides);
      return mapResult(opened, ({ pullRequestId }) => linked(repo, pullRequestId));
    },

    async landsByItself(repo, number) {
      const pull = pullSides.extend({ autoCompleteSetBy: z.object({}).nullish() });
      return mapResult(await api.get(pullPath(repo, number), pull), ({ autoCompleteSetBy }) => !!autoCompleteSetBy);
    },

    async lineComments(repo, number) {
      return mapResult(await allSaid(api, repo, number), (said) =>
        said
          .filter(({ path }) => path)
          .map(({ id: _id, authorId: _author, iteration: _iteration, ...onALine }) => onALine),
      );
    },
  } satisfies Partial<Forge>;
}

export function threadComments(api: Api) {
  return {
    comments: (repo, { number }, sinceMs) => comments(api, repo, number, sinceMs),
    postComment: (repo, { number }, content) => startThread(api, pullPath(repo, number), content),

    async editComment(repo, { number }, id, content) {
      const [thread = "", comment = "1"] = id.split(".");
      const path = `${pullPath(repo, number)}/threads/${escaped(thread)}/comments/${escaped(comment)}`;
      return done(await api.send("PATCH", path, { content }, z.object({ id: z.int() })));
    },
  } satisfies Partial<Forge>;
}

/** The states that a pull request's source has been in, oldest first. */
export async function iterations(api: Api, repo: Repository, number: number): Promise<ForgeResult<Iteration[]>> {
  const all = await api.get(`${pullPath(repo, number)}/iterations`, values(iteration));
  return mapResult(all, (found) => found.toSorted((a, b) => a.id - b.id));
}

/** This route has no pages. */
export async function allSaid(api: Api, repo: Repository, number: number): Promise<ForgeResult<Said[]>> {
  const threads = await api.get(`${pullPath(repo, number)}/threads`, values(thread));
  return mapResult(threads, (all) => all.filter(({ isDeleted }) => !isDeleted).flatMap(saidIn));
}

function saidIn({ id, status, comments, threadContext, pullRequestThreadContext }: z.output<typeof thread>): Said[] {
  return comments.filter(isWritten).map((comment) => ({
    id: commentId(id, comment.id),
    body: comment.content,
    authorId: comment.author.id,
    author: actorOf(comment.author),
    atMs: comment.lastContentUpdatedDate ?? comment.lastUpdatedDate ?? comment.publishedDate,
    path: threadContext?.filePath.replace(/^\//, "") ?? "",
    line: threadContext?.rightFileStart?.line ?? null,
    isResolved: RESOLVED.includes(status),
    reviewId: null,
    thread: String(id),
    iteration: pullRequestThreadContext?.iterationContext?.secondComparingIteration,
  }));
}

async function comments(api: Api, repo: Repository, number: number, sinceMs: number): Promise<ForgeResult<Posted[]>> {
  return mapResult(await allSaid(api, repo, number), (said) =>
    said.filter(({ path, atMs }) => !path && atMs >= sinceMs).map(({ id, body, authorId }) => ({ id, body, authorId })),
  );
}

/** The thread starts closed, since a branch policy may hold a pull request back while any is active. */
async function startThread(api: Api, pull: string, content: string, place = {}): Promise<ForgeResult<{ id: string }>> {
  const request = { status: "closed", comments: [{ parentCommentId: 0, commentType: "text", content }], ...place };
  const posted = await api.send("POST", `${pull}/threads`, request, created);
  return mapResult(posted, ({ id, comments: [first] }) => ({ id: commentId(id, first.id) }));
}

async function iterationOf(api: Api, { repo, number, sha }: Revision): Promise<ForgeResult<number | null>> {
  const all = await iterations(api, repo, number);
  return mapResult(all, (found) => found.findLast(({ sourceRefCommit }) => sourceRefCommit === sha)?.id ?? null);
}

/**
 * Azure has no reviews, so each remark is a thread. The body, which carries the mark, goes last: once it can be found,
 * all of the review is there. A repeat leaves out the remarks that an earlier try posted.
 */
async function postReview(api: Api, revision: Revision, review: ReviewRequest): Promise<null> {
  const { repo, number } = revision;
  const pull = pullPath(repo, number);
  const iteration = (await must(beforeWriting(iterationOf(api, revision)))) ?? refuse("rejected");
  const changed = api.get(`${pull}/iterations/${iteration}/changes?$top=${MOST_CHANGES}`, changes);
  const { changeEntries } = await must(beforeWriting(changed));
  // For each file that the iteration changes, the id by which Azure follows it through later pushes.
  const tracked = new Map(changeEntries.map(({ item, changeTrackingId }) => [item.path.slice(1), changeTrackingId]));
  if (review.comments.some(({ path }) => !tracked.has(path))) refuse("rejected");
  const earlier = await must(beforeWriting(allSaid(api, repo, number)));

  const onThisCommit = earlier.filter((said) => said.iteration === iteration);
  for (const { path, line, body } of review.comments) {
    if (onThisCommit.some((said) => said.path === path && said.line === line && said.body === body)) continue;
    await must(startThread(api, pull, body, placeOf(path, line, iteration, tracked)));
  }
  return must(startThread(api, pull, review.body).then(done));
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
async function failedChecks(api: Api, revision: Revision): Promise<FailedCheck[]> {
  const { repo, number, sha } = revision;
  const commitPath = `${repoPath(repo)}/commits/${escaped(sha)}`;
  const onCommit = await must(api.get(`${commitPath}/statuses?latestOnly=true`, values(status)));
  const iteration = await must(iterationOf(api, revision));
  const onPull = await must(api.get(`${pullPath(repo, number)}/statuses`, values(status)));
  const current = onPull.filter(({ iterationId }) => !iterationId || iterationId === iteration);
  return [...failedStatuses(onCommit), ...failedStatuses(current), ...(await failedBuilds(api, revision))];
}

function failedStatuses(statuses: z.output<typeof status>[]): FailedCheck[] {
  const latest = new Map(
    statuses
      .toSorted((a, b) => a.id - b.id)
      .map((one) => [[one.context.genre, one.context.name].filter(Boolean).join("/"), one]),
  );
  return [...latest]
    .filter(([, { state }]) => state === "failed" || state === "error")
    .map(([name, { description, targetUrl }]) => ({
      name,
      summary: description,
      source: BUILD_LINK.exec(targetUrl)?.[1],
    }));
}

async function failedBuilds(api: Api, { repo, number, sha }: Revision): Promise<FailedCheck[]> {
  const artifactId = `vstfs:///CodeReview/CodeReviewId/${repo.ownerId}/${number}`;
  const path = `${projectPath(repo)}/policy/evaluations${query({ artifactId, "api-version": "7.1-preview.1" })}`;
  const evaluations = await must(api.get(path, values(evaluation)));
  return evaluations.flatMap(({ status, context }) => {
    if (status !== "rejected" || context?.lastMergeSourceCommitId !== sha) return [];
    const errors = context.buildOutputPreview?.errors ?? [];
    return {
      name: context.buildDefinitionName || "Build",
      summary: errors.map(({ message }) => message).join("\n"),
      source: context.buildId?.toString(),
    };
  });
}

export function isFromFork({ forkSource, sourceRefName }: z.output<typeof pullSides>): boolean {
  return !!forkSource || !sourceRefName.startsWith(HEADS);
}

/** Azure writes comments too, for votes and pushes, and some in the name of whoever acted. */
export function isWritten({ commentType, isDeleted }: z.output<typeof threadComment>): boolean {
  return commentType !== "system" && !isDeleted;
}

/** Each thread numbers its comments from 1. */
export function commentId(thread: number | string, comment: number): string {
  return `${thread}.${comment}`;
}
