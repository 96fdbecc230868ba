import * as z from "zod";
import { documentName } from "../documents/importing.ts";
import { MAX_UPLOAD_MIB } from "../domain/util/limits.ts";
import { route } from "./route.ts";

const content = (mib: number) =>
  z
    .string()
    .max(4 * Math.ceil((mib * 2 ** 20) / 3), `The file is over ${mib} MiB. Import it from the command line.`)
    .pipe(z.base64());

const tableUpload = z.strictObject({
  name: z.string().min(1).max(255).describe("The file's. Its ending gives the format"),
  base64: content(MAX_UPLOAD_MIB.table),
  table: z.string().max(255).optional().describe("By default it is named after the file"),
  sheet: z.string().max(255).optional(),
  force: z.boolean().default(false).describe("Even if it removes many rows, or most of the accounts' columns"),
});
export type TableUpload = z.output<typeof tableUpload>;

const tableUploaded = z.object({
  table: z.string(),
  rows: z.int(),
  added: z.int(),
  changed: z.int(),
  unchanged: z.int(),
  removed: z.int(),
  remarks: z.array(z.string()).describe("How the file was read, and what a query will leave out"),
});
export type TableUploaded = z.output<typeof tableUploaded>;

const documentUploaded = z.object({
  name: z.string(),
  pages: z.int().nullable(),
  blank_pages: z.int().describe("Those with no text, which may be scans"),
  passages: z.int(),
});
export type DocumentUploaded = z.output<typeof documentUploaded>;

export const UPLOAD_ROUTES = {
  uploadTable: route("POST /tenants/:tenant/records/uploads", "import", {
    summary: `Replace a table with a CSV, JSON or Excel file of up to ${MAX_UPLOAD_MIB.table} MiB`,
    body: tableUpload,
    reply: tableUploaded,
    audit: ["table", "force"],
  }),
  uploadDocument: route("POST /tenants/:tenant/documents/uploads", "import", {
    summary: `Add or replace a document, from a file of up to ${MAX_UPLOAD_MIB.document} MiB`,
    body: z.strictObject({ name: documentName, base64: content(MAX_UPLOAD_MIB.document) }),
    reply: documentUploaded,
  }),
};
