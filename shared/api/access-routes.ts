import * as z from "zod";
import { name, operatorSettings } from "../config/fields.ts";
import { PERIODS } from "../domain/billing/budget.ts";
import { SCOPES } from "../domain/tenancy/access.ts";
import { nothing, paged, pageOf, route } from "./route.ts";
import { auditView, callerView, tokenView } from "./views.ts";

const tokenBudget = z
  .strictObject({
    usd: z.number().positive().max(1e9).optional(),
    turns: z.int().positive().optional(),
    per: z.enum(PERIODS).default("month"),
  })
  .refine(({ usd, turns }) => usd !== undefined || turns !== undefined, "A budget needs usd, turns or both.");

const listedToken = tokenView.extend({ budget: tokenBudget.nullable() });
export type ListedToken = z.output<typeof listedToken>;

const newToken = z
  .strictObject({
    name,
    scope: z.enum(SCOPES),
    tenant: name.nullable().default(null),
    expires_in_hours: z.int().positive().max(100_000).nullable().default(null),
    budget: tokenBudget.nullable().default(null),
  })
  .refine(
    ({ scope, tenant }) =>
      scope === "import-only" || ["tenant", "history", "ask"].includes(scope) === (tenant !== null),
    {
      path: ["tenant"],
      error: "A token of scope tenant, history or ask names its tenant, an import-only one may, and no other does.",
    },
  )
  .refine(({ scope, budget }) => scope === "ask" || budget === null, {
    path: ["budget"],
    error: "Only a token of scope ask has a budget.",
  });
export type NewToken = z.output<typeof newToken>;

export const ACCESS_ROUTES = {
  whoAmI: route("GET /whoami", "any", {
    summary: "What the caller's token is, and who runs the gateway",
    reply: callerView.extend({ operator: operatorSettings.nullable() }),
  }),
  getOpenApi: route("GET /openapi.json", "any", {
    summary: "This API, as OpenAPI 3.1",
    reply: z.looseObject({}),
  }),
  listTokens: route("GET /tokens", "admin", {
    summary: "The tokens that have been made, without their values",
    query: paged,
    reply: pageOf(listedToken),
  }),
  createToken: route("POST /tokens", "admin", {
    summary: "Make a token. Its value is given this once, and only its hash is kept",
    body: newToken,
    reply: listedToken.extend({ token: z.string() }),
    audit: ["name", "scope", "tenant", "expires_in_hours", "budget"],
  }),
  revokeToken: route("DELETE /tokens/:id", "admin", {
    summary: "End a token at once",
    reply: nothing,
  }),
  listAudit: route("GET /audit", "read", {
    summary: "Every change that was asked for, newest first",
    query: paged.extend({ tenant: name.optional(), limit: z.coerce.number().int().min(1).max(1000).default(100) }),
    reply: pageOf(auditView),
  }),
};
