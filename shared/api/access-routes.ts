import * as z from "zod";
import { name } from "../config/fields.ts";
import { SCOPES } from "../domain/tenancy/access.ts";
import { type ApiRoute, nothing, paged, pageOf } from "./route.ts";
import { auditView, callerView, tokenView } from "./views.ts";

const newToken = z
  .strictObject({
    name,
    scope: z.enum(SCOPES),
    tenant: name.nullable().default(null),
    expires_in_hours: z.int().positive().max(100_000).nullable().default(null),
  })
  .refine(({ scope, tenant }) => scope === "import-only" || (scope === "tenant") === (tenant !== null), {
    path: ["tenant"],
    error: "A tenant's token names its tenant, an import-only one may, and no other does.",
  });
export type NewToken = z.output<typeof newToken>;

export const ACCESS_ROUTES = {
  whoAmI: { method: "GET", path: "/whoami", summary: "What the caller's token is", access: "any", reply: callerView },
  getOpenApi: {
    method: "GET",
    path: "/openapi.json",
    summary: "This API, as OpenAPI 3.1",
    access: "any",
    reply: z.looseObject({}),
  },
  listTokens: {
    method: "GET",
    path: "/tokens",
    summary: "The tokens that have been made, without their values",
    access: "admin",
    query: paged,
    reply: pageOf(tokenView),
  },
  createToken: {
    method: "POST",
    path: "/tokens",
    summary: "Make a token. Its value is given this once, and only its hash is kept",
    access: "admin",
    body: newToken,
    reply: tokenView.extend({ token: z.string() }),
    audit: ["name", "scope", "tenant", "expires_in_hours"],
  },
  revokeToken: {
    method: "DELETE",
    path: "/tokens/:id",
    summary: "End a token at once",
    access: "admin",
    reply: nothing,
  },
  listAudit: {
    method: "GET",
    path: "/audit",
    summary: "Every change that was asked for, newest first",
    access: "read",
    query: paged.extend({ tenant: name.optional(), limit: z.coerce.number().int().min(1).max(1000).default(100) }),
    reply: pageOf(auditView),
  },
} as const satisfies Record<string, ApiRoute>;
