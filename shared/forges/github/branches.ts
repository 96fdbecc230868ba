import * as z from "zod";
import type { HttpReply } from "../../platform/http.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { repoPath } from "../hub.ts";
import { nullIfNotFound, ok, resultOf } from "../wire.ts";

const branch = z
  .object({ commit: z.object({ sha: z.string() }), protected: z.boolean() })
  .transform((found) => ({ sha: found.commit.sha, isProtected: found.protected }));

export function readBranch(
  api: Api,
  repo: Repository,
  name: string,
): Promise<ForgeResult<z.output<typeof branch> | null>> {
  return api.call("GET", `${repoPath(repo)}/branches/${escaped(name)}`, undefined, (answer) =>
    isRenamed(answer, name) ? ok(null) : nullIfNotFound(resultOf(answer, branch)),
  );
}

/** A branch's old name is free again, yet it redirects. So does a repository's, but to the same branch. */
function isRenamed(answer: HttpReply | null, name: string): boolean {
  if (answer?.status !== 301) return false;
  const target = (answer.headers.get("location") ?? "").replace(/%2F/gi, "/");
  return target.includes("/branches/") && !target.endsWith(`/branches/${escaped(name)}`);
}
