import { nowSeconds } from "../timers.ts";
import { apiError, badRequest } from "./errors.ts";
import type { BotMessage, Message, User } from "./types.ts";

export type ChatState = "open" | "kicked" | "muted" | "missing";
export type TopicState = "open" | "closed" | "deleted";

interface Placement {
  topic?: number;
  replyTo?: number;
}

/** One chat: its messages, its topics and what the bot may do in it. */
export class Chat {
  readonly id: number;
  readonly type: Message["chat"]["type"];
  readonly messages = new Map<number, Message>();
  readonly botMessages = new Map<number, BotMessage>();
  readonly topics = new Map<number, TopicState>();
  state: ChatState = "open";
  migratedTo: number | undefined;
  botPostedLast = false;
  /** The direct messages of a channel, where each person has a topic. */
  isDirectMessages = false;
  readonly #bot: User;
  // A topic shares its id with its creation message, so small ids are left for tests to name topics with.
  #lastMessageId = 1000;

  constructor(id: number, bot: User) {
    this.id = id;
    this.type = id > 0 ? "private" : /^-100\d/.test(`${id}`) ? "supergroup" : "group";
    this.#bot = bot;
  }

  describe() {
    const name = this.type === "private" ? { first_name: `Member ${this.id}` } : { title: `Group ${-this.id}` };
    const forum = this.type === "supergroup" && this.topics.size > 0 ? { is_forum: true } : {};
    return {
      id: this.id,
      type: this.type,
      ...name,
      ...forum,
      ...(this.isDirectMessages && { is_direct_messages: true }),
    };
  }

  append(from: User, { topic, replyTo }: Placement, content: Partial<Message>): Message {
    if (topic !== undefined && !this.topics.has(topic)) {
      this.topics.set(topic, "open");
      this.#lastMessageId = Math.max(this.#lastMessageId, topic);
    }
    const message = {
      ...this.#header(++this.#lastMessageId, from),
      ...this.#threading(topic, replyTo === undefined ? undefined : this.messages.get(replyTo)),
      ...content,
    };
    this.messages.set(message.message_id, message);
    if (from.is_bot && !message.sender_chat) this.botPostedLast = from.id === this.#bot.id;
    return message;
  }

  /** Returns whether the message existed. */
  remove(messageId: number): boolean {
    const botMessage = this.botMessages.get(messageId);
    if (botMessage) botMessage.deleted = true;
    this.botMessages.delete(messageId);
    return this.messages.delete(messageId);
  }

  requireAccess(): void {
    if (this.state === "missing") throw badRequest("chat not found");
    if (this.migratedTo !== undefined) {
      throw badRequest("group chat was upgraded to a supergroup chat", { migrate_to_chat_id: this.migratedTo });
    }
    if (this.state === "kicked") {
      const reason = this.type === "private" ? "blocked by the user" : `kicked from the ${this.type} chat`;
      throw apiError(403, `Forbidden: bot was ${reason}`);
    }
  }

  requireRightToPost(topic: number | undefined): void {
    if (this.state === "muted") throw badRequest("not enough rights to send text messages to the chat");
    if (topic === undefined) return;
    const state = this.topics.get(topic);
    // Neither General (1) nor the head of a plain reply chain is a topic.
    if (state === "deleted" || topic === 1 || (!state && this.messages.has(topic))) {
      throw badRequest("message thread not found");
    }
    if (state === "closed") throw badRequest("TOPIC_CLOSED");
  }

  #header(id: number, from: User): Message {
    return { message_id: id, date: nowSeconds(), chat: this.describe(), from };
  }

  #threading(topic: number | undefined, target: Message | undefined): Partial<Message> {
    const quoted = target && { ...target };
    delete quoted?.reply_to_message;
    if (topic !== undefined) {
      // The bot is the topic's creator because that is the case most easily mistaken for a reply to it.
      const creation = { ...this.#header(topic, this.#bot), forum_topic_created: { name: `Topic ${topic}` } };
      return { message_thread_id: topic, is_topic_message: true, reply_to_message: quoted ?? creation };
    }
    if (!quoted) return {};
    if (this.type !== "supergroup" || this.topics.size > 0) return { reply_to_message: quoted };
    return { message_thread_id: quoted.message_thread_id ?? quoted.message_id, reply_to_message: quoted };
  }
}
