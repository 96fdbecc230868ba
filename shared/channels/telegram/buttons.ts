// Buttons on Telegram: an inline keyboard, whose press arrives as a callback query.

import * as z from "zod";
import { type Button, readButton } from "../buttons.ts";
import type { Press, Received } from "../channel.ts";
import { botId, callTelegram, type TelegramSettings } from "./api.ts";
import { render } from "./render.ts";
import { actOf, callbackUpdate, personOf, replyAddressOf } from "./updates.ts";

const MAX_NOTICE = 200;

export function keyboard(buttons: Button[]) {
  const row = buttons.map(({ name, value, label }) => ({ text: label, callback_data: `${name}:${value}` }));
  return row.length > 0 ? { inline_keyboard: [row] } : undefined;
}

/** Null unless it is a press of one of our buttons. */
export function readPress(json: unknown, settings: TelegramSettings): Received | null {
  const query = callbackUpdate.safeParse(json).data?.callback_query;
  if (!query) return null;
  const { id, from, message, data } = query;
  const [, name = "", value = ""] = /^(\w+):(.*)$/.exec(data) ?? [];
  const button = readButton(name, value);
  if (!button) return null;

  const call = (method: string, args: object, signal: AbortSignal) =>
    callTelegram(settings, method, args, z.unknown(), signal);
  const press: Press = {
    // Sent even with no text, because the button spins until then.
    tell(notice, signal) {
      const text = notice === null ? undefined : render(notice)[0]?.text.slice(0, MAX_NOTICE).toWellFormed();
      return call("answerCallbackQuery", { callback_query_id: id, text }, signal);
    },
    removeButton(signal) {
      const args = { chat_id: message.chat.id, message_id: message.message_id, reply_markup: { inline_keyboard: [] } };
      return call("editMessageReplyMarkup", args, signal);
    },
  };
  const act = actOf(botId(settings), message, `press-${id}`);
  const place = { address: replyAddressOf(message), private: message.chat.type === "private" };
  return { kind: "message", message: { ...button, ...place, act, speaker: personOf(from) }, press };
}
