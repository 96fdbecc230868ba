import * as z from "zod";
import type { BotHook } from "../../domain/operations/doctor.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { sleep, withTimeout } from "../../platform/timing.ts";
import { callTelegram, UPDATE_TYPES } from "./api.ts";
import type { TelegramSettings } from "./settings.ts";

const CALL_MS = 15 * SECOND_MS;

/** Tells Telegram where to send, and with which secret. Gives what went wrong, or null. */
export async function registerWebhook(settings: TelegramSettings, url: string): Promise<string | null> {
  // Telegram drops the old webhook before it looks at the new one, so a bad address would leave the bot with none.
  if (settings.api_url === "https://api.telegram.org" && !/^https:\/\/[^/:]+(:(443|80|88|8443))?\//.test(url))
    return "--public-url must be https, on port 443, 80, 88 or 8443. Telegram accepts no other.";
  const args = { url, secret_token: settings.webhook_secret, allowed_updates: UPDATE_TYPES };
  const attempt = () =>
    withTimeout(CALL_MS, (signal) => callTelegram(settings, "setWebhook", args, z.unknown(), signal));
  let verdict = await attempt();
  if (verdict?.ok === false && verdict.status === 429) verdict = await sleep(1.1 * SECOND_MS).then(attempt);
  return verdict?.ok ? null : `Telegram did not take the webhook: ${verdict?.description ?? "no reply"}.`;
}

const webhookInfo = z.object({
  url: z.string(),
  pending_update_count: z.int(),
  last_error_date: z.int().optional(),
  last_error_message: z.string().default(""),
  allowed_updates: z.array(z.string()).default(UPDATE_TYPES),
});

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
