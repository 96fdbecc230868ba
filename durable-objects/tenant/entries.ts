import { and, asc, between, count, desc, eq, gte, isNull, lt, lte, max, min, ne, type SQL, sql } from "drizzle-orm";
import type { EntryFilter } from "../../shared/api/journal-routes.ts";
import {
  type Entry,
  isOpen,
  mayHaveCost,
  type OpenEntry,
  outcomeOf,
  type Progress,
} from "../../shared/domain/entry.ts";
import type { Backlog } from "../../shared/domain/health.ts";
import { dueAt, type Schedule } from "../../shared/domain/schedule.ts";
import { type Database, given, preparedOnUse } from "../storage.ts";
import { acts, entries } from "./schema.ts";

const MOST_HELD = 256;

const row = { id: entries.id, state: entries.state };
const open = isNull(entries.outcome);
const phase = sql`state ->> '$.progress.phase'`;
const scheduleState = sql`state ->> '$.schedule.state'`;
/** Left to itself, SQLite walks the whole journal whenever a query also has to order by id. */
const openIds = (where: SQL = sql`1`) =>
  sql`(SELECT id FROM entries INDEXED BY open_entries WHERE outcome IS NULL AND ${where})`;

interface Search extends Pick<EntryFilter, "state" | "kind" | "room" | "reason" | "limit"> {
  above: number;
  below: number;
  isNewestFirst: boolean;
  lookedAt: number;
}

function prepare(db: Database) {
  const byId = eq(entries.id, given("id"));
  const inLane = and(open, eq(entries.lane, given("lane")));
  const state = { state: given("state"), dueAtMs: given("dueAtMs") };
  return preparedOnUse({
    get: () => db.select(row).from(entries).where(byId),
    from: () =>
      db
        .select(row)
        .from(entries)
        .where(gte(entries.id, given("id")))
        .orderBy(asc(entries.id))
        .limit(1),
    first: () => db.select(row).from(entries).where(inLane).orderBy(asc(entries.id)).limit(1),
    countInLane: () => db.select({ count: count() }).from(entries).where(inLane),
    insert: () =>
      db
        .insert(entries)
        .values({ ...state, lane: given("lane") })
        .returning({ id: entries.id }),
    // Naming `outcome` would rewrite the indexes, so only settling does.
    update: () => db.update(entries).set(state).where(and(byId, open)),
    settle: () =>
      db
        .update(entries)
        .set({ ...state, outcome: given("outcome") })
        .where(and(byId, open)),
    act: () =>
      db
        .select()
        .from(acts)
        .where(eq(acts.key, given("key"))),
    claimAct: () =>
      db
        .insert(acts)
        .values({ key: given("key"), entry: given("entry"), fingerprint: given("fingerprint") })
        .onConflictDoNothing(),
  });
}

/** The journal's rows. No step can write a settled entry again. */
export class Entries {
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;
  #openCount: number | null = null;
  #running: Set<number> | null = null;
  /** Entries that a step is about to claim or report on. */
  readonly #moving = new Map<number, OpenEntry>();

  constructor(db: Database) {
    this.#db = db;
    this.#sql = prepare(db);
  }

  get(id: number): Entry | null {
    return this.#moving.get(id) ?? read(this.#sql.get.all({ id }))[0] ?? null;
  }

