import { REVIEW_STATES } from "../../domain/forge/event.ts";
import { basicAuthorization, escaped } from "../api.ts";
import type { Forge, ForgeWire } from "../forge.ts";
import * as hub from "../hub.ts";
import { branch, identified, list } from "../shapes.ts";
import { nullIfNotFound, ok } from "../wire.ts";
import { connectApi, serverUrl } from "./api.ts";
import { mayWrite } from "./permission.ts";
import { findPullRequest, openPullRequest, pullRequestsFrom } from "./pulls.ts";
import { complete, failedChecks, lineComments, reviews } from "./reviews.ts";
import { type ForgejoSettings, forgejoSettings } from "./settings.ts";
import { labelsAdded, landsByItself } from "./timeline.ts";
import { receive } from "./webhooks.ts";

const onLine = (line: number) => ({ new_position: line });

/** Forgejo and Gitea, which share this API. */
export const forgejo = {
  settings: forgejoSettings,
  dialect: {
    name: "forgejo",
    actions: {
      opened: ["opened"],
      reopened: ["reopened"],
      synchronized: ["pushed"],
      label_updated: ["labelled"],
      review_submitted: [...REVIEW_STATES],
    },
    hasWorkItems: false,
    pullSigil: "#",
    maxPullBody: 1_000_000,
  },
  repositoryName: hub.REPOSITORY_NAME,
  connect,
} satisfies ForgeWire<ForgejoSettings> & { settings: unknown };

function connect(settings: ForgejoSettings, signal: AbortSignal): Forge {
  const { api_url, token, gate_token, webhook_secret, headers } = settings;
  const api = connectApi(settings, token, signal);
  const adminApi = connectApi(settings, gate_token ?? token, signal);
  return {
    receive: (received, body) => receive(webhook_secret, received, body),
    complete: (repo, webhook) => complete(api, repo, webhook),
    whoAmI: () => api.get("/user", hub.actor),
    ownerByName: (name) => api.get(`/users/${escaped(name)}`, identified),
    repositoryByName: (name) => api.get(hub.repoPath({ name }), hub.repository),
    repositoryById: (id) => api.get(`/repositories/${escaped(id)}`, hub.repository),
    mayWrite: (repo, who) => mayWrite(adminApi, repo, who),
    labelsAdded: (repo, event) => labelsAdded(api, repo, event),
    branch: (repo, name) => api.get(`${hub.repoPath(repo)}/branches/${escaped(name)}`, branch).then(nullIfNotFound),
    readFile: (repo, sha, path) => hub.readFile(api, repo, sha, path),
    pullRef: (number) => `refs/pull/${number}/head`,
    findPullRequest: (repo, head, base) => findPullRequest(api, repo, head, base),
    pullRequestsFrom: (repo, head) => pullRequestsFrom(api, repo, head),
    landsByItself: (repo, number) => landsByItself(api, repo, number),
    openPullRequest: (repo, pull) => openPullRequest(api, repo, pull),
    // This route has no pages.
    comments: (repo, topic, sinceMs) => api.get(hub.commentsPath(repo, topic, sinceMs), list(hub.posted)),
    postComment: (repo, topic, body) => hub.postComment(api, repo, topic, body),
    editComment: (repo, _topic, comment, body) => hub.editComment(api, repo, comment, body),
    lineComments: (repo, number) => lineComments(api, repo, number),
    failedChecks: (repo, _number, sha) => failedChecks(api, repo, sha),
    reviews: (repo, number) => reviews(api, repo, number),
    postReview: (repo, number, sha, review) => hub.postReview(api, repo, number, sha, review, onLine),
    gitRemote: async (repo) =>
      ok({
        url: `${serverUrl(api_url)}/${escaped(repo.name)}.git`,
        headers: { ...headers, authorization: basicAuthorization("tollgate", token) },
      }),
  };
}
