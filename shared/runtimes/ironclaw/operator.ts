import * as z from "zod";
import { type Outbound, retryAfterMs } from "../../platform/http.ts";
import type { Bearer, Listed, Operator } from "../membership.ts";
import { asMember, bodyIf, session, WEBCHAT } from "./client.ts";

const USERS = `${WEBCHAT}/admin/users`;
const MAX_PAGES = 200;

const user = z.object({ user_id: z.string(), created_at: z.string(), display_name: z.string().nullish() });
const minted = z.object({ user, api_token: z.string().regex(/^[!-~]+$/) });
const page = z.object({ users: z.array(user), next_cursor: z.string().nullish() });
const notFound = z.object({ error: z.literal("not_found") });

/** A time that cannot be read is taken as now, which can only make a token seem to last longer than it does. */
const listed = ({ user_id, created_at }: z.output<typeof user>): Listed => ({
  userId: user_id,
  createdAtMs: Date.parse(created_at) || Date.now(),
});

export function connectOperator(
  operator: Bearer,
  signal: AbortSignal,
  throttled: (waitMs?: number) => Error,
): Operator {
  async function call(path: string, request: Omit<Outbound, "signal"> = {}) {
    const answer = await asMember(operator, path, { ...request, signal });
    // Only the limiter answers in plain text, and it comes before the handler.
    if (answer?.status === 429 && answer.json === undefined) throw throttled(retryAfterMs(answer.headers));
    return answer;
  }
  const pathOf = (userId: string) => `${USERS}/${encodeURIComponent(userId)}`;

  async function find(userId: string) {
    const answer = await call(pathOf(userId));
    const found = bodyIf(answer, 200, z.object({ user }));
    return found ? listed(found.user) : bodyIf(answer, 404, notFound) ? "absent" : null;
  }

  return {
    find,
    async isAccepted() {
      const users = await call(`${USERS}?limit=1`);
      if (users?.status === 401 || users?.status === 403) return false;
      const who = bodyIf(users, 200, page) && bodyIf(await call(`${WEBCHAT}/session`), 200, session);
      return who ? { runtimeTenant: who.tenant_id } : null;
    },
    async mint(name) {
      const made = bodyIf(
        await call(USERS, { body: JSON.stringify({ role: "member", display_name: name }) }),
        200,
        minted,
      );
      return made ? { ...listed(made.user), token: made.api_token } : null;
    },
    async named(name) {
      const found: Listed[] = [];
      const query = new URLSearchParams({ limit: "200" });
      for (let count = 0; count < MAX_PAGES; count++) {
        const read = bodyIf(await call(`${USERS}?${query}`), 200, page);
        if (!read) return null;
        found.push(...read.users.filter(({ display_name }) => display_name === name).map(listed));
        if (!read.next_cursor) return found;
        query.set("cursor", read.next_cursor);
      }
      return null;
    },
    // A second deletion may be answered with a 400, so only a look tells.
    remove: async (userId) => (await call(pathOf(userId), { method: "DELETE" }).then(() => find(userId))) === "absent",
  };
}
