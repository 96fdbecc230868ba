import { openFenceAfter } from "../../domain/markdown.ts";
import { byteLength } from "../../domain/text.ts";
import { splitRanges } from "../split.ts";

/** An edit's `text` may have 4,000 bytes, and it must hold the whole part in case the block is refused. */
const MAX_TEXT_BYTES = 3800;
const FIRST_CUT = 3500;
const MAX_FENCE = 16;
const JOINER = "\u2060";
const ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

export interface SlackText {
  markdown: string;
  text: string;
}

export function render(answer: string): SlackText[] {
  let fence = "";
  return cut(answer.replace(/\r\n?/g, "\n").toWellFormed(), FIRST_CUT).map((piece) => {
    // A code block that is cut is closed here and opened again in the next part.
    const lines = fence ? [fence] : [];
    for (const line of piece.split("\n")) {
      const before = fence;
      fence = openFenceAfter(line, fence).slice(0, MAX_FENCE);
      lines.push(before || fence ? disarmCode(line) : disarmLine(line));
    }
    return { markdown: [...lines, ...(fence ? [fence] : [])].join("\n"), text: escaped(piece) };
  });
}

function cut(text: string, maxLength: number): string[] {
  return splitRanges(text, maxLength).flatMap(([start, end]) => {
    const piece = text.slice(start, end);
    const overBy = byteLength(escaped(piece)) / MAX_TEXT_BYTES;
    return overBy <= 1 ? [piece] : cut(piece, Math.floor(piece.length / overBy));
  });
}

function escaped(text: string): string {
  return text.replace(/[&<>]/g, (character) => ESCAPES[character] ?? character);
}

/** Slack fetches an image with no click, which would let an answer leak data, so an image becomes a link. */
function disarmLine(line: string): string {
  return line
    .split(/(`[^`]*`)/)
    .map((span, index) =>
      index % 2 === 1
        ? disarmCode(span)
        : span
            .replaceAll("<", "&lt;")
            .replace(/!+/g, (marks, at) => (span[at + marks.length] === "[" ? "" : marks))
            .replace(/@(?=(here|channel|everyone)\b)/g, `@${JOINER}`),
    )
    .join("");
}

/** Code must stay exact for copying. Only what would be live, should Slack not take it for code, is broken up. */
function disarmCode(code: string): string {
  return code.replace(
    /<(?=@\w|!(here|channel|everyone|subteam|group))|!(?=\[[^\]]{0,256}\]\(\s*<?https?:)/g,
    `$&${JOINER}`,
  );
}
