import * as z from "zod";
import type { Api } from "../api.ts";
import type { ForgeResult, NewPullRequest, PullRequest, Repository } from "../forge.ts";
import { list, text, timeMs } from "../shapes.ts";
import { mapResult } from "../wire.ts";
import { pullPath, query, repoPath, webUrl } from "./api.ts";
import { commit, HEADS, identityRef, isFromFork, pullSides, values } from "./shapes.ts";

const PAGE = 1000;
const MOST_CHANGES = 2000;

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
