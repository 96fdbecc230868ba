import { fieldKey } from "../../shared/domain/records/account.ts";
import { ACCOUNTS } from "../../shared/domain/records/tables.ts";
import { isJson } from "../../shared/domain/util/text.ts";
import { typesOf, warningsOf } from "../../shared/importing/report.ts";
import { finishImport, type OnProgress, uploadBook, uploadTable } from "../../shared/importing/send-records.ts";
import {
  type BookFile,
  refuseOtherColumns,
  type TableFile,
  tableNamedAfter,
} from "../../shared/importing/table-file.ts";
import { parseJson } from "../../shared/platform/http.ts";
import { nounOf } from "../../shared/records/importing.ts";
import { tableName } from "../../shared/records/settings.ts";
import { type AdminClient, adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { readBookFile, readTableFile } from "../records/book-file.ts";
import { exportedRows } from "../records/download.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, printable, printJson, printTable, report, warn } from "../terminal/output.ts";

const PROGRESS_STEPS = 10;

interface TableOptions extends ReadOptions {
  table?: string;
}

interface ImportOptions extends TableOptions {
  force?: boolean;
  sheet?: string;
}

function showProgress(): OnProgress {
  const shown = { Sent: 0, Indexed: 0 };
  return (phase, done, of) => {
    const step = Math.floor((done / of) * PROGRESS_STEPS);
    if (step > shown[phase]) console.error(`${phase} ${Math.floor((done / of) * 100)}%`);
    shown[phase] = step;
  };
}

/** Waits for any import that is still being applied, so that a command meets a whole book. */
async function openBook(tenant: string, options: ReadOptions): Promise<AdminClient> {
  const admin = adminOf(options);
  const summary = await admin.call("getBook", { tenant });
  if (summary.importing) console.error("Waiting for an earlier import …");
  await finishImport(admin, tenant, summary, showProgress());
  return admin;
}

const tableOf = ({ table }: TableOptions) => (table === undefined ? ACCOUNTS : fieldKey(table) || "_");

/** Of several files, each is the table that it is named after. */
function tablesFor(files: string[], options: ImportOptions): [table: string, file: string][] {
  if (files.length > 1 && (options.table ?? options.sheet) !== undefined)
    throw new UserError("--table and --sheet go with one file. Several files are each named after their table.");
  const tables = files.map((file): [string, string] => {
    const table = files.length === 1 ? tableOf(options) : tableNamedAfter(file);
    const [issue] = tableName.safeParse(table).error?.issues ?? [];
    if (issue)
      throw new UserError(
        `"${options.table ?? table}" cannot be a table's name. ${issue.message} Pass another with --table.`,
      );
    return [table, file];
  });
  const twice = tables.find(([table], index) => tables.findIndex(([other]) => other === table) < index);
  if (twice)
    throw new UserError(`Two of the files would be the table ${twice[0]}. Import them one at a time, with --table.`);
  // Accounts first, so that the links of the others can be checked.
  return tables.sort(([a], [b]) => Number(b === ACCOUNTS) - Number(a === ACCOUNTS));
}

export async function importRecords(tenant: string, files: string[], options: ImportOptions): Promise<void> {
  const named = tablesFor(files, options);
  const admin = await openBook(tenant, options);
  const { tables: held } = await admin.call("listTables", { tenant });
  const { force = false, sheet } = options;

  // All are read before any is sent.
  const read: [table: string, file: BookFile | TableFile][] = [];
  for (const [table, path] of named) {
    const settings = { ...(await admin.call("getBook", { tenant, table })).columns, sheet };
    const file = await (table === ACCOUNTS ? readBookFile(path, settings) : readTableFile(path, table, settings));
    if ("records" in file && !force)
      refuseOtherColumns(
        held.find(({ name }) => name === ACCOUNTS),
        file,
        path,
      );
    console.error(
      printable([`Read ${plural(file.places.size, nounOf(table))} from ${path}.`, ...file.remarks].join("\n")),
    );
    read.push([table, file]);
  }

  const results: object[] = [];
  for (const [table, file] of read) {
    const how = { force, onProgress: showProgress() };
    const counts =
      "records" in file
        ? await uploadBook(admin, tenant, file.records, how)
        : { table, rows: file.rows.length, ...(await uploadTable(admin, tenant, file.heading, file.rows, how)) };
    results.push(counts);
    const listing = await admin.call("getTable", { tenant, table });
    for (const line of typesOf(listing)) console.error(printable(line));
    const labelOf = (column: string) => file.labels.get(column) ?? column;
    warningsOf(listing, labelOf, (id) => file.places.get(id) ?? id).forEach(warn);
    const { added, changed, unchanged, removed } = counts;
    const size = plural(file.places.size, nounOf(table)) + (table === ACCOUNTS ? "" : ` in ${table}`);
    if (!options.json)
      console.log(
        `${tenant} has ${size}: ${added} added, ${changed} changed, ${unchanged} unchanged, ${removed} removed.`,
      );
  }
  if (options.json) printJson(files.length === 1 ? results[0] : results);
}

async function rowsOf(admin: AdminClient, tenant: string, table: string) {
  const listing = await admin.call("getTable", { tenant, table });
  const pages = await Array.fromAsync(exportedRows(admin, tenant, listing));
  return { ...listing, rows: pages.flatMap(({ items }) => items) };
}

export async function exportRecords(tenant: string, options: TableOptions): Promise<void> {
  const [admin, table] = [await openBook(tenant, options), tableOf(options)];
  if (table === ACCOUNTS) return printJson(await admin.all("exportBook", { tenant }));
  printJson((await rowsOf(admin, tenant, table)).rows);
}

const lastImported = (at: string | null) => (at ? `last imported at ${at}` : "never imported");

export async function listRecords(tenant: string, options: TableOptions): Promise<void> {
  const table = tableOf(options);
  if (table !== ACCOUNTS && options.json) return exportRecords(tenant, options);
  const admin = await openBook(tenant, options);
  if (table !== ACCOUNTS) {
    const { column_names: names, rows, imported_at } = await rowsOf(admin, tenant, table);
    if (rows.length > 0)
      printTable(
        names.map((name) => name.toUpperCase()),
        rows.map((row) => names.map((name) => row[name] ?? null)),
      );
    return console.log(`${plural(rows.length, "row")}, ${lastImported(imported_at)}.`);
  }
  const listed = await admin.all("listAccounts", { tenant });
  if (options.json) return printJson(listed);
  const { imported_at } = await admin.call("getBook", { tenant });
  if (listed.length > 0)
    printTable(
      ["ID", "NAME", "SHARED NOTES"],
      listed.map(({ id, name, notes }) => [id, name, notes]),
    );
  console.log(`${plural(listed.length, "account")}, ${lastImported(imported_at)}.`);
}

export async function listTables(tenant: string, options: ReadOptions): Promise<void> {
  const admin = await openBook(tenant, options);
  const listings = [];
  for (const { name } of (await admin.call("listTables", { tenant })).tables)
    listings.push(await admin.call("getTable", { tenant, table: name }));
  const paragraphs = listings.map((listing) => {
    const { name, rows, imported_at, column_names } = listing;
    const warnings = warningsOf(listing, String, (id) => `the row ${id}`);
    const lines = [`Columns: ${column_names.join(", ")}.`, ...typesOf(listing), ...warnings];
    return [`${name}: ${plural(rows, "row")}, ${lastImported(imported_at)}.`, ...lines].join("\n  ");
  });
  report(options, listings, paragraphs.join("\n\n") || `${tenant} has no tables.`);
}

export async function queryRecords(tenant: string, query: string, options: ReadOptions): Promise<void> {
  const body = parseJson(query);
  if (!isJson(body)) throw new UserError(`Write the query as a JSON object, such as '{"group_by": ["stage"]}'.`);
  const answer = await (await openBook(tenant, options)).call("queryRecords", { tenant, body });
  if (options.json) return printJson(answer);
  const { columns, rows, matched, notes } = answer;
  if (rows.length > 0)
    printTable(
      columns.map((name) => name.toUpperCase()),
      rows,
    );
  console.log(printable([`${rows.length} of ${plural(matched, "row")}.`, ...notes].join("\n")));
}

export async function removeRecords(tenant: string, ids: string[], options: TableOptions): Promise<void> {
  const [admin, table, count] = [await openBook(tenant, options), tableOf(options), new Set(ids).size];
  if (table === ACCOUNTS) {
    const { accounts } = await admin.call("removeAccounts", { tenant, body: { ids } });
    return report(
      options,
      { accounts },
      `Removed ${plural(count, "account")}, with any shared notes. ${tenant} has ${accounts} left.`,
    );
  }
  const { rows } = await admin.call("removeRows", { tenant, table, body: { ids } });
  report(options, { table, rows }, `Removed ${plural(count, "row")} from ${table}, which has ${rows} left.`);
}

export async function dropTable(tenant: string, name: string, options: ReadOptions): Promise<void> {
  const table = tableOf({ ...options, table: name });
  await (await openBook(tenant, options)).call("removeTable", { tenant, table });
  report(options, { table }, `Removed the table ${table}.`);
}
