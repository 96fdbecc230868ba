// The rows that queries read. Every write goes through `change`, which keeps each table's size and tallies in step.

import { asc, eq } from "drizzle-orm";
import type { TableListing } from "../../shared/api/records-routes.ts";
import type { AccountRecord } from "../../shared/domain/records/account.ts";
import { type Cell, type Notation, readCell } from "../../shared/domain/records/cells.ts";
import { cellTextSql, compile, readingOf, rowsOf } from "../../shared/domain/records/query-compiler.ts";
import {
  ACCOUNT_ID,
  ACCOUNT_PARTS,
  ACCOUNTS,
  type Column,
  columnKey,
  count,
  emptyTally,
  filled,
  isAccountPart,
  MAX_COLUMNS,
  PART_MARK,
  rowsOfAccount,
  type StoredTable,
  type Table,
  type TableRow,
  type TableSettings,
  type Tally,
  tablesOf,
  versionOfRow,
} from "../../shared/domain/records/tables.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { readQuery } from "../../shared/records/query-tool.ts";
import { type Database, upsert } from "../storage.ts";
import { rows, tables } from "./schema.ts";

const EXPORT_PAGE_BYTES = 4 * KIB * KIB;
const LONGEST_EXAMPLE = 60;
const RIVALS = { date_order: ["month", "day"], decimal_mark: ["point", "comma"] } as const;

export class Tables {
  readonly #db: Database;
  readonly #sql: SqlStorage;

  constructor(db: Database, sql: SqlStorage) {
    this.#db = db;
    this.#sql = sql;
  }

