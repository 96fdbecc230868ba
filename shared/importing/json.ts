import * as z from "zod";
import type { Cell } from "../domain/records/cells.ts";
import { cellOf, MAX_COLUMNS } from "../domain/records/tables.ts";
import { UserError } from "../domain/util/errors.ts";
import { isJson, type Json } from "../domain/util/text.ts";
import type { Grid } from "./grid.ts";
import { listed, type Row, type Sorter } from "./rows.ts";

const items = z.array(z.looseObject({})).nullish().catch(null);
const shaped = z.looseObject({ account: z.looseObject({ facts: z.record(z.string(), z.unknown()).nullish() }) });

const MOST_KEYS = 2 * MAX_COLUMNS;
const KNOWN_KEYS = {
  record: ["record_id", "account", "contacts", "activities"],
  contacts: ["name", "title", "engaged", "notes"],
  activities: ["activity_id", "occurred_at", "kind", "body", "contributor"],
};

/** Whole records, as an export writes them, and not flat rows. */
export const isOfRecords = (array: unknown[]) => array.some((item) => isJson(item) && isJson(item.account));

export function readRecords(array: unknown[], sorter: Sorter) {
  const unplaced = new Set<string>();
  const noteUnplaced = (value: object, known: string[], prefix = "") => {
    for (const key of Object.keys(value)) if (!known.includes(key)) unplaced.add(prefix + key);
  };
  const rows = array.map((item, index): Row => {
    const where = `record ${index + 1}`;
    const record = shaped.safeParse(item).data;
    if (!record) return { where, value: item };
    noteUnplaced(record, KNOWN_KEYS.record);
    for (const list of ["contacts", "activities"] as const)
      for (const value of items.parse(record[list]) ?? []) noteUnplaced(value, KNOWN_KEYS[list], `${list}.`);
    const { name, facts, account_id, ...others } = record.account;
    const account = sorter.account(name, [...Object.entries(others), ...Object.entries(facts ?? {})]);
    return { where, value: { ...record, record_id: record.record_id ?? account_id, account } };
  });
  const remarks = unplaced.size > 0 ? [`A record has no place for ${listed(unplaced)}, which was left out.`] : [];
  return { rows, remarks, labels: new Map<string, string>() };
}

/** Each key is a column, and `{ "address": { "city": … } }` gives `address city`. */
export function jsonGrid(array: unknown[]): Grid {
  const columns = new Map<string, number>();
  const spread = (item: Json, prefix: string, typed: Cell[]) => {
    for (const [key, value] of Object.entries(item)) {
      if (isJson(value) && !prefix) spread(value, `${key} `, typed);
      else {
        const column = columns.get(prefix + key) ?? columns.size;
        columns.set(prefix + key, column);
        typed[column] = typeof value === "string" ? value.trim() : (cellOf(value) ?? "");
      }
    }
    return typed;
  };
  const sparse = array.map((item, index) => {
    if (!isJson(item)) throw new UserError(`Record ${index + 1} is not an object.`);
    if (columns.size > MOST_KEYS)
      throw new UserError(`Its records have over ${MOST_KEYS} different keys, so they are not the rows of a table.`);
    return spread(item, "", []);
  });
  const lines = sparse.map((row, index) => {
    const typed = Array.from({ length: columns.size }, (_, column) => row[column] ?? "");
    return { number: index + 1, cells: typed.map(String), typed, afterGap: false };
  });
  return { noun: "record", top: [{ line: 0, labels: [...columns.keys()] }], below: () => lines };
}

export function arrayIn(text: string): unknown[] {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch (error) {
    throw new UserError(`It is not valid JSON: ${(error as Error).message}`);
  }
  if (Array.isArray(parsed)) return parsed;
  throw new UserError("It must be an array of records, as `tollgate records export` writes.");
}
