// Commits each tenant's provisioning progress, so that of two runs at once only one counts, and keeps what a tenant
// had spent once it has gone.

import { and, between, eq, sql } from "drizzle-orm";
import type { Statement } from "../../shared/api/views.ts";
import { memberRuntimeOf, type TenantConfig } from "../../shared/config/tenant-config.ts";
import { dayOf } from "../../shared/domain/billing/budget.ts";
import { type SettledDay, type Span, statementOf } from "../../shared/domain/billing/totals.ts";
import { isRemoved, type Lifecycle, UNPROVISIONED } from "../../shared/domain/tenancy/lifecycle.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import type { ProvisioningProgress, ProvisioningState } from "../../shared/protocol/provisioning.ts";
import { addRetiredToken } from "./retired-tokens.ts";
import { release } from "./routes.ts";
import { apiTokens, finalUsage, invitations, lifecycles, rooms, tenants } from "./schema.ts";
import type { Store, TenantRow } from "./store.ts";

export type FinishedRun = ProvisioningProgress & { version: number; verifiedIdentity: string | null };

export function provisioningStateOf(store: Store, row: TenantRow): ProvisioningState {
  const configured = store.plan(row).chat?.runtime.credential ?? null;
  return {
    config: store.config(row),
    configured,
    awaitsActivation: row.awaitsActivation,
    ...store.storedLifecycle(row.name),
  };
}

/** A name has a history whether or not a tenant holds it now. */
export function standingOf(store: Store, name: string) {
  const row = store.tenant(name);
  return {
    lifecycle: store.storedLifecycle(name).lifecycle,
    exists: !!row,
    suspension: row?.suspension ?? null,
    runtimeUrl: (row && memberRuntimeOf(store.plan(row))?.url) ?? null,
  };
}

/**
 * Saves what a run has reached, and gives the new revision. Null, and nothing saved, if another run has saved since it
 * began. A member that was minted must be kept whatever has been applied meanwhile, so the plan's version is not looked at.
 */
export function saveProgress(
  store: Store,
  { name, revision, lifecycle, members, retiredTokens }: ProvisioningProgress,
): number | null {
  const held = store.storedLifecycle(name);
  if (held.revision !== revision) return null;
  // Giving a member up counts, so that no run that began earlier can go on to keep it.
  const isNews =
    retiredTokens.length > 0 || JSON.stringify([held.lifecycle, held.members]) !== JSON.stringify([lifecycle, members]);
  if (!isNews) return revision;
  store.putLifecycle(name, { revision: revision + 1, lifecycle, members });
  for (const each of retiredTokens) addRetiredToken(store, each);
  if (forTenant(held.lifecycle) !== forTenant(lifecycle)) store.touch(name);
  if (isRemoved(lifecycle)) remove(store, name);
  return revision + 1;
}

/** Gives the configuration that must now be pushed, if any. "stale" if the plan or the journal has moved on. */
export function concludeRun(store: Store, run: FinishedRun): TenantConfig | "stale" | null {
  const { name, version, verifiedIdentity } = run;
  const before = store.tenant(name);
  if (before?.version !== version || saveProgress(store, run) === null) return "stale";
  if (before.awaitsActivation || before.verifiedIdentity !== verifiedIdentity)
    store.db.update(tenants).set({ awaitsActivation: false, verifiedIdentity }).where(eq(tenants.name, name)).run();
  if (before.verifiedIdentity !== verifiedIdentity) store.touch(name);
  const after = store.tenant(name);
  return after && after.heldVersion < after.version ? store.config(after) : null;
}

/** Each Tenant object holds its version. If that is the newest, the rooms that it gave up may go to their next tenants. */
export function recordPushes(store: Store, pushed: Pick<TenantConfig, "name" | "version">[]): void {
  for (const { name, version } of pushed) {
    if (store.tenant(name)?.version !== version) continue;
    store.db.update(tenants).set({ heldVersion: version }).where(eq(tenants.name, name)).run();
    release(store, name);
  }
}

export function suspend(store: Store, name: string, suspension: TenantRow["suspension"]): TenantConfig | null {
  store.suspend(name, suspension);
  return store.configOf(name);
}

/** Lets `apply` bring a name back that was deprovisioned. Its history stays. */
export function reopen(store: Store, name: string): boolean {
  const { revision, lifecycle, members } = store.storedLifecycle(name);
  if (!isRemoved(lifecycle)) return false;
  store.putLifecycle(name, {
    revision: revision + 1,
    members,
    lifecycle: { ...UNPROVISIONED, history: lifecycle.history },
  });
  return true;
}

/** The part of a journal that a Tenant object is told. */
function forTenant({ activation, isDelayed, departed }: Lifecycle): string {
  return JSON.stringify([activation, isDelayed, departed > 0]);
}

function remove(store: Store, name: string): void {
  const { db } = store;
  store.keepLastVersion(name);
  db.update(rooms).set({ tenant: null, joined: false }).where(eq(rooms.tenant, name)).run();
  db.update(rooms).set({ releasing: null }).where(eq(rooms.releasing, name)).run();
  db.delete(apiTokens).where(eq(apiTokens.tenant, name)).run();
  db.delete(invitations).where(eq(invitations.tenant, name)).run();
  db.delete(tenants).where(eq(tenants.name, name)).run();
}

/** So that a tenant which leaves in the middle of a month can still be invoiced for it. */
export function keepFinalUsage({ db }: Store, tenant: string, incarnation: number, days: SettledDay[]): void {
  const leftAtMs = Date.now();
  for (const day of days)
    db.insert(finalUsage)
      .values({ tenant, incarnation, leftAtMs, ...day })
      .onConflictDoNothing()
      .run();
}

/** `span` is null for a page of statements that is not the last. */
export function finalStatements(store: Store, listed: string[], span: Span | null) {
  return { handedOver: handedOver(store, listed), statements: span ? statementsIn(store, span) : [] };
}

/** Those of these tenants that are still listed, though their usage has been handed over. */
function handedOver({ db }: Store, listed: string[]): string[] {
  const current = and(eq(finalUsage.tenant, lifecycles.tenant), eq(finalUsage.incarnation, lifecycles.lastVersion));
  const isListed = sql`${lifecycles.tenant} IN (SELECT value FROM json_each(${JSON.stringify(listed)}))`;
  const found = db
    .selectDistinct({ tenant: lifecycles.tenant })
    .from(lifecycles)
    .innerJoin(finalUsage, current)
    .where(isListed)
    .all();
  return found.map(({ tenant }) => tenant);
}

/** One for each that spent in the span. A name that was used again may be another customer's, so it is never merged. */
function statementsIn({ db }: Store, span: Span): Statement[] {
  const inSpan = between(finalUsage.day, dayOf(span.fromMs), dayOf(span.untilMs));
  const rows = db.select().from(finalUsage).where(inSpan).all();
  return [...Map.groupBy(rows, ({ tenant, incarnation }) => `${tenant} ${incarnation}`).values()].flatMap((days) => {
    const [first, figures] = [days[0], statementOf(days, span)];
    if (!first || !Object.values(figures).some(Boolean)) return [];
    return [{ tenant: first.tenant, ...figures, deprovisioned_at: isoTime(first.leftAtMs) }];
  });
}
