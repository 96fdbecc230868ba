import { isNull, type SQL, sql } from "drizzle-orm";
import type { Entry } from "../../shared/domain/entry.ts";
import { entries } from "./schema.ts";

export const row = { id: entries.id, state: entries.state };
export const open = isNull(entries.outcome);

/** Left to itself, SQLite walks the whole journal whenever a query also has to order by id. */
export const openIds = (where: SQL = sql`1`) =>
  sql`(SELECT id FROM entries INDEXED BY open_entries WHERE outcome IS NULL AND ${where})`;

export function read<Found extends Entry = Entry>(rows: { id: number; state: string }[]): Found[] {
  return rows.map(({ id, state }) => ({ ...JSON.parse(state), id }));
}
