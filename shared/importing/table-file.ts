// Reads a CSV, JSON or Excel file as accounts, or as the rows of another table.

import { basename, extname } from "node:path";
import type * as z from "zod";
import type { TableSummary } from "../api/records-routes.ts";
import { typeFix } from "../config/type-fix.ts";
import { ENGLISH } from "../domain/language/words.ts";
import { type AccountRecord, fieldKey } from "../domain/records/account.ts";
import { parseShare } from "../domain/records/notes.ts";
import {
  ACCOUNT_ID,
  ACCOUNTS,
  columnKey,
  idLabelsOf,
  MAX_COLUMNS,
  singular,
  type TableRow,
  versionOfRow,
} from "../domain/records/tables.ts";
import { UserError } from "../domain/util/errors.ts";
import { KIB } from "../domain/util/limits.ts";
import { plural, savedText } from "../domain/util/text.ts";
import {
  accountRecord,
  MAX_RECORD_BYTES,
  MAX_ROWS,
  recordId,
  splitNotes,
  type TableHeading,
  tooManyRows,
} from "../records/importing.ts";
import type { FileSettings } from "../records/settings.ts";
import { csvGrid } from "./csv.ts";
import { type Found, type Grid, MADE_ID, tableIn } from "./grid.ts";
import { arrayIn, isOfRecords, jsonGrid, readRecords } from "./json.ts";
import { listed, type Row, Sorter } from "./rows.ts";

const MOST_PROBLEMS_SHOWN = 10;
const MOST_IDS_SHOWN = 3;
const ESSENTIALS: Record<string, string> = { record_id: "id", "account.name": "name" };
export const WORKBOOK = /\.xls[xm]$/i;
const NO_ID = "it has no id. Fill that in, or delete the row.";
const TOO_LARGE = `it is over the limit of ${MAX_RECORD_BYTES / KIB} KiB. Shorten it.`;
export const AS_DOCUMENTS = "To have answers drawn from documents, use `tollgate documents import`.";

export type Options = FileSettings & { sheet?: string };

/** A file, wherever it is. `path` is what messages call it, and its ending gives the format. */
export interface Source {
  path: string;
  bytes(): Uint8Array;
}

export interface ReadFile {
  /** What was decided about the file, for the summary. */
  remarks: string[];
  /** By column. */
  labels: Map<string, string>;
  /** By id: where a person would look for the row, such as "line 12". */
  places: Map<string, string>;
}

export type BookFile = ReadFile & { records: AccountRecord[] };
export type TableFile = ReadFile & { heading: TableHeading; rows: TableRow[] };

/** Reads every row or none: a row that was skipped would be removed from the book. */
export function readBook(file: Source, options: Options): Promise<BookFile> {
  return reading(file, ACCOUNTS, options, (source, sorter) => {
    const { rows, remarks, labels } = Array.isArray(source)
      ? readRecords(source, sorter)
      : accountsIn(source, options, sorter);
    if (rows.length > MAX_ROWS) throw new UserError(tooManyRows(ACCOUNTS));
    const { values: records, places } = checked(ACCOUNTS, rows, (value) => {
      const record = accountRecord.safeParse(value).data;
      return record ? (flawOf(record) ?? [record.record_id, record]) : misshapen(value);
    });
    const unused = sorter.unusedIgnores();
    if (unused.length > 0) remarks.push(`records.ignore lists ${listed(unused)}, which the file does not have.`);
    return { records, remarks: [...remarks, ...beyondSharing(records)], labels, places };
  });
}

