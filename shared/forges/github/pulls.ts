import * as z from "zod";
import type { PullHead } from "../../domain/forge/event.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, NewPullRequest, PullRequest, Repository } from "../forge.ts";
import { brief, repoPath } from "../hub.ts";
import { list } from "../shapes.ts";
import { mapResult, ok, resultOf } from "../wire.ts";
import { getAll } from "./api.ts";
import { headOf, sides } from "./shapes.ts";

const pull = sides.extend({
  number: z.int(),
  html_url: z.string(),
  state: z.string(),
  auto_merge: z.object({}).nullable(),
});

export function readPull(api: Api, repo: Repository, number: number): Promise<ForgeResult<z.output<typeof pull>>> {
  return api.get(`${repoPath(repo)}/pulls/${number}`, pull);
}

/** The open ones, into `base` if that is given. */
export async function pullsFrom(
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
    pulls.filter((found) => isWanted(headOf(found))).map(brief),
  );
}

/** Some plans have no drafts. Then the title says that it is one. */
export async function openPullRequest(
  api: Api,
  repo: Repository,
  wanted: NewPullRequest,
): Promise<ForgeResult<PullRequest>> {
  const { head, base, title, body, draft } = wanted;
  const opened = await api.call("POST", `${repoPath(repo)}/pulls`, { head, base, title, body, draft }, (answer) =>
    draft && answer?.status === 422 && /draft pull requests are not supported/i.test(answer.text)
      ? ok<PullRequest | null>(null)
      : mapResult(resultOf(answer, pull), brief),
  );
  if (opened.kind !== "ok") return opened;
  return opened.value
    ? ok(opened.value)
    : openPullRequest(api, repo, { ...wanted, title: `Draft: ${title}`, draft: false });
}
