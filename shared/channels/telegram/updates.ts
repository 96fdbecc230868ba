import * as z from "zod";
import { withFiles } from "../../domain/chat/attachments.ts";
import { type Context, OURSELVES, shortName } from "../../domain/chat/context.ts";
import {
  type Address,
  type Ask,
  askFromCommand,
  isCommandName,
  type Message,
  type Speaker,
} from "../../domain/chat/message.ts";
import type { Received } from "../channel.ts";
import { describe } from "./described.ts";
import { filesOf } from "./files.ts";
import { spellOutLinks } from "./markdown.ts";
import { flatten } from "./rich.ts";

const MESSAGE_CHARACTERS = 4096;
/** Clients cut a paste where a message is full, or at a paragraph break somewhat before that. */
const PASTE_PIECE_CHARACTERS = 3500;
/** Marks the thread of one person's direct messages to a channel, which is not addressed as a forum's topic is. */
const DIRECT_TOPIC = "direct-";

const entity = z.object({
  type: z.string(),
  offset: z.int(),
  length: z.int(),
  url: z.string().optional(),
  user: z.object({ id: z.number() }).optional(),
});
const user = z.object({
  id: z.number(),
  is_bot: z.boolean().optional(),
  first_name: z.string().optional(),
  last_name: z.string().optional(),
});
const chat = z.object({
  id: z.number(),
  type: z.string().optional(),
  title: z.string().optional(),
  is_direct_messages: z.boolean().optional(),
});
/** Who first wrote a message: a person, one who hides their account, a group or a channel. */
const origin = z
  .object({
    sender_user: user.optional(),
    sender_user_name: z.string().optional(),
    sender_chat: chat.optional(),
    chat: chat.optional(),
    author_signature: z.string().optional(),
  })
  .catch({});
const wording = z.object({
  text: z.string().optional(),
  caption: z.string().optional(),
  entities: z.array(entity).optional(),
  caption_entities: z.array(entity).optional(),
  rich_message: z.unknown().optional(),
  forward_origin: origin.optional(),
});
const message = z.looseObject({
  message_id: z.number(),
  date: z.number().default(0),
  chat,
  from: user.optional(),
  sender_chat: chat.optional(),
  author_signature: z.string().optional(),
  message_thread_id: z.number().optional(),
  is_topic_message: z.boolean().optional(),
  direct_messages_topic: z.object({ topic_id: z.number() }).optional(),
  media_group_id: z.string().optional(),
  ...wording.shape,
  external_reply: z.looseObject({ origin: origin.optional() }).optional(),
  quote: z.object({ text: z.string() }).optional(),
  reply_to_message: z
    .looseObject({
      from: user.optional(),
      sender_chat: chat.optional(),
      author_signature: z.string().optional(),
      ...wording.shape,
      forum_topic_created: z.object({}).optional(),
    })
    .optional(),
  migrate_to_chat_id: z.number().optional(),
  migrate_from_chat_id: z.number().optional(),
});
const member = z.object({
  status: z.string(),
  is_member: z.boolean().optional(),
  can_send_messages: z.boolean().optional(),
});
const update = z.object({
  message: message.optional(),
  my_chat_member: z.object({ chat, new_chat_member: member }).optional(),
});
/** Its message may be a stub, which has an id and a chat but names no topic. */
export const callbackUpdate = z.object({
  callback_query: z.object({ id: z.string(), from: user, message, data: z.string() }),
});

type Entity = z.output<typeof entity>;
type TelegramMessage = z.output<typeof message>;

export interface Bot {
  id: string;
  username: string;
}

/** Null for everything that is not for a tenant: edits, other bots, service messages, and what we cannot read. */
export function readUpdate(json: unknown, bot: Bot): Received | null {
  const { message, my_chat_member: membership } = update.safeParse(json).data ?? {};
  if (membership && !mayPost(membership.new_chat_member)) {
    return { kind: "removed", room: String(membership.chat.id) };
  }
  if (!message) return null;
  const room = String(message.chat.id);
  if (message.migrate_to_chat_id) return { kind: "moved", room, to: String(message.migrate_to_chat_id) };
  if (message.migrate_from_chat_id) return { kind: "moved", room: String(message.migrate_from_chat_id), to: room };
  const read = readMessage(message, bot);
  return read && { kind: "message", message: read };
}

function mayPost({ status, is_member, can_send_messages }: z.output<typeof member>): boolean {
  return status !== "kicked" && status !== "left" && is_member !== false && can_send_messages !== false;
}

