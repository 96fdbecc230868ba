import { and, asc, eq, gt } from "drizzle-orm";
import type { Page } from "../../shared/api/route.ts";
import { mayStillWork, type Residual } from "../../shared/domain/tenancy/retired-tokens.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import { residuals, residualTokens } from "./schema.ts";
import type { Store } from "./store.ts";

export type Numbered = Residual & { id: number };

const placeOf = (id: number) => `residual ${id}`;

/** An expiry is a fact about the token and a waiver was a decision, so a second record changes neither. */
export function enterResidual(store: Store, residual: Residual, token: string | null): void {
  const { db, vault } = store;
  const { url, runtimeTenant, userId } = residual.member;
  const member = digest(url, runtimeTenant, userId);
  const { id } =
    db.select().from(residuals).where(eq(residuals.member, member)).get() ??
    db.insert(residuals).values({ member, tenant: residual.tenant, state: residual }).returning().get();
  if (token !== null)
    db.insert(residualTokens)
      .values({ id, sealed: vault.encrypt(placeOf(id), token) })
      .onConflictDoNothing()
      .run();
}

/** Null if there is no such entry, or `change` refuses. An entry is never deleted, but its token is once it is dead. */
export function amendResidual(
  { db }: Store,
  id: number,
  change: (residual: Residual) => Residual | null,
): Numbered | null {
  const held = db.select().from(residuals).where(eq(residuals.id, id)).get();
  const state = held && change(held.state);
  if (!state) return null;
  if (state !== held.state) db.update(residuals).set({ state }).where(eq(residuals.id, id)).run();
  if (!mayStillWork(state, Date.now())) db.delete(residualTokens).where(eq(residualTokens.id, id)).run();
  return { ...state, id };
}

export function pageOfResiduals({ db }: Store, after: number, limit: number, tenant?: string): Page<Numbered> {
  const where = and(gt(residuals.id, after), tenant === undefined ? undefined : eq(residuals.tenant, tenant));
  const rows = db.select().from(residuals).where(where).orderBy(asc(residuals.id)).limit(limit).all();
  return { items: rows.map(({ id, state }) => ({ ...state, id })), next: rows[limit - 1]?.id ?? null };
}

export function pageToProbe({ db, vault }: Store, after: number, limit: number): Page<Numbered & { token: string }> {
  const rows = db
    .select({ id: residuals.id, state: residuals.state, sealed: residualTokens.sealed })
    .from(residualTokens)
    .innerJoin(residuals, eq(residuals.id, residualTokens.id))
    .where(gt(residualTokens.id, after))
    .orderBy(asc(residualTokens.id))
    .limit(limit)
    .all();
  const items = rows.map(({ id, state, sealed }) => ({
    ...state,
    id,
    token: vault.decrypt<string>(placeOf(id), sealed),
  }));
  return { items, next: rows[limit - 1]?.id ?? null };
}

export function destroyExpiredTokens(store: Store): void {
  for (const { id } of store.db.select({ id: residualTokens.id }).from(residualTokens).all())
    amendResidual(store, id, (same) => same);
}