  add(entry: Omit<OpenEntry, "id">): OpenEntry {
    const { id } = this.#sql.insert.get({
      lane: entry.lane,
      state: JSON.stringify(entry),
      dueAtMs: dueAt(entry.schedule),
    });
    if (this.#openCount !== null) this.#openCount++;
    const added = { ...entry, id };
    this.#hold(added);
    return added;
  }

  put(entry: Entry): void {
    this.#hold(entry);
    const values = { id: entry.id, state: JSON.stringify({ ...entry, id: undefined }) };
    if (isOpen(entry)) {
      this.#sql.update.run({ ...values, dueAtMs: dueAt(entry.schedule) });
      return;
    }
    this.#sql.settle.run({ ...values, dueAtMs: null, outcome: outcomeOf(entry) });
    if (this.#openCount !== null) this.#openCount--;
  }

  act(key: string): { entry: number; fingerprint: string } | undefined {
    return this.#sql.act.get({ key });
  }

  claimAct(key: string, entry: number, fingerprint: string): void {
    this.#sql.claimAct.run({ key, entry, fingerprint });
  }

  firstInLane(lane: string): OpenEntry | undefined {
    return this.openCount === 0 ? undefined : read<OpenEntry>(this.#sql.first.all({ lane }))[0];
  }

  inLane(lane: string): OpenEntry[] {
    return this.#open(eq(entries.lane, lane));
  }

  inLanes(prefix: string): OpenEntry[] {
    return this.#open(between(entries.lane, prefix, `${prefix}~`));
  }

  lastInLane(lane: string): OpenEntry | undefined {
    const last = this.#db
      .select(row)
      .from(entries)
      .where(and(open, eq(entries.lane, lane)))
      .orderBy(desc(entries.id))
      .limit(1);
    return read<OpenEntry>(last.all())[0];
  }

  countInLane(lane: string): number {
    return this.openCount === 0 ? 0 : (this.#sql.countInLane.get({ lane })?.count ?? 0);
  }

  countInLanes(prefix: string): number {
    return this.#count(and(open, between(entries.lane, prefix, `${prefix}~`)));
  }

  move(id: number, lane: string): void {
    this.#db.update(entries).set({ lane }).where(eq(entries.id, id)).run();
  }

  /** Only for a settled entry that nothing refers to. */
  renumber(from: number, to: number): void {
    this.#db.update(entries).set({ id: to }).where(eq(entries.id, from)).run();
  }

  openIds(): number[] {
    return this.#db.all<{ id: number }>(sql`SELECT id FROM ${openIds()} ORDER BY id`).map(({ id }) => id);
  }

  /** Counted once and then kept, since every admission asks. */
  get openCount(): number {
    this.#openCount ??= this.#count(open);
    return this.#openCount;
  }

  forget(): void {
    this.#moving.clear();
    this.#running = null;
    this.#openCount = null;
  }

  /** Found once and then kept, since every poll asks and a whole backlog would be read. */
  get runningCount(): number {
    this.#running ??= new Set(this.inPhases(["running"]).map(({ id }) => id));
    return this.#running.size;
  }

  countBusy(): number {
    return this.#count(and(open, sql`(${phase} = 'running' OR ${scheduleState} = 'leased')`));
  }

  countParked(): number {
    return this.#count(sql`outcome = 'needs-operator'`);
  }

  due(nowMs: number): OpenEntry[] {
    return this.#open(lte(entries.dueAtMs, nowMs));
  }

  scheduled(state: Schedule["state"]): OpenEntry[] {
    return this.#open(eq(scheduleState, state));
  }

  waitingIn(wanted: Progress["phase"]): OpenEntry[] {
    return this.#open(sql`${phase} = ${wanted} AND ${scheduleState} = 'waiting'`);
  }

  inPhases(wanted: Progress["phase"][]): OpenEntry[] {
    return this.#open(sql`${phase} IN ${wanted}`);
  }

  /** One for each job that has reserved its place and not given it up. */
  repositoriesOfStartedJobs(): string[] {
    const repository = sql<string>`state ->> '$.repository'`;
    const started = sql`${repository} IS NOT NULL AND state ->> '$.bill.state' = 'reserved'`;
    const found = this.#db
      .select({ repository })
      .from(entries)
      .where(sql`id IN ${openIds(started)}`);
    return found.all().map((row) => row.repository);
  }

  openChannels(): string[] {
    const channel = sql<string>`substr(state ->> '$.room', 1, instr(state ->> '$.room', ':') - 1)`;
    return this.#db
      .selectDistinct({ channel })
      .from(entries)
      .where(open)
      .all()
      .map((found) => found.channel);
  }

  /** The lowest open entry. It is a query and not a column, so it cannot disagree with the entries. */
  cursor(): number | null {
    return this.#db.get<{ id: number | null }>(sql`SELECT min(id) AS id FROM ${openIds()}`).id;
  }

  nextDueAtMs(): number | null {
    return (
      this.#db
        .select({ at: min(entries.dueAtMs) })
        .from(entries)
        .where(open)
        .get()?.at ?? null
    );
  }

  backlog(): Backlog {
    const wakes = this.#db
      .select({ most: max(sql`state ->> '$.schedule.wakes'`) })
      .from(entries)
      .where(open)
      .get();
    return { open: this.openCount, dueAtMs: this.nextDueAtMs(), unansweredWakes: Number(wakes?.most ?? 0) };
  }

  /** Where a search stops looking. Null if it reaches the end of its range. */
  lastLookedAt(search: Search): number | null {
    const last = sql`SELECT id ${candidatesOf(search)} LIMIT 1 OFFSET ${search.lookedAt - 1}`;
    return this.#db.all<{ id: number }>(last)[0]?.id ?? null;
  }

  search(search: Search): Entry[] {
    const { limit, lookedAt, state, kind, room, reason } = search;
    const isWanted = and(
      sql`1`,
      state && state !== "open" ? sql`outcome = ${state}` : undefined,
      kind && sql`state ->> '$.kind' = ${kind}`,
      room === undefined ? undefined : sql`state ->> '$.room' = ${room}`,
      reason === undefined
        ? undefined
        : sql`${reason} IN (state ->> '$.progress.undelivered', state ->> '$.progress.ending.reason', state ->> '$.progress.held.why', state ->> '$.progress.why')`,
    );
    const rows = this.#db.all<{ id: number; state: string }>(
      sql`SELECT id, state FROM (SELECT id, state, outcome ${candidatesOf(search)} LIMIT ${lookedAt}) WHERE ${isWanted} LIMIT ${limit}`,
    );
    return read(rows);
  }

  newest(): Entry | undefined {
    return read(this.#db.select(row).from(entries).orderBy(desc(entries.id)).limit(1).all())[0];
  }

  /** Ids rise with time, so this needs no index. */
  firstAdmittedSince(sinceMs: number): number {
    let [low, high] = [1, (this.newest()?.id ?? 0) + 1];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      const [found] = read(this.#sql.from.all({ id: middle }));
      if (found && found.admittedAtMs < sinceMs) low = found.id + 1;
      else high = middle;
    }
    return low;
  }

  /** An operator resolves a parked entry, or opens it to be sent again. */
  unpark(entry: Entry): void {
    const set = { lane: entry.lane, outcome: outcomeOf(entry), state: JSON.stringify({ ...entry, id: undefined }) };
    this.#db
      .update(entries)
      .set(set)
      .where(and(eq(entries.id, entry.id), eq(entries.outcome, "needs-operator")))
      .run();
    this.#openCount = null;
  }

  /** An operator gives a settled entry's reservation back. Nothing else of it changes. */
  markReleased({ id, bill }: Entry): void {
    const state = sql`json_set(state, '$.bill', json(${JSON.stringify(bill)}), '$.wasReleased', json('true'))`;
    this.#db.update(entries).set({ state }).where(eq(entries.id, id)).run();
  }

  markParkedAsFromBackup(): void {
    const state = sql`json_set(state, '$.fromBackup', json('true'))`;
    this.#db.update(entries).set({ state }).where(sql`outcome = 'needs-operator'`).run();
  }

  /** Drops old entries from before the cursor, and says whether there may be more. */
  compact(settledBeforeMs: number, limit: number): boolean {
    // The newest row always stays, so that SQLite never gives out an id twice.
    const end =
      this.cursor() ??
      this.#db
        .select({ id: max(entries.id) })
        .from(entries)
        .get()?.id ??
      0;
    const oldest = this.#db
      .select(row)
      .from(entries)
      .where(and(lt(entries.id, end), ne(entries.outcome, "needs-operator")))
      .orderBy(asc(entries.id))
      .limit(limit);
    const expired = read(oldest.all()).filter(
      (entry) => !isOpen(entry) && entry.progress.settledAtMs < settledBeforeMs,
    );
    for (const entry of expired) {
      this.#db.delete(entries).where(eq(entries.id, entry.id)).run();
      if (!mayHaveCost(entry)) this.#db.delete(acts).where(eq(acts.key, entry.key)).run();
    }
    return expired.length === limit;
  }

  #hold(entry: Entry): void {
    if (entry.progress.phase === "running") this.#running?.add(entry.id);
    else this.#running?.delete(entry.id);
    const isMoving = isOpen(entry) && (entry.schedule.state === "woken" || entry.schedule.state === "leased");
    if (isMoving && this.#moving.size < MOST_HELD) this.#moving.set(entry.id, entry);
    else this.#moving.delete(entry.id);
  }

  #open(where: SQL): OpenEntry[] {
    return read(
      this.#db
        .select(row)
        .from(entries)
        .where(sql`id IN ${openIds(where)}`)
        .orderBy(asc(entries.id))
        .all(),
    );
  }

  #count(where: SQL | undefined): number {
    return this.#db.select({ count: count() }).from(entries).where(where).get()?.count ?? 0;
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

function read<Found extends Entry = Entry>(rows: { id: number; state: string }[]): Found[] {
  return rows.map(({ id, state }) => ({ ...JSON.parse(state), id }));
}
