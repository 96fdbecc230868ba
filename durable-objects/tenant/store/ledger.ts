import { and, between, eq, gte, lt, sql } from "drizzle-orm";
import { toSnakeCase } from "drizzle-orm/casing";
import type { Bill } from "../../../shared/domain/billing/bill.ts";
import { type DaySpend, dayOf, firstDayOf } from "../../../shared/domain/billing/budget.ts";
import {
  addToDays,
  changeOf,
  type DayTotals,
  eachStored,
  isSettled,
  resettle,
  type SettledDay,
  type Span,
  totalsByDay,
} from "../../../shared/domain/billing/totals.ts";
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import { shareOf } from "../../../shared/domain/tenancy/ask-tokens.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import type { Cache, Caches } from "./caches.ts";
import { shares, speakers, usage } from "./schema.ts";

type Charges = Pick<DayTotals, "priceMicroUsd" | "drawnMicroUsd" | "heldMicroUsd">;

const NO_CHARGES: Charges = { priceMicroUsd: 0, drawnMicroUsd: 0, heldMicroUsd: 0 };

function addCharges(sum: Charges, more: Charges): Charges {
  return {
    priceMicroUsd: sum.priceMicroUsd + more.priceMicroUsd,
    drawnMicroUsd: sum.drawnMicroUsd + more.drawnMicroUsd,
    heldMicroUsd: sum.heldMicroUsd + more.heldMicroUsd,
  };
}

function prepare(db: Database) {
  const { day } = usage;
  return preparedOnUse({
    days: () =>
      db
        .select({ day, ...eachStored((total) => usage[total]) })
        .from(usage)
        .where(gte(day, given("since"))),
    quarters: () =>
      db
        .select({ quarters: usage.quarters })
        .from(usage)
        .where(eq(day, given("day"))),
    counts: () =>
      db
        .select({ day: speakers.day, count: speakers.count })
        .from(speakers)
        .where(and(eq(speakers.speaker, given("speaker")), gte(speakers.day, given("since")))),
    addUsage: () =>
      db
        .insert(usage)
        .values({ day: given("day"), ...eachStored(given), quarters: given("quarters") })
        .onConflictDoUpdate({
          target: day,
          set: {
            ...eachStored((total) => sql`${usage[total]} + excluded.${sql.identifier(toSnakeCase(total))}`),
            quarters: sql`excluded.quarters`,
          },
        }),
    addSpeaker: () =>
      db
        .insert(speakers)
        .values({ speaker: given("speaker"), day: given("day"), count: given("count") })
        .onConflictDoUpdate({ target: [speakers.speaker, speakers.day], set: { count: sql`count + excluded.count` } }),
  });
}

/**
 * Daily totals, which are always the sum of the entries' bills. Only settled bills are added up in storage. An open bill
 * is durable in its entry, so their sum is found once and kept in memory, and a turn writes one row less.
 */
export class Ledger {
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;
  /** The days from `since` on, with their open bills. Every turn reads them twice. */
  readonly #current: Cache<{ since: number; days: DayTotals[] } | null>;
  readonly #open: Cache<DayTotals[]>;
  readonly #lastSettled: Cache<SettledDay | null>;
  readonly #charges: Cache<Charges>;

  constructor(db: Database, caches: Caches, findOpenBills: () => Bill[]) {
    this.#db = db;
    this.#sql = prepare(db);
    this.#current = caches.add(() => null);
    this.#open = caches.add(() => totalsByDay(findOpenBills()));
    this.#lastSettled = caches.add(() => null);
    this.#charges = caches.add(() => this.daysSince(0).reduce(addCharges, NO_CHARGES));
  }

  /** Of all the bills that there have ever been, the open ones included. */
  get charges(): Charges {
    return this.#charges.get();
  }

