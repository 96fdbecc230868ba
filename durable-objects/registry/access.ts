// The tokens that an operator has made, and the admin API's audit log.

import { and, desc, eq, lt, lte } from "drizzle-orm";
import type { ListedToken, NewToken } from "../../shared/api/access-routes.ts";
import { mapPage, type Page } from "../../shared/api/route.ts";
import type { AuditView } from "../../shared/api/views.ts";
import type { Caller } from "../../shared/domain/tenancy/access.ts";
import type { ServerToken } from "../../shared/domain/tenancy/ask-tokens.ts";
import { HOUR_MS } from "../../shared/domain/util/limits.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { apiTokens, audit } from "./schema.ts";
import type { Store } from "./store.ts";

/** Named with its number, since several tokens may share a name. */
function tokenWith({ db }: Store, hash: string) {
  const found = db.select().from(apiTokens).where(eq(apiTokens.hash, hash)).get();
  if (!found || (found.expiresAtMs !== null && found.expiresAtMs <= Date.now())) return null;
  return { ...found, name: `${found.name}#${found.id}` };
}

export function callerWith(store: Store, hash: string): Caller | null {
  const found = tokenWith(store, hash);
  return found && { name: found.name, scope: found.scope, tenant: found.tenant };
}

export function serverToken(store: Store, hash: string): ServerToken | null {
  const found = tokenWith(store, hash);
  if (found?.scope !== "ask" || found.tenant === null) return null;
  const { id, name, tenant, budget, expiresAtMs } = found;
  return { id, name, tenant, budget, expiresAtMs };
}

/** The tenant must exist: a token must not lie in wait for whoever takes the name. */
export function addToken(
  store: Store,
  hash: string,
  { expires_in_hours, ...wanted }: NewToken,
): ListedToken | "no-tenant" | "no-chat" | "no-price" {
  const tenant = wanted.tenant === null ? null : store.tenant(wanted.tenant);
  if (tenant === undefined) return "no-tenant";
  if (tenant && wanted.scope === "ask") {
    const { chat } = store.plan(tenant);
    if (!chat) return "no-chat";
    if (wanted.budget?.usd !== undefined && !chat.price) return "no-price";
  }
  const createdAtMs = Date.now();
  const expiresAtMs = expires_in_hours && createdAtMs + expires_in_hours * HOUR_MS;
  store.db.delete(apiTokens).where(lte(apiTokens.expiresAtMs, createdAtMs)).run();
  const row = { ...wanted, hash, createdAtMs, expiresAtMs };
  return viewOfToken(store.db.insert(apiTokens).values(row).returning().get());
}

export function revokeToken({ db }: Store, id: number): boolean {
  return db.delete(apiTokens).where(eq(apiTokens.id, id)).returning().all().length > 0;
}

export function pageOfTokens(store: Store, after: number, limit: number): Page<ListedToken> {
  return mapPage(store.page(apiTokens, after, limit), viewOfToken);
}

export function enterAudit({ db }: Pick<Store, "db">, change: Omit<AuditView, "id" | "at">): number {
  const row = { ...change, atMs: Date.now() };
  return db.insert(audit).values(row).returning({ id: audit.id }).get().id;
}

export function closeAudit({ db }: Store, id: number, status: number): void {
  db.update(audit).set({ status }).where(eq(audit.id, id)).run();
}

export function pageOfAudit({ db }: Store, before: number, limit: number, tenant?: string): Page<AuditView> {
  const where = and(
    before > 0 ? lt(audit.id, before) : undefined,
    tenant === undefined ? undefined : eq(audit.tenant, tenant),
  );
  const rows = db.select().from(audit).where(where).orderBy(desc(audit.id)).limit(limit).all();
  return {
    items: rows.map(({ atMs, ...change }) => ({ ...change, at: isoTime(atMs) })),
    next: rows[limit - 1]?.id ?? null,
  };
}

function viewOfToken({
  id,
  name,
  scope,
  tenant,
  createdAtMs,
  expiresAtMs,
  budget,
}: typeof apiTokens.$inferSelect): ListedToken {
  return {
    id,
    name,
    scope,
    tenant,
    budget,
    created_at: isoTime(createdAtMs),
    expires_at: isoTime(expiresAtMs),
  };
}
