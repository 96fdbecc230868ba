import type { Topic } from "../../domain/forge/event.ts";
import { escaped } from "../api.ts";
import type { Forge, ForgeWire } from "../forge.ts";
import { mapResult, ok } from "../wire.ts";
import { AzureApi, headersOf, identityUrl, webUrl } from "./api.ts";
import { failedChecks } from "./checks.ts";
import { complete } from "./completion.ts";
import { mayWrite, whoAmI } from "./identities.ts";
import { activePulls, landsByItself, openPullRequest } from "./pulls.ts";
import { branch, readFile, repositoryById, repositoryByName } from "./repositories.ts";
import { type AzureSettings, azureSettings } from "./settings.ts";
import { identified } from "./shapes.ts";
import * as threads from "./threads.ts";
import { receive } from "./webhooks.ts";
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
