import readXlsxFile from "read-excel-file/universal";
import { singular } from "../domain/records/tables.ts";
import { UserError } from "../domain/util/errors.ts";
import { type Grid, LINES_ABOVE_A_HEADER, type Line } from "./grid.ts";
import { labelKey, listed } from "./rows.ts";

/** The sheet that is asked for, or the one named after the table, or the first that is not empty. */
export async function workbookGrid(
  bytes: Uint8Array,
  table: string,
  wanted?: string,
): Promise<{ grid: Grid; remarks: string[] }> {
  const sheets = await readXlsxFile(new Uint8Array(bytes).buffer, { parseNumber: asShown }).catch(() => {
    throw new UserError(
      "It is not an Excel workbook, or it is damaged or has a password. Save it again as .xlsx, with none.",
    );
  });
  const names = sheets.map(({ sheet }) => sheet);
  const filled = sheets.filter(({ data }) => data.length > 0);
  const named = (name: string) => sheets.find(({ sheet }) => singular(labelKey(sheet)) === singular(labelKey(name)));
  const chosen = wanted
    ? (sheets.find(({ sheet }) => sheet === wanted) ?? named(wanted))
    : (named(table) ?? filled[0] ?? sheets[0]);
  if (!chosen) throw new UserError(`It has no sheet ${listed([wanted ?? table])}. It has ${listed(names)}.`);

  const lines: Line[] = [];
  for (const [index, row] of chosen.data.entries()) {
    const typed = row.map((value) =>
      typeof value === "number" ? value : typeof value === "string" ? value.trim() : valueText(value),
    );
    const afterGap = (lines.at(-1)?.number ?? 0) < index;
    if (typed.some((cell) => cell !== "")) lines.push({ number: index + 1, cells: typed.map(String), typed, afterGap });
  }
  const others = filled.filter((sheet) => sheet !== chosen).map(({ sheet }) => sheet);
  const remark = `Only the sheet ${listed([chosen.sheet])} was read. To import ${listed(others)}, pass --sheet and --table.`;
  return {
    grid: {
      noun: "row",
      top: lines.slice(0, LINES_ABOVE_A_HEADER).map(({ number, cells }) => ({ line: number, labels: cells })),
      below: ({ line }) => lines.filter(({ number }) => number > line),
    },
    remarks: others.length > 0 && !wanted ? [remark] : [],
  };
}

/** A spreadsheet shows 15 digits, and stores 0.1 + 0.2 with 17. */
function asShown(stored: string): number {
  return Number(Number(stored).toPrecision(15));
}

function valueText(value: unknown): string {
  if (!(value instanceof Date)) return String(value ?? "");
  const second = new Date(Math.round(value.getTime() / 1000) * 1000);
  // A time of day is stored as a moment of the last days of 1899.
  return second
    .toISOString()
    .replace(/^1899-12-3\dT|(T00:00:00)?\.000Z$/g, "")
    .replace("T", " ");
}
