// Tells the operator how a table's columns were understood, and what a query will leave out.

import type { TableListing } from "../api/records-routes.ts";
import { DOUBTS } from "../domain/records/tables.ts";
import { plural } from "../domain/util/text.ts";
import { listed } from "./rows.ts";

type Column = TableListing["columns"][number];

const REMEDIES = {
  date_order: 'set date_order = "day-first" or "month-first"',
  decimal_mark: 'set decimal_mark = "." or ","',
};

export function typesOf({ columns }: TableListing): string[] {
  const named = (title: string, nameOf: (column: Column) => string | false | null) => {
    const names = columns.map(nameOf).filter(Boolean);
    return names.length > 0 ? [`${title}: ${names.join(", ")}.`] : [];
  };
  return [
    ...named("Numbers", ({ name, type, unit }) => type === "number" && (unit ? `${name} (${unit})` : name)),
    ...named("Dates", ({ name, type }) => type === "date" && name),
    ...named("Links", ({ name, links_to }) => links_to && `${name} to ${links_to}`),
  ];
}

/** `labelOf` gives a column's label in the file, and `placeOf` a row's line. */
export function warningsOf(
  { columns }: TableListing,
  labelOf: (column: string) => string,
  placeOf: (id: string) => string,
): string[] {
  return columns.flatMap(({ name, type, doubt, unreadable, example, links_to, unlinked }) => {
    const label = labelOf(name) === name ? listed([name]) : `${listed([labelOf(name)])} (${name})`;
    const instance = example ? `, such as ${listed([example.cell])} on ${placeOf(example.id)}` : "";
    if (doubt === "units")
      return `${label} was imported as text, since ${DOUBTS.units}. To total it, put each cell's unit in a column of its own.`;
    if (doubt)
      return `${label} is ambiguous and was imported as text: ${DOUBTS[doubt]}${instance}. In tenant.toml, under [records], ${REMEDIES[doubt]}. Then apply, and import again.`;
    if (unreadable > 0)
      return `${label} has ${plural(unreadable, "cell")} with no ${type}${instance}. A query takes such a cell as empty.`;
    if (unlinked > 0) return `${label} has ${plural(unlinked, "cell")} that no one row of ${links_to} matches.`;
    if (type === "number" && /(^|_)date$/.test(name))
      return `${label} holds numbers. If they are a spreadsheet's dates, format them as dates and import again.`;
    return [];
  });
}
