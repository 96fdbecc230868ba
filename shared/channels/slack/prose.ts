// Slack reads a Markdown block as standard Markdown, so whatever was not meant as markup is escaped here.
// Only what could be misread is touched, since Slack's own parser is not published.

import type { MarkedToken, Token, Tokens } from "marked";
import { intended, misleads, RULE, unmaskSigns } from "../intent.ts";

export const JOINER = "\u2060";

/** A blank line, a list item, a heading or a table's row, each of which ends the markup before it. */
const NEW_PARAGRAPH =
  /\n(?=[ \t>]*(?:\n|$|[-*] |\d+\. |#+ |\||[-*_=]{3}))|(?<=^[ \t>]{0,40}(?:#+ .{0,300}|[-*_=]{3,80})?)\n/m;
const MARKERS = /^(?:[ \t>]|[-*] |\d+\. )*/;
const LIST_ITEM = /^[ \t>]*(?:[-*]|\d+\.) /;
const RISK = /\\(?![\p{L}\p{N} ])|\*+|_+|~+|`+|[[\]<]|&(?=#?\w+;)|@(?=(?:here|channel|everyone)\b)/gu;
const REPLACEMENTS: Record<string, string> = { "<": "&lt;", "&": "&amp;", "@": `@${JOINER}` };

type Lex = (paragraph: string) => Token[];

/** `masked` is from `maskSigns`, and has no fenced code in it. */
export function escapedProse(masked: string, lex: Lex): string {
  // After a fence, indented text is most likely in the list that the fence was in.
  let isInList = /^\s/.test(masked);
  let previous = "";
  return masked
    .split(NEW_PARAGRAPH)
    .map((paragraph) => {
      const isIndentedCode =
        !isInList && previous.trim() === "" && paragraph.split("\n").every((line) => /^( {4}|\t)/.test(line));
      if (isIndentedCode) return unmaskSigns(paragraph);
      isInList = LIST_ITEM.test(paragraph) || (isInList && (previous.trim() !== "" || !/^\S/.test(paragraph)));
      previous = paragraph;
      if (RULE.test(paragraph)) return paragraph;
      const markers = MARKERS.exec(paragraph)?.[0] ?? "";
      return markers + new Writer(paragraph.slice(markers.length), lex).write();
    })
    .join("\n");
}

class Writer {
  readonly #source: string;
  readonly #lex: Lex;
  /** The marks that have another to pair with. */
  readonly #paired: string[];

  constructor(source: string, lex: Lex) {
    this.#source = source;
    this.#lex = lex;
    this.#paired = [..."*_~`"].filter((mark) => source.indexOf(mark) !== source.lastIndexOf(mark));
    if (/\][(:]/.test(source)) this.#paired.push("[", "]");
  }

  write(): string {
    return this.#source.search(RISK) < 0 ? this.#text(this.#source) : this.#tokens(intended(this.#lex(this.#source)));
  }

  #tokens(tokens: Token[]): string {
    return (tokens as MarkedToken[]).map((token) => this.#token(token)).join("");
  }

  #token(token: MarkedToken): string {
    switch (token.type) {
      case "strong":
      case "em":
      case "del": {
        const mark = token.raw.slice(0, token.type === "em" ? 1 : 2);
        return mark + this.#tokens(token.tokens) + mark;
      }
      case "link":
      case "image":
        return this.#link(token);
      case "text":
        return this.#text(token.raw);
      default:
        return unmaskSigns(token.raw);
    }
  }

  #link(token: Tokens.Link | Tokens.Image): string {
    if (token.type === "link" && token.autolink) return inert(token.text);
    const url = inert(token.href).replace(/[()]/g, percentEncoded);
    const label = this.#tokens(token.tokens);
    const title = token.title ? ` (${this.#text(token.title)})` : "";
    if (label.trim() === "") return url + title;
    if (misleads(token, url)) return `${label} (${url})${title}`;
    return `${token.type === "image" ? "!" : ""}[${label}](${url})${title}`;
  }

  #text(text: string): string {
    const escaped = text.replace(RISK, (found, at: number) => {
      const mark = found.charAt(0);
      const around = (text[at - 1] ?? "?") + (text[at + found.length] ?? "?");
      const isIdle =
        (/[*_]/.test(mark) && /^ \s$/.test(around)) ||
        (mark === "_" && /^[\p{L}\p{N}]{2}$/u.test(around)) ||
        (found === "~" && /^\s/.test(around));
      const isLive = mark === "\\" || (this.#paired.includes(mark) && !isIdle);
      return REPLACEMENTS[found] ?? (isLive ? found.replace(/./g, "\\$&") : found);
    });
    return unmaskSigns(escaped, "\\");
  }
}

/** An address that cannot hold a link or a mention of its own. */
function inert(url: string): string {
  return unmaskSigns(url).replace(/[ \t\n<>`]|\](?=\()|\\(?=[()]|$)/g, percentEncoded);
}

function percentEncoded(character: string): string {
  return `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
}
