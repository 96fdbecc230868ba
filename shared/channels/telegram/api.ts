// Reaching Telegram: the channel's settings, the client, and the registration of the bot's webhook.

import * as z from "zod";
import { baseUrl, type Secret } from "../../config/fields.ts";
import type { SendResult } from "../../domain/entry/delivery.ts";
import type { BotHook } from "../../domain/operations/doctor.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { exchange } from "../../platform/http.ts";
import { sleep, withTimeout } from "../../platform/timing.ts";

export const SECRET_HEADER = "x-telegram-bot-api-secret-token";
export const UPDATE_TYPES = ["message", "callback_query", "my_chat_member"];

const BAD_REQUESTS: [RegExp, SendResult][] = [
  [/message is not modified/i, { kind: "done" }],
  [/message to edit not found|message_id_invalid/i, { kind: "slot-gone" }],
  [/entit(y|ies)|wrong .*url|url host/i, { kind: "unformattable" }],
  [/chat not found|rights|write access|thread not found|topic_closed/i, { kind: "refused", cause: "room-closed" }],
];

const CALL_MS = 15 * SECOND_MS;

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

const webhookInfo = z.object({
  url: z.string(),
  pending_update_count: z.int(),
  last_error_date: z.int().optional(),
  last_error_message: z.string().default(""),
  allowed_updates: z.array(z.string()).default(UPDATE_TYPES),
});

export function telegramSettings(secret: Secret) {
  return z.strictObject({
    kind: z.literal("telegram").describe("A Telegram bot. See docs/guides/telegram.md."),
    token: secret(
      z.string().regex(/^\d+:[\w-]+$/, "Use the token from @BotFather, which looks like 123456:ABC-def."),
    ).describe("The bot's token, from @BotFather."),
    webhook_secret: secret(z.string().regex(/^[\w-]{1,256}$/, "Use 1 to 256 letters, digits, _ or -.")).describe(
      "A random value that Telegram sends with each webhook.",
    ),
    api_url: baseUrl
      .default("https://api.telegram.org")
      .describe("The Bot API's address. Change it for a self-hosted server."),
  });
}
export type TelegramSettings = z.output<ReturnType<typeof telegramSettings>>;

/** A `stored:` reference stands for itself, so two of them are two bots. */
export function botId({ token }: TelegramSettings): string {
  return token.replace(/^(\d+):.*/, "$1");
}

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

/** Telegram drops the old webhook before it looks at the new one, so a bad address would leave the bot with none. */
export function webhookUrlFault({ api_url }: TelegramSettings, url: string): string | null {
  return api_url === "https://api.telegram.org" && !/^https:\/\/[^/:]+(:(443|80|88|8443))?\//.test(url)
    ? "--public-url must be https, on port 443, 80, 88 or 8443. Telegram accepts no other."
    : null;
}

/** Tells Telegram where to send, and with which secret. Gives what went wrong, or null. */
export async function registerWebhook(settings: TelegramSettings, url: string): Promise<string | null> {
  const fault = webhookUrlFault(settings, url);
  if (fault) return fault;
  const args = { url, secret_token: settings.webhook_secret, allowed_updates: UPDATE_TYPES };
  const attempt = () =>
    withTimeout(CALL_MS, (signal) => callTelegram(settings, "setWebhook", args, z.unknown(), signal));
  let verdict = await attempt();
  if (verdict?.ok === false && verdict.status === 429) verdict = await sleep(1.1 * SECOND_MS).then(attempt);
  return verdict?.ok ? null : `Telegram did not take the webhook: ${verdict?.description ?? "no reply"}.`;
}

/** Null unless Telegram says. */
export async function readWebhook(settings: TelegramSettings, signal: AbortSignal): Promise<BotHook | null> {
  const verdict = await callTelegram(settings, "getWebhookInfo", {}, webhookInfo, signal);
  if (!verdict?.ok) return null;
  const { url, pending_update_count, last_error_date, last_error_message, allowed_updates } = verdict.result;
  return {
    url,
    pending: pending_update_count,
    lastError: last_error_date ? { atMs: last_error_date * SECOND_MS, message: last_error_message } : null,
    withheld: UPDATE_TYPES.filter((type) => !allowed_updates.includes(type)),
  };
}
