import { and, asc, between, count, desc, eq, isNull, lte, max, min, type SQL, sql } from "drizzle-orm";
import {
  dueAt,
  type Entry,
  isOpen,
  type LeaseState,
  type OpenEntry,
  outcomeOf,
  type Progress,
} from "../../../shared/domain/entry/entry.ts";
import type { Backlog } from "../../../shared/domain/operations/alerts.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import { entries } from "./schema.ts";

export const row = { id: entries.id, state: entries.state };
export const open = isNull(entries.outcome);

/** Left to itself, SQLite walks the whole journal whenever a query also has to order by id. */
export const openIds = (where: SQL = sql`1`) =>
  sql`(SELECT id FROM entries INDEXED BY open_entries WHERE outcome IS NULL AND ${where})`;

export function read<Found extends Entry = Entry>(rows: { id: number; state: string }[]): Found[] {
  return rows.map(({ id, state }) => ({ ...JSON.parse(state), id }));
}

/**
 * The open entries that pass a test, found by one scan and then kept up in memory. A scan for each question would be
 * quadratic in a backlog, and an index would be paid for by every write.
 */
export class EntryIndex {
  readonly #scan: () => OpenEntry[];
  readonly #belongs: (entry: OpenEntry) => boolean;
  #members: Map<number, string | undefined> | null = null;

  /** `scan` must find all that belong, and may find more. */
  constructor(scan: () => OpenEntry[], belongs: (entry: OpenEntry) => boolean) {
    this.#scan = scan;
    this.#belongs = belongs;
  }

  /** Their ids, in no order, each with its repository if it is a job. */
  get members(): ReadonlyMap<number, string | undefined> {
    this.#members ??= new Map(
      this.#scan()
        .filter(this.#belongs)
        .map(({ id, repository }) => [id, repository]),
    );
    return this.#members;
  }

  note(entry: Entry): void {
    if (!this.#members) return;
    if (isOpen(entry) && this.#belongs(entry)) this.#members.set(entry.id, entry.repository);
    else this.#members.delete(entry.id);
  }

  forget(): void {
    this.#members = null;
  }
}

const MOST_MOVING = 256;

const phase = sql`state ->> '$.progress.phase'`;
const scheduleState = sql`state ->> '$.schedule.state'`;
function prepare(db: Database) {
  const byId = eq(entries.id, given("id"));
  const inLane = and(open, eq(entries.lane, given("lane")));
  const state = { state: given("state"), dueAtMs: given("dueAtMs") };
  return preparedOnUse({
    get: () => db.select(row).from(entries).where(byId),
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
  });
}

/** Writes the journal's rows, and finds the open ones. No step can write a settled entry again. */
export class Entries {
  readonly runningTurns = new EntryIndex(
    () => this.inPhases(["running"]),
    ({ progress }) => progress.phase === "running",
  );
  /** Those that have reserved a place and not given it up. */
  readonly startedJobs = new EntryIndex(
    () => this.withReservations(),
    ({ repository, bill }) => repository !== undefined && bill?.state === "reserved",
  );
  readonly jobsAwaitingAPlace = new EntryIndex(
    () => this.waitingIn("held"),
    ({ progress, schedule }) => progress.phase === "held" && progress.why === "busy" && schedule.state === "waiting",
  );
  readonly #indexes = [this.runningTurns, this.startedJobs, this.jobsAwaitingAPlace];
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;
  #openCount: number | null = null;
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
    this.#remember(added);
    return added;
  }

  put(entry: Entry): void {
    this.#remember(entry);
    const values = { id: entry.id, state: JSON.stringify({ ...entry, id: undefined }) };
    if (isOpen(entry)) {
      this.#sql.update.run({ ...values, dueAtMs: dueAt(entry.schedule) });
      return;
    }
    this.#sql.settle.run({ ...values, dueAtMs: null, outcome: outcomeOf(entry) });
    if (this.#openCount !== null) this.#openCount--;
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
    for (const index of this.#indexes) index.forget();
    this.#openCount = null;
  }

  countBusy(): number {
    return this.#count(and(open, sql`(${phase} = 'running' OR ${scheduleState} = 'leased')`));
  }

  due(nowMs: number): OpenEntry[] {
    return this.#open(lte(entries.dueAtMs, nowMs));
  }

  scheduled(state: LeaseState["state"]): OpenEntry[] {
    return this.#open(eq(scheduleState, state));
  }

  waitingIn(wanted: Progress["phase"]): OpenEntry[] {
    return this.#open(sql`${phase} = ${wanted} AND ${scheduleState} = 'waiting'`);
  }

  inPhases(wanted: Progress["phase"][]): OpenEntry[] {
    return this.#open(sql`${phase} IN ${wanted}`);
  }

  withReservations(): OpenEntry[] {
    return this.openCount === 0 ? [] : this.#open(sql`state ->> '$.bill.state' = 'reserved'`);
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

  #remember(entry: Entry): void {
    for (const index of this.#indexes) index.note(entry);
    const isMoving = isOpen(entry) && (entry.schedule.state === "woken" || entry.schedule.state === "leased");
    if (isMoving && this.#moving.size < MOST_MOVING) this.#moving.set(entry.id, entry);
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
