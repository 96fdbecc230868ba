// Every way in which a request can end without an answer, as an error in OpenAI's format. SDKs retry a 408, 409, 429 or
// 5xx by themselves, so nothing that may have been paid for has one of those.

import type { ApiRefusal } from "../../domain/chat/conversation.ts";
import type { Reply } from "../../domain/chat/notices.ts";
import type { Reason } from "../../domain/entry/entry.ts";

export interface ApiError {
  status: number;
  code: string;
  message: string;
  param?: string | null;
  /** Nothing was recorded, and the same request may do better in a moment. */
  isPassing?: true;
}

const TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  424: "server_error",
  429: "rate_limit_error",
};

const TOO_LONG = { status: 400, code: "context_length_exceeded", param: "messages" };
const BUSY = { status: 429, code: "rate_limit_exceeded", isPassing: true } as const;
const BY_REASON: Partial<Record<Reason, Omit<ApiError, "message"> & { message?: string }>> = {
  "no-text": { status: 400, code: "invalid_value", param: "messages" },
  "too-long": TOO_LONG,
  "too-long-for-runtime": TOO_LONG,
  "context-full": {
    ...TOO_LONG,
    message: "The conversation is too long for the model. Leave out its oldest messages.",
  },
  "model-declined": { status: 400, code: "content_filter" },
  "lane-full": BUSY,
  "tenant-full": BUSY,
  "over-budget": { status: 429, code: "insufficient_quota" },
  "no-credit": { status: 429, code: "insufficient_quota" },
  suspended: { status: 403, code: "suspended" },
  "before-restore": {
    status: 422,
    code: "before_restore",
    message:
      "The gateway was restored from a backup, so it cannot tell whether this request was paid for already. To ask it as a new question, send it again, with no Idempotency-Key.",
  },
};

export const KEY_EXPIRED: ApiError = {
  status: 410,
  code: "idempotency_key_expired",
  message:
    "This request was made before, and its answer is over 24 hours old or has been erased. To ask again, send it anew, with no Idempotency-Key or a new one.",
};

export const UNREACHABLE: ApiError = {
  status: 503,
  code: "gateway_unavailable",
  message: "The gateway could not finish the request. Send it again as it is, and it is paid for only once.",
  isPassing: true,
};

export function errorOfAdmission(admission: ApiRefusal): ApiError {
  switch (admission.kind) {
    case "declined":
      return errorFor(admission.reason, admission.notice, false);
    case "conflict":
      return {
        status: 422,
        code: "idempotency_key_reused",
        message: "That Idempotency-Key was already used for a different request.",
      };
    case "paused":
      return { status: 503, code: "paused", message: "The assistant is paused. Ask again later." };
    case "no-assistant":
      return { status: 404, code: "model_not_found", param: "model", message: "This tenant answers no questions." };
    case "no-output-limit":
      return {
        status: 400,
        code: "unsupported_parameter",
        param: "max_tokens",
        message: "max_tokens and max_completion_tokens are not supported: this assistant's runtime takes no limit.",
      };
  }
}

/** Null for an answer. One whose limit was used up before its first word is an empty answer, as at OpenAI. */
export function errorOfReply({ ending, text, notes, completion }: Reply): ApiError | null {
  if (ending.reason === null || ending.reason === "output-limit") return null;
  // A note may be all that tells of a write which was carried out.
  return errorFor(ending.reason, [text, ...notes].join(" "), completion?.mayBeBilled ?? true);
}

function errorFor(reason: Reason, message: string, mayBeBilled: boolean): ApiError {
  const error = { status: 503, code: reason.replaceAll("-", "_"), message, ...BY_REASON[reason] };
  return mayBeBilled && error.status >= 429 ? { ...error, status: 424 } : error;
}

export function errorBody({ status, code, message, param = null }: ApiError) {
  const usual = TYPES[status] ?? (status >= 500 ? "server_error" : "invalid_request_error");
  return { error: { message, type: code === "insufficient_quota" ? code : usual, param, code } };
}

export function errorResponse(error: ApiError): Response {
  const advice: Record<string, string> = error.isPassing ? { "retry-after": "1" } : { "x-should-retry": "false" };
  return Response.json(errorBody(error), { status: error.status, headers: advice });
}
