// Prepares a model's Markdown for any channel: lexes it at a bounded cost, and finds where a long text may be cut.

import { Lexer, type Token, Tokenizer, type Tokens } from "marked";

// marked is quadratic in a paragraph's unmatched delimiters, rereads its input at each level of nesting and pads
// every table row to the header's width. Work is counted rather than timed, so the same answer always renders alike.
// One unit is about a nanosecond on the worst input measured.
const BLOCK_BUDGET = 100e6;
const INLINE_BUDGET = 120e6;
const COST = { call: 4_000, line: 1_000, character: 20, delimiter: 1_000, delimiterPair: 200, delimiterScan: 5 };
const MAX_DEPTH = 16;

export type Range = [start: number, end: number];

/** Tokenizes Markdown in bounded time. Undefined means that its block structure is too costly to read. */
export function lex(markdown: string): Token[] | undefined {
  try {
    return new MeteredLexer({ gfm: true, tokenizer: new BlockTokenizer() }).lex(markdown);
  } catch {
    return undefined;
  }
}

/** Tokenizes the paragraphs of one answer, one at a time and in bounded time for all of them. */
export function paragraphLexer(): (paragraph: string) => Token[] {
  const lexer = new MeteredLexer({ gfm: true, tokenizer: new Tokenizer() });
  return (paragraph) => {
    // An unclosed tag would otherwise change how the next paragraph is read.
    Object.assign(lexer.state, { inLink: false, inRawBlock: false });
    return lexer.inlineTokens(paragraph);
  };
}

/** Without control characters, or those that make text read in another order than it was written. */
export function withoutControls(text: string): string {
  return text
    .toWellFormed()
    .replace(/\r\n?|[\u2028\u2029]/g, "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, " ");
}

class BlockTokenizer extends Tokenizer {
  /** Keeps the indentation of its later lines, which may be code that has no fence. */
  override paragraph(source: string): Tokens.Paragraph | undefined {
    const raw = this.rules.block.paragraph.exec(source)?.[0];
    if (!raw) return undefined;
    const text = raw.replace(/^[ \t]+|\n$/g, "");
    return { type: "paragraph", raw, text, tokens: this.lexer.inline(text) };
  }

  /** An underlined heading may have one line only: marked would otherwise seek an underline far ahead of every block. */
  override lheading(source: string): Tokens.Heading | undefined {
    return super.lheading(/^.*\n.*\n*/.exec(source)?.[0] ?? source);
  }
}

class MeteredLexer extends Lexer {
  #blockBudget = BLOCK_BUDGET;
  #inlineBudget = INLINE_BUDGET;
  #depth = 0;

  override blockTokens<List extends Token[]>(source: string, tokens?: List, clipped?: boolean): List {
    this.#spend(blockCost(source));
    if (++this.#depth > MAX_DEPTH) throw new RangeError("Markdown is nested too deeply");
    const result = super.blockTokens(source, tokens, clipped);
    this.#depth--;
    return result as List;
  }

  override inline(source: string, tokens?: Token[]): Token[] {
    this.#spend(COST.call);
    return super.inline(source, tokens);
  }

  /** A paragraph that is too costly stays as written, and the rest of the answer keeps its formatting. */
  override inlineTokens(source: string, tokens: Token[] = []): Token[] {
    const delimiters = source.match(/[*_~[<`\\]/g)?.length ?? 0;
    const cost = delimiters * (COST.delimiter + delimiters * COST.delimiterPair + source.length * COST.delimiterScan);
    if (cost > this.#inlineBudget || this.#depth >= MAX_DEPTH) {
      tokens.push({ type: "text", raw: source, text: source, escaped: true });
      return tokens;
    }
    this.#inlineBudget -= cost;
    this.#depth++;
    super.inlineTokens(source, tokens);
    this.#depth--;
    return tokens;
  }

  #spend(cost: number): void {
    this.#blockBudget -= cost;
    if (this.#blockBudget < 0) throw new RangeError("Markdown has too many blocks");
  }
}

/** In a list item, marked can rescan one long line for each line that follows it without a gap. */
function blockCost(source: string): number {
  let cost = COST.call;
  let longest = 0;
  for (const line of source.split("\n")) {
    longest = line ? Math.max(longest, line.length) : 0;
    cost += COST.line + longest * COST.character;
  }
  return cost;
}

/**
 * Cuts `text` into ranges of at most `maxLength` UTF-16 units. No range starts or ends with whitespace, and only
 * whitespace lies outside them, so a blank text has none.
 */
export function splitRanges(text: string, maxLength: number): Range[] {
  if (!(maxLength >= 2)) throw new RangeError("maxLength must leave room for a surrogate pair");
  const ranges: Range[] = [];
  const nonSpace = /\S/g;
  const textEnd = text.trimEnd().length;
  for (let next = nonSpace.exec(text); next; next = nonSpace.exec(text)) {
    const start = next.index;
    const cut = textEnd - start <= maxLength ? textEnd : start + cutIn(text.slice(start, start + maxLength + 1));
    ranges.push([start, start + text.slice(start, cut).trimEnd().length]);
    nonSpace.lastIndex = cut;
  }
  return ranges;
}

/** `window` is one unit longer than a range, because a break just past the limit is still a place to cut. */
function cutIn(window: string): number {
  const limit = window.length - 1;
  const paragraph = window.lastIndexOf("\n\n");
  // An early paragraph break would waste most of a message.
  if (paragraph >= limit / 2) return paragraph;
  const line = window.lastIndexOf("\n");
  if (line > 0) return line;
  for (let at = limit; at > 0; at--) if (/\s/.test(window.charAt(at))) return at;
  return (window.codePointAt(limit - 1) ?? 0) > 0xffff ? limit - 1 : limit;
}
