// What a failed call to a model API proves: that it did not run, that it never will, or nothing.
// Chat turns and jobs both go by this table. It judges only the request that creates a call.

import { NO_USAGE } from "../../domain/billing/price.ts";
import type { RunRejection, RunResult } from "../../domain/chat/run.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { errorIn, shortenedWords, type VendorError } from "../provider-errors.ts";

/** As it stands, with no `error`, it says that our own restart lost the call. */
export const LOST: RunResult = { kind: "stuck", cause: "call-lost", usage: null };
const TOOLS_REFUSED: RunResult = { kind: "rejected", cause: "runtime-rejected", blamesTools: true };

/** Cloudflare's statuses for an origin that it could not connect to. */
const NO_CONNECTION = [521, 522, 523, 525, 526, 530];
const BUSY = [429, 503, 529];
/** A 500 that takes longer may have come after the model ran. */
const QUICK_MS = 10 * SECOND_MS;

const anyOf = (...patterns: string[]) => new RegExp(patterns.join("|"), "i");
const TOO_LONG = anyOf(
  "context.(size|length|window)",
  "(prompt|input) (is )?too long",
  "prompt exceeds max length",
  "input token count.{0,40}exceeds",
  "maximum (prompt|allowed input) length",
  "reduce the length",
  "exceeded model token limit",
  "range of input length",
);
/** Not "quota" or "billing" alone: Gemini says both of an ordinary rate limit. */
const NO_CREDIT = anyOf(
  "insufficient.(quota|balance|credits)",
  "credit.balance",
  "(spend|usage)_limit",
  "billing_(error|hard_limit|not_active)",
  "exceeded_current_quota",
  "daily free allocation",
  "PerDayPer",
  "free-models-per-day",
);
/** In a 429 these may be about a limit that soon lifts. */
const SPENDING_LIMIT = /usage limits|spending limit|key limit exceeded/i;
const WORKERS_AI_ALLOWANCE_SPENT = ["3036", "4006"];
const OVER_RATE_LIMIT = /request too large.{0,200}(per min|per day|\bTPM\b)/i;
const BAD_KEY = /api.key.(not.valid|invalid|expired)|(incorrect|invalid|valid).api.key/i;
const NOT_THE_KEY = /moderation|flagged|model_not_found|access to (the )?model/i;
/** OpenAI's words, Gemini's, Bedrock's, and Anthropic's bare 403, which is not the `permission_error` that a key gets. */
const WRONG_REGION = anyOf(
  "unsupported.countr",
  "country, region, or territory",
  "location is not supported",
  "not available in your (region|country)",
  "forbidden.{0,20}request not allowed",
  "request not allowed.{0,20}forbidden",
);
/** Servers have too many ways of saying that they take no tools, or not these, to list them. */
const NAMES_TOOLS = /(?<![a-z])(tools?|functions?)(?![a-z])/i;
const TAKES_NO_TOOLS = /tools param requires|unsupported param: tool|does not support tool/i;
const FILTERED = ["content_filter", "content_policy_violation"];
/** Not "reset" alone: a rate limit says when it resets. */
const WAS_RESET =
  /connection (was |has been )?(reset|terminat|closed|aborted)|ECONNRESET|reset (before|reason|by peer)/i;
const NAMES_THE_WIRE = /time.?out|timed.out|deadline|connect|socket|ECONN|\bEOF\b/i;
const BUSY_EVENT = /overload|rate.?limit|too.many.requests|slow_down|RESOURCE_EXHAUSTED|server busy|capacity/i;

export interface FailedCall {
  /** A 2xx stands for an error that came inside the reply, before any output. */
  status: number;
  json: unknown;
  text?: string;
  retryAfterMs?: number;
  elapsedMs: number;
}

export function judgeFailure(call: FailedCall): RunResult {
  const vendor = errorIn(call.json);
  const error = vendor ?? { code: null, status: null, words: shortenedWords(call.text ?? "") };
  return { ...verdictOn(call, error, vendor !== null), error: { status: call.status, code: error.code } };
}

function verdictOn(call: FailedCall, error: VendorError, isVendors: boolean): RunResult {
  const { retryAfterMs, elapsedMs } = call;
  const { code, words } = error;
  const status = call.status < 300 ? statusOfEvent(error) : call.status;

  if (NO_CONNECTION.includes(status)) return { kind: "deferred", cause: "unreachable", retryAfterMs };
  if (BUSY.includes(status)) {
    if (WAS_RESET.test(words)) return LOST;
    if (isOutOfCredit(error)) return rejected("runtime-quota");
    return /request too large/i.test(words) ? rejected("over-rate-limit") : { kind: "deferred", retryAfterMs };
  }
  if (status >= 400 && status < 500 && status !== 408) {
    // The question's own doing, so it is no matter for the operator or for a fallback.
    if (FILTERED.includes(code ?? "")) return { kind: "failed", cause: "model-declined", usage: NO_USAGE };
    const cause = lastingCause(status, error);
    return cause === "runtime-rejected" && NAMES_TOOLS.test(words) ? TOOLS_REFUSED : rejected(cause);
  }
  if (status === 500 && isVendors) {
    // llama.cpp reports both so.
    if (TOO_LONG.test(words)) return rejected("context-full");
    if (TAKES_NO_TOOLS.test(words)) return TOOLS_REFUSED;
    if (elapsedMs <= QUICK_MS && !NAMES_THE_WIRE.test(words)) return { kind: "deferred", cause: "server-error" };
  }
  return LOST;
}

/** The status that an error inside a 200 would have had by itself. One that is no refusal stays 200, and proves nothing. */
function statusOfEvent(error: VendorError): number {
  const { status, words } = error;
  if (status && (status < 500 || BUSY.includes(status))) return status;
  if (BUSY_EVENT.test(words) || isOutOfCredit(error)) return 429;
  return TOO_LONG.test(words) ? 400 : 200;
}

function lastingCause(status: number, error: VendorError): RunRejection {
  const { words } = error;
  if (status === 402 || isOutOfCredit(error) || SPENDING_LIMIT.test(words)) return "runtime-quota";
  if (WRONG_REGION.test(words)) return "runtime-region";
  // Gemini and xAI refuse a key with 400.
  if (status === 401 || BAD_KEY.test(words)) return "runtime-credential";
  if (status === 403) return NOT_THE_KEY.test(words) ? "runtime-rejected" : "runtime-credential";
  if (OVER_RATE_LIMIT.test(words)) return "over-rate-limit";
  return status === 413 || TOO_LONG.test(words) ? "context-full" : "runtime-rejected";
}

function isOutOfCredit({ code, words }: VendorError): boolean {
  return NO_CREDIT.test(words) || WORKERS_AI_ALLOWANCE_SPENT.includes(code ?? "");
}

function rejected(cause: RunRejection): RunResult {
  return { kind: "rejected", cause };
}

export function isOverflow(event: unknown): boolean {
  return TOO_LONG.test(errorIn(event)?.words ?? "");
}
