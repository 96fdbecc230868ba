// Runs a query on a book's tables: corrects the names in it, and keeps its answer within bounds.

import type { Cell } from "../../shared/domain/records/cells.ts";
import type { Query, QueryAnswer, QuerySource } from "../../shared/domain/records/query.ts";
import {
  cellTextSql,
  compile,
  containing,
  isId,
  type Respell,
  rowsOf,
} from "../../shared/domain/records/query-compiler.ts";
import { spellingsOf } from "../../shared/domain/records/spelling.ts";
import { ACCOUNTS, DOUBTS, isAccountPart, PART_MARK, type Table } from "../../shared/domain/records/tables.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { quotedBytes, truncateToBytes } from "../../shared/domain/util/text.ts";

/** With the notes, it stays under the 64 KiB at which any tool's result is cut. */
const ROWS_BYTES = 48 * KIB;
const NOTES_BYTES = 8 * KIB;
const LONGEST_NAME = 200;
/** Each reads a whole column. */
const MOST_COLUMNS_RESPELT = 4;
const MOST_TEXTS_RESPELT = 10;
/** A column with no more values than this is one of stages or regions, and is worth listing. */
const FEW_VALUES = 25;
const MOST_MEANT = 2000;
const MOST_QUOTED = 5;

type Row = (Cell | null)[];

const listed = (texts: string[]) => texts.map((text) => JSON.stringify(text)).join(", ");

export function runQuery(
  sql: SqlStorage,
  tables: Table[],
  query: Query,
): { answer: QueryAnswer; sources: QuerySource[] } {
  const speller = new Speller(sql);
  const { table, select, count, parameters, columns, identified, summarised, ...compiled } = compile(
    query,
    tables,
    speller.respell,
  );
  const notes = [...speller.notes, ...compiled.notes];
  const { limit, offset } = query;

  const [found, rows]: [Row[], Row[]] = [[], []];
  let [spareBytes, next] = [ROWS_BYTES, null as Row | null];
  const cellBytes = Math.floor(ROWS_BYTES / 8 / columns.length);
  for (const row of sql.exec(`${select} LIMIT ${limit + 1} OFFSET ${offset}`, ...parameters).raw<Row>()) {
    // The cursor is read to its end, since one that is left open holds its statement.
    if (next) continue;
    const whole = row.slice(0, columns.length).map(rounded);
    const cells = quotedBytes(whole) > ROWS_BYTES / 2 ? whole.map((cell) => shortened(cell, cellBytes)) : whole;
    spareBytes -= quotedBytes(cells);
    if (rows.length === limit || (spareBytes < 0 && rows.length > 0)) next = row;
    else {
      found.push(row);
      rows.push(cells);
    }
  }

  const isAllSeen = next === null && (rows.length > 0 || offset === 0);
  const matched = isAllSeen ? offset + rows.length : Number([...sql.exec(count, ...parameters).raw()][0]?.[0]);
  const keysOf = (row?: Row) => JSON.stringify(row?.slice(columns.length + identified.length));
  if (next && rows.length < limit) notes.push('No more rows fit. Name fewer "columns", or go on with "offset".');
  else if (next && query.order_by.length > 0 && keysOf(next) === keysOf(found.at(-1)))
    notes.push("The next row ties with the last one shown.");

  const sources = new Map<string, Set<string> | "any">();
  for (const each of [...summarised, ...speller.quoted]) sources.set(ownerOf(each), "any");
  for (const [index, each] of identified.entries()) {
    const ids = sources.get(ownerOf(each)) ?? new Set<string>();
    if (ids === "any") continue;
    for (const row of found) {
      const [id] = String(row[columns.length + index] ?? "").split(PART_MARK);
      if (id) ids.add(id);
    }
    sources.set(ownerOf(each), ids);
  }
  const more = Math.max(0, matched - offset - rows.length);
  const shortNotes = notes.map((note) => String(shortened(note, NOTES_BYTES / notes.length)));
  return {
    answer: { table: table.name, columns, rows, matched, more, notes: shortNotes },
    sources: [...sources].map(([name, ids]) => ({ table: name, ids: ids === "any" ? ids : [...ids] })),
  };
}

