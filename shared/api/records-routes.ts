import * as z from "zod";
import type { AccountRecord } from "../domain/records/account.ts";
import { recordId } from "../records/format.ts";
import { importBatch, importEnd } from "../records/importing.ts";
import { type ApiRoute, nothing, pageByNameOf, pagedByName, time } from "./route.ts";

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
  getBook: {
    method: "GET",
    path: "/tenants/:tenant/records",
    summary: "The size of a tenant's book, and how to read a file for it",
    access: "import",
    reply: summary.extend({ columns }),
  },
  listAccounts: {
    method: "GET",
    path: "/tenants/:tenant/records/accounts",
    summary: "Its accounts' ids, names and versions",
    access: "import",
    query: pagedByName,
    reply: pageByNameOf(listing),
  },
  exportBook: {
    method: "GET",
    path: "/tenants/:tenant/book",
    summary: "Its records with their notes, even if the tenant no longer uses them",
    access: "admin",
    query: pagedByName,
    reply: pageByNameOf(record),
  },
  removeAccounts: {
    method: "POST",
    path: "/tenants/:tenant/records/removals",
    summary: "Remove these accounts and their notes, or nothing if one is unknown",
    access: "admin",
    body: z.strictObject({ ids: z.array(recordId).min(1).max(1000) }),
    reply: summary,
    audit: ["ids"],
  },
  beginImport: {
    method: "POST",
    path: "/tenants/:tenant/records/imports",
    summary: "Start an import",
    access: "import",
    reply: z.object({ id: z.string() }),
    audit: "itself",
  },
  stageImport: {
    method: "PUT",
    path: "/tenants/:tenant/records/imports/:id/batches/:number",
    summary: "Add a batch to it, of up to 1.5 MiB",
    access: "import",
    body: importBatch,
    reply: nothing,
    audit: "itself",
  },
  commitImport: {
    method: "POST",
    path: "/tenants/:tenant/records/imports/:id/commit",
    summary: "Accept it",
    access: "import",
    body: importEnd,
    reply: summary,
    audit: ["accounts", "force"],
  },
  advanceImport: {
    method: "POST",
    path: "/tenants/:tenant/records/imports/advance",
    summary: "Apply more of an import that was accepted",
    access: "import",
    reply: summary,
    audit: "itself",
  },
} as const satisfies Record<string, ApiRoute>;
