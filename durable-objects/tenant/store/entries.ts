// The journal's rows: writing entries, and finding the open ones.

import { and, asc, between, count, eq, isNotNull, isNull, lte, max, min, type SQL, sql } from "drizzle-orm";
import type { Bill } from "../../../shared/domain/billing/bill.ts";
import {
  dueAt,
  type Entry,
  isIn,
  isOpen,
  type JobEntry,
  type LeaseState,
  type OpenEntry,
  outcomeOf,
  type Progress,
} from "../../../shared/domain/entry/entry.ts";
import type { Backlog } from "../../../shared/domain/operations/alerts.ts";
import { shareOf } from "../../../shared/domain/tenancy/ask-tokens.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import type { Cache, Caches } from "./caches.ts";
import type { PayloadStore } from "./payloads.ts";
import { entries } from "./schema.ts";

export const row = { id: entries.id, state: entries.state };
const open = isNull(entries.outcome);

/** Left to itself, SQLite walks the whole journal whenever a query also has to order by id. */
export const openIds = (where: SQL = sql`1`) =>
  sql`(SELECT id FROM entries INDEXED BY open_entries WHERE outcome IS NULL AND ${where})`;

export type ReadRows = (rows: { id: number; state: string }[]) => Entry[];

type New<Of> = Of extends OpenEntry ? Omit<Of, "id"> : never;

const MOST_MOVING = 256;

const phase = sql`state ->> '$.progress.phase'`;
const scheduleState = sql`state ->> '$.schedule.state'`;
const speakerOf = sql`state ->> '$.speaker'`;
const hasOpenBill = sql`state ->> '$.bill.state' = 'reserved'`;

const stateOf = (entry: Entry) => JSON.stringify({ ...entry, id: undefined });

function prepare(db: Database) {
  const byId = eq(entries.id, given("id"));
  const inLane = and(open, eq(entries.lane, given("lane")));
  const state = { state: given("state"), dueAtMs: given("dueAtMs") };
  const settled = { ...state, outcome: given("outcome") };
  const payload = given("payload");
  const payloadIfChanged = sql`iif(${given("keepsPayload")}, payload, ${payload})`;
  return preparedOnUse({
    get: () => db.select(row).from(entries).where(byId),
    first: () => db.select(row).from(entries).where(inLane).orderBy(asc(entries.id)).limit(1),
    countInLane: () => db.select({ count: count() }).from(entries).where(inLane),
    lastId: () => db.select({ id: max(entries.id) }).from(entries),
    insert: () => db.insert(entries).values({ ...settled, id: given("id"), lane: given("lane"), payload }),
    // Naming `outcome` would rewrite the indexes, so only settling does.
    update: () =>
      db
        .update(entries)
        .set({ ...state, payload: payloadIfChanged })
        .where(and(byId, open)),
    // Naming `id` has SQLite place the row afresh. Otherwise the room that its payload took would stay empty for good.
    settle: () =>
      db
        .update(entries)
        .set({ ...settled, id: sql`id`, payload: payloadIfChanged })
        .where(and(byId, open)),
    setPayload: () => db.update(entries).set({ payload }).where(byId),
  });
}

/**
 * No step can write a settled entry again. Cloudflare bills each row that is written, so changes wait in memory until
 * the transaction ends or a query needs them, and an entry and its payload are then written as one.
 */
export class Entries {
  readonly runningTurns: Pick<Cache<ReadonlyMap<number, true>>, "get">;
  readonly turnsAwaitingBudget: Pick<Cache<ReadonlyMap<number, true>>, "get">;
  /** Those that have taken a place and not given it up. */
  readonly startedJobs: Pick<Cache<ReadonlyMap<number, JobEntry>>, "get">;
  /** The open bills that count against a token's budget. */
  readonly tokenBills: Pick<Cache<ReadonlyMap<number, { share: string; bill: Bill }>>, "get">;
  /** Each with its repository. */
  readonly jobsAwaitingAPlace: Pick<Cache<ReadonlyMap<number, string>>, "get">;
  /** Whose each open entry is. */
  readonly speakers: Pick<Cache<ReadonlyMap<number, string>>, "get">;
  /** Each with its lane, oldest first. */
  readonly #goingAhead: Cache<Map<number, string>>;
  /** As it stands, without what is unwritten. */
  readonly #stored: { db: Database; sql: ReturnType<typeof prepare> };
  readonly #unwritten: Cache<Map<number, { entry: Entry; isNew: boolean }>>;
  readonly #payloads: PayloadStore;
  readonly #read: ReadRows;
  readonly #openCount: Cache<number>;
  /** Entries that a step is about to claim or report on. */
  readonly #moving: Cache<Map<number, OpenEntry>>;
  readonly #indexes: ((entry: Entry) => void)[] = [];

