import { and, between, eq, gte, lt, ne, sql } from "drizzle-orm";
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

/** What a day's row holds as JSON. */
type DayDetail = SettledDay & { speakerCounts: string };

const SPEAKERS_IN_A_DAY = 32;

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
    detail: () =>
      db
        .select({ day, quarters: usage.quarters, speakerCounts: usage.speakerCounts })
        .from(usage)
        .where(eq(day, given("day"))),
    counts: () =>
      db
        .select({ day: speakers.day, count: speakers.count })
        .from(speakers)
        .where(and(eq(speakers.speaker, given("speaker")), gte(speakers.day, given("since"))))
        .unionAll(
          db
            .select({ day, count: sql<number>`ifnull(speaker_counts ->> ${given("path")}, 0)` })
            .from(usage)
            .where(gte(day, given("since"))),
        ),
    addUsage: () =>
      db
        .insert(usage)
        .values({
          day: given("day"),
          ...eachStored(given),
          quarters: given("quarters"),
          speakerCounts: given("speakerCounts"),
        })
        .onConflictDoUpdate({
          target: day,
          set: {
            ...eachStored((total) => sql`${usage[total]} + excluded.${sql.identifier(toSnakeCase(total))}`),
            quarters: sql`excluded.quarters`,
            speakerCounts: sql`excluded.speaker_counts`,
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
  /** The open bills' turns and jobs, by `speakerDay`. */
  readonly #openCounts: Cache<Map<string, number>>;
  readonly #lastSettled: Cache<DayDetail | null>;
  readonly #charges: Cache<Charges>;

  constructor(db: Database, caches: Caches, withOpenBills: () => Entry[]) {
    this.#db = db;
    this.#sql = prepare(db);
    this.#current = caches.add(() => null);
    this.#open = caches.add(() => totalsByDay(withOpenBills().flatMap(({ bill }) => bill ?? [])));
    this.#openCounts = caches.add(() => {
      const counts = new Map<string, number>();
      for (const { speaker, bill } of withOpenBills())
        if (bill) addCount(counts, speaker, bill.day, countOf(bill.spend));
      return counts;
    });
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
    if (speaker === null) return days.map((row) => ({ ...row, speakerCount: 0 }));
    const counts = this.#sql.counts.all({ speaker, since, path: `$.${JSON.stringify(speaker)}` });
    const countOn = (wanted: number) =>
      counts.reduce(
        (sum, { day, count }) => sum + (day === wanted ? count : 0),
        this.#openCounts.get().get(speakerDay(speaker, wanted)) ?? 0,
      );
    return days.map((row) => ({ ...row, speakerCount: countOn(row.day) }));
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
    const { bill: before, speaker } = entry;
    const { day } = after;
    const changeAmong = (counts: (bill: Bill | null) => boolean) =>
      changeOf(day, counts(before) ? before : null, counts(after) ? after : null);
    const change = changeOf(day, before, after);
    const ofOpen = changeAmong((bill) => bill?.state === "reserved");
    this.#open.set(addToDays(this.#open.get(), ofOpen));
    addCount(this.#openCounts.get(), speaker, day, countOf(ofOpen));
    this.#charges.update((sum) => addCharges(sum, change));
    this.#current.update((held) =>
      held && day >= held.since ? { ...held, days: addToDays(held.days, change) } : held,
    );
    if (isSettled(before) || isSettled(after)) this.#settle(entry, after, changeAmong(isSettled));
    const count = countOf(change);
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
    this.#db
      .update(usage)
      .set({ speakerCounts: "{}" })
      .where(and(lt(usage.day, earliestCounted(today)), ne(usage.speakerCounts, "{}")))
      .run();
    this.#lastSettled.drop();
    // A job counts against the day on which it reserved, and may wait a day for a runner before it works.
    this.#db
      .delete(shares)
      .where(lt(shares.day, earliestCounted(today - 2)))
      .run();
  }

  #settle({ bill: before, speaker, billedAtMs = 0 }: Entry, after: Bill, change: DayTotals): void {
    const { day } = change;
    const last = this.#lastSettled.get();
    const stored = last?.day === day ? last : this.#sql.detail.get({ day });
    const counts: Record<string, number> = JSON.parse(stored?.speakerCounts ?? "{}");
    const count = countOf(change);
    if (speaker !== null && count !== 0) {
      const hasRoom = Object.hasOwn(counts, speaker) || Object.keys(counts).length < SPEAKERS_IN_A_DAY;
      if (hasRoom) counts[speaker] = (counts[speaker] ?? 0) + count;
      else this.#sql.addSpeaker.run({ speaker, day, count });
    }
    const quarters = resettle(stored?.quarters ?? "{}", billedAtMs, before, after);
    const detail = { day, quarters, speakerCounts: JSON.stringify(counts) };
    this.#sql.addUsage.run({ ...change, ...detail });
    this.#lastSettled.set(detail);
  }
}

const countOf = ({ turns, jobs }: Pick<DayTotals, "turns" | "jobs">) => turns + jobs;
const speakerDay = (speaker: string, day: number) => `${day} ${speaker}`;

function addCount(counts: Map<string, number>, speaker: string | null, day: number, more: number): void {
  if (speaker === null) return;
  const key = speakerDay(speaker, day);
  const count = (counts.get(key) ?? 0) + more;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

function earliestCounted(today: number): number {
  return Math.min(firstDayOf("week", today), firstDayOf("month", today));
}
