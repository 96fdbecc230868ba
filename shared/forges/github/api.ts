// Reaching GitHub: the channel's settings, its addresses, the client, and the shapes that webhooks and replies share.

import { createPrivateKey } from "node:crypto";
import * as z from "zod";
import { baseUrl, count, type Secret, token } from "../../config/fields.ts";
import type { PullHead } from "../../domain/forge/event.ts";
import type { HttpReply } from "../../platform/http.ts";
import { Api, id, timeMs } from "../api.ts";
import { type ForgeResult, forgeFields } from "../forge.ts";

export const PUBLIC_API_URL = "https://api.github.com";

/** Only on GitHub's own hosts may a credential go to a name that the operator did not write. */
const HOSTED = /^https:\/\/(?:api\.)?(github\.com|[a-z0-9-]+\.ghe\.com)$/i;

/** GitHub answers for a log or an upload with a signed address at one of these. */
export const STORAGE =
  /^https:\/\/([\w.-]+\.githubusercontent\.com|productionresultssa\d+\.blob\.core\.windows\.net|github-production-user-asset-6210df\.s3\.amazonaws\.com)$/;

export const PAGE_SIZE = 100;

const HEADERS = {
  accept: "application/vnd.github+json",
  "user-agent": "tollgate",
  "x-github-api-version": "2022-11-28",
};

export interface Addresses {
  /** For browsers and git. */
  site: string;
  rest: string;
  /** What comes before `/graphql`. */
  graph: string;
}

const privateKey = z.string().refine(isRsaKey, "Give the whole .pem file that GitHub made for the App.");

/** Makes a request with a token. It fails by itself only if nothing was carried out. */
export type Bearer = (use: (token: string) => Promise<HttpReply | null>) => Promise<ForgeResult<HttpReply | null>>;

/** A fork that has been deleted is null. */
const repo = z.object({ id, pushed_at: timeMs.nullable().catch(null) }).nullable();
const side = z.object({ ref: z.string(), sha: z.string(), repo });

export const sides = z.object({ head: side, base: side });

export function addressesOf(apiUrl: string): Addresses {
  const host = HOSTED.exec(apiUrl)?.[1];
  if (host) return { site: `https://${host}`, rest: `https://api.${host}`, graph: `https://api.${host}` };
  const site = apiUrl.replace(/\/api\/v3$/, "");
  return { site, rest: `${site}/api/v3`, graph: `${site}/api` };
}

export function githubSettings(secret: Secret) {
  return z
    .strictObject({
      kind: z.literal("github").describe("GitHub, as an App or with a token. See docs/guides/github.md."),
      api_url: baseUrl
        .default(PUBLIC_API_URL)
        .describe("Change it for an Enterprise Server: its address, with or without `/api/v3`."),
      token: secret(token).optional().describe("The bot's token. Give this, or both `app_id` and `private_key`."),
      app_id: count.optional().describe("The App's id."),
      private_key: secret(privateKey).optional().describe("The App's private key, in PEM."),
      ...forgeFields(secret),
    })
    .refine(({ token, app_id, private_key }) => (token ? !app_id && !private_key : app_id && private_key), {
      message: "Give either token, or both app_id and private_key.",
      params: { problem: "It needs exactly one way to sign in to GitHub." },
    });
}
export type GitHubSettings = z.output<ReturnType<typeof githubSettings>>;

function isRsaKey(pem: string): boolean {
  try {
    return createPrivateKey(pem).asymmetricKeyType === "rsa";
  } catch {
    return false;
  }
}

/** Without a `bearer` its calls are anonymous. */
export function connectApi(url: string, headers: Record<string, string>, signal: AbortSignal, bearer?: Bearer): Api {
  const all = { ...headers, ...HEADERS };
  return new Api(url, all, signal, bearer && ((send) => bearer((token) => send({ authorization: `Bearer ${token}` }))));
}

export function getAll<Item>(api: Api, path: string, page: z.ZodType<Item[]>): Promise<ForgeResult<Item[]>> {
  return api.getAll(`${path}${path.includes("?") ? "&" : "?"}per_page=${PAGE_SIZE}`, page, PAGE_SIZE);
}

export function headOf({ head, base }: z.output<typeof sides>): PullHead {
  const fromFork = !head.repo || head.repo.id !== base.repo?.id;
  return { headSha: head.sha, headRef: head.ref, baseRef: base.ref, fromFork };
}