  constructor(db: Database, read: ReadRows, payloads: PayloadStore, caches: Caches) {
    this.#stored = { db, sql: prepare(db) };
    this.#unwritten = caches.add(() => new Map());
    this.#payloads = payloads;
    this.#read = read;
    this.#openCount = caches.add(() => this.#count(open));
    this.#moving = caches.add(() => new Map());
    this.runningTurns = this.#index(caches, eq(phase, "running"), (entry) => isIn(entry, "running") || undefined);
    this.turnsAwaitingBudget = this.#index(caches, sql`state ->> '$.progress.blockedSinceMs'`, (entry) =>
      isIn(entry, "queued") && entry.progress.blockedSinceMs && entry.schedule.state === "waiting" ? true : undefined,
    );
    this.speakers = this.#index(caches, isNotNull(speakerOf), ({ speaker }) => speaker ?? undefined);
    this.#goingAhead = this.#index(caches, sql`state ->> '$.goesAhead'`, ({ goesAhead, lane }) => goesAhead && lane);
    this.startedJobs = this.#index(caches, hasOpenBill, (entry) =>
      entry.workflow === "job" && entry.bill?.state === "reserved" ? entry : undefined,
    );
    this.tokenBills = this.#index(caches, hasOpenBill, ({ terms, bill }) => {
      const share = shareOf(terms);
      return share && bill?.state === "reserved" ? { share, bill } : undefined;
    });
    this.jobsAwaitingAPlace = this.#index(caches, eq(phase, "held"), (entry) =>
      isIn(entry, "held") && entry.progress.why === "busy" && entry.schedule.state === "waiting"
        ? entry.repository
        : undefined,
    );
  }

  get(id: number): Entry | null {
    return this.#moving.get().get(id) ?? this.#read(this.#sql.get.all({ id }))[0] ?? null;
  }

  add(entry: New<OpenEntry>): OpenEntry {
    const added = { ...entry, id: (this.#sql.lastId.get()?.id ?? 0) + 1 };
    this.#unwritten.get().set(added.id, { entry: added, isNew: true });
    this.#openCount.update((count) => count + 1);
    this.#remember(added);
    return added;
  }

  put(entry: Entry): void {
    const unwritten = this.#unwritten.get();
    const before = unwritten.get(entry.id);
    if (before && !isOpen(before.entry)) return;
    unwritten.set(entry.id, { entry, isNew: before?.isNew ?? false });
    this.#remember(entry);
    if (!isOpen(entry)) this.#openCount.update((count) => count - 1);
  }

  /** Writes every change to an entry or a payload. A transaction must end with it. */
  flush(): void {
    this.#writeEntries();
    for (const id of this.#payloads.unwritten())
      this.#stored.sql.setPayload.run({ id, payload: this.#payloads.write(id, false) });
  }

  /** For a query that must see every entry as it is now. */
  get db(): Database {
    this.#writeEntries();
    return this.#stored.db;
  }

  firstInLane(lane: string): OpenEntry | undefined {
    return this.openCount === 0 ? undefined : this.#read(this.#sql.first.all({ lane })).find(isOpen);
  }

  inLane(lane: string, most?: number): OpenEntry[] {
    return this.#open(eq(entries.lane, lane), most);
  }

  inLanes(prefix: string): OpenEntry[] {
    return this.#open(between(entries.lane, prefix, `${prefix}~`));
  }

  firstAheadInLane(lane: string): OpenEntry | undefined {
    const [id] = [...this.#goingAhead.get()].find(([, its]) => its === lane) ?? [];
    const entry = id === undefined ? null : this.get(id);
    return isOpen(entry) ? entry : undefined;
  }

  ofSpeaker(speaker: string): OpenEntry[] {
    return this.#open(eq(speakerOf, speaker));
  }

  countOfSpeaker(speaker: string): number {
    let count = 0;
    for (const each of this.speakers.get().values()) if (each === speaker) count++;
    return count;
  }

  countInLane(lane: string): number {
    return this.openCount === 0 ? 0 : (this.#sql.countInLane.get({ lane })?.count ?? 0);
  }

  countInLanes(prefix: string): number {
    return this.#count(and(open, between(entries.lane, prefix, `${prefix}~`)));
  }

  move(id: number, lane: string): void {
    this.db.update(entries).set({ lane }).where(eq(entries.id, id)).run();
  }

  /** Only for a settled entry that nothing refers to. */
  renumber(from: number, to: number): void {
    this.db.update(entries).set({ id: to }).where(eq(entries.id, from)).run();
  }

  /** Each is read only when its turn comes, since ending one entry wakes the next of its lane. */
  *eachOpen(): Generator<OpenEntry> {
    for (const { id } of this.db.all<{ id: number }>(sql`SELECT id FROM ${openIds()} ORDER BY id`)) {
      const entry = this.get(id);
      if (isOpen(entry)) yield entry;
    }
  }

  /** Counted once and then kept, since every admission asks. */
  get openCount(): number {
    return this.#openCount.get();
  }

  due(nowMs: number): OpenEntry[] {
    return this.#open(lte(entries.dueAtMs, nowMs));
  }

  scheduled(state: LeaseState["state"]): OpenEntry[] {
    return this.#open(eq(scheduleState, state));
  }

  waitingIn<Wanted extends Progress["phase"]>(wanted: Wanted) {
    return this.#open(sql`${phase} = ${wanted} AND ${scheduleState} = 'waiting'`).filter((entry) =>
      isIn(entry, wanted),
    );
  }

  inPhases(wanted: Progress["phase"][]): OpenEntry[] {
    return this.#open(sql`${phase} IN ${wanted}`);
  }

  withOpenBills(): OpenEntry[] {
    return this.openCount === 0 ? [] : this.#openAmong(hasOpenBill).filter(({ bill }) => bill?.state === "reserved");
  }

  openChannels(): string[] {
    const channel = sql<string>`substr(state ->> '$.room', 1, instr(state ->> '$.room', ':') - 1)`;
    return this.db
      .selectDistinct({ channel })
      .from(entries)
      .where(open)
      .all()
      .map((found) => found.channel);
  }

  nextDueAtMs(): number | null {
    return (
      this.db
        .select({ at: min(entries.dueAtMs) })
        .from(entries)
        .where(open)
        .get()?.at ?? null
    );
  }

  backlog(): Backlog {
    const wakes = this.db
      .select({ most: max(sql`state ->> '$.schedule.wakes'`) })
      .from(entries)
      .where(open)
      .get();
    return { open: this.openCount, dueAtMs: this.nextDueAtMs(), unansweredWakes: Number(wakes?.most ?? 0) };
  }

  /** Rewrites an entry that has settled: an operator resolves it or opens it again, or its bill changes. */
  amend(entry: Entry): void {
    const set = { lane: entry.lane, outcome: outcomeOf(entry), state: stateOf(entry) };
    this.db.update(entries).set(set).where(eq(entries.id, entry.id)).run();
    this.#openCount.drop();
  }

  /** For a change that leaves an entry open or settled, as it was. */
  update(entry: Entry): void {
    if (isOpen(entry)) this.put(entry);
    else this.amend(entry);
  }

  markParkedAsFromBackup(): void {
    const state = sql`json_set(state, '$.fromBackup', json('true'))`;
    this.db.update(entries).set({ state }).where(sql`outcome = 'needs-operator'`).run();
  }

  /**
   * What `pick` takes from each open entry, found by one scan and then kept up in memory. A scan for each question would
   * be quadratic in a backlog, and an index in SQL would be paid for by every write.
   */
  #index<Value>(caches: Caches, among: SQL, pick: (entry: OpenEntry) => Value | undefined) {
    const note = (index: Map<number, Value>, entry: Entry) => {
      const value = isOpen(entry) ? pick(entry) : undefined;
      if (value === undefined) index.delete(entry.id);
      else index.set(entry.id, value);
      return index;
    };
    const cache = caches.add(() => this.#openAmong(among).reduce(note, new Map<number, Value>()));
    this.#indexes.push((entry) => cache.update((index) => note(index, entry)));
    return cache;
  }

  #remember(entry: Entry): void {
    for (const note of this.#indexes) note(entry);
    const moving = this.#moving.get();
    const isMoving = isOpen(entry) && (entry.schedule.state === "woken" || entry.schedule.state === "leased");
    if (isMoving && moving.size < MOST_MOVING) moving.set(entry.id, entry);
    else moving.delete(entry.id);
  }

  get #sql() {
    this.#writeEntries();
    return this.#stored.sql;
  }

  #writeEntries(): void {
    const unwritten = this.#unwritten.get();
    const { sql } = this.#stored;
    for (const [id, { entry, isNew }] of unwritten) {
      const payload = this.#payloads.write(id, isNew);
      sql[isNew ? "insert" : isOpen(entry) ? "update" : "settle"].run({
        id,
        lane: entry.lane,
        state: stateOf(entry),
        dueAtMs: isOpen(entry) ? dueAt(entry.schedule) : null,
        outcome: outcomeOf(entry),
        payload: payload ?? null,
        keepsPayload: Number(payload === undefined),
      });
      unwritten.delete(id);
    }
  }

  /** The open entries that match, and any whose change is unwritten, which may not. So it need write nothing. */
  #openAmong(where: SQL): OpenEntry[] {
    const unwritten = this.#unwritten.get();
    const stored = this.#open(where, undefined, this.#stored.db).filter(({ id }) => !unwritten.has(id));
    const changed = [...unwritten.values()].map(({ entry }) => entry).filter(isOpen);
    return [...stored, ...changed].sort((one, other) => one.id - other.id);
  }

  #open(where: SQL, most = Number.MAX_SAFE_INTEGER, db = this.db): OpenEntry[] {
    const found = db
      .select(row)
      .from(entries)
      .where(sql`id IN ${openIds(where)}`)
      .orderBy(asc(entries.id))
      .limit(most);
    return this.#read(found.all()).filter(isOpen);
  }

  #count(where: SQL | undefined): number {
    return this.db.select({ count: count() }).from(entries).where(where).get()?.count ?? 0;
  }
}
