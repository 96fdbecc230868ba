// The adapter for GitHub. Each call asks for a token that allows no more than it needs.

import * as z from "zod";
import { REVIEW_STATES } from "../../domain/forge/event.ts";
import type { RepositoryRef } from "../../domain/forge/repositories.ts";
import type { HttpReply } from "../../platform/http.ts";
import { basicAuthorization, escaped, list, resultOf } from "../api.ts";
import type { Forge, ForgeResult, ForgeWire, Repository } from "../forge.ts";
import * as hub from "../hub.ts";
import { mapResult, nullIfNotFound, ok } from "../results.ts";
import { addressesOf, connectApi, type GitHubSettings, getAll, githubSettings } from "./api.ts";
import { type ApiAs, appCredential, type Credential, type Purpose, tokenCredential } from "./credentials.ts";
import { pullUpdates } from "./pull-updates.ts";
import { pullCalls } from "./pulls.ts";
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
  const to = (purpose: Purpose, target: RepositoryRef, url = rest) =>
    connectApi(url, headers, signal, () => tokenFor(target, purpose));
  const common = hub.commonCalls(to, onLine);
  // An App's token for looking never may push, whatever the App may do.
  const asSeen = (result: ForgeResult<Repository>) =>
    mapResult(result, (repo) =>
      settings.app_id && repo.obstacle === "no-push" ? { ...repo, obstacle: undefined } : repo,
    );
  return {
    ...account,
    ...common,
    repositoryByName: (name) => common.repositoryByName(name).then(asSeen),
    repositoryById: (id) => common.repositoryById(id).then(asSeen),
    ...pullCalls(to, graph),
    ...pullUpdates(to, graph),
    receive: (received, body) => receive(settings.webhook_secret, received, body),
    complete: (repo, webhook) => complete(to("readPulls", repo), repo, webhook),
    // A maintainer is reported as a writer, and a triager as a reader.
    mayWrite: async (repo, who) =>
      mapResult(await hub.permissionOf(to("look", repo), repo, who), (level) => level === "admin" || level === "write"),
    comments: (repo, topic, sinceMs) =>
      getAll(to(topic.isPull ? "readPulls" : "readIssues", repo), hub.commentsPath(repo, topic, sinceMs), posts),
    gitRemote: async (repo, purpose) =>
      mapResult(await tokenFor(repo, purpose), (token) => ({
        url: `${site}/${escaped(repo.name)}.git`,
        headers: { ...headers, authorization: basicAuthorization("x-access-token", token) },
      })),

    branch(repo, name) {
      return to("fetch", repo).call("GET", `${hub.repoPath(repo)}/branches/${escaped(name)}`, undefined, (answer) =>
        isRenamed(answer, name) ? ok(null) : nullIfNotFound(resultOf(answer, branch)),
      );
    },
  };
}

function credentialOf({ token, app_id, private_key }: GitHubSettings, apiAs: ApiAs): Credential {
  if (app_id && private_key) return appCredential(app_id, private_key, apiAs);
  if (token) return tokenCredential(token, apiAs);
  throw new TypeError("The settings were not checked");
}

/** A branch's old name is free again, yet it redirects. So does a repository's, but to the same branch. */
function isRenamed(answer: HttpReply | null, name: string): boolean {
  if (answer?.status !== 301) return false;
  const target = (answer.headers.get("location") ?? "").replace(/%2F/gi, "/");
  return target.includes("/branches/") && !target.endsWith(`/branches/${escaped(name)}`);
}
