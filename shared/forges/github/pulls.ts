// GitHub's pull requests, with their reviews and checks.

import * as z from "zod";
import { writeTitle } from "../../domain/forge/draft-title.ts";
import type { FailedCheck, PullHead } from "../../domain/forge/event.ts";
import { type Api, escaped, forgeResultOf, id, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, NewPullRequest, PullRequest, Repository } from "../forge.ts";
import { actor, posted, pullRequestOf, repoPath, reviewsPath } from "../hub.ts";
import { firstOf, mapResult, ok } from "../results.ts";
import { getAll, headOf, PAGE_SIZE, sides } from "./api.ts";
import type { Purpose } from "./credentials.ts";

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

const FAILURES = ["failure", "error", "timed_out", "startup_failure", "action_required"];

/** The client for one kind of call. It speaks to the REST API unless it is given another address. */
type ApiFor = (purpose: Purpose, repo: Repository, url?: string) => Api;

const pull = sides.extend({
  number: z.int(),
  html_url: z.string(),
  state: z.string(),
  auto_merge: z.object({}).nullable(),
});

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

const run = z.object({
  id: id.optional(),
  name: z.string(),
  conclusion: text,
  output: z.object({ title: text, summary: text }),
});
const runs = z.object({ check_runs: list(run) }).transform(({ check_runs }) =>
  check_runs.map(({ id, name, conclusion, output }) => ({
    name,
    source: id,
    state: conclusion,
    summary: [output.title, output.summary].filter(Boolean).join("\n"),
  })),
);
const statuses = z
  .object({ statuses: list(z.object({ context: z.string(), state: z.string(), description: text })) })
  .transform((combined) =>
    combined.statuses.map(({ context, state, description }) => ({ name: context, state, summary: description })),
  );

export function pullCalls(to: ApiFor, graphUrl: string) {
  return {
    findPullRequest: (repo, head, base) => pullsFrom(to("readPulls", repo), repo, head, base).then(firstOf),
    pullRequestsFrom: (repo, head) => pullsFrom(to("readPulls", repo), repo, head),
    landsByItself: async (repo, number) =>
      mapResult(await readPull(to("readPulls", repo), repo, number), (found) => found.auto_merge !== null),
    openPullRequest: (repo, wanted) => openPullRequest(to("openPull", repo), repo, wanted),
    reviews: (repo, number) => getAll(to("readPulls", repo), reviewsPath(repo, number), list(posted)),

    async lineComments(repo, number) {
      const all = await getAll(to("readPulls", repo), `${repoPath(repo)}/pulls/${number}/comments`, list(lineComment));
      if (all.kind !== "ok") return all;
      const graph = to("readPulls", repo, graphUrl);
      const resolved = all.value.length > 0 ? await resolvedThreads(graph, repo, number) : new Set();
      return ok(
        all.value.map((comment) => ({
          path: comment.path,
          // The left side counts lines of the old file.
          line: comment.side === "LEFT" || comment.subject_type === "file" ? null : (comment.line ?? null),
          body: comment.body,
          author: comment.user ?? null,
          reviewId: comment.pull_request_review_id,
          thread: comment.in_reply_to_id ?? comment.id,
          atMs: comment.updated_at,
          isResolved: resolved.has(comment.in_reply_to_id ?? comment.id),
        })),
      );
    },

    /** GitHub keeps check runs and the older commit statuses apart, and a token may be able to read only one kind. */
    async failedChecks(repo, _number, sha) {
      const commit = `${repoPath(repo)}/commits/${escaped(sha)}`;
      const answers = [
        await getAll(to("readChecks", repo), `${commit}/check-runs?filter=latest`, runs),
        await getAll(to("readStatuses", repo), `${commit}/status`, statuses),
      ];
      const failed: FailedCheck[] = [];
      for (const answer of answers) {
        if (answer.kind === "refused") continue;
        if (answer.kind !== "ok") return answer;
        for (const { state, ...check } of answer.value) if (FAILURES.includes(state)) failed.push(check);
      }
      // That nothing failed can be said only of both kinds.
      const refusal = answers.find((answer) => answer.kind === "refused");
      return refusal && failed.length === 0 ? refusal : ok(failed);
    },
  } satisfies Partial<Forge>;
}

export function readPull(api: Api, repo: Repository, number: number): Promise<ForgeResult<z.output<typeof pull>>> {
  return api.get(`${repoPath(repo)}/pulls/${number}`, pull);
}

/** The open ones, into `base` if that is given. */
async function pullsFrom(
  api: Api,
  repo: Repository,
  branch: string,
  base?: string,
): Promise<ForgeResult<PullRequest[]>> {
  const query = new URLSearchParams({ state: "open", head: `${repo.name.split("/")[0]}:${branch}` });
  // The filter names only an owner, who may hold a fork too.
  const isWanted = ({ headRef, baseRef, fromFork }: PullHead) =>
    !fromFork && headRef === branch && baseRef === (base ?? baseRef);
  return mapResult(await getAll(api, `${repoPath(repo)}/pulls?${query}`, list(pull)), (pulls) =>
    pulls.filter((found) => isWanted(headOf(found))).map(pullRequestOf),
  );
}

/** Some plans have no drafts. Then the title says that it is one. */
async function openPullRequest(api: Api, repo: Repository, wanted: NewPullRequest): Promise<ForgeResult<PullRequest>> {
  const { head, base, title, body, draft } = wanted;
  const opened = await api.call("POST", `${repoPath(repo)}/pulls`, { head, base, title, body, draft }, (answer) =>
    draft && answer?.status === 422 && /draft pull requests are not supported/i.test(answer.text)
      ? ok<PullRequest | null>(null)
      : mapResult(forgeResultOf(answer, pull), pullRequestOf),
  );
  if (opened.kind !== "ok") return opened;
  return opened.value
    ? ok(opened.value)
    : openPullRequest(api, repo, { ...wanted, title: writeTitle("github", wanted), draft: false });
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
