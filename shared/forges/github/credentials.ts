// Signing in to GitHub, with a token or as an App, and the permissions that an App asks for.

import { createPrivateKey } from "node:crypto";
import { sign } from "hono/jwt";
import * as z from "zod";
import type { Actor } from "../../domain/forge/event.ts";
import type { RepositoryRef } from "../../domain/forge/repositories.ts";
import { sha256 } from "../../domain/util/digest.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, escaped, id, identified, list } from "../api.ts";
import type { DeliveryLog, Forge, ForgeResult } from "../forge.ts";
import { actor, repoPath } from "../hub.ts";
import { isNotFound, mapResult, ok, refused } from "../results.ts";
import type { Bearer } from "./api.ts";
import { appHookLog, ownHooksLog } from "./delivery-log.ts";
import { isNew, keptBearer, patientBearer, type Token, type TokenSource, tokenOf } from "./tokens.ts";

/** The least that each kind of call needs. None has `workflows`, so a job cannot push a change to CI's own files. */
export const PERMISSIONS = {
  look: { metadata: "read" },
  fetch: { contents: "read" },
  push: { contents: "write" },
  readIssues: { issues: "read" },
  writeIssues: { issues: "write" },
  readPulls: { pull_requests: "read" },
  writePulls: { pull_requests: "write" },
  openPull: { pull_requests: "write", contents: "read" },
  // GitHub refuses an App a change of draft state without the second.
  setDraft: { pull_requests: "write", contents: "write" },
  readChecks: { checks: "read" },
  readLogs: { actions: "read" },
  readStatuses: { statuses: "read" },
} as const;

/** GitHub takes a JWT for ten minutes at most, by its own clock. */
const CLOCK_SKEW_S = 60;
const JWT_LIFETIME_S = 540;

const EVENTS = [
  "issues",
  "issue_comment",
  "pull_request",
  "pull_request_review",
  "pull_request_review_comment",
  "check_suite",
  "status",
];

export type Purpose = keyof typeof PERMISSIONS;

/** All that depends on how the channel signs in. */
export interface Credential extends Pick<Forge, "whoAmI" | "ownerByName"> {
  /** A repository's name is used only until its id is known. */
  bearerFor(target: RepositoryRef, purpose: Purpose): Bearer;
  /** For a request that cannot be repeated. A new token is first tried with `probe`, until that is let in. */
  tokenFor(target: RepositoryRef, purpose: Purpose, probe?: Parameters<Bearer>[0]): Promise<ForgeResult<string>>;
  /** As `whoAmI`, and cheaper where a repository is known. */
  ourselves(repo: RepositoryRef): Promise<ForgeResult<Actor>>;
  deliveryLog: DeliveryLog;
}

export type ApiAs = (bearer?: Bearer) => Api;

const installation = z.object({ id, account: identified.nullable(), suspended_at: z.string().nullish() });
const minted = z.object({ token: z.string().regex(/^[!-~]+$/) });

export interface WantedApp {
  name: string;
  hookUrl: string;
  /** Where GitHub sends the browser once the App exists. */
  returnUrl: string;
  /** Whether accounts other than its owner's may install it. */
  isPublic: boolean;
}

export function tokenCredential(token: string, apiAs: ApiAs): Credential {
  const bearer: Bearer = async (use) => ok(await use(token));
  const api = apiAs(bearer);
  const whoAmI = () => api.get("/user", actor);
  return {
    bearerFor: () => bearer,
    tokenFor: async () => ok(token),
    whoAmI,
    ourselves: whoAmI,
    ownerByName: (name) => api.get(`/users/${escaped(name)}`, identified),
    deliveryLog: ownHooksLog(api),
  };
}

