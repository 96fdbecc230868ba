// The adapter for Azure DevOps, and its reading of repositories, branches and files.

import * as z from "zod";
import type { Topic } from "../../domain/forge/event.ts";
import { type Api, escaped, list, mapResult, nullIfNotFound, ok, text } from "../api.ts";
import type { Forge, ForgeResult, ForgeWire, Repository } from "../forge.ts";
import {
  AzureApi,
  type AzureSettings,
  azureSettings,
  branchOf,
  HEADS,
  headersOf,
  identified,
  identityUrl,
  projectPath,
  query,
  repoPath,
  values,
  webUrl,
} from "./api.ts";
import { mayWrite, whoAmI } from "./identities.ts";
import * as threads from "./pulls.ts";
import { activePulls, failedChecks, landsByItself, openPullRequest } from "./pulls.ts";
import { complete, receive } from "./webhooks.ts";
import * as workItems from "./work-items.ts";

const NAME = String.raw`[^\p{Cc}/\\:*?"<>|]+`;

/** Azure DevOps Services and Azure DevOps Server. */
export const azure = {
  settings: azureSettings,
  dialect: {
    name: "azure",
    actions: { created: ["opened"], updated: ["pushed"] },
    hasWorkItems: true,
    pullSigil: "!",
    maxPullBody: 4000,
  },
  repositoryName: { pattern: new RegExp(`^${NAME}/${NAME}$`, "u"), example: "Web Shop/widgets" },
  connect,
} satisfies ForgeWire<AzureSettings> & { settings: unknown };

const discussionOf = ({ isPull }: Topic) => (isPull ? threads : workItems);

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

function connect(settings: AzureSettings, signal: AbortSignal): Forge {
  const { api_url } = settings;
  const headers = headersOf(settings);
  const api = new AzureApi(api_url, headers, signal);
  const directory = new AzureApi(identityUrl(api_url), headers, signal);
  return {
    receive: (received, body) => receive(settings, received, body),
    complete: (repo, webhook) => complete(api, directory, repo, webhook),
    whoAmI: () => whoAmI(api),
    ownerByName: (name) => api.get(`/_apis/projects/${escaped(name)}`, identified),
    repositoryByName: (name) => repositoryByName(api, name),
    repositoryById: (id) => repositoryById(api, id),
    mayWrite: (repo, actor) => mayWrite(api, directory, repo, actor),
    branch: (repo, name) => branch(api, repo, name),
    readFile: (repo, sha, path) => readFile(api, repo, sha, path),
    // There is no ref for the head. It is this commit's second parent.
    pullRef: (number) => `refs/pull/${number}/merge`,
    findPullRequest: async (repo, head, base) =>
      mapResult(await activePulls(api, api_url, repo, head, base), ([first]) => first ?? null),
    pullRequestsFrom: (repo, head) => activePulls(api, api_url, repo, head),
    landsByItself: (repo, number) => landsByItself(api, repo, number),
    openPullRequest: (repo, pull) => openPullRequest(api, api_url, repo, pull),
    comments: (repo, topic, sinceMs) => discussionOf(topic).comments(api, repo, topic.number, sinceMs),
    postComment: (repo, topic, body) => discussionOf(topic).postComment(api, repo, topic.number, body),
    editComment: (repo, topic, id, body) => discussionOf(topic).editComment(api, repo, topic.number, id, body),
    lineComments: (repo, number) => threads.lineComments(api, repo, number),
    failedChecks: (repo, number, sha) => failedChecks(api, repo, number, sha),
    reviews: (repo, number) => threads.comments(api, repo, number, 0),
    postReview: (repo, number, sha, review) => threads.postReview(api, repo, number, sha, review),
    gitRemote: async (repo) => ok({ url: webUrl(api_url, repo), headers }),
  };
}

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
