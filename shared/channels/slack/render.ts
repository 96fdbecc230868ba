// Cuts an answer into Slack messages, each as a Markdown block and as plain text, with no mention or image left live.

import { openFenceAfter } from "../../domain/util/markdown.ts";
import { byteLength } from "../../domain/util/text.ts";
import { maskSigns, unmaskSigns } from "../intent.ts";
import { paragraphLexer, splitRanges, withoutControls } from "../markdown.ts";
import { escapedProse, JOINER } from "./prose.ts";

/**
 * An edit's `text` may have 4,000 bytes, and it must hold the whole part in case the block is refused.
 * The rest is for reopening and closing a code block.
 */
const MAX_PIECE_BYTES = 3600;
const MAX_FENCE = 16;
const MAX_INDENT = 80;
const ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };
/** What may stand before the fence of a code block in a list. */
const MARGIN = /^ {0,12}(?:(?:[-*+]|\d{1,3}[.)]) {1,3})?/;

export interface SlackText {
  markdown: string;
  text: string;
}

interface CodeBlock {
  fence: string;
  language: string;
  margin: number;
}

export function render(answer: string): SlackText[] {
  let block: CodeBlock | null = null;
  const lex = paragraphLexer();
  return cut(withoutControls(answer)).map(({ indent, piece }) => {
    // A code block that is cut is closed, and opened again in the next part, where it is in no list.
    const carried = block;
    const lines = carried ? [{ line: carried.fence + carried.language, isCode: true }] : [];
    for (const line of (carried ? indent + piece : piece).split("\n")) {
      const before = block;
      block = blockAfter(line, before);
      lines.push({
        line: carried && before === carried ? outdent(line, carried) : line,
        isCode: before !== null || block !== null,
      });
    }
    if (block) lines.push({ line: " ".repeat(block === carried ? 0 : block.margin) + block.fence, isCode: true });
    const text = lines.map(({ line }) => line).join("\n");
    const masked = maskSigns(text).split("\n");
    const runs: { lines: string[]; isCode: boolean }[] = [];
    for (const [index, { isCode }] of lines.entries()) {
      if (runs.at(-1)?.isCode !== isCode) runs.push({ lines: [], isCode });
      runs.at(-1)?.lines.push(masked[index] ?? "");
    }
    // Code is left alone, because there an escape would be shown as written.
    const written = runs.map(({ lines, isCode }) =>
      isCode ? unmaskSigns(lines.join("\n")) : escapedProse(lines.join("\n"), lex),
    );
    return { markdown: disarm(written.join("\n")), text: escaped(text) };
  });
}

/** `indent` is what the cut took from the start of the piece's first line. */
function cut(text: string): { indent: string; piece: string }[] {
  const pieces: { indent: string; piece: string }[] = [];
  const nonSpace = /\S/g;
  for (let next = nonSpace.exec(text); next; next = nonSpace.exec(text)) {
    const start = next.index;
    const ahead = text.slice(start, start + 2 * MAX_PIECE_BYTES);
    const [, length = ahead.length] = splitRanges(ahead, lengthThatFits(ahead))[0] ?? [];
    const indent = /(?<=\n)[ \t]*$/.exec(text.slice(Math.max(0, start - MAX_INDENT), start))?.[0] ?? "";
    pieces.push({ indent, piece: ahead.slice(0, length) });
    nonSpace.lastIndex = start + length;
  }
  return pieces;
}

function lengthThatFits(text: string): number {
  for (let length = MAX_PIECE_BYTES; ; ) {
    const overBy = byteLength(escaped(text.slice(0, length))) / MAX_PIECE_BYTES;
    if (overBy <= 1) return length;
    length = Math.floor(length / overBy);
  }
}

function blockAfter(line: string, open: CodeBlock | null): CodeBlock | null {
  if (open) return openFenceAfter(outdent(line, open), open.fence) ? open : null;
  const margin = MARGIN.exec(line)?.[0].length ?? 0;
  const fence = openFenceAfter(line.slice(margin), "");
  if (!fence) return null;
  const language = /^[\w+#-]{1,20}/.exec(line.slice(margin + fence.length))?.[0] ?? "";
  return { fence: fence.slice(0, MAX_FENCE), language, margin };
}

function outdent(line: string, { margin }: CodeBlock): string {
  return line.replace(/^ +/, (spaces) => spaces.slice(margin));
}

function escaped(text: string): string {
  return text.replace(/[&<>]/g, (character) => ESCAPES[character] ?? character);
}

/**
 * Slack may not see code where we do, so this holds for code too. That must stay fit for copying, so only what could
 * be live is broken up: a mention, and an image, which would be fetched with no click and could leak data.
 */
function disarm(markdown: string): string {
  // An image takes its address from later in its paragraph, or from a definition anywhere.
  const hasDefinition = markdown.includes("]:");
  return markdown
    .replace(/<(?=@\w|!(here|channel|everyone|subteam|group))/gi, `<${JOINER}`)
    .split("\n\n")
    .map((paragraph) => {
      const lastAddress = paragraph.lastIndexOf("](");
      return paragraph.replace(/!(?=\[)/g, (mark, at) => (hasDefinition || at < lastAddress ? mark + JOINER : mark));
    })
    .join("\n\n");
}
