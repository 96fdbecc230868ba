// Member tokens that are no longer used, kept until they are known to be dead. `tollgate ledger` lists them.

import { asc, eq, gt } from "drizzle-orm";
import { mapPage, type Page } from "../../shared/api/route.ts";
import { mayStillWork, probed, type RetiredToken, waived } from "../../shared/domain/tenancy/lifecycle.ts";
import type { Observation } from "../../shared/domain/tenancy/member.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import type { ProvisioningProgress } from "../../shared/protocol/provisioning.ts";
import { retiredTokenCopies, retiredTokens } from "./schema.ts";
import type { Store } from "./store.ts";

type Numbered = RetiredToken & { id: number };

const placeOf = (id: number) => `residual ${id}`;

/** An expiry is a fact about the token and a waiver was a decision, so a second record changes neither. */
export function addRetiredToken(
  { db, vault }: Store,
  { retired, token }: ProvisioningProgress["retiredTokens"][number],
): void {
  const { url, runtimeTenant, userId } = retired.member;
  const member = digest(url, runtimeTenant, userId);
  const { id } =
    db.select().from(retiredTokens).where(eq(retiredTokens.member, member)).get() ??
    db.insert(retiredTokens).values({ member, tenant: retired.tenant, state: retired }).returning().get();
  if (token !== null)
    db.insert(retiredTokenCopies)
      .values({ id, ciphertext: vault.encrypt(placeOf(id), token) })
      .onConflictDoNothing()
      .run();
}

export function recordProbe(store: Store, id: number, observation: Observation): void {
  amend(store, id, (retired) => probed(retired, observation, Date.now()));
}

export function recordDeletion(store: Store, id: number): void {
  amend(store, id, (retired) => ({ ...retired, deletedAtMs: Date.now() }));
}

export function waive(store: Store, id: number, reason: string): Numbered | null {
  return amend(store, id, (retired) => waived(retired, reason, Date.now()));
}

/** Null if there is no such entry, or `change` refuses. An entry is never deleted, but its token is once it is dead. */
function amend({ db }: Store, id: number, change: (retired: RetiredToken) => RetiredToken | null): Numbered | null {
  const held = db.select().from(retiredTokens).where(eq(retiredTokens.id, id)).get();
  const state = held && change(held.state);
  if (!state) return null;
  if (state !== held.state) db.update(retiredTokens).set({ state }).where(eq(retiredTokens.id, id)).run();
  if (!mayStillWork(state, Date.now())) db.delete(retiredTokenCopies).where(eq(retiredTokenCopies.id, id)).run();
  return { ...state, id };
}

export function pageOfRetiredTokens(store: Store, after: number, limit: number, tenant?: string): Page<Numbered> {
  const where = tenant === undefined ? undefined : eq(retiredTokens.tenant, tenant);
  return mapPage(store.page(retiredTokens, after, limit, where), ({ id, state }) => ({ ...state, id }));
}

export function pageToProbe({ db, vault }: Store, after: number, limit: number): Page<Numbered & { token: string }> {
  const rows = db
    .select({ id: retiredTokens.id, state: retiredTokens.state, ciphertext: retiredTokenCopies.ciphertext })
    .from(retiredTokenCopies)
    .innerJoin(retiredTokens, eq(retiredTokens.id, retiredTokenCopies.id))
    .where(gt(retiredTokenCopies.id, after))
    .orderBy(asc(retiredTokenCopies.id))
    .limit(limit)
    .all();
  const items = rows.map(({ id, state, ciphertext }) => ({
    ...state,
    id,
    token: vault.decrypt<string>(placeOf(id), ciphertext),
  }));
  return { items, next: rows[limit - 1]?.id ?? null };
}

export function destroyExpiredTokens(store: Store): void {
  for (const { id } of store.db.select({ id: retiredTokenCopies.id }).from(retiredTokenCopies).all())
    amend(store, id, (same) => same);
}