/** A contact or an activity inside an account is removed with it. */
const ownerOf = ({ name }: Table) => (isAccountPart(name) ? ACCOUNTS : name);

/** 0.1 and 0.2 add up to 0.3. */
const rounded = (cell: Cell | null) =>
  typeof cell === "number" && !Number.isInteger(cell) ? Number(cell.toPrecision(15)) : cell;

function shortened(cell: Cell | null, maxBytes: number): Cell | null {
  const start = typeof cell === "string" ? truncateToBytes(cell, maxBytes) : cell;
  return start === cell ? cell : `${start}… (cut short)`;
}

/** Corrects only a text that no row has, and says so. */
class Speller {
  readonly notes: string[] = [];
  /** The tables whose cells the notes may hold. */
  readonly quoted: Table[] = [];
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  readonly respell: Respell = (table, column, texts, isPart) => {
    const [cell, from] = [cellTextSql(table, column.name, "t"), `FROM ${rowsOf(table, "t")}`];
    const isExact = isId(table, column);
    const compared = isExact ? cell : `${cell} COLLATE NOCASE`;
    const missing = isPart
      ? texts.filter(
          (text) =>
            this.#all(`SELECT 1 ${from} AND ${containing(cell, text, "?")} LIMIT 1`, text.toLowerCase()).length === 0,
        )
      : this.#all(
          `SELECT value FROM json_each(?1) WHERE value ${isExact ? "" : "COLLATE NOCASE"} NOT IN (SELECT DISTINCT ${compared} ${from} AND ${compared} IN (SELECT value FROM json_each(?1)) LIMIT ${texts.length})`,
          JSON.stringify(texts),
        );
    if (missing.length === 0) return null;

    const place = `${table.name}.${column.name}`;
    const mayRead = !isExact && !column.doubt && this.quoted.length < MOST_COLUMNS_RESPELT;
    const tried = mayRead ? missing.slice(0, MOST_TEXTS_RESPELT) : [];
    const lacks = (some: string[]) => `No ${place} ${isPart ? "contains" : "is"} ${listed(some)}.`;
    if (tried.length < missing.length) this.notes.push(lacks(missing.slice(tried.length)));
    if (column.doubt) this.notes.push(`${place} is held as text, since ${DOUBTS[column.doubt]}.`);
    if (tried.length === 0) return null;

    this.quoted.push(table);
    const names = this.#all(`SELECT DISTINCT ${cell} ${from} AND length(${cell}) <= ${LONGEST_NAME}`);
    const isName = column.name === table.nameColumn || column.link !== null;
    const meant = spellingsOf(tried, names, isPart ? "part" : isName ? "start" : "whole").flatMap((spelling, index) => {
      const typed = tried.slice(index, index + 1);
      if (spelling.meant.length > 0 && spelling.meant.length <= MOST_MEANT) {
        const others = spelling.meant.length > MOST_QUOTED ? ` and ${spelling.meant.length - MOST_QUOTED} more` : "";
        this.notes.push(
          `${lacks(typed)} It was taken to mean ${listed(spelling.meant.slice(0, MOST_QUOTED))}${others}.`,
        );
        return spelling.meant;
      }
      const nearest = [...spelling.offered, ...spelling.meant].slice(0, MOST_QUOTED);
      const values = names.length > 0 && names.length <= FEW_VALUES ? ` It has: ${listed(names)}.` : "";
      this.notes.push(lacks(typed) + (nearest.length > 0 ? ` Near it are ${listed(nearest)}.` : values));
      return [];
    });
    return meant.length === 0 ? null : isPart ? meant : [...texts, ...meant];
  };

  #all(query: string, ...parameters: string[]): string[] {
    return Array.from(this.#sql.exec(query, ...parameters).raw(), ([value]) => String(value));
  }
}
