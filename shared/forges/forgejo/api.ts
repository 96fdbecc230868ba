import type * as z from "zod";
import { Api } from "../api.ts";
import type { ForgeResult } from "../forge.ts";
import type { ForgejoSettings } from "./settings.ts";

export function serverUrl(apiUrl: string): string {
  return apiUrl.replace(/\/api\/v1$/, "");
}

export function connectApi({ api_url, headers }: ForgejoSettings, token: string, signal: AbortSignal): Api {
  return new Api(`${serverUrl(api_url)}/api/v1`, { ...headers, authorization: `token ${token}` }, signal);
}

/** Reads on to an empty page, since a server may make its pages smaller than we ask. */
export function getAll<Item>(api: Api, path: string, page: z.ZodType<Item[]>): Promise<ForgeResult<Item[]>> {
  return api.getAll(`${path}${path.includes("?") ? "&" : "?"}limit=50`, page, 1);
}
