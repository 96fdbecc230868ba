import * as z from "zod";
import type { ReviewRequest } from "../../domain/jobs/request.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Posted, PostedOnALine, Repository } from "../forge.ts";
import { list, text } from "../shapes.ts";
import { beforeWriting, done, mapResult } from "../wire.ts";
import { pullPath } from "./api.ts";
import { iterationOf, trackingIds } from "./pulls.ts";
import { actorOf, commentId, isWritten, threadComment, values } from "./shapes.ts";

const RESOLVED = ["fixed", "wontFix", "closed", "byDesign"];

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
