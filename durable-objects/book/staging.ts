import { asc, eq } from "drizzle-orm";
import { searchText } from "../../shared/domain/records/account.ts";
import { type ImportBatch, type ImportEnd, idsOf, importRefusal } from "../../shared/records/importing.ts";
import type { Database } from "../storage.ts";
import type { Pages } from "./pages.ts";
import { staged } from "./schema.ts";

/** An import's batches. Each is weighed as it arrives, so that the whole can be judged without being applied. */
export class Staging {
  readonly #db: Database;
  readonly #pages: Pages;

  constructor(db: Database, pages: Pages) {
    this.#db = db;
    this.#pages = pages;
  }

  /** A repeated batch replaces itself. */
  put(number: number, batch: string): void {
    const parsed: ImportBatch = JSON.parse(batch);
    // A record that is nested too deeply to index must fail now, while the import can still be refused.
    parsed.records.forEach(searchText);
    const ids = idsOf(parsed).sort();
    const growth = parsed.records.length - ids.filter((id) => this.#pages.lists(id)).length;
    // Not an upsert, which would bind the batch twice.
    this.#db.delete(staged).where(eq(staged.number, number)).run();
    this.#db
      .insert(staged)
      .values({ number, growth, firstId: ids[0] ?? null, lastId: ids.at(-1) ?? null, batch })
      .run();
  }

  /** Gives the number of batches if they may be applied to a book of this size, and otherwise the reason. */
  judge(size: number, { accounts, force }: ImportEnd): number | string {
    const refusal = importRefusal(size, accounts, force);
    if (refusal) return refusal;
    const { number, growth, firstId, lastId } = staged;
    const batches = this.#db.select({ growth, firstId, lastId }).from(staged).orderBy(asc(number)).all();
    // Their growths add up only if no account is in two of them.
    let reached = "";
    for (const batch of batches) {
      if (batch.firstId !== null && batch.firstId <= reached)
        return "The batches are not in order of id, so nothing was changed.";
      reached = batch.lastId ?? reached;
    }
    const grown = batches.reduce((sum, batch) => sum + batch.growth, size);
    if (grown !== accounts) return `The book would hold ${grown} accounts and not ${accounts}, so nothing was changed.`;
    return batches.length;
  }

  /** Moves the first batch into the book. Gives the change in the number of accounts. */
  applyNext(): number {
    const row = this.#db.select().from(staged).orderBy(asc(staged.number)).limit(1).get();
    if (!row) return 0;
    const { records, notes, remove }: ImportBatch = JSON.parse(row.batch);
    const grown = this.#pages.put(records) - this.#pages.drop(remove);
    for (const { account_id, activity } of notes) this.#pages.addNote(account_id, activity);
    this.#db.delete(staged).where(eq(staged.number, row.number)).run();
    return grown;
  }

  clear(): void {
    this.#db.delete(staged).run();
  }
}
