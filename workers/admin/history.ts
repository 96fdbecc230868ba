// The admin routes that search a tenant's history, and erase a speaker.

import type { ExchangeView, HISTORY_ROUTES } from "../../shared/api/history-routes.ts";
import { tenantObject } from "../objects.ts";
import { type Handlers, notActivated } from "./serving.ts";

/** The tenant's turns go on between two calls. A page has several, since each page is a row of the audit log. */
const CALLS_A_PAGE = 16;

export const historyHandlers: Handlers<typeof HISTORY_ROUTES> = {
  async searchHistory({ tenant, after, body }, { env }) {
    const items: ExchangeView[] = [];
    for (let calls = 1, from = after; ; calls++) {
      const search = { ...body, limit: body.limit - items.length };
      const part = await tenantObject(env, tenant).searchHistory(search, from);
      if (!part) return notActivated();
      items.push(...part.items);
      if (part.next === null || items.length === body.limit || calls === CALLS_A_PAGE) return { ...part, items };
      from = part.next;
    }
  },
  forgetSpeaker: async ({ tenant, after, body }, { env }) =>
    (await tenantObject(env, tenant).forgetSpeaker(body.speaker, after)) ?? notActivated(),
};
