// Turns what a Slack message holds into plain text: its tokens, its blocks, and the tables and messages attached to it.

import * as z from "zod";
import { withFiles } from "../../domain/chat/attachments.ts";
import { type Quotation, shortName } from "../../domain/chat/context.ts";
import { isJson } from "../../domain/util/text.ts";
import { filesOf } from "./files.ts";

const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">" };
const MAX_DEPTH = 16;
const TABLES = ["table", "data_table"];

const words = z.string().optional().catch(undefined);
const list = z.array(z.unknown()).catch([]);
const attachment = z.object({
  is_share: z.boolean().optional(),
  is_msg_unfurl: z.boolean().optional(),
  from_url: words,
  author_id: words,
  author_name: words,
  pretext: words,
  title: words,
  text: words,
  fallback: words,
  fields: z.array(z.object({ title: words, value: words })).catch([]),
  blocks: list,
  message_blocks: z.array(z.object({ message: z.object({ blocks: list }) })).catch([]),
  files: list,
});

/** A part that cannot be read is passed over, and never costs the message. */
export const contentFields = { text: z.string().default(""), blocks: list, attachments: list };
type Content = z.output<z.ZodObject<typeof contentFields>>;

/** Tokens are read before the escapes are undone, so that typed text cannot pass for one. */
export function plainText(text: string): string {
  return text
    .replace(/<([^<>|]*)(?:\|([^<>]*))?>/g, (_token, target: string, label: string | undefined) => {
      if (/^[@#]/.test(target)) return label ? target.charAt(0) + label : target;
      if (target.startsWith("!")) return label ?? `@${target.slice(1)}`;
      // Slack links a bare domain or address by itself, and labels the link with what was typed.
      return !label
        ? target
        : target.replace(/^(https?:\/\/|mailto:|tel:)/, "") === label || target === label
          ? label
          : `${label} (${target})`;
    })
    .replace(/&(amp|lt|gt);/g, (entity) => ENTITIES[entity] ?? entity);
}

/** The ids of those whom a message mentions with no name, in its text, its blocks or its attachments. */
export function mentionedIn({ text, blocks, attachments }: Content): string[] {
  const found = JSON.stringify([text, blocks, attachments]).matchAll(/<@(\w+)>|"user_id":"(\w+)"/g);
  return [...new Set([...found].map(([, token, element]) => token ?? element ?? ""))];
}

/** What a message holds besides its `text`. A link's preview is a stranger's page, and is left out. */
export function attachedTo({ blocks, attachments }: Content): Quotation[] {
  const tables = blocks.filter(isTable).map((table): Quotation => ({ source: "attached", text: blockText(table) }));
  const others = attachments.flatMap((each): Quotation | [] => {
    const read = attachment.safeParse(each).data;
    if (!read) return [];
    const isMessage = read.is_share || read.is_msg_unfurl;
    if (!isMessage) return read.from_url ? [] : { source: "attached", text: attachmentText(read) };
    const author = read.author_name && shortName(read.author_name);
    // An app's id is no person's, and cannot be looked up.
    const authorId = read.author_id?.startsWith("B") ? undefined : read.author_id;
    return {
      source: "forward",
      author,
      authorId,
      text: attachmentText(read),
      ...withFiles(filesOf(read.files, { isQuoted: true })),
    };
  });
  return [...tables, ...others].filter(({ text }) => text !== "");
}

/** A person's `text` is whole. An app's is often only the notification, and its blocks hold the rest. */
export function messageTextOf({ text, blocks }: Content, isApp: boolean, files: unknown[]): string {
  const laidOut = isApp || text === "" ? lines(blocks.filter((block) => !isTable(block)).map(blockOnItsOwn)) : "";
  return lines([laidOut || plainText(text), ...files.map(fileNote)]);
}

function attachmentText(read: z.output<typeof attachment>): string {
  const { pretext, title, text, fallback = "", fields, blocks, message_blocks, files } = read;
  const original = message_blocks.flatMap(({ message }) => message.blocks);
  const pairs = fields.map((field) => [field.title, field.value].filter(Boolean).join(": "));
  const whole = lines([
    plainText(lines([pretext, title, text, ...pairs])),
    ...[...original.filter((block) => !text || isTable(block)), ...blocks].map(blockOnItsOwn),
    ...files.map(fileNote),
  ]);
  return whole || plainText(fallback);
}

function fileNote(file: unknown): string {
  return isJson(file) && typeof file.name === "string" ? `[file: ${file.name}]` : "[file]";
}

function isTable(block: unknown): boolean {
  return isJson(block) && TABLES.includes(String(block.type));
}

const blockOnItsOwn = (block: unknown) => blockText(block);

/** Goes by shape where it can, so that a kind of block that Slack adds later still gives its words. */
function blockText(node: unknown, depth = 0): string {
  if (typeof node === "string") return node;
  if (!isJson(node) || depth > MAX_DEPTH) return "";
  const inner = (child: unknown) => blockText(child, depth + 1);
  const each = (children: unknown) => list.parse(children).map(inner);
  switch (node.type) {
    case "table":
    case "data_table": {
      const rows = list.parse(node.rows).map((row) => each(row).map((cell) => cell.replace(/\s+/g, " ").trim()));
      return lines([inner(node.caption), ...rows.map((cells) => cells.join("\t"))]);
    }
    case "rich_text_section":
    case "rich_text_quote":
    case "rich_text_preformatted":
      return each(node.elements).join("");
    case "rich_text_list":
      return lines(each(node.elements).map((item) => `- ${item}`));
    case "mrkdwn":
    case "plain_text":
      return plainText(inner(node.text));
    case "raw_number":
      return inner(node.text) || String(node.value ?? "");
    case "link":
      return node.text && node.text !== node.url ? `${inner(node.text)} (${inner(node.url)})` : inner(node.url);
    case "user":
      return `@${inner(node.user_id)}`;
    case "channel":
      return `#${inner(node.channel_id)}`;
    case "emoji":
      return `:${inner(node.name)}:`;
    case "actions":
      return "";
    default:
      return lines([inner(node.text ?? node.fallback ?? node.alt_text), ...each(node.fields), ...each(node.elements)]);
  }
}

function lines(texts: (string | undefined)[]): string {
  return texts.filter(Boolean).join("\n");
}
