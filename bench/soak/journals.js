import { globSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";

/** An entry that needs an operator keeps its text, which for these turns is one row. */
const COUNTS = `
  SELECT count(*) AS entries, count(*) FILTER (WHERE outcome IS NULL) AS open,
    count(*) FILTER (WHERE outcome = 'needs-operator') AS parked,
    max(0, (SELECT count(*) FROM spool) + count(payload) - count(*) FILTER (WHERE outcome IS NULL OR outcome = 'needs-operator')) AS leftOver
  FROM entries`;

/** Adds up every tenant's SQLite file, once workerd has let go of them. */
export function readJournals(storage) {
  const totals = { entries: 0, open: 0, parked: 0, leftOver: 0 };
  for (const file of globSync("**/*-Tenant/*.sqlite", { cwd: storage, exclude: ["**/metadata.sqlite"] })) {
    const database = new DatabaseSync(join(storage, file));
    for (const [name, count] of Object.entries(database.prepare(COUNTS).get())) totals[name] += count;
    database.close();
  }
  return totals;
}
