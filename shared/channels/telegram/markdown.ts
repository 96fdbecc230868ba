// Turns Markdown into Telegram's text and entities, with no mention or command left live.

import { decodeHTMLStrict } from "entities/decode";
import type { MarkedToken, Token, Tokens } from "marked";
import { intended, maskSigns, misleads, unmaskSigns } from "../intent.ts";
import { lex, type Range, withoutControls } from "../markdown.ts";

const MAYBE_MARKUP = /[\n\\`*_~[<&]|^[\s\d#>+-]/;
const MAX_URL_LENGTH = 2048;
/** Reference links can repeat one long URL thousands of times, and every few copies would cost a message. */
const MAX_TOTAL_URL_LENGTH = 256 * 1024;
const STYLES = { strong: "bold", em: "italic", del: "strikethrough" } as const;

// Telegram prefers a URL to a mention inside it, so only what it is sure to read as a URL is passed over.
const CERTAIN_URL =
  /(?<![^\s("'<[])https?:\/\/(?:[a-z\d]{1,30}(?:-[a-z\d]{1,9}){0,3}\.){1,4}[a-z]{2,24}\/[\w./~%?=&#+:@-]*/u;
const MENTION = /(?<![\p{L}\p{N}_])@\w+/u;
const COMMAND = /(?<![\p{L}\p{N}_/<>])\/\w+(?![\w/<>])/u;
const TRIGGER = new RegExp(`${CERTAIN_URL.source}|(${MENTION.source}|${COMMAND.source})`, "gu");
const WORD_JOINER = "\u2060";

type Format =
  | { type: "bold" | "italic" | "strikethrough" | "code" | "blockquote" }
  | { type: "pre"; language?: string }
  | { type: "text_link"; url: string };

/** Offsets and lengths are in UTF-16 units. */
export type Entity = Format & { offset: number; length: number };
export type TelegramText = { text: string; entities: Entity[] };

interface Span {
  type: string;
  offset: number;
  length: number;
  url?: string;
}

/** Converts a whole answer, of any length, to text and entities. */
export function fromMarkdown(markdown: string): TelegramText {
  // Telegram deletes these marks before it looks for mentions, which would join an "@" to a name behind our back.
  const source = withoutControls(markdown).replace(/(?<=[@/])(?:\u030a|\u0333|\u033f)+/g, "");
  const tokens = MAYBE_MARKUP.test(source) ? lex(maskSigns(source)) : undefined;
  if (!tokens) return { text: source, entities: [] };
  const writer = new Writer();
  writer.blocks(tokens, "\n\n");
  return { text: unmaskSigns(writer.text), entities: writer.entities };
}

class Writer {
  text = "";
  entities: Entity[] = [];
  #open = new Set<Format["type"]>();
  #indent = "";
  #urlBudget = MAX_TOTAL_URL_LENGTH;

  blocks(tokens: Token[], separator: string): void {
    let gap = "";
    for (const token of tokens as MarkedToken[]) {
      if (token.type === "space") continue;
      this.text += gap;
      this.#token(token);
      gap = token.type === "checkbox" ? "" : separator;
    }
  }

  #inlines(tokens: Token[]): void {
    this.#write(intended(tokens));
  }

  #write(tokens: Token[]): void {
    for (const token of tokens as MarkedToken[]) this.#token(token);
  }

  #token(token: MarkedToken): void {
    switch (token.type) {
      case "text":
        if (token.tokens) this.#inlines(token.tokens);
        else this.text += token.raw;
        break;
      case "paragraph":
        this.#inlines(token.tokens);
        break;
      case "heading":
        this.#format({ type: "bold" }, () => this.#inlines(token.tokens));
        break;
      case "strong":
      case "em":
      case "del":
        this.#format({ type: STYLES[token.type] }, () => this.#write(token.tokens));
        break;
      case "blockquote":
        this.#format({ type: "blockquote" }, () => this.blocks(token.tokens, "\n\n"));
        break;
      case "codespan":
        this.#verbatim({ type: "code" }, token.text);
        break;
      case "code":
        this.#code(token);
        break;
      case "table":
        this.#verbatim({ type: "pre" }, alignTable(token, (cell) => this.#cellText(cell)) ?? token.raw.trimEnd());
        break;
      case "list":
        this.#list(token);
        break;
      case "link":
      case "image":
        this.#link(token);
        break;
      case "checkbox":
        this.text += token.checked ? "☑ " : "☐ ";
        break;
      case "escape":
        this.text += token.text;
        break;
      case "br":
        this.text += "\n";
        break;
      case "hr":
        this.text += "———";
        break;
      default:
        // Raw HTML, and link definitions, which are often footnotes that nothing refers to.
        this.text += token.raw.trimEnd();
    }
  }

  /** Telegram nests nothing in its own kind, and no code in a link. */
  #format(format: Format, write: () => void): void {
    const { type } = format;
    const allowed = !this.#open.has(type) && !(type === "code" && this.#open.has("text_link"));
    const offset = this.text.length;
    if (allowed) this.#open.add(type);
    write();
    if (!allowed) return;
    this.#open.delete(type);
    this.entities.push({ ...format, offset, length: this.text.length - offset });
  }

  #verbatim(format: Format, text: string): void {
    this.#format(format, () => {
      this.text += text;
    });
  }

  /** Runs `write` against an empty text and returns what it wrote. */
  #capture(write: () => void): TelegramText {
    const { text, entities } = this;
    this.text = "";
    this.entities = [];
    write();
    const captured = { text: this.text, entities: this.entities };
    this.text = text;
    this.entities = entities;
    return captured;
  }

  #cellText(cell: Tokens.TableCell): string {
    return spellOutLinks(this.#capture(() => this.#inlines(cell.tokens)));
  }

  #code({ lang = "", text }: Tokens.Code): void {
    const language = text.trim() && /^[\w+#.-]{1,32}(?!\S)/.exec(lang)?.[0];
    const caption = lang.slice(language?.length).trim();
    if (caption) this.text += `${caption}\n`;
    this.#verbatim(language ? { type: "pre", language } : { type: "pre" }, text);
  }

  #list({ items, ordered, start }: Tokens.List): void {
    const indent = this.#indent;
    this.#indent += "   ";
    for (const [index, item] of items.entries()) {
      // "1. 1. 1." asks to be counted; any other number may be a year or a rank.
      const written = Number.parseInt(item.raw, 10);
      const marker = ordered ? `${written === 1 && start === 1 ? written + index : written}. ` : item.task ? "" : "• ";
      this.text += `${index > 0 ? "\n" : ""}${indent}${marker}`;
      this.blocks(item.tokens, "\n");
    }
    this.#indent = indent;
  }

  #link(token: Tokens.Link | Tokens.Image): void {
    // Telegram finds bare URLs and e-mail addresses by itself.
    if (token.type === "link" && token.autolink) {
      this.text += token.text;
      return;
    }
    const url = webUrl(decodeHTMLStrict(token.href));
    this.#urlBudget -= (url ?? token.href).length + (token.title?.length ?? 0);
    if (this.#urlBudget < 0) {
      this.text += token.raw;
      return;
    }
    if (!token.text.trim()) this.text += token.href;
    else if (url && url.length <= MAX_URL_LENGTH && !this.#open.has("text_link") && !misleads(token, url)) {
      this.#format({ type: "text_link", url }, () => this.#label(token.tokens));
    } else {
      this.#write(token.tokens);
      if (url) this.text += ` (${url})`;
    }
    if (token.title) this.text += ` (${token.title})`;
  }

  /** A label cannot hold code, so its triggers are broken instead, at the price of its styles. */
  #label(tokens: Token[]): void {
    const { text, entities } = this.#capture(() => this.#write(tokens));
    const disarmed = breakTriggers(text);
    if (disarmed === text) this.entities.push(...entities.map((e) => ({ ...e, offset: e.offset + this.text.length })));
    this.text += disarmed;
  }
}

/** Undefined when the table is better shown as written: marked dropped surplus cells, or padding would dwarf it. */
function alignTable(table: Tokens.Table, textOf: (cell: Tokens.TableCell) => string): string | undefined {
  const cells = [table.header, ...table.rows];
  const content = (text: string) => text.replace(/[\s|:\\-]+/g, "");
  if (content(table.raw) !== content(cells.map((row) => row.map((cell) => cell.text).join("")).join(""))) return;
  const rows = cells.map((row) => row.map(textOf));
  const widths = table.header.map((_, column) => rows.reduce((max, row) => Math.max(max, width(row[column])), 1));
  if (rows.length * widths.reduce((sum, columns) => sum + columns + 3, 0) > 4 * table.raw.length + 256) return;
  const pad = (text: string, column: number) => {
    const spare = (widths[column] ?? 0) - width(text);
    const before = { left: 0, center: spare >> 1, right: spare }[table.align[column] ?? "left"];
    return " ".repeat(before) + text + " ".repeat(spare - before);
  };
  // The outer bars keep the padding from being trimmed at the edge of a message.
  const lines = rows.map((row) => `| ${row.map(pad).join(" | ")} |`);
  return lines.toSpliced(1, 0, `|-${widths.map((columns) => "-".repeat(columns)).join("-|-")}-|`).join("\n");
}

/** Columns taken in a monospaced font. */
function width(text = ""): number {
  const wide = /[\p{Emoji_Presentation}\u2e80-\ua4cf\uac00-\ud7a3\uff01-\uff60]/gu;
  return [...text.replace(/[\p{Mn}\p{Cf}]/gu, "").replace(wide, "  ")].length;
}

/** The text with each link's target after its label, for places where entities cannot go. */
export function spellOutLinks({ text, entities }: { text: string; entities: Span[] }): string {
  let spelled = "";
  let from = 0;
  for (const entity of entities) {
    if (entity.type !== "text_link" || !entity.url) continue;
    const end = entity.offset + entity.length;
    spelled += text.slice(from, end) + (text.slice(entity.offset, end) === entity.url ? "" : ` (${entity.url})`);
    from = end;
  }
  return spelled + text.slice(from);
}

/** One URL that Telegram dislikes fails the whole send, so only a plain public-looking host passes. */
export function webUrl(href: string): string | undefined {
  if (!/^https?:\/\//i.test(href) || !URL.canParse(href)) return undefined;
  const url = new URL(href);
  const hasDomain = /^(?:[a-z\d][\w-]{0,62}\.)+[a-z\d-]{1,63}$/.test(url.hostname);
  return hasDomain && url.port !== "0" && !url.username && !url.password ? url.href : undefined;
}

/** Finds what Telegram would turn into a notifying @mention or a tappable /command. */
export function findTriggers(text: string): Range[] {
  if (!/[@/]/.test(text)) return [];
  const ranges: Range[] = [];
  for (const { 1: trigger, index } of text.matchAll(TRIGGER)) if (trigger) ranges.push([index, index + trigger.length]);
  return ranges;
}

/** Breaks each trigger invisibly, which makes the text one unit longer for each. */
export function breakTriggers(text: string): string {
  return text.replace(TRIGGER, (match, trigger) => (trigger ? match.charAt(0) + WORD_JOINER + match.slice(1) : match));
}
