// Reaching GitLab: the channel's settings, the client, its paths, and the shapes that webhooks and replies share.

import * as z from "zod";
import { signingSecret } from "../../channels/http/signing.ts";
import { baseUrl, type Secret, storedName, token } from "../../config/fields.ts";
import type { Actor, Topic } from "../../domain/forge/event.ts";
import { Api, id, timeMs } from "../api.ts";
import { type ForgeResult, forgeFields, type Repository } from "../forge.ts";

const PAGE_SIZE = 100;

/** A webhook has no flag for a bot. These are the names that GitLab gives to tokens' users and to its own. */
const BOT_NAME =
  /^(?:(?:project|group)_\d+_bot|service_account_|(?:ghost|(?:gitlab-)?(?:support|alert|automation|security)-bot|gitlabduo)\d*$)/i;

const isSigningToken = (secret: string) => secret.startsWith("whsec_");

const webhookSecret = token.refine(
  (secret) => !isSigningToken(secret) || signingSecret.safeParse(secret).success,
  "A signing token is whsec_ followed by at least 16 bytes in base64. Copy the whole of it from GitLab.",
);

export const actor = z
  .object({ id, username: z.string(), bot: z.boolean().optional() })
  .transform(({ id, username, bot }): Actor => ({ id, login: username, isBot: bot || BOT_NAME.test(username) }));

/** Webhooks write some times as `2020-10-06 15:27:18 UTC`, or with the server's offset. */
export const hookTimeMs = z
  .string()
  .overwrite((time) => time.replace(/^(\S+) (\S+) (?:UTC|([+-]\d\d)(\d\d))$/, asIso))
  .pipe(timeMs);

/** The source project is null once a fork has been deleted. */
export const projects = z.object({ source_project_id: z.int().nullable(), target_project_id: z.int() });

export function gitlabSettings(secret: Secret) {
  return z
    .strictObject({
      kind: z.literal("gitlab").describe("GitLab. See docs/guides/gitlab.md."),
      api_url: baseUrl.default("https://gitlab.com").describe("The server's address, with or without `/api/v4`."),
      token: secret(token).describe("The bot's token."),
      ...forgeFields(secret),
      webhook_secret: secret(webhookSecret).describe("The webhook's signing token, or its secret token."),
      proof: z
        .enum(["signature", "token"])
        .optional()
        .describe(
          'How a webhook is checked. Default: `"signature"` if `webhook_secret` starts with `whsec_`, otherwise `"token"`.',
        ),
      hook_token: secret(token)
        .optional()
        .describe(
          "A Maintainer's token, or for a group an Owner's, used only to have missed webhooks sent again. With it, `token` can stay a Developer's.",
        ),
    })
    .refine(
      ({ proof, webhook_secret }) =>
        proof !== "signature" || isSigningToken(webhook_secret) || storedName(webhook_secret),
      {
        path: ["proof"],
        error: "A signature needs the hook's signing token, which starts with whsec_, as webhook_secret.",
      },
    );
}
export type GitlabSettings = z.output<ReturnType<typeof gitlabSettings>>;

/** The settings alone decide. A sender who could choose would choose the weaker. */
export function proofOf({ proof, webhook_secret }: GitlabSettings): "signature" | "token" {
  return proof ?? (isSigningToken(webhook_secret) ? "signature" : "token");
}

export function serverUrl({ api_url }: GitlabSettings): string {
  return api_url.replace(/\/api\/v4$/, "");
}

export function connectApi(settings: GitlabSettings, token: string, signal: AbortSignal): Api {
  return new Api(`${serverUrl(settings)}/api/v4`, { ...settings.headers, "private-token": token }, signal);
}

/** GitLab takes a whole path, slashes and all, as one segment. */
export function segment(name: string): string {
  return encodeURIComponent(name.toWellFormed());
}

export function projectPath({ id }: Pick<Repository, "id">): string {
  return `/projects/${segment(id)}`;
}

export function mergeRequestPath(repo: Repository, number: number): string {
  return `${projectPath(repo)}/merge_requests/${number}`;
}

export function notesPath(repo: Repository, { number, isPull }: Topic): string {
  return `${isPull ? mergeRequestPath(repo, number) : `${projectPath(repo)}/issues/${number}`}/notes`;
}

export function getAll<Item>(api: Api, path: string, item: z.ZodType<Item>, query = {}): Promise<ForgeResult<Item[]>> {
  const search = new URLSearchParams({ ...query, per_page: String(PAGE_SIZE) });
  return api.getAll(`${path}?${search}`, z.array(item), PAGE_SIZE);
}

function asIso(_whole: string, date: string, clock: string, hours = "+00", minutes = "00"): string {
  return `${date}T${clock}${hours}:${minutes}`;
}

export function isFromFork({ source_project_id, target_project_id }: z.output<typeof projects>): boolean {
  return source_project_id !== target_project_id;
}
