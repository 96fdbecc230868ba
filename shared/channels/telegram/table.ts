import type { Tokens } from "marked";

/** Undefined when the table is better shown as written: marked dropped surplus cells, or padding would dwarf it. */
export function alignTable(table: Tokens.Table, textOf: (cell: Tokens.TableCell) => string): string | undefined {
  const cells = [table.header, ...table.rows];
  const content = (text: string) => text.replace(/[\s|:\\-]+/g, "");
  if (content(table.raw) !== content(cells.map((row) => row.map((cell) => cell.text).join("")).join(""))) return;
  const rows = cells.map((row) => row.map(textOf));
  const widths = table.header.map((_, column) => rows.reduce((max, row) => Math.max(max, width(row[column])), 1));
  if (rows.length * widths.reduce((sum, columns) => sum + columns + 3, 0) > 4 * table.raw.length + 256) return;
  const pad = (text: string, column: number) => {
    const spare = (widths[column] ?? 0) - width(text);
    const before = { left: 0, center: spare >> 1, right: spare }[table.align[column] ?? "left"];
    return " ".repeat(before) + text + " ".repeat(spare - before);
  };
  // The outer bars keep the padding from being trimmed at the edge of a message.
  const lines = rows.map((row) => `| ${row.map(pad).join(" | ")} |`);
  return lines.toSpliced(1, 0, `|-${widths.map((columns) => "-".repeat(columns)).join("-|-")}-|`).join("\n");
}

/** Columns taken in a monospaced font. */
function width(text = ""): number {
  const wide = /[\p{Emoji_Presentation}\u2e80-\ua4cf\uac00-\ud7a3\uff01-\uff60]/gu;
  return [...text.replace(/[\p{Mn}\p{Cf}]/gu, "").replace(wide, "  ")].length;
}
