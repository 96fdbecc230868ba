import { Refusal } from "../http.ts";

export function apiError(status: number, description: string, parameters?: Record<string, number>): Refusal {
  const headers = parameters?.retry_after === undefined ? undefined : { "retry-after": `${parameters.retry_after}` };
  return new Refusal(Response.json({ ok: false, error_code: status, description, parameters }, { status, headers }));
}

export function badRequest(reason: string, parameters?: Record<string, number>): Refusal {
  return apiError(400, `Bad Request: ${reason}`, parameters);
}

export function tooManyRequests(seconds: number): Refusal {
  return apiError(429, `Too Many Requests: retry after ${seconds}`, { retry_after: seconds });
}
