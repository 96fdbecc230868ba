import { asc, eq } from "drizzle-orm";
import { searchText } from "../../shared/domain/records/account.ts";
import { ACCOUNTS } from "../../shared/domain/records/tables.ts";
import {
  type ImportBatch,
  type ImportEnd,
  idsOf,
  importRefusal,
  nounOf,
  type TableHeading,
} from "../../shared/records/importing.ts";
import type { Database } from "../storage.ts";
import type { Pages } from "./pages.ts";
import { staged } from "./schema.ts";
import type { Tables } from "./tables.ts";

/** An import's batches. Each is weighed as it arrives, so that the whole can be judged without being applied. */
export class Staging {
  readonly #db: Database;
  readonly #pages: Pages;
  readonly #tables: Tables;

  constructor(db: Database, pages: Pages, tables: Tables) {
    this.#tables = tables;
    this.#db = db;
    this.#pages = pages;
  }

  /** A repeated batch replaces itself. Gives the reason if it is refused. Without a heading, it is of accounts. */
  put(number: number, batch: string, heading: TableHeading | undefined): string | null {
    const parsed: ImportBatch = JSON.parse(batch);
    const misfit = misfitOf(parsed, heading);
    if (misfit) return misfit;
    // A record that is nested too deeply to index must fail now, while the import can still be refused.
    parsed.records.forEach(searchText);
    const ids = idsOf(parsed).sort();
    const held = (some: string[]) => (heading ? this.#tables.count(heading.name, some) : this.#pages.count(some));
    const [growth, removed] = [parsed.records.length + parsed.rows.length - held(ids), held(parsed.remove)];
    // Not an upsert, which would bind the batch twice.
    this.#db.delete(staged).where(eq(staged.number, number)).run();
    this.#db
      .insert(staged)
      .values({ number, growth, removed, firstId: ids[0] ?? null, lastId: ids.at(-1) ?? null, batch })
      .run();
    return null;
  }

  /** Gives the number of batches if they may be applied to a table of this size, and otherwise the reason. */
  judge(table: string, size: number, { accounts, force }: ImportEnd): number | string {
    const { number, growth, removed, firstId, lastId } = staged;
    const batches = this.#db.select({ growth, removed, firstId, lastId }).from(staged).orderBy(asc(number)).all();
    const lost = batches.reduce((sum, batch) => sum + batch.removed, 0);
    const refusal = importRefusal(
      table,
      { before: size, after: accounts, removed: Math.max(lost, size - accounts) },
      force,
    );
    if (refusal) return refusal;
    // Their growths add up only if no account is in two of them.
    let reached = "";
    for (const batch of batches) {
      if (batch.firstId !== null && batch.firstId <= reached)
        return "The batches are not in order of id, so nothing was changed.";
      reached = batch.lastId ?? reached;
    }
    const grown = batches.reduce((sum, batch) => sum + batch.growth, size);
    if (grown !== accounts)
      return `The record store would hold ${grown} ${nounOf(table)}s and not ${accounts}, so nothing was changed.`;
    return batches.length;
  }

  /** Moves the first batch into the book. Gives the change in the size of its table. */
  applyNext(table: string): { growth: number; removed: string[] } {
    const row = this.#db.select().from(staged).orderBy(asc(staged.number)).limit(1).get();
    if (!row) return { growth: 0, removed: [] };
    // A batch that an earlier release staged has no rows.
    const { records, rows = [], notes, remove }: ImportBatch = JSON.parse(row.batch);
    const grown =
      table === ACCOUNTS
        ? this.#pages.put(records) - this.#pages.drop(remove)
        : this.#tables.change(table, [...remove, ...rows.map(({ id }) => id)], rows);
    for (const { account_id, activity } of notes) this.#pages.addNote(account_id, activity);
    this.#db.delete(staged).where(eq(staged.number, row.number)).run();
    return { growth: grown, removed: row.removed > 0 ? remove : [] };
  }

  clear(): void {
    this.#db.delete(staged).run();
  }
}

function misfitOf({ records, rows, notes }: ImportBatch, heading: TableHeading | undefined): string | null {
  if (!heading) return rows.length > 0 ? "This import is of accounts, so it takes records and not rows." : null;
  if (records.length + notes.length > 0) return `This import is of ${heading.name}, so it takes only rows.`;
  const declared = new Set(heading.columns);
  for (const { id, cells } of rows) {
    const stray = Object.keys(cells).find((column) => !declared.has(column));
    if (stray !== undefined) return `The row ${JSON.stringify(id)} has a column that the import did not begin with.`;
  }
  return null;
}
