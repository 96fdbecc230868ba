import * as z from "zod";
import type { Api } from "../api.ts";
import type { ForgeResult, PostedOnALine, Repository } from "../forge.ts";
import { actor, repoPath } from "../hub.ts";
import { id, list, text, timeMs } from "../shapes.ts";
import { ok } from "../wire.ts";
import { getAll, PAGE_SIZE } from "./api.ts";

const MAX_THREAD_PAGES = 10;

const THREADS_QUERY = `query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: ${PAGE_SIZE}, after: $after) {
        nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}`;

const reviewThreads = z.object({
  nodes: list(
    z.object({
      isResolved: z.boolean(),
      comments: z.object({ nodes: list(z.object({ fullDatabaseId: z.string() })) }),
    }),
  ),
  pageInfo: z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() }),
});
const threads = z
  .object({ data: z.object({ repository: z.object({ pullRequest: z.object({ reviewThreads }) }) }) })
  .transform(({ data }) => data.repository.pullRequest.reviewThreads);

const lineComment = z.object({
  id,
  in_reply_to_id: id.nullish(),
  pull_request_review_id: id.nullable(),
  user: actor.nullable(),
  path: z.string(),
  line: z.int().nullish(),
  side: z.string().nullish(),
  subject_type: z.string().nullish(),
  body: text,
  updated_at: timeMs,
});

export async function lineComments(
  api: Api,
  graph: Api,
  repo: Repository,
  number: number,
): Promise<ForgeResult<PostedOnALine[]>> {
  const all = await getAll(api, `${repoPath(repo)}/pulls/${number}/comments`, list(lineComment));
  if (all.kind !== "ok") return all;
  const resolved = all.value.length > 0 ? await resolvedThreads(graph, repo, number) : new Set();
  return ok(
    all.value.map((comment) => ({
      path: comment.path,
      // The left side counts lines of the old file.
      line: comment.side === "LEFT" || comment.subject_type === "file" ? null : (comment.line ?? null),
      body: comment.body,
      author: comment.user ?? null,
      reviewId: comment.pull_request_review_id,
      atMs: comment.updated_at,
      isResolved: resolved.has(comment.in_reply_to_id ?? comment.id),
    })),
  );
}

/** The first comment of each. Only GraphQL knows, and a thread that it does not answer for counts as open. */
async function resolvedThreads(graph: Api, repo: Repository, number: number): Promise<Set<string>> {
  const [owner, name] = repo.name.split("/");
  const variables = { owner, name, number, after: null as string | null };
  const resolved = new Set<string>();
  for (let count = 0; count < MAX_THREAD_PAGES; count++) {
    const page = await graph.send("POST", "/graphql", { query: THREADS_QUERY, variables }, threads);
    if (page.kind !== "ok") break;
    const { nodes, pageInfo } = page.value;
    for (const { isResolved, comments } of nodes)
      if (isResolved && comments.nodes[0]) resolved.add(comments.nodes[0].fullDatabaseId);
    if (!pageInfo.hasNextPage) break;
    variables.after = pageInfo.endCursor;
  }
  return resolved;
}
