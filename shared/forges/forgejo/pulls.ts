import * as z from "zod";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, NewPullRequest, PullRequest, Repository } from "../forge.ts";
import { brief, repoPath } from "../hub.ts";
import { list } from "../shapes.ts";
import { isNotFound, mapResult, ok } from "../wire.ts";
import { getAll } from "./api.ts";
import { isFromFork, sides } from "./shapes.ts";

const pull = sides.extend({ number: z.int(), html_url: z.string(), state: z.string() });
type Pull = z.output<typeof pull>;

export async function findPullRequest(
  api: Api,
  repo: Repository,
  head: string,
  base: string,
): Promise<ForgeResult<PullRequest | null>> {
  const isWanted = (found: Pull) =>
    found.state === "open" && found.head.ref === head && found.base.ref === base && !isFromFork(found);

  // This route is quick, but cannot take a slash in the base, and gives a closed one even when another is open.
  if (!base.includes("/")) {
    const first = await api.get(`${repoPath(repo)}/pulls/${escaped(base)}/${escaped(head)}`, pull);
    if (isNotFound(first)) return ok(null);
    if (first.kind !== "ok" || isWanted(first.value)) return mapResult(first, brief);
  }
  const open = await getAll(api, `${repoPath(repo)}/pulls?state=open&base_branch=${escaped(base)}`, list(pull));
  return mapResult(open, (pulls) => pulls.filter(isWanted).map(brief)[0] ?? null);
}

export async function pullRequestsFrom(api: Api, repo: Repository, head: string): Promise<ForgeResult<PullRequest[]>> {
  const open = await getAll(api, `${repoPath(repo)}/pulls?state=open`, list(pull));
  return mapResult(open, (pulls) => pulls.filter((found) => found.head.ref === head && !isFromFork(found)).map(brief));
}

export async function openPullRequest(
  api: Api,
  repo: Repository,
  wanted: NewPullRequest,
): Promise<ForgeResult<PullRequest>> {
  const { head, base, body, draft } = wanted;
  const title = draft ? `WIP: ${wanted.title}` : wanted.title;
  return mapResult(await api.send("POST", `${repoPath(repo)}/pulls`, { head, base, title, body }, pull), brief);
}
