import { DatabaseSync } from "node:sqlite";
import { deserialize, serialize } from "node:v8";

const MAX_PARAMETERS = 100;
const MAX_ROW_BYTES = 2_000_000;
/** SQLite's own checks, which also see a row that grows. A Node that is too old for them leaves them out. */
const limits = {
  length: MAX_ROW_BYTES,
  sqlLength: 100_000,
  column: 100,
  likePatternLength: 50,
  compoundSelect: 5,
  exprDepth: 100,
};

/** An object's SQLite storage, with production's limits. A write is durable at once, as the output gate makes it seem. */
export class Storage {
  /** Sees each statement before it runs, and may throw. */
  onStatement;
  #db;
  #statements;
  #giveBack;

  /**
   * `shelf` holds databases that can be used again, and `prepare` gives a new one what they all start with.
   * @param {any} options
   */
  constructor({ shelf, prepare } = {}) {
    const used = shelf?.pop();
    if (used) [this.#db, this.#statements] = used;
    else this.#create();
    if (!shelf) return;
    if (!used) prepare(this);
    this.#run("BEGIN");
    this.#giveBack = () => shelf.push([this.#db, this.#statements]);
  }

  sql = {
    /** A test may set it. */
    databaseSize: 0,
    exec: (query, ...values) => {
      this.onStatement?.(query, values);
      if (values.length > MAX_PARAMETERS) throw new RangeError("too many SQL variables");
      if (values.reduce((sum, value) => sum + sizeOf(value), 0) > MAX_ROW_BYTES) throw new RangeError("SQLITE_TOOBIG");
      if (values.length === 0 && /;\s*\S/.test(query)) return this.#db.exec(query);
      const { statement, columns } = this.#prepare(query);
      const rows = statement.all(...values.map(toSqlite)).map((row) => row.map(fromSqlite));
      return new Cursor(columns, rows);
    },
  };

  kv = {
    get: (key) => {
      const [found] = this.sql.exec("SELECT value FROM _kv WHERE key = ?", key);
      return found && deserialize(new Uint8Array(found.value));
    },
    list: ({ prefix = "" } = {}) =>
      this.rows("SELECT key FROM _kv ORDER BY key").flatMap(({ key }) =>
        key.startsWith(prefix) ? [[key, this.kv.get(key)]] : [],
      ),
    put: (key, value) => void this.sql.exec("REPLACE INTO _kv VALUES (?, ?)", key, serialize(value)),
    delete: (key) => this.rows("DELETE FROM _kv WHERE key = ? RETURNING key", key).length > 0,
  };

  transactionSync(change) {
    this.#run("SAVEPOINT change");
    try {
      return change();
    } catch (error) {
      this.#run("ROLLBACK TO change");
      throw error;
    } finally {
      this.#run("RELEASE change");
    }
  }

  async deleteAll() {
    this.close();
    this.#create();
  }

  /** For a test's own look. */
  rows(query, ...values) {
    const { statement, columns } = this.#prepare(query);
    return statement.all(...values).map((row) => named(columns, row));
  }

  /** Zero for a table that does not exist yet. */
  count(table, where = "1") {
    const exists = this.rows("SELECT 1 FROM sqlite_master WHERE name = ?", table).length > 0;
    return exists ? this.rows(`SELECT count(*) AS n FROM ${table} WHERE ${where}`)[0].n : 0;
  }

  get rowsWritten() {
    return this.rows("SELECT total_changes() AS n")[0].n;
  }

  /** All that somebody holding the disk could read. */
  dump() {
    const values = this.#tables().flatMap((table) => {
      const { statement } = this.#prepare(`SELECT * FROM ${table} -- for a dump`);
      statement.setReadBigInts(true);
      return statement.all().flat();
    });
    return values.map((value) => (value instanceof Uint8Array ? Buffer.from(value).latin1Slice() : value)).join("\n");
  }

  close() {
    if (!this.#giveBack) return this.#db.close();
    this.#run("ROLLBACK");
    this.#giveBack();
    this.#giveBack = this.#db = this.#statements = undefined;
  }

  #run(query) {
    this.#prepare(query).statement.run();
  }

  #tables() {
    return this.rows("SELECT name FROM sqlite_master WHERE type = 'table'").map(({ name }) => name);
  }

  #create() {
    this.#db = new DatabaseSync(":memory:", { limits });
    this.#db.exec("CREATE TABLE _kv (key TEXT PRIMARY KEY, value BLOB)");
    this.#statements = new Map();
  }

  #prepare(query) {
    if (!this.#statements.has(query)) {
      const statement = this.#db.prepare(query);
      statement.setReturnArrays(true);
      this.#statements.set(query, { statement, columns: statement.columns().map(({ name }) => name) });
    }
    return this.#statements.get(query);
  }
}

class Cursor extends /** @type {any} */ (Iterator) {
  #columns;
  #rows;

  constructor(columns, rows) {
    super();
    this.#columns = columns;
    this.#rows = rows.values();
  }

  next() {
    const { done, value } = this.#rows.next();
    return { done, value: value && named(this.#columns, value) };
  }

  raw() {
    return this.#rows;
  }
}

const named = (columns, row) => Object.fromEntries(columns.map((column, index) => [column, row[index]]));
const sizeOf = (value) => (typeof value === "string" ? Buffer.byteLength(value) : (value?.byteLength ?? 8));
const toSqlite = (value) => (value instanceof ArrayBuffer ? new Uint8Array(value) : (value ?? null));
const fromSqlite = (value) => (value instanceof Uint8Array ? value.buffer : value);
