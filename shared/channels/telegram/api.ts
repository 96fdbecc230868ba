import * as z from "zod";
import type { SendResult } from "../../domain/entry/delivery.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { exchange } from "../../platform/http.ts";
import type { TelegramSettings } from "./settings.ts";

export const SECRET_HEADER = "x-telegram-bot-api-secret-token";
export const UPDATE_TYPES = ["message", "my_chat_member"];

const envelope = z.discriminatedUnion("ok", [
  z.object({ ok: z.literal(true), result: z.unknown() }),
  z.object({
    ok: z.literal(false),
    description: z.string().default(""),
    parameters: z.object({ retry_after: z.number().optional(), migrate_to_chat_id: z.number().optional() }).optional(),
  }),
]);

type TelegramError = Extract<z.output<typeof envelope>, { ok: false }> & { status: number; tookMs: number };

/** Null when Telegram's own verdict did not arrive. */
type TelegramResponse<Result> = { ok: true; result: Result } | TelegramError | null;

export async function callTelegram<Result>(
  { api_url, token }: TelegramSettings,
  method: string,
  args: object,
  expected: z.ZodType<Result>,
  signal: AbortSignal,
): Promise<TelegramResponse<Result>> {
  const startedAtMs = Date.now();
  const answer = await exchange(`${api_url}/bot${token}/${method}`, { body: JSON.stringify(args), signal });
  const verdict = envelope.safeParse(answer?.json).data;
  if (!answer || !verdict || answer.status >= 500) return null;
  if (!verdict.ok)
    return answer.status < 400 ? null : { ...verdict, status: answer.status, tookMs: Date.now() - startedAtMs };
  const result = expected.safeParse(verdict.result);
  return result.success ? { ok: true, result: result.data } : null;
}

const BAD_REQUESTS: [RegExp, SendResult][] = [
  [/message is not modified/i, { kind: "done" }],
  [/message to edit not found|message_id_invalid/i, { kind: "slot-gone" }],
  [/entit(y|ies)|wrong .*url|url host/i, { kind: "unformattable" }],
  [/chat not found|rights|write access|thread not found|topic_closed/i, { kind: "refused", cause: "room-closed" }],
];

export function classifyFailure(refusal: TelegramError | null): SendResult {
  if (!refusal) return { kind: "unknown" };
  const { status, description, parameters, tookMs } = refusal;
  if (status === 429) {
    const seconds = parameters?.retry_after;
    // Telegram retries its own upstream failures for 7 s, and then reports them as an 8 s flood wait.
    const kind = seconds === 8 && tookMs >= 7 * SECOND_MS ? "unknown" : "deferred";
    return { kind, retryAfterMs: seconds ? seconds * SECOND_MS : undefined };
  }
  if (parameters?.migrate_to_chat_id) return { kind: "moved", room: String(parameters.migrate_to_chat_id) };
  if (status === 401 || status === 404) return { kind: "refused", cause: "channel-credential" };
  if (status === 403) return { kind: "refused", cause: "room-closed" };
  return BAD_REQUESTS.find(([pattern]) => pattern.test(description))?.[1] ?? { kind: "refused", cause: "send-refused" };
}
