import { randomBytes } from "node:crypto";
import type { ACCESS_ROUTES } from "../../shared/api/access-routes.ts";
import { openApiDocument } from "../../shared/api/openapi.ts";
import { deploymentSchema } from "../../shared/config/files.ts";
import { lastPageSchema } from "../../shared/config/pages.ts";
import { sha256 } from "../../shared/domain/util/digest.ts";
import { problem } from "../../shared/platform/http.ts";
import { registry, TENANTS_A_PAGE } from "../objects.ts";
import { type Handlers, noTenant, numberIn, TOKEN_PREFIX } from "./serving.ts";

const CANNOT_ASK = {
  "no-chat": "The tenant only runs jobs, so it has nobody to ask. Give it a [chat] section first.",
  "no-price":
    "The tenant's model has no known price, so a budget in dollars could not be kept. Give the model a price, or limit the token's turns.",
};

export const accessHandlers: Handlers<typeof ACCESS_ROUTES> = {
  whoAmI: async (_, { env, caller }) => ({ ...caller, operator: await registry(env).operator() }),
  getOpenApi: async () => openApiDocument({ apply: lastPageSchema(), stagePage: deploymentSchema() }),
  listTokens: ({ after }, { env }) => registry(env).tokens(after, TENANTS_A_PAGE),

  // With 256 random bits there is nothing to guess at, so a plain hash is enough.
  async createToken({ body }, { env }) {
    const token = TOKEN_PREFIX + randomBytes(32).toString("base64url");
    const made = await registry(env).addToken(sha256(token), body);
    if (made === "no-tenant") return noTenant(body.tenant ?? "");
    return typeof made === "string" ? problem(409, CANNOT_ASK[made]) : { ...made, token };
  },

  revokeToken: async ({ id }, { env }) =>
    (await registry(env).revokeToken(numberIn(id))) ? {} : problem(404, "No token has that number."),
  listAudit: ({ after, limit, tenant }, { env }) => registry(env).audit(after, limit, tenant),
};
