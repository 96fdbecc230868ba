import { Refusal } from "../http.ts";
import { type ErrorKind, messageFor } from "./dialect.ts";

const ERRORS = {
  unauthorized: [401, "invalid_request_error", "invalid_api_key"],
  "bad-request": [400, "invalid_request_error", null],
  "rate-limit": [429, "rate_limit_error", "rate_limit_exceeded"],
  quota: [429, "insufficient_quota", "credit_balance_exhausted"],
  overloaded: [503, "server_error", "server_is_overloaded"],
  500: [500, "server_error", null],
} as const;

export function openAiError(kind: ErrorKind, message = messageFor(kind)): Refusal {
  const [status, type, code] = ERRORS[kind];
  return openAiRefusal(status, { message, type, code });
}

export function openAiRefusal(status: number, fields: object): Refusal {
  const error = { type: "invalid_request_error", param: null, code: null, ...fields };
  return new Refusal(Response.json({ error }, { status }));
}
