// Imports a file that was uploaded to the gateway, by the same steps as the command line takes on the operator's machine.
// The Worker has it as `#importing`, which is parsed on first use.

import { unzipSync } from "fflate";
import type { ApiClient } from "../api/client.ts";
import type { DocumentUploaded, TableUpload, TableUploaded } from "../api/upload-routes.ts";
import type { Reading } from "../domain/chat/readings.ts";
import { fieldKey } from "../domain/records/account.ts";
import { ACCOUNTS } from "../domain/records/tables.ts";
import { UserError } from "../domain/util/errors.ts";
import { KIB } from "../domain/util/limits.ts";
import type { Refused } from "../protocol/backup.ts";
import { tableName } from "../records/settings.ts";
import { documentIn, documentVersionOf, FORMATS, isDocument } from "./document-file.ts";
import { warningsOf } from "./report.ts";
import { Batches } from "./send-documents.ts";
import { finishImport, uploadBook, uploadTable } from "./send-records.ts";
import { readBook, readTable, refuseOtherColumns, tableNamedAfter, WORKBOOK } from "./table-file.ts";

/** Tenants share an isolate's memory, and a workbook is parsed whole. */
const MAX_UNPACKED_BYTES = 8 * KIB * KIB;
const PAST_LIMITS = ["too-large", "too-much-text", "too-many-pages", "unpacks-too-large"];

interface Upload {
  tenant: string;
  name: string;
  bytes: Uint8Array;
}

export async function importTable(
  api: ApiClient,
  upload: Upload & Omit<TableUpload, "base64">,
): Promise<TableUploaded | Refused> {
  try {
    return await replaceTable(api, upload);
  } catch (error) {
    if (error instanceof UserError) return { refusal: error.message };
    throw error;
  }
}

async function replaceTable(api: ApiClient, upload: Upload & Omit<TableUpload, "base64">): Promise<TableUploaded> {
  const { tenant, name, bytes, sheet, force } = upload;
  const table = upload.table === undefined ? tableNamedAfter(name) : fieldKey(upload.table);
  const [issue] = tableName.safeParse(table).error?.issues ?? [];
  if (issue) throw new UserError(`"${upload.table ?? table}" cannot be a table's name. ${issue.message}`);
  if (WORKBOOK.test(name) && unpackedSize(bytes) > MAX_UNPACKED_BYTES)
    throw new UserError(`${name} is too large to upload. Import it with \`tollgate records import\`.`);

  const how = { force, onProgress() {} };
  const book = await api.call("getBook", { tenant, table });
  const [source, settings] = [
    { path: name, bytes: () => bytes },
    { ...book.columns, sheet },
  ];
  const file = await (table === ACCOUNTS ? readBook(source, settings) : readTable(source, table, settings));
  await finishImport(api, tenant, book, how.onProgress);
  if ("records" in file && !force) {
    const { tables } = await api.call("listTables", { tenant });
    refuseOtherColumns(
      tables.find((held) => held.name === ACCOUNTS),
      file,
      name,
    );
  }
  const { added, changed, unchanged, removed } = await ("records" in file
    ? uploadBook(api, tenant, file.records, how)
    : uploadTable(api, tenant, file.heading, file.rows, how));
  const warnings = warningsOf(
    await api.call("getTable", { tenant, table }),
    (column) => file.labels.get(column) ?? column,
    (id) => file.places.get(id) ?? id,
  );
  return { table, rows: file.places.size, added, changed, unchanged, removed, remarks: [...file.remarks, ...warnings] };
}

/** As the archive states it. Zero if it is none, which its reader then says. */
function unpackedSize(bytes: Uint8Array): number {
  let size = 0;
  try {
    unzipSync(bytes, {
      filter({ originalSize }) {
        size += originalSize;
        return false;
      },
    });
  } catch {}
  return size;
}

export async function importDocument(
  api: ApiClient,
  { tenant, name, bytes }: Upload,
  read: () => Promise<Reading>,
): Promise<DocumentUploaded | Refused> {
  if (!isDocument(name)) return { refusal: `${name}: It is not ${FORMATS}.` };
  const reading = await read();
  if (reading.kind === "unreadable" && PAST_LIMITS.includes(reading.cause))
    return { refusal: `${name} is too long to upload. Import it with \`tollgate documents import\`.` };
  const document = documentIn(name, reading);
  if ("problem" in document) return { refusal: `${name}: ${document.problem}` };
  const batches = new Batches((parts) => api.call("putDocuments", { tenant, body: { parts } }));
  await batches.add(name, { ...document, version: documentVersionOf(bytes) }, () => {});
  await batches.send();
  return { name, pages: document.pages, blank_pages: document.blankPages, passages: document.passages.length };
}
