// Finds a table in the rows of a CSV file or a sheet: its header, and the rows that are not totals or a footer.

import { type Cell, readCell } from "../domain/records/cells.ts";
import { ACCOUNTS, idLabelsOf } from "../domain/records/tables.ts";
import { UserError } from "../domain/util/errors.ts";
import { plural } from "../domain/util/text.ts";
import type { FileSettings } from "../records/settings.ts";
import { labelKey, listed, type Sorter } from "./rows.ts";

export const LINES_ABOVE_A_HEADER = 30;
/** Likeliest first. */
const ID_HEADERS = ["record_id", "account_id", "company_id", "customer_id", "organization_id", "id"];
const NAME_HEADERS = [
  "account_name",
  "company_name",
  "organization_name",
  "customer_name",
  "name",
  "account",
  "company",
  "organization",
  "customer",
];
/** The column of ids that a table gets if its file has none. */
export const MADE_ID = "row_id";
const TOTAL =
  /^((grand |sub-?)?totals?|total (général|general)|sum|suma|(gesamt|zwischen)?summe|gesamt(ergebnis)?|totaal|totale)( \(.*\))?:?$/i;
/** What a spreadsheet leaves of a long number, or of a formula that failed. */
const MANGLED_ID = /^(\d([.,]\d+)?E\+\d+|#(N\/A|REF!|VALUE!|NAME\?|#+))$/i;
const MOST_LINES_NAMED = 5;

/** A row that is not empty. */
export interface Line {
  /** Of the line that it starts on. */
  number: number;
  cells: string[];
  /** The same, from a format that tells numbers from text. */
  typed?: Cell[];
  afterGap: boolean;
}

/** A line that may be the header. A CSV file has one for each delimiter. */
export interface Heading {
  line: number;
  labels: string[];
  delimiter?: string;
}

export interface Grid {
  /** What its format calls a line. */
  noun: "line" | "row" | "record";
  top: Heading[];
  below(heading: Heading): Line[];
}

/** A column that the file lacks is -1. */
interface Header extends Heading {
  id: number;
  name: number;
}

export interface Found extends Header {
  /** One for each column, up to the last that has a label. */
  keys: string[];
  lines: Line[];
  remarks: string[];
}

export function tableIn(grid: Grid, table: string, settings: FileSettings, sorter: Sorter): Found {
  const { noun } = grid;
  const header = table === ACCOUNTS ? headerOfAccounts(grid, settings) : headerOfTable(grid, table, settings);
  const { line, labels, id, name } = header;
  const keys = keysOf(header, noun, sorter);
  const all = grid.below(header);
  const footer = new Set(footerOf(all));
  const isTrimming = (row: Line) => footer.has(row) || isTotal(row, header) || repeats(row, header);
  const lines = all.filter((row) => noun === "record" || !isTrimming(row));
  const sum = noun === "record" ? null : closingSum(lines, id);
  if (sum?.isCertain) lines.pop();
  const kept = new Set(lines);
  const trimmings = all.filter((row) => !kept.has(row));
  checkCells(lines, header, noun);

  const numbered = (some: Line[]) => {
    const named = some.slice(0, MOST_LINES_NAMED).map(({ number }) => `${noun} ${number}`);
    const rest = some.length - named.length;
    return named.join(", ") + (rest > 0 ? ` and ${plural(rest, "other")}` : "");
  };
  const short = lines.filter(({ cells }) => cells.length < keys.length);
  const ids = id < 0 ? "no ids" : `ids in "${labels[id]}"`;
  const start = noun === "record" ? "The records have" : `The header is ${noun} ${line}, with`;
  const remarks = [`${start} ${ids}${name < 0 ? "" : ` and names in "${labels[name]}"`}.`];
  if (trimmings.length > 0) remarks.push(`Skipped as a total, a repeated header or a footer: ${numbered(trimmings)}.`);
  if (sum && !sum.isCertain)
    remarks.push(
      `${capital(numbered([sum.line]))} is the sum of those above it. If it is a total, delete it and import again.`,
    );
  if (short.length > 0)
    remarks.push(`Fewer cells than the header, so the last were read as empty: ${numbered(short)}.`);
  return { ...header, keys, lines, remarks };
}

const capital = (noun: string) => noun.replace(/^./, (first) => first.toUpperCase());
const widthOf = ({ labels }: Heading) => labels.filter(Boolean).length;
const widest = (headings: Heading[]) => headings.toSorted((a, b) => widthOf(b) - widthOf(a))[0];

function columnIn({ labels }: Heading, wanted: string[]): number {
  const keys = labels.map(labelKey);
  return wanted.map((label) => keys.indexOf(labelKey(label))).find((column) => column >= 0) ?? -1;
}

function contentsOf(heading: Heading | undefined, noun: Grid["noun"]): string {
  if (!heading || widthOf(heading) === 0) return "";
  const labels = listed(heading.labels.filter(Boolean));
  return noun === "record" ? ` The records have ${labels}.` : ` ${capital(noun)} ${heading.line} has ${labels}.`;
}

/** The first line that names the id and the name. That also settles the delimiter, with nothing to guess. */
function headerOfAccounts({ top, noun }: Grid, { id_column, name_column }: FileSettings): Header {
  const headers = top.map((heading) => ({
    ...heading,
    id: columnIn(heading, id_column ? [id_column] : ID_HEADERS),
    name: columnIn(heading, name_column ? [name_column] : NAME_HEADERS),
  }));
  const whole = headers.find(({ id, name }) => id >= 0 && name >= 0);
  if (whole) return whole;

  const [anId, aName] = [`id column ("${id_column ?? "id"}")`, `name column ("${name_column ?? "name"}")`];
  const half = headers.find((header) => Math.max(header.id, header.name) >= 0 && widthOf(header) > 1);
  const other = "If these are not accounts, name their table with --table.";
  if (!half) {
    throw new UserError(
      `No ${noun} near the top has an ${anId} and a ${aName}.${contentsOf(widest(top), noun)} Name them with records.id_column and records.name_column in tenant.toml. ${other}`,
    );
  }
  const [has, lacks, key] =
    half.id >= 0
      ? [`ids in "${half.labels[half.id]}"`, aName, "name"]
      : [`names in "${half.labels[half.name]}"`, anId, "id"];
  const likely = half.labels.find((label) => labelKey(label).endsWith(`_${key}`));
  const setting = `records.${key}_column${likely ? ` = ${listed([likely])}` : ""}`;
  throw new UserError(
    `It has ${has}, but no ${lacks}.${contentsOf(half, noun)} Set ${setting} in tenant.toml. ${other}`,
  );
}

/** Any labels will do, so the header is told by its shape: it is the first line that is as wide as those below it. */
function headerOfTable({ top, noun }: Grid, table: string, { id_column }: FileSettings): Header {
  const shapes = Map.groupBy(
    top.filter(({ labels }) => labels.length > 1),
    ({ delimiter, labels }) => `${delimiter} ${labels.length}`,
  );
  const [usual] =
    [...shapes.values()].sort(
      (a, b) => b.length - a.length || (b[0]?.labels.length ?? 0) - (a[0]?.labels.length ?? 0),
    )[0] ?? [];
  const alike = top.filter(({ delimiter }) => delimiter === (usual ?? top[0])?.delimiter);
  const most = Math.min(Math.max(...alike.map(widthOf)), usual?.labels.length ?? 1);
  const isHeader = (heading: Heading) =>
    widthOf(heading) > most / 2 && heading.labels.length >= most - 1 && !/^(# |sep=)/.test(heading.labels[0] ?? "");
  const own = id_column ? [id_column] : [MADE_ID, ...idLabelsOf(table), "record_id", "id"];
  const heading = alike.find((each) => columnIn(each, own) >= 0 && isHeader(each)) ?? alike.find(isHeader);
  if (!heading) throw new UserError("It has no header. Put the columns' names above the rows.");
  const id = columnIn(heading, own);
  if (id < 0 && id_column)
    throw new UserError(
      `It has no column "${id_column}", which records.tables.${table}.id_column names.${contentsOf(heading, noun)}`,
    );
  return { ...heading, id, name: -1 };
}

function keysOf({ line, labels }: Header, noun: Grid["noun"], sorter: Sorter): string[] {
  const keys = labels
    .slice(0, labels.findLastIndex(Boolean) + 1)
    .map((label, column) => labelKey(label) || `column_${column + 1}`);
  const again = keys.findIndex((key, column) => !sorter.ignores(key) && keys.indexOf(key) !== column);
  if (again < 0) return keys;
  const both = listed(labels.filter((_, column) => keys[column] === keys[again]));
  const place = noun === "record" ? "It" : `${capital(noun)} ${line}`;
  throw new UserError(`${place} has columns that read alike: ${both}. Rename one, or list it under records.ignore.`);
}

/** A report ends with a gap, and then its title, author and copyright in the first column. */
function footerOf(lines: Line[]): Line[] {
  const tail = lines.slice(lines.findLastIndex(({ cells }) => cells.slice(1).some(Boolean)) + 1);
  const gap = tail.findIndex(({ afterGap }) => afterGap);
  const footer = gap < 0 || tail.length === lines.length ? [] : tail.slice(gap);
  return footer.some(({ cells }) => cells[0]?.includes(" ")) ? footer : [];
}

/** A company may be called Total, but it has an id. */
function isTotal({ cells }: Line, { id }: Header): boolean {
  if (cells[id] && !TOTAL.test(cells[id])) return false;
  const [label = "", ...figures] = cells.filter(Boolean);
  return TOTAL.test(label) && figures.every((cell) => /\d|^(sum|count|avg)$/i.test(cell));
}

/** The last line, if it adds up a column. It is certainly a total if it also leaves out what every other line has. */
function closingSum(lines: Line[], id: number): { line: Line; isCertain: boolean } | null {
  const [above, line] = [lines.slice(0, -1), lines.at(-1)];
  // An id has a digit, and a total's label has none.
  if (!line || above.length < 2 || /\d/.test(line.cells[id] ?? "")) return null;
  const numberIn = ({ cells, typed = cells }: Line, column: number, notation: "point" | "comma") => {
    const reading = readCell(typed[column] ?? "");
    return (reading.kind === "number" && reading[notation]) || 0;
  };
  const addsUp = (column: number) =>
    (["point", "comma"] as const).some((notation) => {
      const last = numberIn(line, column, notation);
      return (
        last !== 0 && Math.abs(above.reduce((sum, row) => sum + numberIn(row, column, notation), 0) - last) < 0.005
      );
    });
  const words = line.cells.filter((cell) => cell && readCell(cell).kind !== "number");
  if (words.length > 1 || !line.cells.some((_, column) => addsUp(column))) return null;
  const isLeftOut = (column: number) => !line.cells[column] && above.every(({ cells }) => cells[column]);
  return { line, isCertain: above[0]?.cells.some((_, column) => isLeftOut(column)) ?? false };
}

/** Reports repeat their header on each page. */
function repeats({ cells }: Line, { labels }: Header): boolean {
  return labels.every((label, column) => label === (cells[column] ?? ""));
}

function checkCells(lines: Line[], { labels, id, delimiter }: Header, noun: Grid["noun"]): void {
  const labelled = labels.findLastIndex(Boolean) + 1;
  // A delimiter that ends every row is harmless. One more in a single row has moved that row's cells along.
  const narrowest = lines.reduce((least, { cells }) => Math.min(least, cells.length), Number.POSITIVE_INFINITY);
  for (const { number, cells } of lines) {
    if (cells.length > Math.max(labels.length, narrowest) || cells.slice(labelled).some(Boolean)) {
      const remedy = delimiter ? `Put quotes around the cell that holds a ${listed(delimiter)}, or label` : "Label";
      throw new UserError(
        `${capital(noun)} ${number} has more cells than the header has labels. ${remedy} the column.`,
      );
    }
    if (MANGLED_ID.test(cells[id] ?? "")) {
      throw new UserError(
        `${capital(noun)} ${number} has the id "${cells[id]}", which a spreadsheet has mangled. Export again, and keep that column as text.`,
      );
    }
  }
}