export function readTable(file: Source, table: string, options: Options): Promise<TableFile> {
  return reading(file, table, options, (source, sorter) => {
    if (Array.isArray(source))
      return {
        heading: { name: table, id_column: MADE_ID, columns: [] },
        rows: [],
        remarks: [],
        labels: new Map(),
        places: new Map(),
      };
    const found = tableIn(source, table, options, sorter);
    if (found.lines.length > MAX_ROWS) throw new UserError(tooManyRows(table));
    const id = found.id < 0 ? keyColumnOf(found) : found.id;
    const keys = found.keys.map(columnKey);
    const others = [...keys.entries()].filter(([column]) => column !== id && !sorter.ignores(found.keys[column] ?? ""));
    if (others.length > MAX_COLUMNS)
      throw new UserError(
        `A table may have ${MAX_COLUMNS} columns, and this has ${others.length}. List some under records.ignore.`,
      );

    const copies = new Map<string, number>();
    const lines = found.lines.map((line) => ({ where: `${source.noun} ${line.number}`, value: line }));
    const { values: rows, places } = checked(
      table,
      lines,
      ({ cells: texts, typed = texts }): string | [string, TableRow] => {
        const cells: TableRow["cells"] = {};
        for (const [column, key] of others) if (texts[column]) cells[key] = typed[column] ?? "";
        if (texts.join().length > MAX_RECORD_BYTES / 8 && Buffer.byteLength(JSON.stringify(cells)) > MAX_RECORD_BYTES)
          return TOO_LARGE;
        if (id < 0) {
          const version = versionOfRow({ cells });
          copies.set(version, (copies.get(version) ?? 0) + 1);
          const made = `${version}-${copies.get(version)}`;
          return [made, { id: made, cells }];
        }
        if (!texts[id]) return NO_ID;
        const { data, error } = recordId.safeParse(typed[id]);
        return data === undefined ? `the id: ${error.issues[0]?.message}` : [data, { id: data, cells }];
      },
    );

    const { remarks } = found;
    if (id < 0)
      remarks.push(
        `Each row is known by its contents, so a changed row counts as removed and added. To name a column of ids, set records.tables.${table}.id_column.`,
      );
    else if (found.id < 0)
      remarks[0] = String(remarks[0]).replace("no ids", `ids in ${listed([found.labels[id] ?? ""])}`);
    const absent = Object.keys(options.links ?? {}).filter((label) => !keys.includes(columnKey(label)));
    if (absent.length > 0)
      remarks.push(`records.tables.${table}.links names ${listed(absent)}, which the file does not have.`);
    const heading = { name: table, id_column: keys[id] ?? MADE_ID, columns: others.map(([, key]) => key) };
    return { heading, rows, remarks, labels: labelsOf(found), places };
  });
}

/** An array is one of whole records, or an empty one. */
async function reading<File extends ReadFile>(
  { path, bytes }: Source,
  table: string,
  { ignore, sheet }: Options,
  read: (source: Grid | unknown[], sorter: Sorter) => File,
): Promise<File> {
  if (/\.(pdf|docx?|odt|pptx?|md|html?)$/i.test(path))
    throw new UserError(`${path} is a document, and not a table. ${AS_DOCUMENTS}`);
  if (/\.(xls|xlsb|ods|numbers)$/i.test(path))
    throw new UserError(`${path} is a kind of workbook that cannot be read. Save it as .xlsx, or as "CSV UTF-8".`);
  const isWorkbook = WORKBOOK.test(path);
  const content = bytes();
  const text = isWorkbook ? "" : textOf(path, content);
  if (sheet && !isWorkbook) throw new UserError(`${path} is not a workbook, so it has no sheets. Leave out --sheet.`);
  const sorter = new Sorter(ignore);
  try {
    if (isWorkbook) {
      const { grid, remarks } = await (await import("./workbook.ts")).workbookGrid(content, table, sheet);
      const file = read(grid, sorter);
      return { ...file, remarks: [...remarks, ...file.remarks] };
    }
    if (!/\.json$/i.test(path)) return read(csvGrid(text, table), sorter);
    const items = arrayIn(text);
    return read(items.length === 0 || (table === ACCOUNTS && isOfRecords(items)) ? items : jsonGrid(items), sorter);
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${path}: ${error.message}\nNothing was imported.`) : error;
  }
}

function textOf(path: string, bytes: Uint8Array): string {
  try {
    return savedText(bytes);
  } catch {
    throw new UserError(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** A file of customers or companies is the accounts. */
export function tableNamedAfter(path: string): string {
  const stem = fieldKey(basename(path, extname(path)));
  return idLabelsOf(ACCOUNTS).includes(`${singular(stem)}_id`) ? ACCOUNTS : stem;
}

/** An export of contacts can have the id and the name of each account, and nothing else of it. */
export function refuseOtherColumns(held: TableSummary | undefined, { labels }: BookFile, path: string): void {
  const before = held?.rows ? held.column_names.filter((name) => name !== ACCOUNT_ID && name !== "name") : [];
  const lost = before.filter((name) => !labels.has(name));
  const brought = labels.size - 2 - (before.length - lost.length);
  if (lost.length < 2 || lost.length <= before.length / 2 || brought < 2) return;
  throw new UserError(
    `${path} lacks most of the accounts' columns (${lost.slice(0, 5).join(", ")}) and brings others. If it is of another table, name that with --table. If that is meant, pass --force.\nNothing was imported.`,
  );
}

