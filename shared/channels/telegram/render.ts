import { type Range, splitRanges } from "../markdown.ts";
import {
  breakTriggers,
  type Entity,
  findTriggers,
  fromMarkdown,
  spellOutLinks,
  type TelegramText,
} from "./markdown.ts";

const MAX_LENGTH = 4096;
const MAX_ENTITIES = 100;
/** ENTITIES_TOO_LONG begins near 9,500. */
const MAX_ENTITY_DATA = 5000;
const VISIBLE = /[^\s\p{Default_Ignorable_Code_Point}\u2800]/u;

/** Turns a model's Markdown into one or more messages that Telegram accepts and that notify nobody. */
export function render(markdown: string): TelegramText[] {
  const parts = split(fromMarkdown(markdown), MAX_LENGTH);
  return parts.length > 0 ? parts : [{ text: "(empty answer)", entities: [] }];
}

/** A part from `render`, to resend after Telegram refused its entities. Link targets are kept if they fit. */
export function withoutFormatting(part: TelegramText): TelegramText {
  const withTargets = breakTriggers(spellOutLinks(part));
  return { text: withTargets.length <= MAX_LENGTH ? withTargets : breakTriggers(part.text), entities: [] };
}

function split(whole: TelegramText, maxLength: number): TelegramText[] {
  return splitRanges(whole.text, maxLength).flatMap((range) => {
    const piece = slice(whole, range);
    if (!VISIBLE.test(piece.text)) return [];
    // Looked for after cutting, because a cut can turn the tail of a word or URL into a mention.
    const triggers = findTriggers(piece.text);
    const part = { text: piece.text, entities: guard(piece, triggers) };
    const fits =
      part.text.length + triggers.length <= MAX_LENGTH && // The plain resend adds a unit for each.
      part.entities.length <= MAX_ENTITIES &&
      part.entities.reduce((sum, entity) => sum + dataLength(entity), 0) <= MAX_ENTITY_DATA;
    // More than half, so that a cut at a line break still tends to leave two pieces.
    return fits ? [part] : split(piece, Math.floor(piece.text.length * 0.7));
  });
}

function slice({ text, entities }: TelegramText, [start, end]: Range): TelegramText {
  const clipped: Entity[] = [];
  for (const entity of entities) {
    const from = Math.max(entity.offset, start);
    const length = Math.min(entity.offset + entity.length, end) - from;
    if (length > 0) clipped.push({ ...entity, offset: from - start, length });
  }
  return { text: text.slice(start, end), entities: clipped };
}

/** Shows each trigger as code, where Telegram detects nothing and copying still gives the exact text. */
function guard({ text, entities }: TelegramText, triggers: Range[]): Entity[] {
  if (entities.length === 0 && triggers.length === 0) return [];
  const owners = new Array<Entity["type"] | undefined>(text.length);
  const guarded: Entity[] = [];
  const claim = (entity: Entity) => {
    owners.fill(entity.type, entity.offset, entity.offset + entity.length);
    guarded.push(entity);
  };
  for (const entity of entities) if (isCode(entity.type) || entity.type === "text_link") claim(entity);
  const exposed = triggers.filter(([start]) => !owners[start]);
  // A flood of names would otherwise cost a message for every hundred.
  if (exposed.length > MAX_ENTITIES && !owners.includes("text_link")) {
    return [{ type: "pre", offset: 0, length: text.length }];
  }
  for (const trigger of exposed) {
    for (const span of spansWhere(trigger, (at) => !owners[at])) claim({ type: "code", ...span });
  }
  for (const entity of entities) {
    const { type, offset, length } = entity;
    if (type === "blockquote") guarded.push(entity);
    else if (type === "bold" || type === "italic" || type === "strikethrough") {
      // Styles may not contain code, so they stop around it.
      for (const span of spansWhere([offset, offset + length], (at) => !isCode(owners[at]))) {
        guarded.push({ type, ...span });
      }
    }
  }
  return guarded
    .filter(({ offset, length, type }) => type === "text_link" || text.slice(offset, offset + length).trim())
    .sort((a, b) => a.offset - b.offset || b.length - a.length || quoteFirst(a) - quoteFirst(b));
}

function spansWhere([start, end]: Range, holds: (at: number) => boolean): { offset: number; length: number }[] {
  const spans: { offset: number; length: number }[] = [];
  for (let at = start; at < end; at++) {
    const offset = at;
    while (at < end && holds(at)) at++;
    if (at > offset) spans.push({ offset, length: at - offset });
  }
  return spans;
}

function isCode(type: Entity["type"] | undefined): boolean {
  return type === "code" || type === "pre";
}

function quoteFirst(entity: Entity): number {
  return entity.type === "blockquote" ? 0 : 1;
}

function dataLength(entity: Entity): number {
  return entity.type === "text_link" ? entity.url.length : entity.type === "pre" ? (entity.language?.length ?? 0) : 0;
}
