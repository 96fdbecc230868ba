// Decides, for each request, whether a job may read the submodule at a path. Nothing but that path comes from the job.

import { forgeOf } from "../channels/index.ts";
import { isMorePrivate, repositoryAt, type SubmoduleRefusal, submoduleUrl } from "../domain/broker/submodules.ts";
import type { Actor } from "../domain/forge/event.ts";
import type { Forge, GitRemote, Repository } from "../forges/forge.ts";
import { attempt, must, nullIfNotFound } from "../forges/results.ts";
import { type GitTerms, LOOK_UP_MS } from "./git-access.ts";

export interface SubmoduleTerms extends Pick<GitTerms, "channel" | "repositoryId"> {
  defaultSha: string;
  isFork: boolean;
  /** Null when an operator or a schedule asked. */
  asker: Actor | null | "unknown";
}

/** "unsure" is worth another try. */
export type SubmoduleAccess = GitRemote | SubmoduleRefusal | "unsure";

type IsOurs = (repository: Repository) => Promise<boolean>;

export async function submoduleAccessFor(
  terms: SubmoduleTerms,
  path: string,
  isOurs: IsOurs,
): Promise<SubmoduleAccess> {
  if (terms.isFork) return "fork";
  const result = await attempt(decide(forgeOf(terms.channel, AbortSignal.timeout(LOOK_UP_MS)), terms, path, isOurs));
  if (result.kind === "ok") return result.value;
  return result.kind === "refused" ? "unconfirmed" : "unsure";
}

async function decide(forge: Forge, terms: SubmoduleTerms, path: string, isOurs: IsOurs): Promise<SubmoduleAccess> {
  const parent = await must(forge.repositoryById(terms.repositoryId));
  const url = submoduleUrl((await must(forge.readFile(parent, terms.defaultSha, ".gitmodules"))) ?? "", path);
  if (url === null) return "unnamed";
  const name = repositoryAt(url, { name: parent.name, url: (await must(forge.gitRemote(parent, "fetch"))).url });
  if (name === null) return "elsewhere";
  // One answer for both, so that a job cannot learn which repositories another tenant has.
  const repository = await must(forge.repositoryByName(name).then(nullIfNotFound));
  if (!repository || !(await isOurs(repository))) return "not-ours";

  const visibility = await must(forge.visibility(repository, "code"));
  if (visibility !== "public") {
    if (isMorePrivate(visibility, await must(forge.visibility(parent, "anything")))) return "more-private";
    if (terms.asker === "unknown") return "no-asker";
    if (terms.asker && !(await must(forge.mayRead(repository, terms.asker)))) return "unreadable";
  }
  return must(forge.gitRemote(repository, "fetch"));
}
