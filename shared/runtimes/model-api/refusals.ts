import * as z from "zod";
import type { RunResult } from "../../domain/run.ts";
import { type Answer, retryAfterMs } from "../../outbound.ts";

export const LOST: RunResult = { kind: "stuck", cause: "call-lost", usage: null };

const detail = z.object({
  type: z.string().nullish(),
  code: z.union([z.string(), z.number()]).nullish(),
  message: z.string().nullish(),
});
/** The shapes of OpenAI and Anthropic, of Workers AI, and of older vLLM. */
const vendorError = z.union([
  z.object({ error: detail }).transform(({ error }) => error),
  z.object({ errors: z.tuple([detail], detail) }).transform(({ errors }) => errors[0]),
  detail.extend({ object: z.literal("error") }),
]);

export type VendorError = z.output<typeof detail>;

/** Whether a 429 is about money, which no wait will mend. */
export type IsOutOfCredit = (error: VendorError, answer: Answer) => boolean;

/** Only the vendor's own JSON shows that a request was turned away before it ran. A proxy's page shows nothing. */
export function classifyRefusal(answer: Answer, isOutOfCredit: IsOutOfCredit): RunResult {
  const error = vendorError.safeParse(answer.json).data;
  if (!error) return LOST;
  const deferred: RunResult = { kind: "deferred", retryAfterMs: retryAfterMs(answer.headers) };
  const words = `${error.type} ${error.code} ${error.message}`;

  switch (answer.status) {
    case 401:
    case 403:
      return { kind: "rejected", cause: "runtime-credential" };
    case 402:
      return { kind: "rejected", cause: "runtime-quota" };
    case 400:
    case 404:
    case 413:
    case 422: {
      const tooLong = answer.status === 413 || /context.(size|length|window)|prompt is too long/i.test(words);
      return { kind: "rejected", cause: tooLong ? "context-full" : "runtime-rejected" };
    }
    case 429:
      return isOutOfCredit(error, answer) ? { kind: "rejected", cause: "runtime-quota" } : deferred;
    case 503:
      return /server_is_overloaded|loading model/i.test(words) ? deferred : LOST;
    case 529:
      return error.type === "overloaded_error" ? deferred : LOST;
    default:
      return LOST;
  }
}
