import type { HttpReply, Outbound } from "../../platform/http.ts";
import { Api, basicAuthorization, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import type { AzureSettings } from "./settings.ts";

const SIGN_IN_PAGE = 203;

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
      answer?.status === SIGN_IN_PAGE && answer.json === undefined
        ? { kind: "refused", cause: "credential" }
        : read(answer),
    );
  }
}

export function headersOf({ headers, token }: AzureSettings): Record<string, string> {
  // Without the last, a dead token may be redirected to the sign-in page, which reads like a wrong address.
  return { ...headers, authorization: basicAuthorization("", token), "x-tfs-fedauthredirect": "Suppress" };
}

/** Microsoft's hosted service keeps identities on a host of their own. */
export function identityUrl(apiUrl: string): string {
  return apiUrl
    .replace(/^https:\/\/dev\.azure\.com\//i, "https://vssps.dev.azure.com/")
    .replace(/^https:\/\/([\w-]+)\.visualstudio\.com(\/.*)?$/i, "https://$1.vssps.visualstudio.com");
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
