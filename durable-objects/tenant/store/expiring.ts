import { and, asc, between, eq, getTableName, gt, lte, min, sql } from "drizzle-orm";
import type { Vault } from "../../../shared/platform/crypto.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import type { ExpiringTable } from "./schema.ts";

function prepare(db: Database, table: ExpiringTable) {
  const named = eq(table.name, given("name"));
  return preparedOnUse({
    get: () =>
      db
        .select({ ciphertext: table.ciphertext })
        .from(table)
        .where(and(named, gt(table.expiresAtMs, given("nowMs")))),
    expiring: () =>
      db
        .select({ name: table.name, expiresAtMs: table.expiresAtMs })
        .from(table)
        .where(and(lte(table.expiresAtMs, given("byMs")), between(table.name, given("first"), given("last"))))
        .orderBy(asc(table.expiresAtMs)),
    delete: () => db.delete(table).where(named),
    put: () =>
      db
        .insert(table)
        .values({ name: given("name"), expiresAtMs: given("expiresAtMs"), ciphertext: given("ciphertext") })
        .onConflictDoUpdate({
          target: table.name,
          set: { expiresAtMs: sql`excluded.expires_at_ms`, ciphertext: sql`excluded.sealed` },
        }),
  });
}

/** Encrypted values that are read by name and expire. Each must stay under a row's 2 MB. */
export class ExpiringStore<Value> {
  readonly #db: Database;
  readonly #table: ExpiringTable;
  readonly #vault: Vault;
  readonly #upgrade: (stored: Value) => Value;
  readonly #sql: ReturnType<typeof prepare>;

  constructor(db: Database, table: ExpiringTable, vault: Vault, upgrade = (stored: Value) => stored) {
    this.#db = db;
    this.#table = table;
    this.#vault = vault;
    this.#upgrade = upgrade;
    this.#sql = prepare(db, table);
  }

  get(name: string, nowMs: number): Value | null {
    const found = this.#sql.get.get({ name, nowMs });
    return found ? this.#upgrade(this.#vault.decrypt(this.#place(name), found.ciphertext)) : null;
  }

  /** Null also for a value that cannot be read. */
  find(name: string, nowMs: number): Value | null {
    try {
      return this.get(name, nowMs);
    } catch {
      return null;
    }
  }

  put(name: string, value: Value, expiresAtMs: number): void {
    this.#sql.put.run({ name, expiresAtMs, ciphertext: this.#vault.encrypt(this.#place(name), value) });
  }

  /** Leaves its expiry as it is. */
  replace(name: string, value: Value): void {
    const ciphertext = this.#vault.encrypt(this.#place(name), value);
    this.#db.update(this.#table).set({ ciphertext }).where(eq(this.#table.name, name)).run();
  }

  delete(name: string): void {
    this.#sql.delete.run({ name });
  }

  deleteAll(prefix: string): void {
    this.#db
      .delete(this.#table)
      .where(between(this.#table.name, prefix, `${prefix}~`))
      .run();
  }

  /** The text that was put in pieces under this prefix, in the order of their names. */
  joined(this: ExpiringStore<string>, prefix: string, nowMs: number): string {
    const names = this.names(prefix).sort();
    return names.map((name) => this.get(name, nowMs) ?? "").join("");
  }

  /** Those that have expired too, soonest to expire first. */
  names(prefix = ""): string[] {
    return this.expiring(Number.MAX_SAFE_INTEGER, prefix);
  }

  namesAfter(after: string, most: number): string[] {
    const { name } = this.#table;
    const rows = this.#db.select({ name }).from(this.#table).where(gt(name, after)).orderBy(asc(name)).limit(most);
    return rows.all().map((row) => row.name);
  }

  /** The names of the values that expire by then, soonest first. */
  expiring(byMs: number, prefix = ""): string[] {
    return this.#sql.expiring.all({ byMs, first: prefix, last: `${prefix}~` }).map(({ name }) => name);
  }

  nextExpiryMs(): number | null {
    return (
      this.#db
        .select({ at: min(this.#table.expiresAtMs) })
        .from(this.#table)
        .get()?.at ?? null
    );
  }

  dropExpired(nowMs: number): void {
    this.#db.delete(this.#table).where(lte(this.#table.expiresAtMs, nowMs)).run();
  }

  #place(name: string): string {
    return `${getTableName(this.#table)} ${name}`;
  }
}
