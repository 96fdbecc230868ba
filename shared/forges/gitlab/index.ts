import * as z from "zod";
import { VISIBILITIES } from "../../domain/broker/submodules.ts";
import { committerFrom } from "../../domain/forge/committer.ts";
import type { Actor } from "../../domain/forge/event.ts";
import type { Api } from "../api.ts";
import { base64Text, basicAuthorization, branch, escaped, id, identified, text } from "../api.ts";
import type { Forge, ForgeResult, ForgeWire, Repository } from "../forge.ts";
import { isNotFound, mapResult, nullIfNotFound, ok, refused } from "../results.ts";
import { actor, connectApi, type GitlabSettings, gitlabSettings, projectPath, segment, serverUrl } from "./api.ts";
import { contextCalls } from "./context.ts";
import { deliveryLog } from "./delivery-log.ts";
import { pullUpdates } from "./pull-updates.ts";
import { pullCalls } from "./pulls.ts";
import { receive } from "./webhooks.ts";

const REPORTER = 20;
const DEVELOPER = 30;

const project = z
  .object({
    id,
    path_with_namespace: z.string(),
    namespace: identified,
    default_branch: text,
    archived: z.boolean().nullish(),
    merge_requests_access_level: text,
  })
  .transform(
    ({ id, path_with_namespace: name, namespace, default_branch: defaultBranch, ...state }): Repository => ({
      id,
      name,
      ownerId: namespace.id,
      defaultBranch,
      obstacle: state.archived
        ? "archived"
        : state.merge_requests_access_level === "disabled"
          ? "no-pull-requests"
          : undefined,
    }),
  );
const committer = z
  .object({ name: text, username: text, commit_email: text, email: text })
  .transform((us) => committerFrom([us.name, us.username], [us.commit_email, us.email]));
const expiry = z
  .object({ expires_at: z.iso.date().transform(Date.parse).nullable() })
  .transform(({ expires_at }) => expires_at);
const namespace = z.object({ id, full_path: z.string() });
const member = z.object({ id, state: z.string(), membership_state: z.string().nullish(), access_level: z.int() });
const visible = z.object({ visibility: z.enum(VISIBILITIES), repository_access_level: z.string().nullish() });
const file = z.object({ content: base64Text }).transform(({ content }) => content);

export const gitlab = {
  settings: gitlabSettings,
  dialect: {
    name: "gitlab",
    actions: { open: ["opened"], reopen: ["reopened"], update: ["pushed", "labelled"], approved: ["approved"] },
    hasWorkItems: false,
    pullSigil: "!",
    maxPullBody: 1_000_000,
    closesFromCode: true,
  },
  repositoryName: { pattern: /^[\w.-]+(\/[\w.-]+)+$/, example: "acme/platform/widgets" },
  connect,
} satisfies ForgeWire<GitlabSettings> & { settings: unknown };

function connect(settings: GitlabSettings, signal: AbortSignal): Forge {
  const { token, hook_token, headers } = settings;
  const api = connectApi(settings, token, signal);
  const projectBy = (idOrPath: string) => api.get(projectPath({ id: idOrPath }), project);
  return {
    ...contextCalls(api, serverUrl(settings)),
    ...pullCalls(api),
    ...pullUpdates(api),
    receive: (received, body) => receive(settings, received, body),
    whoAmI: () => api.get("/user", actor),
    committer: () => api.get("/user", committer),
    tokenExpiry: () => api.get("/personal_access_tokens/self", expiry),
    repositoryByName: projectBy,
    repositoryById: projectBy,
    // An empty project may name no default branch.
    branch: async (repo, name) =>
      name === ""
        ? ok(null)
        : nullIfNotFound(await api.get(`${projectPath(repo)}/repository/branches/${segment(name)}`, branch)),
    readFile: (repo, sha, path) =>
      api.get(`${projectPath(repo)}/repository/files/${segment(path)}?ref=${segment(sha)}`, file).then(nullIfNotFound),
    gitRemote: async ({ name }) =>
      ok({
        url: `${serverUrl(settings)}/${escaped(name)}.git`,
        headers: { ...headers, authorization: basicAuthorization("oauth2", token) },
      }),
    deliveryLog: deliveryLog(connectApi(settings, hook_token ?? token, signal)),

    /** GitLab reads a path of digits as an id, which would be somebody else's group. */
    async ownerByName(name) {
      const result = await api.get(`/namespaces/${segment(name)}`, namespace);
      if (result.kind === "ok" && /^\d+$/.test(name) && result.value.full_path !== name) return refused("not-found");
      return mapResult(result, ({ id }) => ({ id }));
    },

    mayWrite: (repo, who) => hasLevel(api, repo, who, DEVELOPER),
    mayRead: (repo, who) => hasLevel(api, repo, who, REPORTER),
    // A project that anyone can see may keep its code for its members.
    visibility: async (repo, of) =>
      mapResult(await api.get(projectPath(repo), visible), (found) =>
        of === "code" && (found.repository_access_level ?? "enabled") !== "enabled" ? "private" : found.visibility,
      ),
  };
}

/** This route counts access that comes through a group. */
async function hasLevel(api: Api, repo: Repository, { id }: Actor, level: number): Promise<ForgeResult<boolean>> {
  const result = await api.get(`${projectPath(repo)}/members/all/${segment(id)}`, member);
  // A token that cannot see the project gets the same 404 as a stranger does.
  if (isNotFound(result)) return mapResult(await api.get(projectPath(repo), identified), () => false);
  return mapResult(
    result,
    (found) =>
      found.id === id &&
      found.access_level >= level &&
      found.state === "active" &&
      found.membership_state !== "awaiting",
  );
}
