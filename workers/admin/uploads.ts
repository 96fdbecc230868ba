// The admin routes that take a whole file, and import it through the routes that the command line uses.

import { importDocument, importTable } from "#importing";
import { readFile } from "#readers";
import { ApiClient, ApiError } from "../../shared/api/client.ts";
import type { ApiRoute } from "../../shared/api/route.ts";
import { ROUTES } from "../../shared/api/routes.ts";
import type { UPLOAD_ROUTES } from "../../shared/api/upload-routes.ts";
import { problem } from "../../shared/platform/http.ts";
import type { Refused } from "../../shared/protocol/backup.ts";
import { documentsHandlers } from "./documents.ts";
import { recordsHandlers } from "./records.ts";
import { type AdminContext, type AnyHandler, type Handlers, unlessRefused } from "./serving.ts";

const HANDLERS = { ...recordsHandlers, ...documentsHandlers } as Record<string, AnyHandler>;

/** Calls the handlers with no request, and so with no check of scope: the upload's own covers an import's steps. */
class DirectClient extends ApiClient {
  readonly #context: AdminContext;

  constructor(context: AdminContext) {
    super(context.origin, "");
    this.#context = context;
  }

  override async call<Reply>(name: keyof typeof ROUTES, input: object = {}): Promise<Reply> {
    const route: ApiRoute = ROUTES[name];
    const { body, ...fields } = input as Record<string, unknown>;
    const query = Object.entries(fields).filter(([field]) => !route.path.includes(`:${field}`));
    const request = { ...fields, ...route.query?.parse(Object.fromEntries(query)), body: route.body?.parse(body) };
    const reply = await (HANDLERS[name] as AnyHandler)(request, this.#context);
    if (reply instanceof Response) throw new ApiError(reply.status, (await reply.json<{ detail: string }>()).detail);
    return reply as Reply;
  }
}

function answerOf<Result extends object>(importing: Promise<Result | Refused>): Promise<Result | Response> {
  return importing.then(unlessRefused<Result>, (error) =>
    error instanceof ApiError && error.status ? problem(error.status, error.message) : Promise.reject(error),
  );
}

const bytesOf = (base64: string) => new Uint8Array(Buffer.from(base64, "base64"));

export const uploadHandlers: Handlers<typeof UPLOAD_ROUTES> = {
  uploadTable: ({ tenant, body: { base64, ...upload } }, context) =>
    answerOf(importTable(new DirectClient(context), { ...upload, tenant, bytes: bytesOf(base64) })),
  uploadDocument({ tenant, body }, context) {
    const file = { name: body.name.normalize(), bytes: bytesOf(body.base64) };
    return answerOf(importDocument(new DirectClient(context), { ...file, tenant }, () => readFile(file)));
  },
};
