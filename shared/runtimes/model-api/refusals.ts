import * as z from "zod";
import type { RunResult } from "../../domain/chat/run.ts";
import { type HttpReply, retryAfterMs } from "../../platform/http.ts";

export const LOST: RunResult = { kind: "stuck", cause: "call-lost", usage: null };

const CONTEXT_FULL: RunResult = { kind: "rejected", cause: "context-full" };
const TOO_LONG = /context.(size|length|window)|prompt is too long/i;
const NO_MONEY = /credit balance|usage limits/i;

const detail = z.object({
  type: z.string().nullish(),
  code: z.union([z.string(), z.number()]).nullish(),
  message: z.string().nullish(),
});
/** The shapes of OpenAI and Anthropic, of Workers AI, and of vLLM, old and new. */
const vendorError = z.union([
  z.object({ error: detail }).transform(({ error }) => error),
  z.object({ errors: z.tuple([detail], detail) }).transform(({ errors }) => errors[0]),
  detail.extend({ object: z.literal("error") }),
  z.object({ error: z.string() }).transform(({ error }): VendorError => ({ message: error })),
]);
const errorEvent = z.union([vendorError, detail.extend({ type: z.literal("error") })]);

export type VendorError = z.output<typeof detail>;

/** Whether a 429 is about money, which no wait will mend. */
export type IsOutOfCredit = (error: VendorError, answer: HttpReply) => boolean;

/** Only the vendor's own JSON shows that a request was turned away before it ran. A proxy's page shows nothing. */
export function classifyRefusal(answer: HttpReply, isOutOfCredit: IsOutOfCredit): RunResult {
  const error = vendorError.safeParse(answer.json).data;
  if (!error) return LOST;
  const deferred: RunResult = { kind: "deferred", retryAfterMs: retryAfterMs(answer.headers) };
  const words = wordsOf(error);

  switch (answer.status) {
    case 401:
      return { kind: "rejected", cause: "runtime-credential" };
    case 403:
      // OpenRouter's moderation answers 403 too, which is no fault of the key.
      return { kind: "rejected", cause: /moderation|flagged/i.test(words) ? "runtime-rejected" : "runtime-credential" };
    case 402:
      return { kind: "rejected", cause: "runtime-quota" };
    case 400:
    case 404:
    case 422:
      if (TOO_LONG.test(words)) return CONTEXT_FULL;
      return { kind: "rejected", cause: NO_MONEY.test(words) ? "runtime-quota" : "runtime-rejected" };
    case 413:
      return CONTEXT_FULL;
    case 429:
      return isOutOfCredit(error, answer) ? { kind: "rejected", cause: "runtime-quota" } : deferred;
    case 500:
      return TOO_LONG.test(words) ? CONTEXT_FULL : LOST;
    case 503:
      return /server_is_overloaded|loading model/i.test(words) ? deferred : LOST;
    case 529:
      return error.type === "overloaded_error" ? deferred : LOST;
    default:
      return LOST;
  }
}

/** Some APIs report an overflow only after their 200. Taken for any other failure, it would fail every later turn too. */
export function overflowIn(event: unknown): RunResult | null {
  const error = errorEvent.safeParse(event).data;
  return error && TOO_LONG.test(wordsOf(error)) ? CONTEXT_FULL : null;
}

function wordsOf({ type, code, message }: VendorError): string {
  return `${type} ${code} ${message}`;
}
