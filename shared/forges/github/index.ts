// The adapter for GitHub. Each call asks for a token that allows no more than it needs.

import * as z from "zod";
import { REVIEW_STATES, type Topic } from "../../domain/forge/event.ts";
import type { HttpReply } from "../../platform/http.ts";
import { type Api, basicAuthorization, escaped, list, mapResult, nullIfNotFound, ok, resultOf } from "../api.ts";
import type { Forge, ForgeResult, ForgeWire, Repository } from "../forge.ts";
import * as hub from "../hub.ts";
import { repoPath } from "../hub.ts";
import { addressesOf, connectApi, type GitHubSettings, getAll, githubSettings } from "./api.ts";
import {
  type ApiAs,
  appCredential,
  type Credential,
  type Purpose,
  type Target,
  tokenCredential,
} from "./credentials.ts";
import { failedChecks, lineComments, openPullRequest, pullsFrom, readPull } from "./pulls.ts";
import { complete, receive } from "./webhooks.ts";

const onLine = (line: number) => ({ line, side: "RIGHT" });
const posts = list(hub.posted);

export const github = {
  settings: githubSettings,
  dialect: {
    name: "github",
    actions: {
      labeled: ["labelled"],
      opened: ["opened"],
      synchronize: ["pushed"],
      reopened: ["reopened"],
      review_submitted: [...REVIEW_STATES],
    },
    hasWorkItems: false,
    pullSigil: "#",
    maxPullBody: 65_536,
  },
  repositoryName: hub.REPOSITORY_NAME,
  isShareable: ({ app_id }) => app_id !== undefined,
  connect,
} satisfies ForgeWire<GitHubSettings> & { settings: unknown };

const branch = z
  .object({ commit: z.object({ sha: z.string() }), protected: z.boolean() })
  .transform((found) => ({ sha: found.commit.sha, isProtected: found.protected }));

function connect(settings: GitHubSettings, signal: AbortSignal): Forge {
  const { headers } = settings;
  const { site, rest, graph } = addressesOf(settings.api_url);
  const { tokenFor, ...account } = credentialOf(settings, (bearer) => connectApi(rest, headers, signal, bearer));
  const to = (purpose: Purpose, target: Target, url = rest) =>
    connectApi(url, headers, signal, () => tokenFor(target, purpose));
  const toWriteOn = (repo: Repository, { isPull }: Topic) => to(isPull ? "writePulls" : "writeIssues", repo);
  return {
    ...account,
    receive: (received, body) => receive(settings.webhook_secret, received, body),
    complete: (repo, webhook) => complete(to("readPulls", repo), repo, webhook),
    repositoryByName: (name) => to("look", { name }).get(hub.repoPath({ name }), hub.repository),
    repositoryById: (id) => to("look", { id }).get(`/repositories/${escaped(id)}`, hub.repository),
    // A maintainer is reported as a writer, and a triager as a reader.
    mayWrite: async (repo, who) =>
      mapResult(await hub.permissionOf(to("look", repo), repo, who), (level) => level === "admin" || level === "write"),
    branch: (repo, name) => readBranch(to("fetch", repo), repo, name),
    readFile: (repo, sha, path) => hub.readFile(to("fetch", repo), repo, sha, path),
    pullRef: (number) => `refs/pull/${number}/head`,
    findPullRequest: async (repo, head, base) =>
      mapResult(await pullsFrom(to("readPulls", repo), repo, head, base), ([first]) => first ?? null),
    pullRequestsFrom: (repo, head) => pullsFrom(to("readPulls", repo), repo, head),
    landsByItself: async (repo, number) =>
      mapResult(await readPull(to("readPulls", repo), repo, number), (pull) => pull.auto_merge !== null),
    openPullRequest: (repo, pull) => openPullRequest(to("openPull", repo), repo, pull),
    comments: (repo, topic, sinceMs) =>
      getAll(to(topic.isPull ? "readPulls" : "readIssues", repo), hub.commentsPath(repo, topic, sinceMs), posts),
    postComment: (repo, topic, body) => hub.postComment(toWriteOn(repo, topic), repo, topic, body),
    editComment: (repo, topic, id, body) => hub.editComment(toWriteOn(repo, topic), repo, id, body),
    lineComments: (repo, number) => lineComments(to("readPulls", repo), to("readPulls", repo, graph), repo, number),
    failedChecks: (repo, _number, sha) => failedChecks(to("readChecks", repo), to("readStatuses", repo), repo, sha),
    reviews: (repo, number) => getAll(to("readPulls", repo), hub.reviewsPath(repo, number), posts),
    postReview: (repo, number, sha, review) =>
      hub.postReview(to("writePulls", repo), repo, number, sha, review, onLine),
    gitRemote: async (repo, purpose) =>
      mapResult(await tokenFor(repo, purpose), (token) => ({
        url: `${site}/${escaped(repo.name)}.git`,
        headers: { ...headers, authorization: basicAuthorization("x-access-token", token) },
      })),
  };
}

function credentialOf({ token, app_id, private_key }: GitHubSettings, apiAs: ApiAs): Credential {
  if (app_id && private_key) return appCredential(app_id, private_key, apiAs);
  if (token) return tokenCredential(token, apiAs);
  throw new TypeError("The settings were not checked");
}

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
