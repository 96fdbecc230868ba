import { decodeHTMLStrict } from "entities";
import { type MarkedToken, marked, type Token } from "marked";

const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">" };
const CODE =
  /(^ {0,3}(`{3,}|~{3,})[^`\n]*\n[\s\S]*?(?:^ {0,3}\2[`~]*[ \t]*$|(?![\s\S]))|(?<![`\\])(`+)(?!`)(?:(?!\n\n)[\s\S])+?(?<!`)\3(?!`))/gm;
const MENTION = /<(?:@([UW]\w+)|!subteam\^(\w+)|!(channel|here|everyone))(?:\|[^>]*)?>/g;
const ESCAPE = /\\([!-/:-@[-`{-~])|&\w+;/g;
const MRKDWN_STYLE = /(?<![\p{L}\p{N}])([*_~])(\S|\S.*?\S)\1(?![\p{L}\p{N}])/gu;
const SPLIT_AT = 4000;
const CUT_AT = 40_000;

/** A stretch of a message: what it shows, and the part of its source in which tokens and links are live. */
export interface Passage {
  shown: string;
  live: string;
}

/** In `text` and mrkdwn, code protects nothing. */
export function readMrkdwn(source: string): Passage {
  return { shown: decode(source), live: source };
}

export function readMarkdown(source: string): Passage {
  const passage = { shown: "", live: "" };
  let from = 0;
  for (const { 0: code, index } of [...source.matchAll(CODE), { 0: "", index: source.length }]) {
    const prose = source.slice(from, index);
    passage.shown += prose.replace(ESCAPE, (found, character) => character ?? decode(found)) + code;
    passage.live += `${prose}\`\``;
    from = index + code.length;
  }
  return passage;
}

/** What a person reads of `text`, whose styles take their marks away unless mrkdwn is off. */
export function visibleInText(source: string, isStyled: boolean): string {
  return decode(isStyled ? source.replace(MRKDWN_STYLE, "$2") : source);
}

/** What a person reads of a Markdown block, which is standard Markdown. Slack numbers a list itself. */
export function visibleInMarkdown(source: string): string {
  const all = (tokens: Token[], gap = "") => (tokens as MarkedToken[]).map(one).join(gap);
  const one = (token: MarkedToken): string => {
    switch (token.type) {
      case "list":
        return token.items
          .map((item, index) => `${token.ordered ? `${Number(token.start) + index}.` : "•"} ${all(item.tokens, "\n")}`)
          .join("\n");
      case "table":
        return [token.header, ...token.rows].map((row) => row.map((cell) => all(cell.tokens)).join("\t")).join("\n");
      case "blockquote":
        return all(token.tokens, "\n");
      case "code":
      case "codespan":
      case "escape":
        return token.text;
      case "br":
        return "\n";
      default:
        if ("tokens" in token && token.tokens) return all(token.tokens);
        return token.type === "text" ? decodeHTMLStrict(token.raw) : "";
    }
  };
  return all(
    marked.lexer(source).filter(({ type }) => type !== "space"),
    "\n",
  );
}

/** Headings, rules and tables become blocks of their own, and so does each run of lines between them. */
export function countMarkdownBlocks(source: string): number {
  let count = 0;
  let previous = "";
  for (const line of source.replace(CODE, "code").split("\n")) {
    if (line.trim() === "") continue;
    const kind = /^(#{1,6} |(-{3,}|\*{3,}|_{3,})\s*$)/.test(line) ? "alone" : line.startsWith("|") ? "table" : "prose";
    if (kind === "alone" || kind !== previous) count++;
    previous = kind;
  }
  return count;
}

export function mentionsIn(live: string): string[] {
  return [...live.matchAll(MENTION)].map(([, user, group, crowd]) => user ?? group ?? crowd ?? "");
}

/** What `link_names` and `parse: "full"` bring to life. */
export function bareMentionsIn(live: string): string[] {
  return live.match(/(?<=(?:^|\s)@)\w+/g) ?? [];
}

export function linksIn(live: string): string[] {
  return live.match(/https?:\/\/[^\s<>|)`]+/g) ?? [];
}

/** A label ends with its paragraph. */
export function imagesIn(live: string): string[] {
  return live.match(/(?<=(?<!\\)!\[(?:(?!\n\n)[^\]])*\]\()[^\s)]+/g) ?? [];
}

/** The messages that one long `text` becomes. */
export function splitText(text: string): string[] {
  return (
    [...text]
      .slice(0, CUT_AT)
      .join("")
      .match(new RegExp(`.{1,${SPLIT_AT}}`, "gsu")) ?? [""]
  );
}

function decode(text: string): string {
  return text.replace(/&(amp|lt|gt);/g, (entity) => ENTITIES[entity] ?? entity);
}
