// A GitHub branch's tip, and whether anything bars a push to it.

import * as z from "zod";
import type { HttpReply } from "../../platform/http.ts";
import { type Api, escaped, forgeResultOf, list } from "../api.ts";
import type { Forge, Repository } from "../forge.ts";
import { repoPath } from "../hub.ts";
import { mapResult, nullIfNotFound, ok } from "../results.ts";
import { getAll } from "./api.ts";

const BARRING_RULES = ["pull_request", "update", "merge_queue", "required_status_checks", "required_deployments"];

const branch = z.object({
  commit: z.object({ sha: z.string() }),
  protected: z.boolean(),
  protection: z.object({ enabled: z.boolean().optional() }).nullish(),
});
const rules = list(z.object({ type: z.string() }));

export async function readBranch(api: Api, repo: Repository, name: string): ReturnType<Forge["branch"]> {
  const path = `/branches/${escaped(name)}`;
  const found = await api.call("GET", repoPath(repo) + path, undefined, (answer) =>
    isRenamed(answer, name) ? ok(null) : nullIfNotFound(forgeResultOf(answer, branch)),
  );
  if (found.kind !== "ok") return found;
  if (!found.value) return ok(null);
  const { commit, protected: isProtected, protection } = found.value;
  if (!isProtected || protection?.enabled) return ok({ sha: commit.sha, isProtected });

  // Any ruleset sets the flag, even one about names. With no rule at all, it came from classic protection.
  return mapResult(nullIfNotFound(await getAll(api, `${repoPath(repo)}/rules${path}`, rules)), (all) => ({
    sha: commit.sha,
    isProtected: !all?.length || all.some(({ type }) => BARRING_RULES.includes(type)),
  }));
}

/** A branch's old name is free again, yet it redirects. So does a repository's, but to the same branch. */
function isRenamed(answer: HttpReply | null, name: string): boolean {
  if (answer?.status !== 301) return false;
  const target = (answer.headers.get("location") ?? "").replace(/%2F/gi, "/");
  return target.includes("/branches/") && !target.endsWith(`/branches/${escaped(name)}`);
}
