import * as z from "zod";
import type { Topic } from "../../domain/forge/event.ts";
import { Api } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import type { GitlabSettings } from "./settings.ts";

const PAGE_SIZE = 100;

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
