import * as z from "zod";
import type { AccountRecord } from "../domain/records/account.ts";
import { importBatch, importEnd, recordId } from "../records/importing.ts";
import { nothing, pageByNameOf, pagedByName, route, time } from "./route.ts";

const summary = z.object({
  accounts: z.int(),
  imported_at: time.nullable(),
  importing: z
    .object({ applied: z.int(), of: z.int() })
    .nullable()
    .describe("An import that was accepted and is not all in the book yet, in batches"),
});
export type BookSummary = z.output<typeof summary>;

const listing = z.object({
  id: z.string(),
  name: z.string(),
  version: z.string().describe("Of the imported record, without its shared notes"),
  notes: z.int(),
});
export type BookListing = z.output<typeof listing>;

const columns = z.object({
  id_column: z.string().optional(),
  name_column: z.string().optional(),
  ignore: z.array(z.string()),
});
const record = z
  .looseObject({ record_id: z.string() })
  .describe("In the format that an import takes") as unknown as z.ZodType<AccountRecord>;

export const RECORDS_ROUTES = {
  getBook: route("GET /tenants/:tenant/records", "import", {
    summary: "The size of a tenant's book, and how to read a file for it",
    reply: summary.extend({ columns }),
  }),
  listAccounts: route("GET /tenants/:tenant/records/accounts", "import", {
    summary: "Its accounts' ids, names and versions",
    query: pagedByName,
    reply: pageByNameOf(listing),
  }),
  exportBook: route("GET /tenants/:tenant/book", "admin", {
    summary: "Its records with their notes, even if the tenant no longer uses them",
    query: pagedByName,
    reply: pageByNameOf(record),
  }),
  removeAccounts: route("POST /tenants/:tenant/records/removals", "admin", {
    summary: "Remove these accounts and their notes, or nothing if one is unknown",
    body: z.strictObject({ ids: z.array(recordId).min(1).max(1000) }),
    reply: summary,
    audit: ["ids"],
  }),
  beginImport: route("POST /tenants/:tenant/records/imports", "import", {
    summary: "Start an import",
    reply: z.object({ id: z.string() }),
    audit: "itself",
  }),
  stageImport: route("PUT /tenants/:tenant/records/imports/:id/batches/:number", "import", {
    summary: "Add a batch to it, of up to 1.5 MiB",
    body: importBatch,
    reply: nothing,
    audit: "itself",
  }),
  commitImport: route("POST /tenants/:tenant/records/imports/:id/commit", "import", {
    summary: "Accept it",
    body: importEnd,
    reply: summary,
    audit: ["accounts", "force"],
  }),
  advanceImport: route("POST /tenants/:tenant/records/imports/advance", "import", {
    summary: "Apply more of an import that was accepted",
    reply: summary,
    audit: "itself",
  }),
};
