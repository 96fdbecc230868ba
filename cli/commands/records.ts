import type { AccountRecord } from "../../shared/domain/account.ts";
import type { BookListing, BookSummary, Columns } from "../../shared/records/importing.ts";
import { AdminClient, tenantRoute } from "../client.ts";
import { environmentOf } from "../environment.ts";
import { plural, printable, printJson, printTable } from "../output.ts";
import { readBookFile } from "../records/book-file.ts";
import { uploadBook } from "../records/upload.ts";
import type { ReadOptions } from "./inspect.ts";

const PROGRESS_STEPS = 10;

interface ImportOptions extends ReadOptions {
  force?: boolean;
}

const clientOf = ({ dir }: ReadOptions) => AdminClient.from(environmentOf(dir));
const route = (tenant: string, rest = "") => tenantRoute(tenant, `/records${rest}`);

export async function importRecords(tenant: string, file: string, options: ImportOptions): Promise<void> {
  const admin = clientOf(options);
  const { columns } = await admin.call<{ columns: Columns }>("GET", route(tenant));
  const { records, remarks } = readBookFile(file, columns);
  console.error(printable([`Read ${plural(records.length, "account")} from ${file}.`, ...remarks].join("\n")));

  const tenth = (sent: number, of: number) => Math.floor((sent / of) * PROGRESS_STEPS);
  const imported = await uploadBook(admin, tenant, records, {
    force: options.force ?? false,
    onProgress(sent, of) {
      if (tenth(sent, of) > tenth(sent - 1, of))
        console.error(`Sent ${Math.floor((sent / of) * 100)}%${sent === of ? ". Indexing …" : ""}`);
    },
  });
  if (options.json) return printJson(imported);
  const { accounts, added, changed, unchanged, removed } = imported;
  console.log(
    `${tenant} has ${plural(accounts, "account")}: ${added} added, ${changed} changed, ${unchanged} unchanged, ${removed} removed.`,
  );
}

export async function exportRecords(tenant: string, options: ReadOptions): Promise<void> {
  printJson(await clientOf(options).all<AccountRecord>("GET", route(tenant, "/export")));
}

export async function listRecords(tenant: string, options: ReadOptions): Promise<void> {
  const admin = clientOf(options);
  const listed = await admin.all<BookListing>("GET", route(tenant, "/accounts"));
  if (options.json) return printJson(listed);
  const { imported_at } = await admin.call<BookSummary>("GET", route(tenant));
  if (listed.length > 0)
    printTable(
      ["ID", "NAME", "SHARED NOTES"],
      listed.map(({ id, name, notes }) => [id, name, notes]),
    );
  console.log(
    `${plural(listed.length, "account")}, ${imported_at ? `last imported at ${imported_at}` : "never imported"}.`,
  );
}

export async function removeRecords(tenant: string, ids: string[], options: ReadOptions): Promise<void> {
  const { accounts } = await clientOf(options).call<BookSummary>("POST", route(tenant, "/removals"), { ids });
  console.log(
    `Removed ${plural(new Set(ids).size, "account")}, with any shared notes. ${tenant} has ${accounts} left.`,
  );
}
