// Reaching Forgejo or Gitea: the channel's settings, the client, and the shapes that webhooks and replies share.

import * as z from "zod";
import { baseUrl, type Secret, token } from "../../config/fields.ts";
import { Api } from "../api.ts";
import { type ForgeResult, forgeFields } from "../forge.ts";

const side = z.object({ ref: z.string(), sha: z.string(), repo_id: z.int() });

export const sides = z.object({ head: side, base: side });

export function forgejoSettings(secret: Secret) {
  return z.strictObject({
    kind: z.literal("forgejo").describe("Forgejo or Gitea. See docs/guides/forgejo.md."),
    api_url: baseUrl.describe("The server's address, with or without `/api/v1`."),
    token: secret(token).describe("The bot's token."),
    ...forgeFields(secret),
    gate_token: secret(token)
      .optional()
      .describe("A repository admin's token, used only to ask who may write. With it, `token` need not be an admin's."),
  });
}
export type ForgejoSettings = z.output<ReturnType<typeof forgejoSettings>>;

export function serverUrl(apiUrl: string): string {
  return apiUrl.replace(/\/api\/v1$/, "");
}

export function connectApi(
  { api_url, headers }: ForgejoSettings,
  token: string,
  signal: AbortSignal,
  root = "/api/v1",
): Api {
  return new Api(serverUrl(api_url) + root, { ...headers, authorization: `token ${token}` }, signal);
}

/** Reads on to an empty page, since a server may make its pages smaller than we ask. */
export function getAll<Item>(api: Api, path: string, page: z.ZodType<Item[]>): Promise<ForgeResult<Item[]>> {
  return api.getAll(`${path}${path.includes("?") ? "&" : "?"}limit=50`, page, 1);
}

/** An AGit pull request, which any reader can open, claims the base repository but has no branch there. */
export function isFromFork({ head, base }: z.output<typeof sides>): boolean {
  return head.repo_id !== base.repo_id || head.ref.startsWith("refs/");
}
