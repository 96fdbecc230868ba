// Tokens that ask a tenant's assistant. One of scope `ask` stays on a server. From it that server makes browser tokens,
// each for one speaker on one site, which spend its budget and end when it does.

import type { Caps, Period } from "../billing/budget.ts";
import { digest } from "../util/digest.ts";
import { HOUR_MS, SECOND_MS } from "../util/limits.ts";

export const GRANTS = ["records", "documents", "tools"] as const;
export type Grant = (typeof GRANTS)[number];

export const LONGEST_BROWSER_TOKEN_SECONDS = HOUR_MS / SECOND_MS;

/** Within the tenant's own budget, which still holds. */
export interface TokenBudget {
  usd?: number;
  turns?: number;
  per: Period;
}

export interface TokenSpend {
  usd: number;
  turns: number;
}

/** A token of scope `ask`, as the Registry knows it. */
export interface ServerToken {
  id: number;
  /** With its number, as the audit log has it. */
  name: string;
  tenant: string;
  budget: TokenBudget | null;
  expiresAtMs: number | null;
}

export interface BrowserTerms {
  speaker: string;
  origin: string;
  grants: Grant[];
  expiresAtMs: number;
}

/** What a token allows a turn. It travels on the message, and stays with the entry and any rerun of it. */
export interface TokenTerms {
  /** Of the token of scope `ask`, whose budget it is. */
  id: number;
  budget?: TokenBudget;
  /** Without a list, it reaches all that the tenant has. */
  grants?: Grant[];
}

/** The verified bearer of a request. */
export interface AskToken {
  tenant: string;
  /** For `Message.token`. */
  name: string;
  /** Whose idempotency keys and retries these are. No two speakers' browsers share one, and a renewed token keeps it. */
  owner: string;
  /** A browser token's speaker, which a request cannot change. Null if the request may name one. */
  speaker: string | null;
  /** For `Message.terms`. */
  terms: TokenTerms;
}

export interface TokenRefusal {
  status: 401 | 403;
  code: "invalid_api_key" | "expired_api_key" | "origin_not_allowed" | "insufficient_scope";
  message: string;
}

export const UNKNOWN_TOKEN: TokenRefusal = {
  status: 401,
  code: "invalid_api_key",
  message:
    "The API key is missing, wrong, expired or revoked. The gateway's operator can make one, with `tollgate token create NAME --scope ask --tenant TENANT`.",
};

/** `origin` is the request's header. Only a browser is held to it, so it guards against other sites, and not against theft. */
export function admitToken(
  { id, name, tenant, budget, expiresAtMs }: ServerToken,
  browser: BrowserTerms | null,
  origin: string | null,
  nowMs: number,
): AskToken | TokenRefusal {
  if (expiresAtMs !== null && expiresAtMs <= nowMs) return UNKNOWN_TOKEN;
  const terms = { id, ...(budget && { budget }) };
  if (!browser) {
    if (!/^https?:/.test(origin ?? "")) return { tenant, name, owner: String(id), speaker: null, terms };
    const message =
      "This key must stay on a server, where visitors cannot read it. Give the page a token from POST /v1/browser_tokens.";
    return { status: 403, code: "origin_not_allowed", message };
  }
  if (browser.expiresAtMs <= nowMs)
    return { status: 401, code: "expired_api_key", message: "This browser token has expired. Get a new one." };
  if (origin !== browser.origin)
    return { status: 403, code: "origin_not_allowed", message: `This token works only on ${browser.origin}.` };
  const { speaker } = browser;
  const grants = GRANTS.filter((grant) => browser.grants.includes(grant));
  return { tenant, name, owner: `${id}-${digest(speaker, origin, grants)}`, speaker, terms: { ...terms, grants } };
}

/** A turn that no token asked for reaches everything. */
export function mayReach(terms: TokenTerms | undefined, grant: Grant): boolean {
  return terms?.grants?.includes(grant) ?? true;
}

export function capsOf({ usd, turns, per }: TokenBudget): Caps {
  return { usd: { [per]: usd }, turns: { [per]: turns } };
}

/** The name under which the ledger totals a token's turns. Only a token with a budget needs them. */
export function shareOf(terms: TokenTerms | undefined): string | undefined {
  return terms?.budget && `token ${terms.id}`;
}
