// GitLab's record of the webhooks that it sent.

import * as z from "zod";
import { type Api, id, timeMs } from "../api.ts";
import type { DeliveryLog, HookOwner } from "../forge.ts";
import { type LogReader, logOfOwnHooks } from "../hook-log.ts";
import { done, mapResult, ok } from "../results.ts";
import { getAll, hookTimeMs, segment } from "./api.ts";

/** This route refuses a larger page. */
const PAGE_SIZE = 20;
const MAX_PAGES = 40;

const hook = z.object({ id, url: z.string() });
const actTime = z.object({ object_attributes: z.object({ updated_at: hookTimeMs }) });
const event = z
  .object({
    id,
    request_headers: z.object({ "Idempotency-Key": z.string().optional() }),
    request_data: z.unknown(),
    response_status: z.coerce.string(),
    created_at: timeMs.optional(),
  })
  .transform((logged) => ({
    id: logged.id,
    key: logged.request_headers["Idempotency-Key"],
    // It reads "internal error" where no answer came.
    status: Number(logged.response_status) || null,
    // Older versions do not date an attempt.
    atMs: logged.created_at ?? actTime.safeParse(logged.request_data).data?.object_attributes.updated_at ?? 0,
  }));

export function deliveryLog(api: Api): DeliveryLog {
  return logOfOwnHooks({
    homeOf: async (owner) => ok(owner.kind === "channel" ? null : hooksPath(owner)),
    hooksAt: (home) => getAll(api, home, hook),
    readerOf: (home, hookId, sinceMs) => readerOf(api, home, hookId, sinceMs),
    resend: (home, handle) => api.send("POST", `${home}/${handle}/resend`, {}, z.unknown()).then(done),
  });
}

function readerOf(api: Api, home: string, hook: string, sinceMs: number): LogReader {
  return {
    hook: `${home}/${hook}`,
    maxPages: MAX_PAGES,
    async readPage(cursor) {
      const page = Number(cursor ?? 1);
      const events = await api.get(`${home}/${hook}/events?per_page=${PAGE_SIZE}&page=${page}`, z.array(event));
      return mapResult(events, (all) => {
        const recent = all.filter(({ atMs }) => atMs >= sinceMs);
        // Without its key a resend could not be matched to its failure, and would be repeated for ever.
        const attempts = recent.flatMap(({ id, key, status, atMs }) =>
          key ? { delivery: key, handle: `${hook}/events/${id}`, status, atMs } : [],
        );
        // An attempt that is dated by its act can be out of order, so one old row does not end the search.
        return { attempts, next: recent.length > 0 && all.length === PAGE_SIZE ? String(page + 1) : null };
      });
    },
  };
}

function hooksPath({ kind, id }: Exclude<HookOwner, { kind: "channel" }>): string {
  return `/${kind === "owner" ? "groups" : "projects"}/${segment(id)}/hooks`;
}
