import * as z from "zod";
import type { Actor } from "../../domain/forge/event.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { collaboratorPath, permissionOf, repoPath } from "../hub.ts";
import { id, identified, list } from "../shapes.ts";
import { isNotFound, mapResult, ok } from "../wire.ts";

const ADMINISTERING = ["admin", "owner"];
const WRITING = ["write", ...ADMINISTERING];

const teams = list(z.object({ id, permission: z.string(), units_map: z.record(z.string(), z.string()).nullish() }));

/** `api` must speak for an admin of the repository. Anyone else is refused, which is not a no. */
export async function mayWrite(api: Api, repo: Repository, actor: Actor): Promise<ForgeResult<boolean>> {
  const result = await permissionOf(api, repo, actor);
  if (result.kind !== "ok") return result;
  if (result.value === null) return ok(false);
  if (ADMINISTERING.includes(result.value)) return ok(true);
  if (result.value === "write") {
    // A team's level need not be its level for code: it may only triage issues.
    const direct = await api.get(collaboratorPath(repo, actor), z.unknown());
    if (!isNotFound(direct)) return mapResult(direct, () => true);
  }
  return writesThroughTeam(api, repo, actor);
}

/** Gitea reports someone who can push through a team as a reader, unless it is a team of admins. */
async function writesThroughTeam(api: Api, repo: Repository, actor: Actor): Promise<ForgeResult<boolean>> {
  const result = await api.get(`${repoPath(repo)}/teams`, teams);
  // A person's repository has no teams, and says so with a 405.
  if (result.kind === "refused" && result.cause === "rejected") return ok(false);
  if (result.kind !== "ok") return result;

  let verdict = ok(false);
  for (const team of result.value) {
    if (ADMINISTERING.includes(team.permission) || !WRITING.includes(team.units_map?.["repo.code"] ?? "")) continue;
    const member = await isMember(api, team.id, actor);
    if (member.kind !== "ok") verdict = member;
    else if (member.value) return member;
  }
  return verdict;
}

async function isMember(api: Api, team: string, actor: Actor): Promise<ForgeResult<boolean>> {
  const member = await api.get(`/teams/${team}/members/${escaped(actor.login)}`, identified);
  if (!isNotFound(member)) return mapResult(member, ({ id }) => id === actor.id);
  // A token from outside the organisation gets the same 404 for a true member.
  const seen = await api.get(`/teams/${team}`, identified);
  return isNotFound(seen) ? { kind: "refused", cause: "credential" } : mapResult(seen, () => false);
}