  /** Every day that counts against some budget today. */
  currentDays(today: number, speaker: string | null): (DayTotals & DaySpend)[] {
    const since = earliestCounted(today);
    const held = this.#current.get();
    const days = held?.since === since ? held.days : this.daysSince(since);
    this.#current.set({ since, days });
    const counts = speaker === null ? [] : this.#sql.counts.all({ speaker, since });
    return days.map((row) => ({
      ...row,
      speakerCount: counts.find(({ day }) => day === row.day)?.count ?? 0,
    }));
  }

  daysSince(since: number): DayTotals[] {
    const settled = this.#sql.days.all({ since }).map((row) => ({ ...changeOf(row.day, null, null), ...row }));
    return this.#open
      .get()
      .filter(({ day }) => day >= since)
      .reduce(addToDays, settled);
  }

  settledDays(span?: Span): SettledDay[] {
    const inSpan = span && between(usage.day, dayOf(span.fromMs), dayOf(span.untilMs));
    return this.#db.select({ day: usage.day, quarters: usage.quarters }).from(usage).where(inSpan).all();
  }

  /** A repository's part of the totals, or a token's. `openBills` are its own, whose calls in flight are not stored apart. */
  daysOfShare(today: number, share: string, openBills: Bill[]): DaySpend[] {
    const current = and(eq(shares.share, share), gte(shares.day, earliestCounted(today)));
    const rows = this.#db.select().from(shares).where(current).all();
    const open = totalsByDay(openBills);
    return rows.map(({ count, ...row }) => ({
      ...open.find(({ day }) => day === row.day),
      ...row,
      turns: count,
      jobs: count,
      speakerCount: 0,
    }));
  }

  replace(entry: Entry, after: Bill): void {
    const { bill: before, speaker, billedAtMs = 0 } = entry;
    const { day } = after;
    const changeAmong = (counts: (bill: Bill | null) => boolean) =>
      changeOf(day, counts(before) ? before : null, counts(after) ? after : null);
    const change = changeOf(day, before, after);
    this.#open.set(
      addToDays(
        this.#open.get(),
        changeAmong((bill) => bill?.state === "reserved"),
      ),
    );
    this.#charges.update((sum) => addCharges(sum, change));
    this.#current.update((held) =>
      held && day >= held.since ? { ...held, days: addToDays(held.days, change) } : held,
    );
    if (isSettled(before) || isSettled(after))
      this.#sql.addUsage.run({ ...changeAmong(isSettled), quarters: this.#resettle(day, billedAtMs, before, after) });
    const count = change.turns + change.jobs;
    if (speaker !== null && count !== 0) this.#sql.addSpeaker.run({ speaker, day: after.day, count });
    const share = entry.workflow === "job" ? entry.repository : shareOf(entry.terms);
    if (!share) return;
    const { tokens, microUsd } = change;
    const set = {
      count: sql`count + ${count}`,
      tokens: sql`tokens + ${tokens}`,
      microUsd: sql`micro_usd + ${microUsd}`,
    };
    this.#db
      .insert(shares)
      .values({ share, day: after.day, count, tokens, microUsd })
      .onConflictDoUpdate({ target: [shares.share, shares.day], set })
      .run();
  }

  forgetOldShares(today: number): void {
    this.#db
      .delete(speakers)
      .where(lt(speakers.day, earliestCounted(today)))
      .run();
    // A job counts against the day on which it reserved, and may wait a day for a runner before it works.
    this.#db
      .delete(shares)
      .where(lt(shares.day, earliestCounted(today - 2)))
      .run();
  }

  #resettle(day: number, billedAtMs: number, before: Bill | null, after: Bill): string {
    const last = this.#lastSettled.get();
    const stored = last?.day === day ? last : this.#sql.quarters.get({ day });
    const quarters = resettle(stored?.quarters ?? "{}", billedAtMs, before, after);
    this.#lastSettled.set({ day, quarters });
    return quarters;
  }
}

function earliestCounted(today: number): number {
  return Math.min(firstDayOf("week", today), firstDayOf("month", today));
}
