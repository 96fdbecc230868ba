import { CsvError, type Options, parse } from "csv-parse/sync";
import { UserError } from "../domain/util/errors.ts";
import { MAX_ROWS, tooManyRows } from "../records/importing.ts";
import { type Grid, LINES_ABOVE_A_HEADER, type Line } from "./grid.ts";

const DELIMITERS = [",", ";", "\t", "|"];
/** Reading stops here, so that a huge file is refused quickly. The margin is for a report's headings and totals. */
const MOST_LINES = MAX_ROWS * 1.2;
/** Relaxed, because people write 5" pipe without quoting it. */
const AS_SAVED = { trim: true, relax_quotes: true, relax_column_count: true };

export function csvGrid(text: string, table: string): Grid {
  const source = text.split("\n");
  const start = source.slice(0, LINES_ABOVE_A_HEADER);
  const top = start.flatMap((line, index) => {
    if (line.trim() === "") return [];
    const rest = start.slice(index).join("\n");
    const readings = DELIMITERS.map((delimiter) => ({ delimiter, line: index + 1, labels: firstRow(rest, delimiter) }));
    return readings.sort((a, b) => b.labels.length - a.labels.length);
  });
  return { noun: "line", top, below: ({ line, delimiter = "," }) => linesBelow(source, line, delimiter, table) };
}

/** No cells if the text is not CSV. */
function firstRow(text: string, delimiter: string, options: Options = AS_SAVED): string[] {
  try {
    return (parse(text, { ...options, delimiter, to: 1 }) as string[][])[0] ?? [];
  } catch (error) {
    if (error instanceof CsvError) return [];
    throw error;
  }
}

/** The rows below the one that starts on line `header`. */
function linesBelow(source: string[], header: number, delimiter: string, table: string): Line[] {
  const lines: Line[] = [];
  let [next, afterGap] = [header, false];
  const unclosed = () =>
    new UserError(
      `Line ${next} opens a quote that is not closed properly. Close it, and write a quote inside it as "".`,
    );
  const take = (cells: string[]) => {
    const end =
      next + cells.reduce((breaks, cell) => breaks + (cell.includes("\n") ? cell.split("\n").length - 1 : 0), 1);
    // Read loosely, a stray quote runs on to the next one and swallows the rows between.
    const suspect = cells.some((cell) => cell.startsWith('"') && cell.includes("\n"));
    if (suspect && firstRow(source.slice(next - 1, end - 1).join("\n"), delimiter, { trim: true }).length === 0)
      throw unclosed();
    const isEmpty = cells.every((cell) => cell.trim() === "");
    if (!isEmpty && next > header) lines.push({ number: next, cells: cells.map(plain), afterGap });
    if (lines.length > MOST_LINES) throw new UserError(tooManyRows(table));
    [next, afterGap] = [end, isEmpty];
    return null;
  };
  try {
    parse(source.slice(header - 1).join("\n"), { ...AS_SAVED, delimiter, on_record: take });
  } catch (error) {
    throw error instanceof CsvError ? unclosed() : error;
  }
  return lines;
}

/** Exports write ="007" so that a spreadsheet keeps the zeros. */
function plain(cell: string): string {
  return (cell.startsWith('="') ? cell.replace(/^="([^"]*)"$/, "$1") : cell).trim();
}
