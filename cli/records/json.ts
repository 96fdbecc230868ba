import * as z from "zod";
import { UserError } from "../terminal/errors.ts";
import { listed, type Sorter, type Table } from "./rows.ts";

const items = z.array(z.looseObject({})).nullish().catch(null);
const shaped = z.looseObject({ account: z.looseObject({ facts: z.record(z.string(), z.unknown()).nullish() }) });

const KNOWN_KEYS = {
  record: ["record_id", "account", "contacts", "activities"],
  contacts: ["name", "title", "engaged", "notes"],
  activities: ["activity_id", "occurred_at", "kind", "body", "contributor"],
};

export function readJson(text: string, sorter: Sorter): Table {
  const unplaced = new Set<string>();
  const noteUnplaced = (value: object, known: string[], prefix = "") => {
    for (const key of Object.keys(value)) if (!known.includes(key)) unplaced.add(prefix + key);
  };
  const rows = arrayIn(text).map((item, index) => {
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
  return { rows, remarks };
}

function arrayIn(text: string): unknown[] {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch (error) {
    throw new UserError(`It is not valid JSON: ${(error as Error).message}`);
  }
  if (Array.isArray(parsed)) return parsed;
  throw new UserError("It must be an array of records, as `tollgate records export` writes.");
}
