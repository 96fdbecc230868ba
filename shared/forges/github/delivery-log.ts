// GitHub's record of the webhooks that it sent.

import * as z from "zod";
import type { HttpReply } from "../../platform/http.ts";
import { type Api, escaped, forgeResultOf, id, list, text, timeMs } from "../api.ts";
import type { DeliveryLog, ForgeResult, HookOwner } from "../forge.ts";
import { type LogPage, type LogReader, leadsTo, logOfOwnHooks, readLogs } from "../hook-log.ts";
import { repoPath, repository } from "../hub.ts";
import { done, mapResult, ok } from "../results.ts";
import { getAll, PAGE_SIZE } from "./api.ts";

const MAX_PAGES = 20;

const config = z.object({ url: text });
const hooks = list(z.object({ id, config }).transform(({ id, config }) => ({ id, ...config })));
const account = z.object({ login: z.string(), type: z.string() });
const rows = list(z.object({ id: z.string(), guid: z.string(), status_code: z.int(), delivered_at: timeMs }));

/** The one hook of an App. `app` speaks with its JWT. */
export function appHookLog(app: Api): DeliveryLog {
  return {
    isChannelWide: true,
    async attempts(_owner, hookPath, sinceMs) {
      const hook = await app.get("/app/hook/config", config);
      if (hook.kind !== "ok") return hook;
      return leadsTo(hook.value.url, hookPath) ? readLogs([readerOf(app, "/app", "hook", sinceMs)], sinceMs) : ok([]);
    },
    hookUrls: async () => mapResult(await app.get("/app/hook/config", config), ({ url }) => (url ? [url] : [])),
    resend: (_owner, handle) => resend(app, "/app", handle),
  };
}

/** The hooks that repositories and organisations have of their own. */
export function ownHooksLog(api: Api): DeliveryLog {
  return logOfOwnHooks({
    homeOf: (owner) => homeOf(api, owner),
    hooksAt: (home) => getAll(api, `${home}/hooks`, hooks),
    readerOf: (home, hookId, sinceMs) => readerOf(api, home, `hooks/${hookId}`, sinceMs),
    resend: (home, handle) => resend(api, home, handle),
  });
}

/** Null for what cannot have hooks, such as a person. */
async function homeOf(api: Api, owner: HookOwner): Promise<ForgeResult<string | null>> {
  if (owner.kind === "channel") return ok(null);
  if (owner.kind === "repository")
    return mapResult(await api.get(`/repositories/${escaped(owner.id)}`, repository), repoPath);
  return mapResult(await api.get(`/user/${escaped(owner.id)}`, account), ({ login, type }) =>
    type === "Organization" ? `/orgs/${escaped(login)}` : null,
  );
}

function readerOf(api: Api, home: string, hook: string, sinceMs: number): LogReader {
  return {
    hook: `${home}/${hook}`,
    maxPages: MAX_PAGES,
    readPage(cursor) {
      const query = new URLSearchParams({ per_page: String(PAGE_SIZE), ...(cursor && { cursor }) });
      return api.call("GET", `${home}/${hook}/deliveries?${query}`, undefined, (answer) =>
        pageOf(answer, hook, sinceMs),
      );
    },
  };
}

/** Only the cursor is taken from the next page's link, since a credential goes to no address that an answer names. */
function pageOf(answer: HttpReply | null, hook: string, sinceMs: number): ForgeResult<LogPage> {
  const link = /<([^>]*)>; *rel="next"/.exec(answer?.headers.get("link") ?? "")?.[1];
  const cursor = URL.parse(link ?? "")?.searchParams.get("cursor") || null;
  const exact = answer?.json ? { ...answer, json: JSON.parse(answer.text, idsAsText) } : answer;
  return mapResult(forgeResultOf(exact, rows), (all) => {
    const attempts = all
      .filter(({ delivered_at }) => delivered_at >= sinceMs)
      .map(({ id, guid, status_code, delivered_at: atMs }) => ({
        delivery: guid,
        handle: `${hook}/deliveries/${id}`,
        status: status_code || null,
        atMs,
      }));
    return { attempts, next: attempts.length < all.length ? null : cursor };
  });
}

/** An attempt's id is too large for a number. */
function idsAsText(key: string, value: unknown, context?: { source?: string }): unknown {
  return key === "id" && typeof value === "number" ? context?.source : value;
}

async function resend(api: Api, home: string, handle: string): Promise<ForgeResult<null>> {
  return done(await api.send("POST", `${home}/${escaped(handle)}/attempts`, {}, z.unknown()));
}
