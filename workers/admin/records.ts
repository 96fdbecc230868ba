// The admin routes that import, list and export a tenant's built-in book.

import type { RECORDS_ROUTES } from "../../shared/api/records-routes.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { byteLength } from "../../shared/domain/util/text.ts";
import { problem } from "../../shared/platform/http.ts";
import type { BookSettings } from "../../shared/records/settings.ts";
import { bookObject, registry } from "../objects.ts";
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
          'The tenant has no built-in book. Give its tenant.toml [records] with store = "builtin", and apply.',
        );
  };
}

export const recordsHandlers: Handlers<typeof RECORDS_ROUTES> = {
  getBook: withBook(async (book, _, { id_column, name_column, ignore }) => ({
    ...(await book.summary()),
    columns: { id_column, name_column, ignore },
  })),
  listAccounts: withBook((book, { after }) => book.list(after)),
  exportBook: ({ tenant, after }, { env }) => bookObject(env, tenant).export(after),
  removeAccounts: withBook(async (book, { body }) => {
    const unknown = await book.remove(body.ids);
    if ("refusal" in unknown) return problem(409, unknown.refusal);
    if (unknown.length === 0) return book.summary();
    return problem(
      404,
      `The book has no account ${unknown.map((id) => JSON.stringify(id)).join(", ")}. Nothing was removed.`,
    );
  }),
  beginImport: withBook(async (book) => unlessRefused(await book.beginImport())),
  stageImport: withBook(async (book, { id, number, body }) => {
    const batch = JSON.stringify(body);
    if (byteLength(batch) > MAX_BATCH_BYTES) return problem(413, "A batch may hold 1.5 MiB.");
    const refusal = await book.stage(id, numberIn(number), batch);
    return refusal ? problem(409, refusal) : {};
  }),
  commitImport: withBook(async (book, { id, body }) => unlessRefused(await book.commitImport(id, body))),
  advanceImport: withBook((book) => book.advanceImport()),
};