function accountsIn(grid: Grid, options: Options, sorter: Sorter) {
  const found = tableIn(grid, ACCOUNTS, options, sorter);
  const { id, name, keys, lines, remarks } = found;
  const others = [...keys.entries()].filter(([column]) => column !== id && column !== name);
  const rows = lines.map(({ number, cells, typed = cells }) => {
    const values = others.map(([column, key]): [string, unknown] => [key, typed[column]]);
    const record_id = Number.isInteger(typed[id]) ? typed[id] : cells[id];
    return { where: `${grid.noun} ${number}`, value: { record_id, account: sorter.account(cells[name], values) } };
  });
  return { rows, remarks, labels: labelsOf(found) };
}

const labelsOf = ({ keys, labels }: Found) =>
  new Map(keys.map((key, column) => [columnKey(key), labels[column] || key]));

/** Salesforce's deals begin with "Opportunity ID", whatever their table is called. */
function keyColumnOf({ keys: [first = ""], lines }: Found): number {
  const isOwn = first.endsWith("_id") && !idLabelsOf(ACCOUNTS).includes(first);
  const ids = new Set(isOwn ? lines.map(({ cells }) => cells[0]) : []);
  return isOwn && ids.size === lines.length && !ids.has("") ? 0 : -1;
}

/** `check` gives a row's id and value, or its problem. */
function checked<Given, Value>(
  table: string,
  rows: Row<Given>[],
  check: (value: Given) => [id: string, Value] | string,
) {
  const problems: string[] = [];
  const places = new Map<string, string>();
  const values: Value[] = [];
  for (const { where, value } of rows) {
    const result = check(value);
    const [id, earlier] = [result[0] ?? "", typeof result !== "string" && places.get(result[0])];
    if (typeof result === "string") problems.push(`${where}: ${result}`);
    else if (earlier)
      problems.push(
        `${where}: the id ${listed([id])} is also on ${earlier}. Keep one row for each ${table === ACCOUNTS ? "account" : "id"}.`,
      );
    else {
      places.set(id, where);
      values.push(result[1]);
    }
  }
  if (problems.length === 0) return { values, places };
  const more = problems.length > MOST_PROBLEMS_SHOWN ? [`and ${problems.length - MOST_PROBLEMS_SHOWN} more.`] : [];
  throw new UserError(["Some rows cannot be used.", ...problems.slice(0, MOST_PROBLEMS_SHOWN), ...more].join("\n  "));
}

function beyondSharing(records: AccountRecord[]): string[] {
  const isNameable = (id: string) => {
    const share = parseShare(ENGLISH, `${id} note`);
    return "account" in share && share.account === id;
  };
  const ids = records.map(({ record_id }) => record_id).filter((id) => !isNameable(id));
  if (ids.length === 0) return [];
  const some = listed(ids.slice(0, MOST_IDS_SHOWN)) + (ids.length > MOST_IDS_SHOWN ? ", …" : "");
  return [
    `/share cannot name ${plural(ids.length, "account")}, for a space, an invisible character or over 64 bytes in the id: ${some}`,
  ];
}

function misshapen(value: unknown): string {
  const { error } = accountRecord.safeParse(value, { reportInput: true, error: typeFix });
  const [{ path, input, message }] = (error as z.ZodError).issues as [z.core.$ZodIssue];
  const key = path.join(".") || "the record";
  const isBlank = String(input ?? "").trim() === "";
  if (isBlank && ESSENTIALS[key]) return `it has no ${ESSENTIALS[key]}. Fill that in, or delete the row.`;
  return `${key}: ${isBlank ? "It is missing." : message}`;
}

function flawOf(record: AccountRecord): string | null {
  if (Buffer.byteLength(JSON.stringify(splitNotes(record).record)) > MAX_RECORD_BYTES) return TOO_LARGE;
  // Activities are put in order by this text, and the oldest are the first to be left out.
  const date = record.activities.find(({ occurred_at }) => occurred_at && !/^\d{4}-\d\d/.test(occurred_at));
  return date ? `occurred_at is ${listed([date.occurred_at ?? ""])}. Write it like "2027-01-31".` : null;
}
