// An agent decides whether to retry by an error's status, by `x-should-retry` or by its words, so all three are chosen
// to agree. A provider's own words are never passed on: some quote the key.

import type { RunRejection, RunResult } from "../../shared/domain/chat/run.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { ModelApi } from "../../shared/jobs/protocol.ts";
import type { CallGrant } from "../../shared/jobs/session.ts";

export interface ModelError {
  status: number;
  type: string;
  message: string;
  /** Only on an error that is worth another try. */
  retry?: { afterMs?: number };
}

export function invalid(message: string, status = 400): ModelError {
  return { status, type: "invalid_request_error", message };
}

export const JOB_OVER: ModelError = { status: 401, type: "authentication_error", message: "This job is over." };
const OVER_CAP: ModelError = {
  status: 402,
  type: "billing_error",
  message: "Job quota exceeded: this call could cost more than the job has left.",
};
export const TOO_LARGE: ModelError = {
  status: 413,
  type: "request_too_large",
  message: "The prompt is too long for the broker. Send fewer or smaller messages.",
};
export const REFUSALS: Record<Exclude<CallGrant["kind"], "granted">, ModelError> = {
  "over-cap": OVER_CAP,
  held: {
    status: 503,
    type: "api_error",
    message: "Service unavailable: the gateway is being deployed, or this call is waiting for others to end.",
    retry: {},
  },
  // Not a 409, which some agents take for a passing conflict.
  "call-in-doubt": invalid("This call has finished already, or has been lost four times, so it is not sent again."),
  "wrong-api": invalid("This job's model speaks another API. Use the one that the job's spec names."),
};
export const NO_ROUTE = invalid("The broker takes a POST to /v1/messages, /v1/responses or /v1/chat/completions.", 404);
const PROVIDER_FAILED: ModelError = {
  status: 502,
  type: "api_error",
  message: "Server error: the model's provider gave no whole answer.",
  retry: {},
};

/** The broker has done the retrying, so neither the status nor the words may ask for more. */
const PROVIDER_KEEPS_FAILING = invalid("The model's provider could not take this request, three times running.", 424);
const DECLINED = invalid("The provider's content filter declined the request.");

const REJECTIONS: Record<RunRejection, ModelError> = {
  "context-full": invalid("The prompt is too long for the model's context window."),
  "runtime-rejected": invalid("The provider rejected the request."),
  "over-rate-limit": invalid("The request is larger than the provider allows this key. Lower max_output_tokens."),
  "runtime-credential": {
    status: 403,
    type: "permission_error",
    message: "The provider refused the gateway's key. Check the runtime's key.",
  },
  "runtime-region": {
    status: 403,
    type: "permission_error",
    message: "The provider does not serve the region that this call came from.",
  },
  "runtime-quota": {
    status: 402,
    type: "billing_error",
    message: "Provider quota exceeded. Add credit to the account behind the runtime's key.",
  },
};

export function errorFor(result: RunResult): ModelError {
  if (result.kind === "rejected") return REJECTIONS[result.cause];
  if (result.kind === "failed" && result.cause === "model-declined") return DECLINED;
  if (result.kind !== "deferred") return PROVIDER_FAILED;
  if (result.cause === "server-error") return PROVIDER_KEEPS_FAILING;
  const message = "The provider is overloaded or out of reach, or its rate limit was reached.";
  return { status: 429, type: "rate_limit_error", message, retry: { afterMs: result.retryAfterMs } };
}

export function modelErrorResponse(api: ModelApi, error: ModelError): Response {
  const headers = new Headers(error.retry ? {} : { "x-should-retry": "false" });
  if (error.retry?.afterMs) headers.set("retry-after", `${Math.ceil(error.retry.afterMs / SECOND_MS)}`);
  return Response.json(errorBody(api, error), { status: error.status, headers });
}

/** The same error, for a stream that has begun. */
export function errorEvents(api: ModelApi, error: ModelError): { event?: string; data: string }[] {
  if (api !== "responses")
    return [{ event: api === "anthropic" ? "error" : undefined, data: JSON.stringify(errorBody(api, error)) }];
  // Some agents read only the second event, and take its code to say whether another try can help.
  const { type, message, retry } = error;
  const failure = { code: retry ? "server_error" : "invalid_prompt", message };
  return [
    { type: "error", code: type, message, param: null },
    { type: "response.failed", response: { object: "response", status: "failed", error: failure, output: [] } },
  ].map((body) => ({ event: body.type, data: JSON.stringify(body) }));
}

function errorBody(api: ModelApi, { type, message }: ModelError): object {
  if (api === "anthropic") return { type: "error", error: { type, message } };
  return { error: { message, type, param: null, code: null } };
}
