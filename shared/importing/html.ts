import { Parser } from "htmlparser2";
import type { Block } from "../domain/documents/passages.ts";

const setOf = (names: string) => new Set(names.split(" "));
/** Not a page's own words. */
const SKIPPED = setOf("script style noscript template svg nav title select button");
const ENDS_A_LINE = setOf(
  "address article aside blockquote br caption dd details div dl dt figcaption figure footer form header hr li main ol p pre section summary table tr ul",
);

/** A page's headings and lines. A table's row is a line, with tabs between its cells. */
export function htmlBlocks(html: string): Block[] {
  const blocks: Block[] = [];
  let [line, level, skipped, preformatted] = ["", 0, 0, 0];
  const endLine = () => {
    if (line.trim()) blocks.push({ level, text: preformatted ? line : line.replace(/ +/g, " ").trim() });
    line = "";
  };
  const parser = new Parser(
    {
      onopentag(name, attributes) {
        if (skipped > 0 || SKIPPED.has(name) || "hidden" in attributes) return void skipped++;
        if (levelOf(name) > 0 || (ENDS_A_LINE.has(name) && level === 0)) endLine();
        level = levelOf(name) || level;
        if (name === "pre") preformatted++;
        else if (name === "br") line += " ";
        else if (name === "td" || name === "th") line += "\t";
      },
      ontext(text) {
        if (skipped === 0) line += preformatted ? text : text.replace(/\s+/g, " ");
      },
      onclosetag(name) {
        if (skipped > 0) return void skipped--;
        if (levelOf(name) > 0 || (ENDS_A_LINE.has(name) && level === 0)) endLine();
        if (levelOf(name) > 0) level = 0;
        if (name === "pre") preformatted--;
      },
    },
    { recognizeSelfClosing: true },
  );
  parser.end(html);
  endLine();
  return blocks;
}

function levelOf(name: string): number {
  return /^h[1-6]$/.test(name) ? Number(name[1]) : 0;
}
