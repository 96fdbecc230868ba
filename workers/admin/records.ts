// The admin routes that import, list, query and export a tenant's built-in book.

import type { RECORDS_ROUTES } from "../../shared/api/records-routes.ts";
import { ACCOUNTS, isAccountPart } from "../../shared/domain/records/tables.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { byteLength } from "../../shared/domain/util/text.ts";
import { problem } from "../../shared/platform/http.ts";
import { type BookSettings, settingsOfTable } from "../../shared/records/settings.ts";
import { bookObject, registry } from "../objects.ts";
import { forgetRemoved } from "./removals.ts";
import { type AdminContext, type Handlers, numberIn, unlessRefused } from "./serving.ts";

/** A batch is staged as one row. */
const MAX_BATCH_BYTES = 1536 * KIB;

type Book = ReturnType<typeof bookObject>;

function withBook<Request extends { tenant: string }, Reply>(
  handle: (book: Book, request: Request, settings: BookSettings) => Promise<Reply>,
) {
  return async (request: Request, { env }: AdminContext) => {
    const settings = await registry(env).recordsOf(request.tenant);
    return settings?.store === "builtin"
      ? handle(bookObject(env, request.tenant), request, settings)
      : problem(
          409,
          'The tenant keeps no records in the gateway. Give its tenant.toml [records] with store = "builtin", and run `tollgate apply`.',
        );
  };
}

/** For a route that may remove records. An import has its threads seen to when its last batch is in. */
function removing<Request extends { tenant: string }, Reply extends object>(
  handle: (book: Book, request: Request) => Promise<Reply>,
) {
  return async (request: Request, context: AdminContext) => {
    const reply = await withBook(handle)(request, context);
    const isOver = !(reply instanceof Response || ("importing" in reply && reply.importing));
    if (isOver) await forgetRemoved(context.env, request.tenant);
    return reply;
  };
}

/** Gives the refusal, if there is one. */
async function remove(book: Book, table: string, ids: string[]): Promise<Response | null> {
  const unknown = await book.remove(ids, table);
  if ("refusal" in unknown) return problem(409, unknown.refusal);
  if (unknown.length === 0) return null;
  const lacks = table === ACCOUNTS ? "The record store has no account" : `The table ${table} has no row`;
  return problem(404, `${lacks} ${unknown.map((id) => JSON.stringify(id)).join(", ")}. Nothing was removed.`);
}

async function noTable(book: Book, table: string): Promise<Response> {
  const names = (await book.listTables()).map(({ name }) => name).join(", ");
  return problem(
    404,
    `The record store has no table ${JSON.stringify(table)}. ${names ? `It has: ${names}.` : "It is empty."}`,
  );
}

export const recordsHandlers: Handlers<typeof RECORDS_ROUTES> = {
  getBook: withBook(async (book, { table }, settings) => ({
    ...(await book.summary()),
    columns: settingsOfTable(settings, table),
  })),
  listAccounts: withBook((book, { after }) => book.list(after)),
  exportBook: ({ tenant, after }, { env }) => bookObject(env, tenant).export(after),
  removeAccounts: removing(async (book, { body }) => (await remove(book, ACCOUNTS, body.ids)) ?? book.summary()),
  listTables: async ({ tenant }, { env }) => ({ tables: await bookObject(env, tenant).listTables() }),
  getTable: withBook(async (book, { table }) => (await book.inspectTable(table)) ?? noTable(book, table)),
  listRows: withBook((book, { table, after }) => book.listRows(table, after)),
  exportTable: ({ tenant, table, after }, { env }) => bookObject(env, tenant).exportRows(table, after),
  removeRows: removing(async (book, { table, body }) => {
    if (isAccountPart(table)) return problem(409, "Those rows are parts of accounts. Change or remove the account.");
    const find = async () => (await book.listTables()).find(({ name }) => name === table);
    const refusal = (await find()) && (await remove(book, table, body.ids));
    return refusal ?? (await find()) ?? noTable(book, table);
  }),
  removeTable: removing(async (book, { table }) => {
    if (table === ACCOUNTS || isAccountPart(table))
      return problem(409, "The accounts cannot be removed as a table. Import a file with no rows, with --force.");
    const removed = await book.removeTable(table);
    return removed === true ? {} : removed ? problem(409, removed.refusal) : noTable(book, table);
  }),
  queryRecords: withBook(async (book, { body }) => {
    const result = await book.queryRecords(body);
    return result.kind === "answered"
      ? result.answer
      : problem(result.cause === "importing" ? 409 : 400, result.detail);
  }),
  beginImport: withBook(async (book, { body }, settings) => {
    const { date_order, decimal_mark, links } = settingsOfTable(settings, body?.table?.name ?? ACCOUNTS);
    return unlessRefused(await book.beginImport(body?.table, { date_order, decimal_mark, links }));
  }),
  stageImport: withBook(async (book, { id, number, body }) => {
    const batch = JSON.stringify(body);
    if (byteLength(batch) > MAX_BATCH_BYTES) return problem(413, "A batch may hold 1.5 MiB.");
    const refusal = await book.stage(id, numberIn(number), batch);
    return refusal ? problem(409, refusal) : {};
  }),
  commitImport: removing(async (book, { id, body }) => unlessRefused(await book.commitImport(id, body))),
  advanceImport: removing((book) => book.advanceImport()),
};
