import { Refusal } from "../http.ts";

/** Slack refuses with status 200, even a bad token. */
export function apiError(error: string, details?: object): Refusal {
  return new Refusal(Response.json({ ok: false, error, ...details }));
}

export function rateLimited(seconds: number): Refusal {
  const headers = { "retry-after": `${seconds}` };
  return new Refusal(Response.json({ ok: false, error: "ratelimited" }, { status: 429, headers }));
}

export function requireScope(scopes: string[], needed: string): void {
  if (!scopes.includes(needed)) throw apiError("missing_scope", { needed, provided: scopes.join(",") });
}
