// Who may call the OpenAI-compatible API: checks a bearer, makes browser tokens, and answers browsers' CORS checks.

import { Buffer } from "node:buffer";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { cors } from "hono/cors";
import * as z from "zod";
import type { Env } from "../durable-objects/env.ts";
import { errorResponse } from "../shared/channels/openai/errors.ts";
import {
  type AskToken,
  admitToken,
  type BrowserTerms,
  GRANTS,
  LONGEST_BROWSER_TOKEN_SECONDS,
  type TokenRefusal,
  UNKNOWN_TOKEN,
} from "../shared/domain/tenancy/ask-tokens.ts";
import { sha256 } from "../shared/domain/util/digest.ts";
import { KIB, SECOND_MS } from "../shared/domain/util/limits.ts";
import { Vault } from "../shared/platform/crypto.ts";
import { bearerIn, parseJson } from "../shared/platform/http.ts";
import { TOKEN_PREFIX } from "./admin/serving.ts";
import { RouteCache } from "./ingress/route-cache.ts";

const BROWSER_PREFIX = "tgb_";
const MAX_BODY_BYTES = 4 * KIB;

/** A browser token is this, encrypted. Nothing is stored, so a site may make one for every page view. */
interface Credentials {
  /** Of the token of scope `ask`. Unlike its number, a hash cannot come to mean another token after a restore. */
  hash: string;
  browser: BrowserTerms | null;
}

const wantedToken = z.strictObject({
  speaker: z.string().min(1).max(256),
  origin: z
    .string()
    .refine(
      (text) => /^https?:\/\/[^*]+$/.test(text) && URL.parse(text)?.origin === text,
      "Give one site as a browser names it, such as https://app.example.com, with no path or final slash.",
    ),
  grants: z.array(z.enum(GRANTS)).max(GRANTS.length).default([]),
  expires_in_seconds: z.int().positive().max(LONGEST_BROWSER_TOKEN_SECONDS).default(LONGEST_BROWSER_TOKEN_SECONDS),
});

export async function verifyAskToken(env: Env, headers: Headers): Promise<AskToken | TokenRefusal> {
  const verified = await verify(env, headers);
  return "status" in verified ? verified : verified.token;
}

export const browserTokens = new Hono<{ Bindings: Env }>()
  // A preflight carries no token and no cookie counts here, so any site may send, and may read why it was refused.
  .use(cors({ allowMethods: ["GET", "POST"], exposeHeaders: ["*"], maxAge: LONGEST_BROWSER_TOKEN_SECONDS }))
  .post(
    "/browser_tokens",
    bodyLimit({
      maxSize: MAX_BODY_BYTES,
      onError: () => errorResponse({ status: 413, code: "request_too_large", message: "The body is over 4 KiB." }),
    }),
    makeBrowserToken,
  );

async function makeBrowserToken(c: Context<{ Bindings: Env }>): Promise<Response> {
  const verified = await verify(c.env, c.req.raw.headers);
  if ("status" in verified) return errorResponse(verified);
  if (verified.browser)
    return errorResponse({ status: 403, code: "insufficient_scope", message: "A browser token cannot make another." });
  const wanted = wantedToken.safeParse(parseJson(await c.req.text()));
  if (!wanted.success) {
    const { issues } = wanted.error;
    const message = issues.map(({ path, message }) => `${path.join(".") || "The body"}: ${message}`).join("\n");
    return errorResponse({ status: 400, code: "invalid_value", param: issues[0]?.path.join(".") || null, message });
  }

  const { expires_in_seconds, ...terms } = wanted.data;
  const expiresAtMs = Math.min(Date.now() + expires_in_seconds * SECOND_MS, verified.expiresAtMs ?? Infinity);
  const credentials: Credentials = { hash: verified.hash, browser: { ...terms, expiresAtMs } };
  const token = BROWSER_PREFIX + vaultOf(c.env).encrypt("token", credentials).toString("base64url");
  const made = { token, model: verified.token.tenant, ...terms, expires_at: Math.floor(expiresAtMs / SECOND_MS) };
  return Response.json(made, { headers: { "cache-control": "no-store" } });
}

async function verify(env: Env, headers: Headers) {
  const credentials = credentialsIn(env, bearerIn(headers.get("authorization") ?? undefined));
  const found = credentials && (await RouteCache.of(env).serverToken(credentials.hash));
  if (!credentials || !found) return UNKNOWN_TOKEN;
  const token = admitToken(found, credentials.browser, headers.get("origin"), Date.now());
  return "status" in token ? token : { ...credentials, token, expiresAtMs: found.expiresAtMs };
}

function credentialsIn(env: Env, bearer: string): Credentials | null {
  if (bearer.startsWith(TOKEN_PREFIX)) return { hash: sha256(bearer), browser: null };
  if (!bearer.startsWith(BROWSER_PREFIX)) return null;
  return vaultOf(env).tryDecrypt("token", Buffer.from(bearer.slice(BROWSER_PREFIX.length), "base64url"));
}

function vaultOf(env: Env): Vault {
  return Vault.fromKeyList(env.TOLLGATE_KEY, "browser tokens");
}
