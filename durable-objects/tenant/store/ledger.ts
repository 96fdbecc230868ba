import { and, between, eq, gte, lt, sql } from "drizzle-orm";
import { toSnakeCase } from "drizzle-orm/casing";
import { type Bill, type DaySpend, dayOf, firstDayOf } from "../../../shared/domain/billing/budget.ts";
import {
  addToDays,
  changeOf,
  type DayTotals,
  eachStored,
  isSettled,
  resettle,
  type SettledDay,
  type Span,
} from "../../../shared/domain/billing/totals.ts";
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import { repositoryUsage, speakers, usage } from "./schema.ts";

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
 * Daily totals, which are always the sum of the entries' bills. Only settled bills are added up in storage. A reservation
 * is durable in its open entry, so their sum is found once and kept in memory, and a turn writes one row less.
 */
export class Ledger {
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;
  readonly #findReservations: () => Bill[];
  /** The days from `since` on, with their reservations. Every turn reads them twice. */
  #held: { since: number; days: DayTotals[] } | null = null;
  #reserved: DayTotals[] | null = null;
  #lastSettled: SettledDay | null = null;

  constructor(db: Database, findReservations: () => Bill[]) {
    this.#db = db;
    this.#sql = prepare(db);
    this.#findReservations = findReservations;
  }

  /** Every day that counts against some budget today. */
  currentDays(today: number, speaker: string | null): (DayTotals & DaySpend)[] {
    const since = earliestCounted(today);
    if (this.#held?.since !== since) this.#held = { since, days: this.daysSince(since) };
    const counts = speaker === null ? [] : this.#sql.counts.all({ speaker, since });
    return this.#held.days.map((row) => ({
      ...row,
      speakerCount: counts.find(({ day }) => day === row.day)?.count ?? 0,
    }));
  }

  daysSince(since: number): DayTotals[] {
    const settled = this.#sql.days.all({ since }).map((row) => ({ ...row, reservedTokens: 0, reservedMicroUsd: 0 }));
    return this.#reservations()
      .filter(({ day }) => day >= since)
      .reduce(addToDays, settled);
  }

  settledDays(span?: Span): SettledDay[] {
    const inSpan = span && between(usage.day, dayOf(span.fromMs), dayOf(span.untilMs));
    return this.#db.select({ day: usage.day, quarters: usage.quarters }).from(usage).where(inSpan).all();
  }

  daysOfRepository(today: number, repository: string): DaySpend[] {
    const current = and(eq(repositoryUsage.repository, repository), gte(repositoryUsage.day, earliestCounted(today)));
    const rows = this.#db.select().from(repositoryUsage).where(current).all();
    return rows.map((row) => ({ ...row, turns: 0, speakerCount: 0 }));
  }

  replace({ bill: before, speaker, repository, billedAtMs = 0 }: Entry, after: Bill): void {
    const { day } = after;
    const changeAmong = (counts: (bill: Bill | null) => boolean) =>
      changeOf(day, counts(before) ? before : null, counts(after) ? after : null);
    const change = changeOf(day, before, after);
    this.#reserved = addToDays(
      this.#reservations(),
      changeAmong((bill) => bill?.state === "reserved"),
    );
    if (this.#held && day >= this.#held.since) this.#held.days = addToDays(this.#held.days, change);
    if (isSettled(before) || isSettled(after))
      this.#sql.addUsage.run({ ...changeAmong(isSettled), quarters: this.#resettle(day, billedAtMs, before, after) });
    const count = change.turns + change.jobs;
    if (speaker !== null && count !== 0) this.#sql.addSpeaker.run({ speaker, day: after.day, count });
    if (repository === undefined) return;
    const { jobs, tokens, microUsd } = change;
    const set = { jobs: sql`jobs + ${jobs}`, tokens: sql`tokens + ${tokens}`, microUsd: sql`micro_usd + ${microUsd}` };
    this.#db
      .insert(repositoryUsage)
      .values({ repository, day: after.day, jobs, tokens, microUsd })
      .onConflictDoUpdate({ target: [repositoryUsage.repository, repositoryUsage.day], set })
      .run();
  }

  forget(): void {
    this.#held = null;
    this.#reserved = null;
    this.#lastSettled = null;
  }

  forgetOldShares(today: number): void {
    this.#db
      .delete(speakers)
      .where(lt(speakers.day, earliestCounted(today)))
      .run();
    // A job counts against the day on which it reserved, and may wait a day for a runner before it works.
    this.#db
      .delete(repositoryUsage)
      .where(lt(repositoryUsage.day, earliestCounted(today - 2)))
      .run();
  }

  #reservations(): DayTotals[] {
    this.#reserved ??= this.#findReservations()
      .map((bill) => changeOf(bill.day, null, bill))
      .reduce(addToDays, []);
    return this.#reserved;
  }

  #resettle(day: number, billedAtMs: number, before: Bill | null, after: Bill): string {
    const stored = this.#lastSettled?.day === day ? this.#lastSettled : this.#sql.quarters.get({ day });
    this.#lastSettled = { day, quarters: resettle(stored?.quarters ?? "{}", billedAtMs, before, after) };
    return this.#lastSettled.quarters;
  }
}

function earliestCounted(today: number): number {
  return Math.min(firstDayOf("week", today), firstDayOf("month", today));
}