/** Mints each token when it is first needed. Only a channel with the same `server` and key can find it again. */
export function appCredential(
  appId: number,
  privateKey: string,
  server: string,
  apiAs: ApiAs,
  signal: AbortSignal,
): Credential {
  const app = apiAs(async (use) => ok(await use(await jwtOf(appId, privateKey))));
  const installations = new Map<string, string>();

  async function installationAt(path: string): Promise<ForgeResult<string>> {
    const known = installations.get(path);
    if (known) return ok(known);
    const found = mapResult(await app.get(`${path}/installation`, identified), ({ id }) => id);
    if (found.kind === "ok") installations.set(path, found.value);
    return found;
  }

  function sourceOf(target: RepositoryRef, purpose: Purpose): TokenSource {
    const [path, only] =
      "id" in target
        ? [`/repositories/${escaped(target.id)}`, { repository_ids: [Number(target.id)] }]
        : [repoPath(target), { repositories: [target.name.replace(/^.*\//, "")] }];
    return {
      scope: sha256(JSON.stringify([server, appId, privateKey, path])),
      purpose,
      expectsToFind: purpose === "look",
      async mint() {
        const installed = await installationAt(path);
        if (installed.kind !== "ok") return installed;
        return mint(app, installed.value, { ...only, permissions: PERMISSIONS[purpose] });
      },
    };
  }
  const bearerFor: Credential["bearerFor"] = (target, purpose) => keptBearer(sourceOf(target, purpose), signal);

  return {
    bearerFor,
    async tokenFor(target, purpose, probe) {
      const held = await tokenOf(sourceOf(target, purpose));
      if (held.kind !== "ok") return held;
      const token = held.value;
      // That the API has taken a token does not show that git's servers know of it.
      const tried = probe && isNew(token) ? await patientBearer({ ...token, hasWorked: false }, signal)(probe) : held;
      return tried.kind === "ok" ? ok(token.secret) : tried;
    },
    async ourselves(repo) {
      const path = await botPath(app);
      return path.kind === "ok" ? apiAs(bearerFor(repo, "look")).get(path.value, actor) : path;
    },
    whoAmI: () => botOf(app, apiAs, signal),
    ownerByName: (name) => installedOwner(app, name),
    deliveryLog: appHookLog(app),
  };
}

function jwtOf(appId: number, privateKey: string): Promise<string> {
  const now = Math.floor(Date.now() / SECOND_MS);
  // GitHub hands out PKCS#1, which WebCrypto cannot read.
  const pkcs8 = createPrivateKey(privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return sign({ iss: String(appId), iat: now - CLOCK_SKEW_S, exp: now + JWT_LIFETIME_S }, pkcs8, "RS256");
}

async function mint(app: Api, installationId: string, limits: object): Promise<ForgeResult<Token>> {
  const made = await app.send("POST", `/app/installations/${installationId}/access_tokens`, limits, minted);
  // A permission that the App lacks gets a 422. That is no verdict on the call that the token was for.
  if (made.kind === "refused" && made.cause === "rejected") return refused("credential");
  return mapResult(made, ({ token }) => ({ secret: token, mintedAtMs: Date.now(), hasWorked: false }));
}

async function installedOwner(app: Api, name: string): Promise<ForgeResult<{ id: string }>> {
  const organisation = await app.get(`/orgs/${escaped(name)}/installation`, installation);
  const found = isNotFound(organisation)
    ? await app.get(`/users/${escaped(name)}/installation`, installation)
    : organisation;
  if (found.kind !== "ok") return found;
  return found.value.account ? ok(found.value.account) : refused("not-found");
}

async function botPath(app: Api): Promise<ForgeResult<string>> {
  return mapResult(
    await app.get("/app", z.object({ slug: z.string() })),
    ({ slug }) => `/users/${escaped(`${slug}[bot]`)}`,
  );
}

/** An App acts as a user of its own, whose id is not the App's and cannot be read with a JWT. */
async function botOf(app: Api, apiAs: ApiAs, signal: AbortSignal): Promise<ForgeResult<Actor>> {
  const named = await botPath(app);
  if (named.kind !== "ok") return named;
  const path = named.value;
  const anonymous = await apiAs().get(path, actor);
  if (anonymous.kind === "ok") return anonymous;

  // A private server answers no stranger, and GitHub's allowance for a shared address may be spent.
  const all = await app.get("/app/installations", list(installation));
  const active = all.kind === "ok" && all.value.find(({ suspended_at }) => !suspended_at);
  if (!active) return anonymous;
  const made = await mint(app, active.id, { permissions: PERMISSIONS.look });
  if (made.kind !== "ok") return made;
  const api = apiAs(patientBearer(made.value, signal));
  const found = await api.get(path, actor);
  // No repository is known here to narrow this token to, so it is not left to lapse.
  await api.call("DELETE", "/installation/token", undefined, () => ok(null));
  return found;
}

/** Asks for what the adapter's tokens use, and nothing more. */
export function appManifest({ name, hookUrl, returnUrl, isPublic }: WantedApp): object {
  const permissions: Record<string, string> = {};
  for (const [permission, level] of Object.values(PERMISSIONS).flatMap(Object.entries))
    if (permissions[permission] !== "write") permissions[permission] = level;
  return {
    name,
    url: new URL(hookUrl).origin,
    hook_attributes: { url: hookUrl, active: true },
    redirect_url: returnUrl,
    public: isPublic,
    default_permissions: permissions,
    default_events: EVENTS,
  };
}
