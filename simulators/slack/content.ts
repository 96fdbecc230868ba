import { z } from "zod";
import { parseJson } from "../http.ts";
import { apiError } from "./errors.ts";
import {
  bareMentionsIn,
  countMarkdownBlocks,
  imagesIn,
  linksIn,
  mentionsIn,
  type Passage,
  readMarkdown,
  readMrkdwn,
  visibleInMarkdown,
  visibleInText,
} from "./text.ts";
import type { BotText, Metadata } from "./types.ts";

const MAX_BLOCKS = 50;
const MAX_SECTION = 3000;
const MAX_MARKDOWN = 12_000;
const MAX_MARKDOWN_WITH_EMOJI_NAMES = 13_200;
/** Stands in for every emoji's name, since there is no table of them here. */
const TYPICAL_EMOJI_NAME = ":emoji_name:";

/** A form carries booleans and JSON values as strings. */
export const flag = z.union([z.boolean(), z.coerce.string().pipe(z.stringbool())]).optional();
const json = z
  .unknown()
  .transform((value) => (typeof value === "string" ? (parseJson(value) ?? value) : value))
  .optional();

export const contentArguments = z.object({
  text: z.string().optional(),
  markdown_text: z.string().optional(),
  blocks: json,
  metadata: json,
  link_names: flag,
  mrkdwn: flag,
  parse: z.string().optional(),
});
type ContentArguments = z.infer<typeof contentArguments>;

const richElement = z.object({
  type: z.string(),
  text: z.string().optional(),
  url: z.string().optional(),
  user_id: z.string().optional(),
  usergroup_id: z.string().optional(),
  range: z.string().optional(),
  get elements() {
    return z.array(richElement).optional();
  },
});
const button = z.object({
  type: z.literal("button"),
  action_id: z.string().max(255),
  value: z.string().min(1).max(2000),
  text: z.object({ type: z.literal("plain_text"), text: z.string().min(1).max(75) }),
});
const block = z.discriminatedUnion("type", [
  z.object({ type: z.literal("markdown"), text: z.string().min(1) }),
  z.object({
    type: z.literal("section"),
    text: z.object({
      type: z.enum(["mrkdwn", "plain_text"]),
      text: z.string().refine((text) => text !== "" && lengthOf(text) <= MAX_SECTION),
    }),
  }),
  z.object({ type: z.literal("rich_text"), elements: z.array(richElement).min(1) }),
  z.object({ type: z.literal("actions"), elements: z.array(button).min(1).max(25) }),
  z.object({ type: z.literal("divider") }),
]);
type Block = z.infer<typeof block>;
const metadataShape = z.object({ event_type: z.string(), event_payload: z.record(z.string(), z.unknown()) });

export interface Content {
  wire: { text: string; blocks: unknown };
  seen: BotText;
}

export function acceptContent(args: ContentArguments, userGroups: string[]): Content {
  const { text = "", markdown_text: markdown } = args;
  if (markdown && (text || args.blocks !== undefined)) throw apiError("markdown_text_conflict");
  if (markdown && lengthOf(markdown) > MAX_MARKDOWN) throw apiError("msg_too_long");
  const given = markdown ? [{ type: "markdown", text: markdown }] : (args.blocks ?? []);
  const blocks = acceptBlocks(given);
  if (blocks.length === 0 && text === "") throw apiError("no_text");

  const body = join(blocks.map(readBlock), "\n");
  const groups = body.live.match(/(?<=<!subteam\^)\w+/g) ?? [];
  if (groups.some((group) => !userGroups.includes(group))) throw apiError("invalid_blocks");
  // Slack is said to notify from `text` alone. Counting the blocks too errs on the side of failing a test.
  const live = `${text}\n${body.live}`;
  const bare = args.link_names || args.parse === "full" ? bareMentionsIn(text) : [];
  return {
    wire: { text: text || body.shown, blocks: blocks.length > 0 ? given : undefined },
    seen: {
      text: blocks.length > 0 ? body.shown : readMrkdwn(text).shown,
      visible:
        blocks.length > 0
          ? blocks
              .map((each) => (each.type === "markdown" ? visibleInMarkdown(each.text) : readBlock(each).shown))
              .join("\n")
          : visibleInText(text, args.mrkdwn !== false),
      carrier: markdown ? "markdown_text" : blocks.length > 0 ? "blocks" : "text",
      notified: [...new Set([...mentionsIn(live), ...bare])],
      links: [...new Set(linksIn(live))],
      images: imagesIn(body.live),
      buttons: blocks
        .flatMap((each) => (each.type === "actions" ? each.elements : []))
        .map(({ action_id, value, text }) => ({ action_id, value, label: text.text })),
    },
  };
}

/** A badly named event type costs the message its metadata, and earns only a warning. */
export function acceptMetadata(given: unknown): { metadata?: Metadata; warning?: string } {
  if (given === undefined) return {};
  if (typeof given !== "object") throw apiError("invalid_metadata_format");
  const { data: metadata } = metadataShape.safeParse(given);
  if (!metadata) throw apiError("invalid_metadata_schema");
  return /^[\w-]+$/.test(metadata.event_type) ? { metadata } : { warning: "invalid_metadata_schema" };
}

function acceptBlocks(given: unknown): Block[] {
  if (!Array.isArray(given)) throw apiError("invalid_blocks_format");
  const { data: blocks } = z.array(block).safeParse(given);
  if (!blocks) throw apiError("invalid_blocks");
  const markdown = blocks.map((each) => (each.type === "markdown" ? each.text : "")).join("");
  const named = markdown.replace(/\p{Emoji_Presentation}/gu, TYPICAL_EMOJI_NAME);
  if (lengthOf(markdown) > MAX_MARKDOWN || lengthOf(named) > MAX_MARKDOWN_WITH_EMOJI_NAMES) {
    throw apiError("msg_blocks_too_long");
  }
  const count = blocks.reduce((sum, each) => sum + (each.type === "markdown" ? countMarkdownBlocks(each.text) : 1), 0);
  if (count > MAX_BLOCKS) throw apiError("invalid_blocks");
  return blocks;
}

function readBlock(block: Block): Passage {
  if (block.type === "markdown") return readMarkdown(block.text);
  if (block.type === "rich_text") return join(block.elements.map(readRichText), "\n");
  if (block.type !== "section") return { shown: "", live: "" };
  const passage = readMrkdwn(block.text.text);
  return block.text.type === "mrkdwn" ? passage : { ...passage, live: "" };
}

/** Rich text is literal: only an element of the right type mentions or links. */
function readRichText(element: z.infer<typeof richElement>): Passage {
  const { type, elements, text, url = "" } = element;
  if (elements) return join(elements.map(readRichText), type === "rich_text_list" ? "\n" : "");
  if (type === "user") return readMrkdwn(`<@${element.user_id}>`);
  if (type === "usergroup") return readMrkdwn(`<!subteam^${element.usergroup_id}>`);
  if (type === "broadcast") return readMrkdwn(`<!${element.range}>`);
  return { shown: text ?? url, live: url };
}

function join(passages: Passage[], separator: string): Passage {
  const shown = passages.map((passage) => passage.shown).filter(Boolean);
  return { shown: shown.join(separator), live: passages.map((passage) => passage.live).join("\n") };
}

function lengthOf(text: string): number {
  return [...text].length;
}
