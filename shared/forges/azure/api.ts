// Reaching Azure DevOps: the channel's settings, the client, its paths, and the shapes that webhooks and replies
// share.

import * as z from "zod";
import { baseUrl, type Secret, token } from "../../config/fields.ts";
import type { Actor } from "../../domain/forge/event.ts";
import type { HttpReply, Outbound } from "../../platform/http.ts";
import { Api, basicAuthorization, escaped, list, text } from "../api.ts";
import { type ForgeResult, forgeFields, headerName, type Repository } from "../forge.ts";
import { refused } from "../results.ts";

const SIGN_IN_PAGE = 203;

export const HEADS = "refs/heads/";

export const guid = z.guid().toLowerCase();

export const identified = z.object({ id: guid });

export const identityRef = z.object({ id: guid, displayName: text, uniqueName: text, descriptor: text });

export function azureSettings(secret: Secret) {
  return z.strictObject({
    kind: z.literal("azure").describe("Azure DevOps. See docs/guides/azure.md."),
    api_url: baseUrl
      .refine(
        (url) => !/^https:\/\/dev\.azure\.com(\/[^/]+\/.+)?$/i.test(url),
        "Name the organisation and no project, as in https://dev.azure.com/acme.",
      )
      .describe("The organisation's address, such as `https://dev.azure.com/acme`, or a server's with its collection."),
    token: secret(token).describe("The bot's personal access token."),
    ...forgeFields(secret),
    webhook_header: headerName
      .optional()
      .describe("The header that carries `webhook_secret`. Without it, the secret is the Basic password."),
    check_access_level: z
      .boolean()
      .optional()
      .describe(
        "Set it to `false` if the token may not read access levels, and deny Stakeholders the right to contribute instead.",
      ),
  });
}
export type AzureSettings = z.output<ReturnType<typeof azureSettings>>;

/** Every call names a version. A route that is still in preview names its own. */
export class AzureApi extends Api {
  override call<Value>(
    method: Outbound["method"],
    path: string,
    body: object | undefined,
    read: (answer: HttpReply | null) => ForgeResult<Value>,
  ): Promise<ForgeResult<Value>> {
    const versioned = /[?&]api-version=/.test(path) ? path : `${path}${path.includes("?") ? "&" : "?"}api-version=7.1`;
    return super.call(method, versioned, body, (answer) =>
      answer?.status === SIGN_IN_PAGE && answer.json === undefined ? refused("credential") : read(answer),
    );
  }
}

export function headersOf({ headers, token }: AzureSettings): Record<string, string> {
  // Without the last, a dead token may be redirected to the sign-in page, which reads like a wrong address.
  return { ...headers, authorization: basicAuthorization("", token), "x-tfs-fedauthredirect": "Suppress" };
}

export const identityUrl = (apiUrl: string) => serviceUrl(apiUrl, "vssps");
export const entitlementUrl = (apiUrl: string) => serviceUrl(apiUrl, "vsaex");

/** Microsoft's hosted service keeps identities and access levels on hosts of their own. */
function serviceUrl(apiUrl: string, service: string): string {
  return apiUrl
    .replace(/^https:\/\/dev\.azure\.com\//i, `https://${service}.dev.azure.com/`)
    .replace(/^https:\/\/([\w-]+)\.visualstudio\.com(\/.*)?$/i, `https://$1.${service}.visualstudio.com`);
}

export function query(parameters: Record<string, string>): string {
  return `?${new URLSearchParams(parameters)}`;
}

export function projectPath({ ownerId }: Repository): string {
  return `/${escaped(ownerId)}/_apis`;
}

export function repoPath(repo: Repository): string {
  return `${projectPath(repo)}/git/repositories/${escaped(repo.id)}`;
}

export function pullPath(repo: Repository, number: number): string {
  return `${repoPath(repo)}/pullRequests/${number}`;
}

/** Where git and a browser find the repository. */
export function webUrl(apiUrl: string, { name }: Repository): string {
  return `${apiUrl}/${escaped(name).replace("/", "/_git/")}`;
}

export function values<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.object({ value: list(item) }).transform(({ value }) => value);
}

/** A subject descriptor starts with its kind. These are build services, service principals and groups. */
export function isMachine(descriptor: string): boolean {
  return /^(svc|s2s|aadsp|vssgp|aadgp)\./.test(descriptor);
}

export function actorOf({ id, uniqueName, descriptor }: z.output<typeof identityRef>): Actor {
  return { id, login: uniqueName, isBot: isMachine(descriptor) };
}

export function branchOf(ref: string): string {
  return ref.startsWith(HEADS) ? ref.slice(HEADS.length) : ref;
}
