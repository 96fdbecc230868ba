// The rows of a tenant's history, encrypted. They are in the order of their entries, and so of their times.

import { and, asc, between, desc, eq, lt, lte, sql } from "drizzle-orm";
import type { Exchange } from "../../../shared/domain/chat/history.ts";
import type { Vault } from "../../../shared/platform/crypto.ts";
import { type Database, upsert } from "../../storage.ts";
import type { Cache, Caches } from "./caches.ts";
import { exchanges } from "./schema.ts";

/** Each may be half a megabyte. */
const ROWS_A_READ = 20;

export type ExchangeRow = typeof exchanges.$inferSelect;

export class ExchangeStore {
  readonly #db: Database;
  readonly #vault: Vault;
  /** Every alarm asks, and most tenants keep nothing. */
  readonly #oldestAtMs: Cache<number>;

  constructor(db: Database, vault: Vault, caches: Caches) {
    this.#db = db;
    this.#vault = vault;
    this.#oldestAtMs = caches.add(() => this.#oldest(1)[0]?.atMs ?? Number.POSITIVE_INFINITY);
  }

  put({ entry, ...row }: Omit<ExchangeRow, "ciphertext">, exchange: Exchange): void {
    upsert(this.#db, exchanges, { entry }, { ...row, ciphertext: this.#vault.encrypt(`exchange ${entry}`, exchange) });
    this.#oldestAtMs.update((atMs) => Math.min(atMs, row.atMs));
  }

  decrypt({ entry, ciphertext }: ExchangeRow): Exchange {
    return this.#vault.decrypt(`exchange ${entry}`, ciphertext);
  }

  *newestBelow(entry: number): Generator<ExchangeRow> {
    const some = this.#db
      .select()
      .from(exchanges)
      .where(lt(exchanges.entry, sql.placeholder("below")))
      .orderBy(desc(exchanges.entry))
      .limit(ROWS_A_READ)
      .prepare();
    for (let below: number | undefined = entry; below !== undefined; ) {
      const rows: ExchangeRow[] = some.all({ below });
      yield* rows;
      below = rows[ROWS_A_READ - 1]?.entry;
    }
  }

  /** Infinity if there is none. */
  oldestAtMs(): number {
    return this.#oldestAtMs.get();
  }

  /** Erases so many of the oldest, or as many of those as were asked by `atMs`. */
  eraseOldest(most: number, atMs = Number.POSITIVE_INFINITY): void {
    const last = this.#oldest(most).findLast((row) => row.atMs <= atMs);
    if (last) this.#db.delete(exchanges).where(lte(exchanges.entry, last.entry)).run();
    this.#oldestAtMs.drop();
  }

  /** Looks at so many rows after this entry. Gives how many were the speaker's, and where to go on. */
  eraseOf(speaker: string, after: number, lookedAt: number): { erased: number; next: number | null } {
    const [last] = this.#db.all<{ entry: number }>(
      sql`SELECT entry FROM exchanges WHERE entry > ${after} ORDER BY entry LIMIT 1 OFFSET ${lookedAt - 1}`,
    );
    const range = between(exchanges.entry, after + 1, last?.entry ?? Number.MAX_SAFE_INTEGER);
    const erased = this.#db
      .delete(exchanges)
      .where(and(range, eq(exchanges.speaker, speaker)))
      .returning({ entry: exchanges.entry })
      .all();
    this.#oldestAtMs.drop();
    return { erased: erased.length, next: last?.entry ?? null };
  }

  #oldest(most: number) {
    const { entry, atMs } = exchanges;
    return this.#db.select({ entry, atMs }).from(exchanges).orderBy(asc(entry)).limit(most).all();
  }
}