function readMessage(message: TelegramMessage, bot: Bot): Message | null {
  const speaker = speakerOf(message);
  const files = filesOf(message);
  const { text: written, entities, hasMedia: hasAttachments } = wordingOf(message);
  const isUnreadable = typeof written !== "string" && files.length === 0 && describe(message) !== undefined;
  const text = written ?? (files.length > 0 || isUnreadable ? "" : null);
  if (!speaker || text === null || message.message_id === 0) return null;
  // No reply could be addressed.
  if (message.chat.is_direct_messages && !message.direct_messages_topic) return null;

  // In a topic, every message "replies" to the one that created the topic.
  const repliedTo = message.reply_to_message?.forum_topic_created ? undefined : message.reply_to_message;
  const direct = message.chat.type === "private" || String(repliedTo?.from?.id) === bot.id;
  const forwarded = message.forward_origin !== undefined;
  // A forwarded mention or command is someone else's, and asks nothing of us.
  const words = readWords(text, forwarded ? entities.filter(({ url }) => url) : entities, bot, direct);
  if (!words || (isUnreadable && !words.addressed)) return null;

  const original = repliedTo && wordingOf(repliedTo);
  const quoted =
    message.quote?.text ??
    ((original?.text && spellOutLinks({ ...original, text: original.text })) ||
      describe(repliedTo ?? message.external_reply));
  const repliedOrigin =
    repliedTo && (repliedTo.forward_origin ?? { ...repliedTo, chat: undefined, sender_user: repliedTo.from });
  const context: Context = {
    quotedAuthor: authorOf(repliedOrigin ?? message.external_reply?.origin, bot),
    forwardedFrom: authorOf(message.forward_origin, bot),
  };
  // Neither is ever cut into pieces.
  const mayBeCut = !forwarded && !message.rich_message;
  const act = (id: string | number) => actOf(bot.id, message, id);
  // What a sticker replies to is not asked about, so it goes without that and is refused as empty.
  const ask: Ask =
    words.ask.kind === "command" || isUnreadable
      ? words.ask
      : {
          ...words.ask,
          ...(quoted && { quoted }),
          ...(forwarded && { forwarded }),
          ...((context.quotedAuthor || context.forwardedFrom) && { context }),
          ...(hasAttachments && { hasAttachments }),
          ...withFiles(files, filesOf(repliedTo ?? message.external_reply, { isQuoted: true })),
        };
  return {
    act: act(message.message_id),
    sentAtMs: message.date * 1000,
    address: replyAddressOf(message),
    conversational: true,
    private: message.chat.type === "private",
    speaker,
    addressed: words.addressed,
    ask,
    ...(message.chat.type === "private" && ask.kind === "question" && { awaitsForwards: true }),
    piece: message.media_group_id
      ? { of: "album", albumAct: act(`album-${message.media_group_id}`) }
      : {
          of: "paste",
          more: mayBeCut && text.length >= PASTE_PIECE_CHARACTERS,
          midWord: text.length >= MESSAGE_CHARACTERS,
        },
  };
}

function wordingOf(message: z.output<typeof wording>): { text?: string; entities: Entity[]; hasMedia?: boolean } {
  const { text, caption, entities, caption_entities, rich_message } = message;
  if (rich_message && text === undefined) return flatten(rich_message);
  return { text: text ?? caption, entities: entities ?? caption_entities ?? [] };
}

/** A chat's name comes first, since `from` is then a placeholder. */
function authorOf(from: z.output<typeof origin> | undefined, bot: Bot): string | undefined {
  if (!from) return undefined;
  const { sender_user, sender_user_name, sender_chat = from.chat, author_signature } = from;
  if (sender_chat) return shortName([author_signature, sender_chat.title].filter(Boolean).join(", ")) || undefined;
  if (String(sender_user?.id) === bot.id) return OURSELVES;
  return shortName(sender_user ? personOf(sender_user).name : (sender_user_name ?? "")) || undefined;
}

export function actOf(botId: string, { chat }: TelegramMessage, id: string | number): string {
  return `telegram:${botId}:${chat.id}:${id}`;
}

export function replyAddressOf(message: TelegramMessage): Address {
  return { room: String(message.chat.id), thread: threadOf(message), replyTo: String(message.message_id) };
}

function threadOf({ direct_messages_topic, is_topic_message, message_thread_id }: TelegramMessage): string | null {
  if (direct_messages_topic) return DIRECT_TOPIC + direct_messages_topic.topic_id;
  return is_topic_message && message_thread_id ? String(message_thread_id) : null;
}

/** The argument that sends a message to a thread. */
export function threadArgumentsOf(thread: string | null): {
  message_thread_id?: number;
  direct_messages_topic_id?: number;
} {
  if (thread === null) return {};
  return thread.startsWith(DIRECT_TOPIC)
    ? { direct_messages_topic_id: Number(thread.slice(DIRECT_TOPIC.length)) }
    : { message_thread_id: Number(thread) };
}

/** With `sender_chat`, `from` is a placeholder that many people share, so it is looked at first. */
function speakerOf({
  sender_chat,
  from,
  chat,
  author_signature,
  is_automatic_forward,
}: TelegramMessage): Speaker | null {
  if (is_automatic_forward) return null;
  if (sender_chat) {
    const name = sender_chat.id === chat.id ? (author_signature ?? "Anonymous admin") : (sender_chat.title ?? "");
    return { id: String(sender_chat.id), name, isShared: true };
  }
  return from && !from.is_bot ? personOf(from) : null;
}

export function personOf({ id, first_name, last_name }: z.output<typeof user>): Speaker {
  return { id: String(id), name: [first_name, last_name].filter(Boolean).join(" ") };
}

/** The one place that decides whether a message is meant for us. Null for another bot's command. */
function readWords(
  text: string,
  entities: Entity[],
  bot: Bot,
  direct: boolean,
): Pick<Message, "ask" | "addressed"> | null {
  const covered = ({ offset, length }: Entity) => text.slice(offset, offset + length).toLowerCase();
  const username = bot.username.toLowerCase();
  const whole = spellOutLinks({ text, entities });

  const command = entities.find(({ type, offset }) => type === "bot_command" && offset === 0);
  // Telegram marks the start of a path such as /usr/bin as a command too.
  if (command && /^\s?$/.test(text.charAt(command.length))) {
    const [name = "", target] = covered(command).slice(1).split("@");
    const ours = target === undefined ? direct || name === "ask" || isCommandName(name) : target === username;
    return ours ? { addressed: true, ask: askFromCommand(name, whole.slice(command.length + 1)) } : null;
  }

  const mention = entities.find((entity) =>
    entity.type === "mention" ? covered(entity) === `@${username}` : String(entity.user?.id) === bot.id,
  );
  const question = mention?.offset === 0 ? whole.slice(mention.length).replace(/^[,:]?\s*/, "") : whole;
  return { addressed: direct || mention !== undefined, ask: { kind: "question", text: question } };
}
