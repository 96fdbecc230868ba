import { and, asc, count, desc, eq, gte, lt, ne, type SQL, sql } from "drizzle-orm";
import type { EntryFilter } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { type Entry, isOpen, keysOf, mayHaveCost } from "../../../shared/domain/entry/entry.ts";
import { type Database, given } from "../../storage.ts";
import { openIds, type ReadRows, row } from "./entries.ts";
import { acts, entries } from "./schema.ts";

const ENTRIES_A_PAGE = 500;

interface Search extends Pick<EntryFilter, "state" | "kind" | "reason" | "limit"> {
  speaker?: string;
  above: number;
  below: number;
  isNewestFirst: boolean;
  lookedAt: number;
  /** The first and the last day that a bill may be of. */
  billedOn?: { from: number; to: number };
}

/** The journal from end to end, as an operator searches it and the watchdog trims it. No step comes here. */
export class History {
  readonly #db: Database;
  readonly #read: ReadRows;

  constructor(db: Database, read: ReadRows) {
    this.#db = db;
    this.#read = read;
  }

  /** The lowest open entry. It is a query and not a column, so it cannot disagree with the entries. */
  cursor(): number | null {
    return this.#db.get<{ id: number | null }>(sql`SELECT min(id) AS id FROM ${openIds()}`).id;
  }

  countParked(): number {
    return this.#db.select({ count: count() }).from(entries).where(sql`outcome = 'needs-operator'`).get()?.count ?? 0;
  }

  parkedIn(lane: string): Entry[] {
    const parked = sql`SELECT id, state FROM entries INDEXED BY parked_entries WHERE outcome = 'needs-operator' AND lane = ${lane}`;
    return this.#read(this.#db.all<{ id: number; state: string }>(parked));
  }

  /** Where a search stops looking. Null if it reaches the end of its range. */
  lastLookedAt(search: Search): number | null {
    const last = sql`SELECT id ${candidatesOf(search)} LIMIT 1 OFFSET ${search.lookedAt - 1}`;
    return this.#db.all<{ id: number }>(last)[0]?.id ?? null;
  }

  search(search: Search): Entry[] {
    const { limit, lookedAt, state, kind, reason, billedOn, speaker } = search;
    const isWanted = and(
      sql`1`,
      state && state !== "open" ? sql`outcome = ${state}` : undefined,
      billedOn && sql`state ->> '$.bill.day' BETWEEN ${billedOn.from} AND ${billedOn.to}`,
      kind && sql`state ->> '$.kind' = ${kind}`,
      speaker === undefined ? undefined : sql`state ->> '$.speaker' = ${speaker}`,
      reason === undefined
        ? undefined
        : sql`${reason} IN (state ->> '$.progress.undelivered', state ->> '$.progress.ending.reason', state ->> '$.progress.held.why', state ->> '$.progress.why')`,
    );
    const rows = this.#db.all<{ id: number; state: string }>(
      sql`SELECT id, state FROM (SELECT id, state, outcome ${candidatesOf(search)} LIMIT ${lookedAt}) WHERE ${isWanted} LIMIT ${limit}`,
    );
    return this.#read(rows);
  }

  /** A page of all the entries that were admitted since a time, oldest first. */
  admittedSince(sinceMs: number, after: number): Page<Entry> {
    const range = { above: Math.max(after, this.firstAdmittedSince(sinceMs) - 1), below: Number.MAX_SAFE_INTEGER };
    const search = { ...range, isNewestFirst: false, limit: ENTRIES_A_PAGE, lookedAt: ENTRIES_A_PAGE };
    return { items: this.search(search), next: this.lastLookedAt(search) };
  }

  newest(): Entry | undefined {
    return this.#read(this.#db.select(row).from(entries).orderBy(desc(entries.id)).limit(1).all())[0];
  }

  /** Ids rise with time, so this needs no index. */
  firstAdmittedSince(sinceMs: number): number {
    const from = this.#db
      .select(row)
      .from(entries)
      .where(gte(entries.id, given("id")))
      .orderBy(asc(entries.id))
      .limit(1)
      .prepare();
    let [low, high] = [1, (this.newest()?.id ?? 0) + 1];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      const [found] = this.#read(from.all({ id: middle }));
      if (found && found.admittedAtMs < sinceMs) low = found.id + 1;
      else high = middle;
    }
    return low;
  }

  /** Drops old entries from before the cursor, and says whether there may be more. */
  compact(settledBeforeMs: number, limit: number): boolean {
    // The newest row always stays, so that SQLite never gives out an id twice.
    const end = this.cursor() ?? this.newest()?.id ?? 0;
    const oldest = this.#db
      .select(row)
      .from(entries)
      .where(and(lt(entries.id, end), ne(entries.outcome, "needs-operator")))
      .orderBy(asc(entries.id))
      .limit(limit);
    const expired = this.#read(oldest.all()).filter(
      (entry) => !isOpen(entry) && entry.progress.settledAtMs < settledBeforeMs,
    );
    for (const entry of expired) {
      this.#db.delete(entries).where(eq(entries.id, entry.id)).run();
      for (const key of mayHaveCost(entry) ? [] : keysOf(entry))
        this.#db
          .delete(acts)
          .where(and(eq(acts.key, key), eq(acts.entry, entry.id)))
          .run();
    }
    return expired.length === limit;
  }
}

function candidatesOf({ above, below, isNewestFirst, state }: Search): SQL {
  const among =
    state === "open"
      ? sql`INDEXED BY open_entries WHERE outcome IS NULL AND`
      : state === "needs-operator"
        ? sql`INDEXED BY parked_entries WHERE outcome = 'needs-operator' AND`
        : sql`WHERE`;
  return sql`FROM entries ${among} id > ${above} AND id < ${below} ORDER BY id ${sql.raw(isNewestFirst ? "DESC" : "ASC")}`;
}
