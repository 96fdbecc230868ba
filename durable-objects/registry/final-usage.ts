import { and, between, eq, sql } from "drizzle-orm";
import type { Statement } from "../../shared/api/views.ts";
import { dayOf } from "../../shared/domain/billing/budget.ts";
import { type SettledDay, type Span, statementOf } from "../../shared/domain/billing/totals.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { finalUsage, lifecycles } from "./schema.ts";
import type { Store } from "./store.ts";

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
