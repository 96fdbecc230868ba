// The adapter for Azure DevOps, and its reading of repositories, branches and files.

import * as z from "zod";
import type { Topic } from "../../domain/forge/event.ts";
import { escaped, list, text } from "../api.ts";
import type { Forge, ForgeWire, Repository } from "../forge.ts";
import { mapResult, nullIfNotFound, ok } from "../results.ts";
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
import { contextCalls } from "./context.ts";
import { identityCalls, stakeholderCheck } from "./identities.ts";
import { pullUpdates } from "./pull-updates.ts";
import { pullCalls, threadComments } from "./pulls.ts";
import { complete, receive } from "./webhooks.ts";
import { workItemComments } from "./work-items.ts";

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

const named = identified.extend({ name: z.string() });
/** An empty repository has no default branch. */
const repository = named
  .extend({ project: named, defaultBranch: z.string().default("main"), isDisabled: z.boolean().nullish() })
  .transform(
    ({ id, name, project, defaultBranch, isDisabled }): Repository => ({
      id,
      name: `${project.name}/${name}`,
      ownerId: project.id,
      defaultBranch: branchOf(defaultBranch),
      obstacle: isDisabled ? "archived" : undefined,
    }),
  );
const visibility = z
  .object({ project: z.object({ visibility: z.enum(["private", "organization", "public"]) }) })
  .transform(({ project }) => (project.visibility === "organization" ? "internal" : project.visibility));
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
  const commentsOn = ({ isPull }: Topic) => (isPull ? threadComments(api) : workItemComments(api));
  return {
    ...identityCalls(api, directory, stakeholderCheck(settings, signal)),
    ...contextCalls(api, api_url),
    ...pullCalls(api, api_url),
    ...pullUpdates(api),
    receive: (received, body) => receive(settings, received, body),
    complete: (repo, webhook) => complete(api, directory, repo, webhook),
    ownerByName: (name) => api.get(`/_apis/projects/${escaped(name)}`, identified),
    comments: (repo, topic, sinceMs) => commentsOn(topic).comments(repo, topic, sinceMs),
    postComment: (repo, topic, body) => commentsOn(topic).postComment(repo, topic, body),
    editComment: (repo, topic, id, body) => commentsOn(topic).editComment(repo, topic, id, body),
    gitRemote: async (repo) => ok({ url: webUrl(api_url, repo), headers }),
    visibility: (repo) => api.get(`/_apis/git/repositories/${escaped(repo.id)}`, visibility),
    repositoryById: (id) => api.get(`/_apis/git/repositories/${escaped(id)}`, repository),

    /** The project may be given by its name or by its id. */
    repositoryByName(name) {
      const [project = "", ...rest] = escaped(name).split("/");
      return api.get(`/${project}/_apis/git/repositories/${rest.join("%2F")}`, repository);
    },

    async branch(repo, name) {
      // The filter matches by prefix.
      const refs = await api.get(`${repoPath(repo)}/refs${query({ filter: `heads/${name}` })}`, values(ref));
      if (refs.kind !== "ok") return refs;
      const tip = refs.value.find((found) => found.name === HEADS + name);
      if (!tip) return ok(null);
      const applying = query({ repositoryId: repo.id, refName: tip.name });
      const policies = await api.get(`${projectPath(repo)}/git/policy/configurations${applying}`, values(policy));
      return mapResult(policies, (all) => ({ sha: tip.objectId, isProtected: all.some(barsPushes) }));
    },

    async readFile(repo, sha, path) {
      const wanted = query({
        path: `/${path}`,
        "versionDescriptor.versionType": "commit",
        "versionDescriptor.version": sha,
        includeContent: "true",
        $format: "json",
      });
      const found = await api.get(`${repoPath(repo)}/items${wanted}`, item);
      return mapResult(nullIfNotFound(found), (file) =>
        file?.gitObjectType === "blob" && !file.isSymLink ? file.content : null,
      );
    },
  };
}

/** Any required branch policy does. A policy of the whole repository, such as a limit on file size, does not. */
function barsPushes({ isEnabled, isBlocking, isDeleted, settings: { scope = [] } }: z.output<typeof policy>): boolean {
  const isOnABranch = scope.some(({ refName, matchKind }) => refName || matchKind.toLowerCase() === "defaultbranch");
  return isEnabled && isBlocking && !isDeleted && isOnABranch;
}
