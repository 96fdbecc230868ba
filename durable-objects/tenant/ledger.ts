import { and, between, eq, gte, lt, sql } from "drizzle-orm";
import { toSnakeCase } from "drizzle-orm/casing";
import { type Bill, type DaySpend, dayOf, firstDayOf } from "../../shared/domain/budget.ts";
import type { Entry } from "../../shared/domain/entry.ts";
import { isSettled, resettle, type SettledDay, type Span } from "../../shared/domain/statement.ts";
import { type Database, given, preparedOnUse } from "../storage.ts";
import { repositoryUsage, speakers, usage } from "./schema.ts";

const TOTALS = [
  "turns",
  "jobs",
  "tokens",
  "microUsd",
  "reservedTokens",
  "reservedMicroUsd",
  "unmeteredTurns",
  "unmeteredTokens",
  "unmeteredMicroUsd",
  "unpricedTokens",
] as const;
type Total = (typeof TOTALS)[number];
type Day = Record<Total | "day", number>;

function eachTotal<Value>(value: (total: Total) => Value): Record<Total, Value> {
  return Object.fromEntries(TOTALS.map((total) => [total, value(total)])) as Record<Total, Value>;
}

function prepare(db: Database) {
  const { day } = usage;
  return preparedOnUse({
    days: () =>
      db
        .select({ day, ...eachTotal((total) => usage[total]) })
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
        .values({ day: given("day"), ...eachTotal(given) })
        .onConflictDoUpdate({
          target: day,
          set: {
            ...eachTotal((total) => sql`${usage[total]} + excluded.${sql.identifier(toSnakeCase(total))}`),
            quarters: sql`coalesce(${given("quarters")}, quarters)`,
          },
        }),
    addSpeaker: () =>
      db
        .insert(speakers)
        .values({ speaker: given("speaker"), day: given("day"), count: given("count") })
        .onConflictDoUpdate({ target: [speakers.speaker, speakers.day], set: { count: sql`count + excluded.count` } }),
  });
}

/** Daily totals, which are always the sum of the entries' bills. */
export class Ledger {
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;
  /** The rows from `since` on, which every turn reads twice. */
  #held: { since: number; days: Day[] } | null = null;
  #lastSettled: SettledDay | null = null;

  constructor(db: Database) {
    this.#db = db;
    this.#sql = prepare(db);
  }

  /** Every day that counts against some budget today. */
  currentDays(today: number, speaker: string | null): (Day & DaySpend)[] {
    const since = earliestCounted(today);
    if (this.#held?.since !== since) this.#held = { since, days: this.#sql.days.all({ since }) };
    const counts = speaker === null ? [] : this.#sql.counts.all({ speaker, since });
    return this.#held.days.map((row) => ({
      ...row,
      speakerCount: counts.find(({ day }) => day === row.day)?.count ?? 0,
    }));
  }

  daysSince(since: number): Day[] {
    return this.#sql.days.all({ since });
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
    const [was, is] = [totalsOf(before), totalsOf(after)];
    const change = eachTotal((total) => is[total] - was[total]);
    // A bill is reserved before it is settled, so the day has its row by then.
    const quarters =
      isSettled(before) || isSettled(after) ? this.#resettle(after.day, billedAtMs, before, after) : null;
    this.#sql.addUsage.run({ day: after.day, ...change, quarters });
    const held = this.#held?.days.find(({ day }) => day === after.day);
    if (held) for (const total of TOTALS) held[total] += change[total];
    else this.#held = null;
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

  #resettle(day: number, billedAtMs: number, before: Bill | null, after: Bill): string {
    const stored = this.#lastSettled?.day === day ? this.#lastSettled : this.#sql.quarters.get({ day });
    this.#lastSettled = { day, quarters: resettle(stored?.quarters ?? "{}", billedAtMs, before, after) };
    return this.#lastSettled.quarters;
  }
}

function earliestCounted(today: number): number {
  return Math.min(firstDayOf("week", today), firstDayOf("month", today));
}

function totalsOf(bill: Bill | null): Record<Total, number> {
  const { turns, jobs, tokens, microUsd } = bill?.spend ?? { turns: 0, jobs: 0, tokens: 0, microUsd: 0 };
  const unmetered = bill?.state === "unmetered" ? 1 : 0;
  return {
    turns,
    jobs,
    tokens,
    microUsd,
    reservedTokens: bill?.state === "reserved" ? tokens : 0,
    reservedMicroUsd: bill?.state === "reserved" ? microUsd : 0,
    unmeteredTurns: unmetered,
    unmeteredTokens: unmetered * tokens,
    unmeteredMicroUsd: unmetered * microUsd,
    unpricedTokens: bill?.priced ? 0 : tokens,
  };
}
