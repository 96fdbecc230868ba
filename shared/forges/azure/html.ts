// Converts between Markdown and the HTML in which work items are written.

import { decodeHTMLStrict } from "entities/decode";
import { Parser, Renderer, type Tokens } from "marked";
import { lex } from "../../channels/markdown.ts";
import { verbatim } from "../../domain/util/markdown.ts";

/** Azure has already cleaned the HTML, so every bracket that is not part of a tag is escaped. A parser's stack is quadratic in depth. */
const PIECES = /<(\/?)([a-z][a-z0-9]*)(?=[\s/>])([^<>]*)>|[^<]+|</gi;
const BLOCKS = /^(div|p|h[1-6]|ul|ol|li|table|tr|hr)$/;

const COMMENT = /^<!--[^<>]*-->\s*$/;

const struck = (text: string) => `~~${text}~~`;
/** The elements whose content must still be told from prose. */
const MARKINGS = new Map<string, (text: string, attributes: string) => string>([
  ["blockquote", (text) => `\n${text.trim().replace(/^/gm, "> ")}\n\n`],
  ["pre", (text) => `\n${verbatim(text.replace(/^\n/, "").trimEnd())}\n`],
  ["code", (text) => `\`${text.replace(/\s+/g, " ").replaceAll("`", "'")}\``],
  ["a", withTarget],
  ["s", struck],
  ["strike", struck],
  ["del", struck],
  ["style", () => ""],
]);

interface Element {
  tag: string;
  attributes: string;
  pieces: string[];
  /** Of the same element inside itself. It is marked once, which keeps the work linear. */
  depth: number;
}

/** A work item's rich text as plain text, with quotes and code marked as in Markdown. Markdown passes through. */
export function fromHtml(html: string): string {
  const writer = new Writer();
  for (const [piece, slash, name, attributes = ""] of html.matchAll(PIECES)) {
    if (!name) writer.write(decoded(piece));
    else if (slash) writer.close(name.toLowerCase());
    else writer.open(name.toLowerCase(), attributes);
  }
  return writer.finish();
}

/** Only an upload keeps its address, by which the gateway fetches it. */
function imageIn(attributes: string): string {
  const [, upload] = /\ssrc="(https?:[^\s"()?]+\/_apis\/wit\/attachments\/[\w-]+)/i.exec(attributes) ?? [];
  return upload ? `![image](${upload})` : "[image]";
}

class Writer {
  readonly #whole: string[] = [];
  readonly #open: Element[] = [];

  get #pieces(): string[] {
    return this.#open.at(-1)?.pieces ?? this.#whole;
  }

  write(text: string): void {
    if (text) this.#pieces.push(text);
  }

  open(tag: string, attributes: string): void {
    if (BLOCKS.test(tag)) this.#endLine();
    if (tag === "br") this.write("\n");
    if (tag === "li") this.write("- ");
    if (tag === "img") this.write(imageIn(attributes));
    const outer = this.#open.find((element) => element.tag === tag);
    if (outer) outer.depth++;
    else if (MARKINGS.has(tag) && this.#open.at(-1)?.tag !== "pre")
      this.#open.push({ tag, attributes, pieces: [], depth: 1 });
  }

  close(tag: string): void {
    if (BLOCKS.test(tag)) this.#endLine();
    if (tag === "td" || tag === "th") this.write(" | ");
    const element = this.#open.find((candidate) => candidate.tag === tag);
    if (element && --element.depth === 0) this.#mark(this.#open.indexOf(element));
  }

  finish(): string {
    this.#mark(0);
    // Not trimmed at the start, where an indent marks Markdown's code.
    return this.#whole.join("").replace(/^\n+/, "").trimEnd();
  }

  #endLine(): void {
    if (this.#pieces.at(-1)?.endsWith("\n") === false) this.write("\n");
  }

  /** Ends the open elements from this one inwards. */
  #mark(from: number): void {
    const inner = this.#open
      .splice(from)
      .reduceRight(
        (nested, { tag, attributes, pieces }) => MARKINGS.get(tag)?.(pieces.join("") + nested, attributes) ?? "",
        "",
      );
    this.write(inner);
  }
}

/** A mention is a link too, with no address. */
function withTarget(label: string, attributes: string): string {
  const target = decoded(/\shref="(https?:[^"]*)"/i.exec(attributes)?.[1] ?? "");
  return target && target !== label ? `[${label}](${target})` : label;
}

function decoded(text: string): string {
  return decodeHTMLStrict(text).replaceAll("\u00a0", " ");
}

/** A work item's comment is HTML. All the tags in the result are ours, and what looks like one in the text stays text. */
export function toHtml(markdown: string): string {
  const tokens = lex(markdown);
  return tokens ? Parser.parse(tokens, { renderer: new InertRenderer() }).trim() : asWritten(markdown);
}

class InertRenderer extends Renderer {
  /** Azure drops HTML comments, and our mark is one. As text it is kept, whatever becomes of the style. */
  override html({ text, block }: Tokens.HTML | Tokens.Tag): string {
    if (COMMENT.test(text)) return `<span style="display:none">${asWritten(text.trim())}</span>`;
    return block ? `<p>${asWritten(text.trim())}</p>` : asWritten(text);
  }

  /** marked would pass on as it is the text that follows a tag such as `<pre>`. */
  override text(token: Tokens.Text | Tokens.Escape): string {
    if ("tokens" in token && token.tokens) return this.parser.parseInline(token.tokens);
    // Escapes and emphasis vanish, so the pieces around them could add up to a mark.
    return asWritten(token.text.replace(/<(?=!|$)/g, "<\u200b"));
  }

  override link({ href, tokens }: Tokens.Link): string {
    const label = this.parser.parseInline(tokens);
    return /^https?:\/\//i.test(href) ? `<a href="${asWritten(href)}">${label}</a>` : label;
  }

  override image({ raw }: Tokens.Image): string {
    return asWritten(raw);
  }

  override checkbox({ checked }: Tokens.Checkbox): string {
    return checked ? "[x] " : "[ ] ";
  }
}

function asWritten(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`).replaceAll("\n", "<br>");
}
