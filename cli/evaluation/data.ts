// The records and documents that a file of cases brings. They are found, and the records read, before anything is paid for.

import { ACCOUNTS } from "../../shared/domain/records/tables.ts";
import { FORMATS } from "../../shared/importing/document-file.ts";
import { uploadBook, uploadTable } from "../../shared/importing/send-records.ts";
import type { BookFile, TableFile } from "../../shared/importing/table-file.ts";
import { fileSettings, type RecordsSettings, settingsOfTable } from "../../shared/records/settings.ts";
import { AccountServiceSimulator } from "../../simulators/account-service.ts";
import { serve } from "../../simulators/serve.ts";
import { findDocuments } from "../documents/find.ts";
import { uploadDocuments } from "../documents/upload.ts";
import type { AdminClient } from "../gateway/client.ts";
import { readBookFile, readTableFile } from "../records/book-file.ts";
import { UserError } from "../terminal/errors.ts";
import type { Suite } from "./cases.ts";

export interface Data {
  accounts: BookFile | null;
  tables: TableFile[];
  /** Each document's path, by its name. */
  documents: Map<string, string>;
}

/** An account service has only accounts, so for its tenant the other tables are left unread. */
export async function readData(
  { file, records, documents, isOfService }: Suite,
  own: RecordsSettings | undefined,
): Promise<Data> {
  const settingsOf = (table: string) =>
    own?.store === "builtin" && !isOfService ? settingsOfTable(own, table) : fileSettings.parse({});
  const data: Data = { accounts: null, tables: [], documents: findDocuments(documents, []).files };
  if (documents.length > 0 && data.documents.size === 0)
    throw new UserError(`The documents of ${file} include no ${FORMATS} file.`);
  for (const [table, path] of Object.entries(records)) {
    if (table === ACCOUNTS) data.accounts = await readBookFile(path, settingsOf(table));
    else if (own?.store === "builtin") data.tables.push(await readTableFile(path, table, settingsOf(table)));
  }
  return data;
}

/** Stands in for the tenant's account service, so that the model is given these accounts as it is given the real ones. */
export async function serveAccounts(org: string, { records }: BookFile): Promise<{ url: string; credential: string }> {
  const service = new AccountServiceSimulator();
  const { readToken } = service.addOrg(
    org,
    records.map(({ contacts, activities, ...record }) => ({
      ...record,
      contacts: contacts.map((contact) => ({ ...contact })),
      activities: activities.map((activity) => ({ ...activity })),
    })),
  );
  return { url: (await serve(service)).url, credential: readToken };
}

export async function importData(
  admin: AdminClient,
  tenant: string,
  { accounts, tables, documents }: Data,
  hasBook: boolean,
): Promise<void> {
  const how = { force: true, onProgress() {} };
  if (accounts && hasBook) await uploadBook(admin, tenant, accounts.records, how);
  for (const { heading, rows } of tables) await uploadTable(admin, tenant, heading, rows, how);
  if (documents.size === 0) return;
  const { failed } = await uploadDocuments(admin, tenant, { files: documents, held: [] }, () => {});
  if (failed.length > 0) throw new UserError(failed.map(({ path, problem }) => `${path}: ${problem}`).join("\n"));
}
