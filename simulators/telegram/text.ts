import { badRequest } from "./errors.ts";
import type { Entity } from "./types.ts";

const MAX_CODE_POINTS = 4096;
const MAX_RAW_BYTES = 32_768;
const MAX_ENTITIES = 100;
const MAX_ENTITY_DATA = 9500;

const VERBATIM_TYPES = new Set(["code", "pre", "text_link"]);
const ENTITY_TYPES = new Set([
  ...VERBATIM_TYPES,
  ...["bold", "italic", "underline", "strikethrough", "spoiler", "blockquote", "expandable_blockquote"],
  ...["mention", "text_mention", "hashtag", "cashtag", "bot_command", "url", "email", "phone_number", "custom_emoji"],
]);
const MENTION_OR_COMMAND = /(?<![\p{L}\p{N}_])@\w{3,32}\b|(?<![\p{L}\p{N}_/<>])\/\w{1,64}(?:@\w{3,32})?(?![\w/])/gu;

/** The entities that Telegram finds by itself in any text. */
export function detectEntities(text: string): Entity[] {
  return Array.from(text.matchAll(MENTION_OR_COMMAND), ({ 0: found, index }) => ({
    type: found.startsWith("@") ? "mention" : "bot_command",
    offset: index,
    length: found.length,
  }));
}

export function coveredText(text: string, { offset, length }: Entity): string {
  return text.slice(offset, offset + length);
}

export function whoIsNotified(text: string, entities: Entity[]): string[] {
  const verbatim = entities.filter(({ type }) => VERBATIM_TYPES.has(type));
  const mentions = detectEntities(text)
    .filter((found) => found.type === "mention" && !verbatim.some((entity) => overlap(entity, found)))
    .map((mention) => coveredText(text, mention));
  return [...mentions, ...entities.flatMap(({ url }) => (url?.startsWith("tg://user") ? [url] : []))];
}

/** Cuts a long paste the way a client does. */
export function splitPaste(text: string): string[] {
  return text.match(new RegExp(`.{1,${MAX_CODE_POINTS}}`, "gsu")) ?? [];
}

/** Checks what the bot sent and returns it as the chat will show it. */
export function acceptText(raw: string, requested: Entity[]): { text: string; entities: Entity[] } {
  if (raw === "") throw badRequest("message text is empty");
  if (!raw.isWellFormed()) throw badRequest("strings must be encoded in UTF-8");
  if (Buffer.byteLength(raw) > MAX_RAW_BYTES) throw badRequest("text is too long");
  for (const entity of requested) checkEntity(raw, entity);

  const cleaned = withoutControls(raw);
  const text = cleaned.trim();
  if (text === "") throw badRequest("text must be non-empty");
  if (splitPaste(text).length > 1) throw badRequest("message is too long");

  const trimmedAtStart = cleaned.length - cleaned.trimStart().length;
  const moved = (position: number) =>
    Math.min(text.length, Math.max(0, withoutControls(raw.slice(0, position)).length - trimmedAtStart));
  const entities = requested.slice(0, MAX_ENTITIES).flatMap((entity) => {
    const offset = moved(entity.offset);
    const length = moved(entity.offset + entity.length) - offset;
    return length > 0 ? [{ ...entity, offset, length }] : [];
  });
  if (entities.reduce((sum, { url = "" }) => sum + url.length, 0) > MAX_ENTITY_DATA) {
    throw badRequest("ENTITIES_TOO_LONG");
  }
  return { text, entities };
}

function checkEntity(text: string, { type, offset, length, url = "" }: Entity): void {
  if (!ENTITY_TYPES.has(type)) throw badRequest("can't parse MessageEntity: Unsupported type specified");
  if (offset < 0 || length < 0 || offset + length > text.length) {
    throw badRequest(`entity beginning at UTF-16 offset ${offset} is outside the text`);
  }
  if ([offset, offset + length].some((edge) => (text.codePointAt(edge - 1) ?? 0) > 0xffff)) {
    throw badRequest(`entity beginning at UTF-16 offset ${offset} splits a UTF-16 symbol`);
  }
  if (type === "text_link" && !isLinkable(url)) throw badRequest(`entity URL '${url}' is invalid: Wrong HTTP URL`);
}

function isLinkable(link: string): boolean {
  const url = URL.parse(link) ?? URL.parse(`http://${link}`);
  if (!url || link.startsWith("/")) return false;
  return url.protocol === "tg:" || (/^https?:$/.test(url.protocol) && /[^.]\.[^.]|:/.test(url.hostname));
}

function withoutControls(text: string): string {
  return text.replaceAll("\r", "").replace(/[^\t\n -\uffff]/g, " ");
}

function overlap(a: Entity, b: Entity): boolean {
  return a.offset < b.offset + b.length && b.offset < a.offset + a.length;
}