  /** With their columns' types and links. */
  all(): Table[] {
    return tablesOf(this.#db.select().from(tables).orderBy(asc(tables.name)).all());
  }

  get(name: string): StoredTable | undefined {
    return this.#db.select().from(tables).where(eq(tables.name, name)).get();
  }

  /** How many of these it has. */
  count(table: string, ids: string[]): number {
    const query = "SELECT count(*) FROM rows WHERE table_name = ? AND id IN (SELECT value FROM json_each(?))";
    return Number([...this.#sql.exec(query, table, JSON.stringify(ids)).raw()][0]?.[0]);
  }

  versions(table: string, after: string, limit: number): { id: string; version: string }[] {
    const query = "SELECT id, version FROM rows WHERE table_name = ? AND id > ? ORDER BY id LIMIT ?";
    return this.#sql.exec<{ id: string; version: string }>(query, table, after, limit).toArray();
  }

  /** At most `limit`, and fewer if they are large. */
  read(table: string, after: string, limit: number): TableRow[] {
    const from = "FROM rows WHERE table_name = ? AND id > ? ORDER BY id LIMIT ?";
    let [fitting, spareBytes] = [0, EXPORT_PAGE_BYTES];
    const sizes = [...this.#sql.exec(`SELECT length(cells) ${from}`, table, after, limit).raw<[number]>()];
    while (spareBytes > 0 && fitting < sizes.length) spareBytes -= sizes[fitting++]?.[0] ?? 0;
    const found = this.#sql.exec(`SELECT id, json(cells) ${from}`, table, after, fitting).raw<[string, string]>();
    return Array.from(found, ([id, cells]) => ({ id, cells: JSON.parse(cells) }));
  }

  /** Takes out the rows with the ids in `drop`, and then adds rows that are not there. Gives the change in its size. */
  change(name: string, drop: string[], add: TableRow[]): number {
    if (drop.length + add.length === 0) return 0;
    const table = this.get(name) ?? blank(name);
    const tallies = new Map(table.tallies.map((tally) => [tally.name, tally]));
    let growth = add.length;
    for (const id of drop) {
      const [found] = [
        ...this.#sql.exec("SELECT json(cells) FROM rows WHERE table_name = ? AND id = ?", name, id).raw<[string]>(),
      ];
      if (!found) continue;
      for (const [column, cell] of Object.entries<Cell>(JSON.parse(found[0])))
        count(tallies.get(column) as Tally, readCell(cell), -1);
      this.#sql.exec("DELETE FROM rows WHERE table_name = ? AND id = ?", name, id);
      growth--;
    }
    // An account has a version of its own, and no file has declared its columns.
    const isOfAccounts = name === ACCOUNTS || isAccountPart(name);
    for (const row of add) {
      const { cells, readings } = tallied(row, tallies, isOfAccounts ? MAX_COLUMNS : Number.POSITIVE_INFINITY);
      const values = [
        name,
        row.id,
        isOfAccounts ? "" : versionOfRow(row),
        JSON.stringify(readings),
        JSON.stringify(cells),
      ];
      this.#sql.exec("INSERT INTO rows VALUES (?, ?, ?, jsonb(?), jsonb(?))", ...values);
    }
    const size = table.size + growth;
    if (size === 0 && isAccountPart(name)) this.drop(name);
    else
      this.#save({
        ...table,
        size,
        tallies: [...tallies.values()].filter((tally) => !isOfAccounts || filled(tally) > 0),
      });
    return growth;
  }

  /** Brings the accounts' rows, and those of their contacts and activities, into line with their records. */
  changeAccounts(drop: string[], add: AccountRecord[]): void {
    const keys = new Map<string, string>();
    const keyOf = (label: string) => keys.get(label) ?? (keys.set(label, columnKey(label)).get(label) as string);
    const made = add.map((record) => rowsOfAccount(record, keyOf));
    this.change(
      ACCOUNTS,
      drop,
      made.flatMap(({ accounts }) => accounts),
    );
    for (const part of ACCOUNT_PARTS) {
      const query = "SELECT id FROM rows WHERE table_name = ?1 AND id > ?2 AND id < ?2 || ':'";
      const idsOf = (account: string) => [...this.#sql.exec(query, part, account + PART_MARK).raw<[string]>()].flat();
      this.change(
        part,
        this.get(part) ? drop.flatMap(idsOf) : [],
        made.flatMap((each) => each[part]),
      );
    }
  }

  /** Ends an import: the table now has these settings, and the file's columns in the file's order. */
  settle(name: string, settings: TableSettings, heading: { id_column: string; columns: string[] } | null): void {
    const held = this.get(name) ?? blank(name);
    const tallyOf = (column: string) => held.tallies.find((tally) => tally.name === column) ?? emptyTally(column);
    // A row that the import left alone keeps its cells, so their columns stay.
    const kept = held.tallies.filter((tally) => filled(tally) > 0).map((tally) => tally.name);
    const tallies = [...new Set([...(heading?.columns ?? []), ...kept])].map(tallyOf);
    this.#save({ ...held, settings, importedAtMs: Date.now(), idColumn: heading?.id_column ?? held.idColumn, tallies });
  }

  drop(name: string): void {
    this.#db.delete(rows).where(eq(rows.tableName, name)).run();
    this.#db.delete(tables).where(eq(tables.name, name)).run();
  }

  /** For the operator, with what a query would leave out. */
  inspect(table: Table, all: Table[]): TableListing["columns"] {
    return table.columns.map((column) => {
      const { name, type, unit, doubt, unreadable, link } = column;
      const unlinked = link ? this.#unlinked(table, column, all) : 0;
      return {
        name,
        type,
        unit,
        doubt,
        unreadable,
        links_to: link?.table ?? null,
        unlinked,
        example: this.#example(table, column),
      };
    });
  }

  /** A cell that shows what is wrong with a column. */
  #example(table: Table, column: Column): { id: string; cell: string } | null {
    const cell = cellTextSql(table, column.name, "t");
    const as = (notation: Notation) => readingOf({ ...column, notation }, "t");
    const pair = column.doubt && column.doubt !== "units" ? RIVALS[column.doubt].map(as) : null;
    const test = pair
      ? pair.join(" IS NOT ")
      : column.doubt
        ? "1"
        : column.unreadable > 0 && `${readingOf(column, "t")} IS NULL`;
    if (!test) return null;
    // Where cells contradict each other, the stray is of the rarer kind.
    const kind = pair?.map((reading) => `(${reading} IS NULL)`).join(" - ") ?? "NULL";
    const query = `SELECT min(id) AS id, substr(${cell}, 1, ${LONGEST_EXAMPLE}) AS cell FROM ${rowsOf(table, "t")}
      AND ${cell} IS NOT NULL AND ${test} GROUP BY ${kind} ORDER BY ${kind} = 0, count(*) LIMIT 1`;
    return this.#sql.exec<{ id: string; cell: string }>(query).toArray()[0] ?? null;
  }

  #unlinked(table: Table, { name }: Column, all: Table[]): number {
    const target = all.find((each) => each.name === table.columns.find((column) => column.name === name)?.link?.table);
    const where = [
      { column: name, is: "!=", value: null },
      { column: `${name}.${target?.idColumn}`, is: "=", value: null },
    ];
    const { count, parameters } = compile(readQuery({ table: table.name, where }), all, () => null);
    return Number([...this.#sql.exec(count, ...parameters).raw()][0]?.[0]);
  }

  #save({ name, ...table }: StoredTable): void {
    upsert(this.#db, tables, { name }, table);
  }
}

function blank(name: string): StoredTable {
  const idColumn = name === ACCOUNTS ? ACCOUNT_ID : "id";
  return { name, size: 0, idColumn, importedAtMs: null, settings: {}, tallies: [] };
}

/** Counts a row's cells, and gives each reading of those that are numbers or dates. */
function tallied(row: TableRow, tallies: Map<string, Tally>, mostColumns: number) {
  const cells = { ...row.cells };
  const readings: Partial<Record<Notation, Record<string, Cell>>> = {};
  const keep = (notation: Notation, column: string, value: Cell | null) => {
    if (value === null) return;
    readings[notation] ??= {};
    readings[notation][column] = value;
  };
  for (const [column, cell] of Object.entries(cells)) {
    const tally = tallies.get(column) ?? (tallies.size < mostColumns ? emptyTally(column) : null);
    if (!tally) {
      delete cells[column];
      continue;
    }
    const reading = readCell(cell);
    count(tally, reading, 1);
    tallies.set(column, tally);
    if (reading.kind === "number") for (const way of ["point", "comma"] as const) keep(way, column, reading[way]);
    if (reading.kind === "date") for (const way of ["month", "day"] as const) keep(way, column, reading[way]);
  }
  return { cells, readings };
}
