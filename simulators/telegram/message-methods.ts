import { z } from "zod";
import { nowSeconds } from "../timers.ts";
import { Chat } from "./chat.ts";
import { badRequest } from "./errors.ts";
import { acceptText, whoIsNotified } from "./text.ts";
import type { BotMessage, BotText, Button, Message, Press, Settings } from "./types.ts";

const DELETABLE_SECONDS = 48 * 3600;
const ANSWERABLE_MS = 15_000;
const MAX_CALLBACK_BYTES = 64;
const MAX_CALLBACK_ANSWER = 200;

const id = z.coerce.number().int();
const destination = z.object({ chat_id: id, message_thread_id: id.optional() });
const entity = z.object({
  type: z.string(),
  offset: z.int(),
  length: z.int(),
  url: z.string().optional(),
  language: z.string().optional(),
});
const button = z.object({ text: z.string().min(1), callback_data: z.string() });
const markup = z.object({ reply_markup: z.object({ inline_keyboard: z.array(z.array(button)) }).optional() });
const content = markup.extend({
  text: z.string().default(""),
  entities: z.array(entity).default([]),
  // Markup is not parsed here, and ignoring it would let a test pass that Telegram fails.
  parse_mode: z.never({ error: "not simulated" }).optional(),
  link_preview_options: z.object({ is_disabled: z.boolean().optional() }).optional(),
});
export const sendMessageArguments = destination.extend(content.shape).extend({
  direct_messages_topic_id: id.optional(),
  reply_parameters: z.object({ message_id: id, allow_sending_without_reply: z.boolean().optional() }).optional(),
});
export const sendChatActionArguments = destination.extend({ action: z.string().min(1) });
export const deleteMessageArguments = z.object({ chat_id: id, message_id: id });
export const editMessageTextArguments = deleteMessageArguments.extend(content.shape);
export const editMessageReplyMarkupArguments = deleteMessageArguments.extend(markup.shape);
export const answerCallbackQueryArguments = z.object({ callback_query_id: z.string(), text: z.string().default("") });

/** The chats, and the methods by which the bot writes to them. */
export class MessageMethods {
  readonly posted: BotMessage[] = [];
  readonly presses: Press[] = [];
  readonly #chats = new Map<number, Chat>();
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Any id names a chat that the bot is in, until a test says otherwise. */
  chat(chatId: number): Chat {
    const chat = this.#chats.get(chatId) ?? new Chat(chatId, this.#settings.bot);
    this.#chats.set(chatId, chat);
    return chat;
  }

  sendMessage(args: z.infer<typeof sendMessageArguments>): Message {
    const { message_thread_id: topic, direct_messages_topic_id: directTopic, reply_parameters: reply } = args;
    const chat = this.#enter(args.chat_id);
    chat.requireRightToPost(topic);
    if (chat.isDirectMessages && directTopic === undefined)
      throw badRequest("channel direct messages topic must be specified");
    const replyTo = reply && chat.messages.get(reply.message_id)?.message_id;
    if (reply && replyTo === undefined && !reply.allow_sending_without_reply) {
      throw badRequest("message to be replied not found");
    }
    const shown = { ...botText(args), buttons: buttonsOf(args) };
    const message = chat.append(this.#settings.bot, { topic, replyTo }, onTheWire(shown));
    const place = { chat: chat.id, id: message.message_id, topic: directTopic ?? topic, replyTo };
    const posted = { ...place, ...shown, postedAtMs: Date.now(), edits: 0, deleted: false };
    chat.botMessages.set(posted.id, posted);
    this.posted.push(posted);
    this.#settings.onChange?.(posted);
    return message;
  }

  editMessageText(args: z.infer<typeof editMessageTextArguments>): Message {
    return this.#edit(args, () => botText(args));
  }

  editMessageReplyMarkup(args: z.infer<typeof editMessageReplyMarkupArguments>): Message {
    return this.#edit(args, (posted) => posted);
  }

  answerCallbackQuery({ callback_query_id, text }: z.infer<typeof answerCallbackQueryArguments>): true {
    const press = this.presses.find(({ query }) => query.id === callback_query_id);
    if (!press || press.told !== undefined || Date.now() - press.pressedAtMs > ANSWERABLE_MS) {
      throw badRequest("query is too old and response timeout expired or query ID is invalid");
    }
    if ([...text].length > MAX_CALLBACK_ANSWER) throw badRequest("MESSAGE_TOO_LONG");
    press.told = text;
    return true;
  }

  /** An edit that names no buttons removes them. */
  #edit(args: z.infer<typeof editMessageReplyMarkupArguments>, textAfter: (posted: BotMessage) => BotText): Message {
    const chat = this.#enter(args.chat_id);
    const message = chat.messages.get(args.message_id);
    const posted = chat.botMessages.get(args.message_id);
    if (!message) throw badRequest("message to edit not found");
    if (!posted) throw badRequest("message can't be edited");
    const shown = { ...textAfter(posted), buttons: buttonsOf(args) };
    if (JSON.stringify(onTheWire(shown)) === JSON.stringify(onTheWire(posted))) {
      throw badRequest("message is not modified: the new content is the same as the current one");
    }
    Object.assign(message, onTheWire(shown), { edit_date: nowSeconds() });
    Object.assign(posted, shown, { edits: posted.edits + 1 });
    this.#settings.onChange?.(posted);
    return message;
  }

  sendChatAction(args: z.infer<typeof sendChatActionArguments>): true {
    const chat = this.#enter(args.chat_id);
    chat.requireRightToPost(args.message_thread_id);
    // The documents say only that it is not supported there, so the wording is a guess.
    if (chat.isDirectMessages) throw badRequest("chat actions can't be sent to channel direct messages chats");
    return true;
  }

  deleteMessage(args: z.infer<typeof deleteMessageArguments>): true {
    const chat = this.#enter(args.chat_id);
    const message = chat.messages.get(args.message_id);
    if (!message) throw badRequest("message to delete not found");
    if (nowSeconds() - message.date > DELETABLE_SECONDS) throw badRequest("message can't be deleted");
    chat.remove(args.message_id);
    return true;
  }

  #enter(chatId: number): Chat {
    const chat = this.chat(chatId);
    chat.requireAccess();
    return chat;
  }
}

function botText(args: z.infer<typeof content>): BotText {
  const { text, entities } = acceptText(args.text, args.entities);
  const previewDisabled = args.link_preview_options?.is_disabled === true;
  return { text, entities, previewDisabled, notified: whoIsNotified(text, entities) };
}

function buttonsOf({ reply_markup }: z.infer<typeof markup>): Button[] {
  const buttons = reply_markup?.inline_keyboard.flat() ?? [];
  if (buttons.some(({ callback_data: data }) => data === "" || Buffer.byteLength(data) > MAX_CALLBACK_BYTES)) {
    throw badRequest("BUTTON_DATA_INVALID");
  }
  return buttons;
}

function onTheWire({ text, entities, buttons }: BotText & { buttons: Button[] }): Partial<Message> {
  const reply_markup = buttons.length > 0 ? { inline_keyboard: [buttons] } : undefined;
  return { text, entities: entities.length > 0 ? entities : undefined, reply_markup };
}
