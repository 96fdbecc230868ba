import { and, asc, between, eq, gt, sql } from "drizzle-orm";
import {
  type AccountRecord,
  type Activity,
  searchText,
  type VersionedRecord,
  versionOf,
} from "../../shared/domain/account.ts";
import { type NameIndex, nameKeys } from "../../shared/domain/naming.ts";
import type { BookView } from "../../shared/domain/selection.ts";
import type { BookListing } from "../../shared/records/importing.ts";
import { type Database, given } from "../storage.ts";
import { accounts, names, notes } from "./schema.ts";

function prepare(db: Database) {
  const byId = eq(accounts.id, given("id"));
  const { id, version, noteCount } = accounts;
  const values = { version: given("version"), noteCount: given("noteCount"), record: given("record") };
  return {
    get: db.select().from(accounts).where(byId).prepare(),
    version: db.select({ version, noteCount }).from(accounts).where(byId).prepare(),
    firstIds: db.select({ id }).from(accounts).orderBy(asc(id)).limit(sql.placeholder("limit")).prepare(),
    insert: db
      .insert(accounts)
      .values({ id: given("id"), ...values })
      .returning({ number: accounts.number })
      .prepare(),
    delete: db.delete(accounts).where(byId).returning({ number: accounts.number, record: accounts.record }).prepare(),
    // "!" follows the space, so this range is the key and everything that goes on from it by a word.
    names: db
      .select()
      .from(names)
      .where(between(names.key, given("words"), sql`${given("words")} || '!'`))
      .orderBy(asc(names.key))
      .limit(sql.placeholder("limit"))
      .prepare(),
    addName: db
      .insert(names)
      .values({ key: given("key"), id: given("id") })
      .prepare(),
    dropName: db
      .delete(names)
      .where(and(eq(names.key, given("key")), eq(names.id, given("id"))))
      .prepare(),
    notes: db
      .select({ activity: notes.activity })
      .from(notes)
      .where(eq(notes.account, given("id")))
      .prepare(),
  };
}

/** The book's rows. Every write goes through `put` and `drop`, which keep the name and search indexes in step. */
export class Pages {
  readonly #db: Database;
  readonly #raw: SqlStorage;
  readonly #sql: ReturnType<typeof prepare>;

  constructor(db: Database, raw: SqlStorage) {
    this.#db = db;
    this.#raw = raw;
    this.#sql = prepare(db);
  }

  readonly nameIndex: NameIndex = (words, limit) => this.#sql.names.all({ words, limit });

  view(size: number): BookView {
    const version = (id: string) => {
      const found = this.#sql.version.get({ id });
      return found ? withNotes(found) : null;
    };
    return {
      size,
      version,
      isListed: (id) => version(id) !== null,
      get: (id) => this.get(id),
      firstIds: (limit) => this.#sql.firstIds.all({ limit }).map(({ id }) => id),
      search: (terms, limit) => this.#search(terms, limit),
    };
  }

  get(id: string): VersionedRecord | null {
    const found = this.#sql.get.get({ id });
    if (!found) return null;
    const record: AccountRecord = JSON.parse(found.record);
    if (found.noteCount > 0) record.activities.push(...this.#notesOf(id));
    return { record, version: withNotes(found) };
  }

  list(after: string, limit: number): BookListing[] {
    const { id, version, noteCount } = accounts;
    const columns = { id, name: sql<string>`record ->> '$.account.name'`, version, notes: noteCount };
    return this.#db.select(columns).from(accounts).where(gt(id, after)).orderBy(asc(id)).limit(limit).all();
  }

  /** True if the account is new. */
  put(record: AccountRecord): boolean {
    const id = record.record_id;
    const isNew = !this.drop(id);
    const shared = this.#notesOf(id);
    const { number } = this.#sql.insert.get({
      id,
      version: versionOf(record),
      noteCount: shared.length,
      record: JSON.stringify(record),
    });
    for (const key of nameKeys(record)) this.#sql.addName.run({ key, id });
    const words = searchText({ ...record, activities: [...record.activities, ...shared] });
    this.#raw.exec("INSERT INTO search (rowid, words) VALUES (?, ?)", number, words);
    return isNew;
  }

  /** True if it was there. Its notes stay. */
  drop(id: string): boolean {
    const dropped = this.#sql.delete.get({ id });
    if (!dropped) return false;
    for (const key of nameKeys(JSON.parse(dropped.record))) this.#sql.dropName.run({ key, id });
    this.#raw.exec("DELETE FROM search WHERE rowid = ?", dropped.number);
    return true;
  }

  addNote(account: string, activity: Activity): "appended" | "unknown-account" | "append-conflict" {
    const note = { id: activity.activity_id, account, activity: JSON.stringify(activity) };
    const earlier = this.#db.select().from(notes).where(eq(notes.id, note.id)).get();
    if (earlier)
      return earlier.account === account && earlier.activity === note.activity ? "appended" : "append-conflict";
    const found = this.#sql.get.get({ id: account });
    if (!found) return "unknown-account";
    this.#db.insert(notes).values(note).run();
    this.put(JSON.parse(found.record));
    return "appended";
  }

  dropNotes(account: string): void {
    this.#db.delete(notes).where(eq(notes.account, account)).run();
  }

  /** Also true of an account that an import dropped and whose notes remain. */
  has(id: string): boolean {
    return this.#sql.version.get({ id }) !== undefined || this.#notesOf(id).length > 0;
  }

  #notesOf(id: string): Activity[] {
    return this.#sql.notes.all({ id }).map(({ activity }) => JSON.parse(activity));
  }

  #search(terms: string[], limit: number): string[] {
    if (terms.length === 0) return [];
    const query = terms.map((term) => `"${term}"`).join(" OR ");
    const best = sql`SELECT rowid, rank FROM search WHERE search MATCH ${query} ORDER BY rank LIMIT ${Math.ceil(limit)}`;
    const found = this.#db.all<{ id: string }>(
      sql`SELECT id FROM (${best}) AS best JOIN accounts ON number = best.rowid ORDER BY best.rank, id`,
    );
    return found.map(({ id }) => id);
  }
}

/** Notes are only ever added, so their count stands for them. */
function withNotes({ version, noteCount }: { version: string; noteCount: number }): string {
  return noteCount === 0 ? version : `${version}+${noteCount}`;
}
