// Tells the code in an agent's Markdown from its prose. Four forges have four parsers, and none is ours, so no parser is
// trusted to agree: what is taken for code is written so that all read it as code, and whatever could mislead one is broken.

import { fenceFor } from "../util/markdown.ts";

/** A space of no width. */
export const BREAK = "\u200b";
/** Stands for a code span in the prose around it. The text has no control characters of its own. */
export const HOLE = "\u0001";

export interface CodeBlock {
  indent: number;
  language: string;
  lines: string[];
}

/** The marks of quotes and lists, and then the fence. */
const OPENING = /^((?:[ \t>]|[-+*][ \t]|\d{1,9}[.)][ \t])*)(`{3,}(?=[^`]*$)|~{3,})[ \t]*([\w+#.:-]*)/;
/** An escape, a span, or backticks that open none. A span goes on to a next line only if that starts no block. */
const INLINE = /\\[^\n]|(`+)(?!`)(?:[^\n]|\n(?! *[-+*>#|=\d\s]))+?(?<!`)\1(?!`)|`+/g;
const TABLE_RULE = /^(?=[^\n]*-)[ \t>|:-]+$/m;

/** Blocks that would take a fence for their own text: front matter, mathematics, long quotes and link definitions. */
const ODD_BLOCK = /^([ \t>*+\d.)-]*)(?=\$\$|\\\[|:::|\[(?![ xX]\] ))|^([ \t*+\d.)-]*)(?=>>>)/gm;
const FRONT_MATTER = /^(?=---|\+\+\+|;;;)/;
/** Any tag but a plain link, and a line break after some text. */
const TAG = /<(?!https?:\/\/[\w./?#=&%:+~-]*>)(?!(?<=[^\s>]<)br ?\/?>)(?=[^\s=\u200b])/gi;
/** A link's target that is not seen to end before the next span. */
const OPEN_TARGET = /\](?=\((?!(?:[^\s()<\\\p{Cc}]|\([^\s()<\\\p{Cc}]*\))*(?: "[^"\\\p{Cc}]*")?\)))/gu;

/** Runs of prose, and the fenced blocks between them. */
export function blocksOf(markdown: string): (string | CodeBlock)[] {
  const parts: (string[] | CodeBlock)[] = [];
  let open: { block: CodeBlock; fence: string; margin: RegExp; isQuoted: boolean } | null = null;
  for (const line of markdown.split("\n")) {
    if (open?.isQuoted && !/^\s*>/.test(line)) open = null;
    if (open) {
      const code = line.replace(open.margin, "");
      const [, closing = ""] = /^ {0,3}(`+|~+)[ \t]*$/.exec(code) ?? [];
      if (closing.startsWith(open.fence)) open = null;
      else open.block.lines.push(code);
      continue;
    }
    const [, marks = "", fence, language = ""] = OPENING.exec(line) ?? [];
    const last = parts.at(-1);
    if (fence) {
      const isQuoted = marks.includes(">");
      // With more than three spaces, whether it is a fence would depend on the lists around it.
      const block = { indent: isQuoted ? 0 : Math.min(marks.length, 3), language, lines: [] };
      const margin = new RegExp(`^[ ${isQuoted ? ">" : ""}${marks.includes("\t") ? "\t" : ""}]{0,${marks.length}}`);
      open = { block, fence, margin, isQuoted };
      parts.push(block);
    } else if (Array.isArray(last)) last.push(line);
    else parts.push([line]);
  }
  return parts.map((part) => (Array.isArray(part) ? part.join("\n") : part));
}

/** Closed, with a fence that nothing inside it can end. */
export function fenced({ indent, language, lines }: CodeBlock): string {
  const fence = fenceFor(lines.join("\n"), 3);
  // An older GitLab ends a block at any three backticks, and would run a quick action at the start of a later line.
  const margin = " ".repeat(fence.length > 3 && lines.some((line) => line.startsWith("/")) ? indent || 1 : indent);
  return [fence + language, ...lines, fence].map((line) => margin + line).join("\n");
}

/** The prose with a `HOLE` for each code span, and the spans with their backticks. */
export function splitSpans(prose: string): { rest: string; spans: string[] } {
  const spans: string[] = [];
  const paragraphs = prose.split(/(?<=\n[ \t]{0,80}\n)/).map((paragraph) => {
    const isTable = TABLE_RULE.test(paragraph);
    return paragraph.replace(INLINE, (found, backticks?: string) => {
      if (!backticks) return found === "\\`" ? "`" : found;
      const span = found.replace(/\n */g, " ");
      // A table is cut into cells before its spans are read.
      spans.push(isTable ? span.replace(/\\.|\|/gs, (pair) => (pair === "|" ? "\\|" : pair)) : span);
      return HOLE;
    });
  });
  return { rest: paragraphs.join(""), spans };
}

/** Breaks whatever in the prose could open code, or could swallow the backticks that open it. */
export function withoutSurprises(rest: string, spans: string[]): string {
  const mayEndMathematics = spans.some((span) => span.includes("$"));
  return rest
    .replace(ODD_BLOCK, `$&${BREAK}`)
    .replace(FRONT_MATTER, BREAK)
    .replace(TAG, `<${BREAK}`)
    .replace(OPEN_TARGET, `]${BREAK}`)
    .replace(/\[(?=\[)|~(?=~~)/g, `$&${BREAK}`)
    .replace(/[^ \t\n]+/g, (word) => (/:\/\/|www\./i.test(word) ? endingBeforeSpans(word) : word))
    .replace(/\\.|\$/gs, (found) => (found === "$" && mayEndMathematics ? "&#36;" : found))
    .replaceAll("`", "&#96;");
}

/** A bare address runs on to the next space. */
function endingBeforeSpans(word: string): string {
  const at = word.search(/:\/\/|www\./i);
  return word.slice(0, at) + word.slice(at).replaceAll(HOLE, ` ${HOLE}`);
}
