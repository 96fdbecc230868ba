import * as z from "zod";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { list, text } from "../shapes.ts";
import { mapResult, nullIfNotFound, ok } from "../wire.ts";
import { projectPath, query, repoPath } from "./api.ts";
import { branchOf, HEADS, identified, values } from "./shapes.ts";

const named = identified.extend({ name: z.string() });
/** An empty repository has no default branch. */
const repository = named.extend({ project: named, defaultBranch: z.string().default("main") }).transform(
  ({ id, name, project, defaultBranch }): Repository => ({
    id,
    name: `${project.name}/${name}`,
    ownerId: project.id,
    defaultBranch: branchOf(defaultBranch),
  }),
);
const ref = z.object({ name: z.string(), objectId: z.string() });
const policy = z.object({
  isEnabled: z.boolean(),
  isBlocking: z.boolean(),
  isDeleted: z.boolean().optional(),
  settings: z.object({ scope: list(z.object({ refName: text, matchKind: text })).optional() }),
});
const item = z.object({ gitObjectType: z.string(), isSymLink: z.boolean().optional(), content: text });

/** The project may be given by its name or by its id. */
export function repositoryByName(api: Api, name: string): Promise<ForgeResult<Repository>> {
  const [project = "", ...rest] = escaped(name).split("/");
  return api.get(`/${project}/_apis/git/repositories/${rest.join("%2F")}`, repository);
}

export function repositoryById(api: Api, id: string): Promise<ForgeResult<Repository>> {
  return api.get(`/_apis/git/repositories/${escaped(id)}`, repository);
}

export async function branch(
  api: Api,
  repo: Repository,
  name: string,
): Promise<ForgeResult<{ sha: string; isProtected: boolean } | null>> {
  // The filter matches by prefix.
  const refs = await api.get(`${repoPath(repo)}/refs${query({ filter: `heads/${name}` })}`, values(ref));
  if (refs.kind !== "ok") return refs;
  const tip = refs.value.find((found) => found.name === HEADS + name);
  if (!tip) return ok(null);
  const applying = query({ repositoryId: repo.id, refName: tip.name });
  const policies = await api.get(`${projectPath(repo)}/git/policy/configurations${applying}`, values(policy));
  return mapResult(policies, (all) => ({ sha: tip.objectId, isProtected: all.some(barsPushes) }));
}

/** Any required branch policy does. A policy of the whole repository, such as a limit on file size, does not. */
function barsPushes({ isEnabled, isBlocking, isDeleted, settings: { scope = [] } }: z.output<typeof policy>): boolean {
  const isOnABranch = scope.some(({ refName, matchKind }) => refName || matchKind.toLowerCase() === "defaultbranch");
  return isEnabled && isBlocking && !isDeleted && isOnABranch;
}

export async function readFile(
  api: Api,
  repo: Repository,
  sha: string,
  path: string,
): Promise<ForgeResult<string | null>> {
  const wanted = query({
    path: `/${path}`,
    "versionDescriptor.versionType": "commit",
    "versionDescriptor.version": sha,
    includeContent: "true",
    $format: "json",
  });
  const found = await api.get(`${repoPath(repo)}/items${wanted}`, item);
  return nullIfNotFound(
    mapResult(found, ({ gitObjectType, isSymLink, content }) =>
      gitObjectType === "blob" && !isSymLink ? content : null,
    ),
  );
}
