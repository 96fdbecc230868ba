// Serves the admin API's route table: who the caller is, what they may do, and the audit of it.

import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Env } from "../../durable-objects/env.ts";
import { BILLING_ROUTES } from "../../shared/api/billing-routes.ts";
import { DOCUMENTS_ROUTES } from "../../shared/api/documents-routes.ts";
import { HISTORY_ROUTES } from "../../shared/api/history-routes.ts";
import { JOURNAL_ROUTES } from "../../shared/api/journal-routes.ts";
import { RECORDS_ROUTES } from "../../shared/api/records-routes.ts";
import type { ApiRoute, Page, ParsedInputOf, ReplyOf } from "../../shared/api/route.ts";
import { adminTokenFault, type Caller, mayCall, seesCosts } from "../../shared/domain/tenancy/access.ts";
import { sha256 } from "../../shared/domain/util/digest.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { isSameSecret, secretList } from "../../shared/platform/crypto.ts";
import { problem } from "../../shared/platform/http.ts";
import { log, logError } from "../../shared/platform/log.ts";
import { mapConcurrently } from "../../shared/platform/timing.ts";
import type { Refused } from "../../shared/protocol/backup.ts";
import { RouteCache } from "../ingress/route-cache.ts";
import { registry, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";
import { bearerOf, bodyOf, limitBody } from "../requests.ts";
import { CUSTOMER_ADVICE, CUSTOMER_VIEWS } from "./customer-view.ts";

/** What the Registry is sent must fit one RPC, which carries 32 MiB. */
const MAX_BODY_BYTES = 24 * KIB * KIB;
/** Every other change empties the route cache. These come in their thousands, and alter no channel, room or venue. */
const KEEP_ROUTES = new Set([
  ...[JOURNAL_ROUTES, BILLING_ROUTES, HISTORY_ROUTES, RECORDS_ROUTES, DOCUMENTS_ROUTES].flatMap(Object.keys),
  "dump",
]);
export const TOKEN_PREFIX = "tga_";

export interface AdminContext {
  env: Env;
  caller: Caller;
  /** Where the caller reached the gateway. */
  origin: string;
  /** For work that goes on after the reply. */
  ctx: Pick<ExecutionContext, "waitUntil">;
  /** For a route that audits itself, before it changes anything. A request has one row, however often this is called. */
  audit(detail: object): Promise<void>;
}

/** A `Response` is a refusal. */
export type Handlers<Table extends Record<string, ApiRoute>> = {
  [Name in keyof Table]: (
    request: ParsedInputOf<Table[Name]>,
    context: AdminContext,
  ) => Promise<ReplyOf<Table[Name]> | Response>;
};

type Admin = { Bindings: Env; Variables: { caller: Caller } };
export type AnyHandler = (request: object, context: AdminContext) => Promise<unknown>;

/** Every route gets its token checked, its scope, its input and its audit here, so that no handler can forget one. */
export function serve<Table extends Record<string, ApiRoute>>(routes: Table, handlers: Handlers<Table>): Hono<Admin> {
  const app = new Hono<Admin>().onError(failed).use(async (c, next) => {
    const closed = whyClosed(c.env);
    if (closed) return problem(500, closed);
    const caller = await callerOf(c.env, bearerOf(c));
    if (!caller) return problem(401, "The admin token is missing or wrong.", {}, { "www-authenticate": "Bearer" });
    c.set("caller", caller);
    return next();
  });
  for (const [name, route] of Object.entries(routes)) {
    app.on(
      route.method,
      route.path,
      async (c, next) => (await refusalOf(c, name, route)) ?? next(),
      limitBody(MAX_BODY_BYTES),
      (c) => answer(c, name, route, handlers[name] as AnyHandler),
    );
  }
  return app;
}

/** The scope comes first, so that a tenant's token cannot learn which other tenants exist. */
async function refusalOf(
  c: Context<Admin>,
  action: string,
  { access, outlivesTenant }: ApiRoute,
): Promise<Response | null> {
  const [caller, tenant] = [c.get("caller"), c.req.param("tenant")];
  if (!mayCall(caller, access, tenant)) {
    log("admin-refused", { actor: caller.name, action });
    return problem(
      403,
      `This token's scope, ${caller.scope}${caller.tenant ? ` for "${caller.tenant}"` : ""}, does not allow that.`,
    );
  }
  const isMissing = tenant !== undefined && !outlivesTenant && !(await registry(c.env).hasTenant(tenant));
  return isMissing ? noTenant(tenant) : null;
}

async function answer(c: Context<Admin>, action: string, route: ApiRoute, handle: AnyHandler): Promise<Response> {
  const { env } = c;
  const caller = c.get("caller");
  const params: Record<string, string> = c.req.param();
  const body = route.body && (await bodyOf(c, route.body));
  const request = { ...route.query?.parse(c.req.query()), ...params, body };
  const { tenant = null, ...others } = params;
  let row: Promise<number> | undefined;
  const audit = async (detail: object) => {
    row ??= registry(env).enterAudit({
      actor: caller.name,
      action,
      tenant,
      detail: { ...others, ...detail },
      status: null,
    });
    await row;
  };

  const { method, audit: fields = [] } = route;
  if (method !== "GET" && fields !== "itself") await audit(picked(body, fields));
  const { origin } = new URL(c.req.url);
  const response = await handle(request, { env, caller, origin, audit, ctx: c.executionCtx })
    .then((reply) => asShownTo(env, caller, action, reply))
    .then(responseOf, failed);
  if (method !== "GET" && !KEEP_ROUTES.has(action)) RouteCache.of(env).forgetAll();
  await row
    ?.then((id) => registry(env).closeAudit(id, response.status))
    .catch((error) => logError("audit-failed", error));
  response.headers.set("cache-control", "no-store");
  return response;
}

type AnyView = ((reply: unknown, operator?: unknown) => unknown) | undefined;

async function asShownTo(env: Env, caller: Caller, action: string, reply: unknown): Promise<unknown> {
  if (seesCosts(caller) || reply instanceof Response) return reply;
  const name = action as keyof typeof CUSTOMER_VIEWS;
  const [advise, atPrice] = [CUSTOMER_ADVICE[name] as AnyView, CUSTOMER_VIEWS[name] as AnyView];
  const shown = advise ? advise(reply, (await registry(env).operator()) ?? {}) : reply;
  if (!atPrice) return shown;
  return caller.tenant === null || (await tenantObject(env, caller.tenant).hidesCosts()) ? atPrice(shown) : shown;
}

function picked(body: unknown, fields: string[]): object {
  return Object.fromEntries(Object.entries(body ?? {}).filter(([field]) => fields.includes(field)));
}

function responseOf(reply: unknown): Response {
  if (reply instanceof Response) return reply;
  return typeof reply === "string"
    ? new Response(reply, { headers: { "content-type": "text/plain; charset=utf-8" } })
    : Response.json(reply);
}

function failed(error: Error): Response {
  if (error instanceof z.ZodError) return problem(400, z.prettifyError(error));
  if (error.name === "StorageError") return problem(503, error.message);
  logError("admin-failed", error);
  return problem(500, error.name === "KeyError" ? error.message : "The gateway failed. Its log says where.");
}

export function noTenant(name: string): Response {
  return problem(404, `The gateway has no tenant "${name}".`);
}

export function notActivated(): Response {
  return problem(409, "The tenant has not been activated. Run `tollgate apply`.");
}

export function numberIn(parameter: string): number {
  return z.coerce.number().int().nonnegative().parse(parameter);
}

export function unlessRefused<Result extends object>(result: Result | Refused): Result | Response {
  return "refusal" in result ? problem(result.isPassing ? 503 : 409, result.refusal) : result;
}

/** `TOLLGATE_ADMIN_TOKEN` may list several, so that its holders can change over one by one. */
export function isAdminToken(env: Env, presented: string): boolean {
  return secretList(env.TOLLGATE_ADMIN_TOKEN).some((token) => isSameSecret(presented, token));
}

/** Why nobody may call the admin API, or null. A request cannot show that it is local: its Host is the caller's word. */
function whyClosed(env: Env): string | null {
  const fault = env.TOLLGATE_ON_LOOPBACK ? null : adminTokenFault(secretList(env.TOLLGATE_ADMIN_TOKEN));
  return fault && `${fault} The admin API is closed until \`wrangler secret put TOLLGATE_ADMIN_TOKEN\` has set it.`;
}

/** Not cached, so that a revocation holds at once. */
async function callerOf(env: Env, token: string): Promise<Caller | null> {
  if (isAdminToken(env, token)) return { name: "TOLLGATE_ADMIN_TOKEN", scope: "admin", tenant: null };
  return token.startsWith(TOKEN_PREFIX) ? registry(env).callerWith(sha256(token)) : null;
}

/** A tenant's own token sees only that tenant. */
export async function eachVisible<Item>(
  { env, caller }: AdminContext,
  after: number,
  read: (tenant: string) => Promise<Item>,
): Promise<Page<Item>> {
  const { items, next } =
    caller.tenant === null
      ? await registry(env).tenantNames(after, TENANTS_A_PAGE)
      : { items: [caller.tenant], next: null };
  return { items: await mapConcurrently(items, TENANTS_AT_ONCE, read), next };
}
