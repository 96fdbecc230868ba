import type * as z from "zod";
import { Api } from "../api.ts";
import type { ForgeResult } from "../forge.ts";
import { mapResult } from "../wire.ts";

export const PAGE_SIZE = 100;

const HEADERS = {
  accept: "application/vnd.github+json",
  "user-agent": "tollgate",
  "x-github-api-version": "2022-11-28",
};

export type Bearer = () => Promise<ForgeResult<string>>;

/** Without a `bearer` its calls are anonymous. */
export function connectApi(url: string, headers: Record<string, string>, signal: AbortSignal, bearer?: Bearer): Api {
  const authorize =
    bearer && (async () => mapResult(await bearer(), (token) => ({ authorization: `Bearer ${token}` })));
  return new Api(url, { ...headers, ...HEADERS }, signal, authorize);
}

export function getAll<Item>(api: Api, path: string, page: z.ZodType<Item[]>): Promise<ForgeResult<Item[]>> {
  return api.getAll(`${path}${path.includes("?") ? "&" : "?"}per_page=${PAGE_SIZE}`, page, PAGE_SIZE);
}
