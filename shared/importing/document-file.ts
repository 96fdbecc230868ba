// Turns what was read from a file into passages, each with the page or the heading to cite.

import { extname } from "node:path";
import { Lexer } from "marked";
import type { Reading, UnreadableCause } from "../domain/chat/readings.ts";
import {
  type Block,
  byPage,
  type Passage,
  passagesOf,
  type Section,
  underHeadings,
} from "../domain/documents/passages.ts";
import { sha256 } from "../domain/util/digest.ts";
import { htmlBlocks } from "./html.ts";

/** Raise it with any change to the passages that a file gives, so that the next import reads every file again. */
const READING_VERSION = 1;

export const FORMATS = "PDF, DOCX, ODT, PPTX, ODP, Markdown, HTML or text";

const SECTIONS: [RegExp, (text: string) => Section[]][] = [
  [/^\.(md|markdown|mdx)$/, (text) => underHeadings(markdownBlocks(text))],
  [/^\.(html?|xhtml)$/, (text) => underHeadings(htmlBlocks(text))],
  [/^\.(docx|odt|pptx|odp)$/, (text) => underHeadings(officeBlocks(text))],
  [/^\.(pdf|txt|text|rst|adoc)$/, plainSections],
];

export const PROBLEMS: Record<UnreadableCause | "scan", string> = {
  empty: "It has no text.",
  scan: "It has no text, as if it were a scan. Run OCR on it first.",
  "only-pictures": "It holds only pictures, and no text.",
  "too-large": "It is over 500 MiB. Split it.",
  "too-much-text": "It has over 200 MiB of text.",
  "too-many-pages": "It has too many pages. Split it.",
  "unpacks-too-large": "It unpacks to over 512 MiB. Split it.",
  encrypted: "It needs a password. Save a copy without one.",
  damaged: "It is damaged, or was cut short.",
  mislabelled: "It is not the kind of file that its name says.",
  "too-long": `It is not ${FORMATS}.`,
  "image-format": `It is not ${FORMATS}.`,
  unsupported: `It is not ${FORMATS}.`,
};

export interface ReadDocument {
  pages: number | null;
  /** Those with no text, which may be scans. */
  blankPages: number;
  passages: Passage[];
}

export function isDocument(path: string): boolean {
  return sectionsFor(path) !== undefined;
}

export function documentVersionOf(bytes: Uint8Array): string {
  return `${READING_VERSION}-${sha256(bytes).slice(0, 32)}`;
}

export function documentIn(name: string, reading: Reading): ReadDocument | { problem: string } {
  if (reading.kind === "unreadable") return { problem: PROBLEMS[reading.cause] };
  if (reading.kind !== "pdf" && reading.kind !== "text") return { problem: PROBLEMS.unsupported };
  const isPdf = reading.kind === "pdf";
  const sections = isPdf ? byPage(reading.pageTexts) : sectionsOf(name, reading.text);
  const passages = passagesOf(sections);
  if (passages.length === 0) return { problem: isPdf ? PROBLEMS.scan : PROBLEMS.empty };
  const blankPages = isPdf ? sections.filter(({ text }) => text === "").length : 0;
  return { pages: sections.at(-1)?.page ?? null, blankPages, passages };
}

function sectionsOf(name: string, text: string): Section[] {
  try {
    return (sectionsFor(name) ?? plainSections)(text);
  } catch (error) {
    // Markup that is nested too deeply for its parser is still text.
    if (error instanceof RangeError) return plainSections(text);
    throw error;
  }
}

function sectionsFor(path: string) {
  return SECTIONS.find(([extension]) => extension.test(extname(path).toLowerCase()))?.[1];
}

/** A form feed ends a page. */
function plainSections(text: string): Section[] {
  const pages = text.trimEnd().split("\f");
  return pages.map((page, index) => ({ page: pages.length > 1 ? index + 1 : null, heading: null, text: page }));
}

/** The text stays Markdown, which a model reads well. Front matter would be taken for a heading. */
function markdownBlocks(source: string): Block[] {
  const [fenced = "", frontMatter = ""] = /^---\n([\w-]+:.*?)\n---(?:\n|$)/s.exec(source) ?? [];
  const blocks = new Lexer().blockTokens(source.slice(fenced.length)).flatMap((token): Block[] => {
    if (token.type === "heading") return [{ level: token.depth, text: token.text }];
    if (token.type === "html") return htmlBlocks(token.raw);
    // An embedded picture is thousands of characters that say nothing.
    return token.type === "space"
      ? []
      : [{ level: 0, text: `${token.raw.replace(/data:[\w/+.-]+;base64,[\w+/=]+/g, "").trimEnd()}\n` }];
  });
  return [{ level: 0, text: frontMatter }, ...blocks];
}

/** The reader starts a heading's line with a # for each level. */
function officeBlocks(text: string): Block[] {
  return text.split("\n").map((line) => {
    const marks = /^#+(?= )/.exec(line)?.[0].length ?? 0;
    return { level: marks, text: marks > 0 ? line.slice(marks + 1) : line };
  });
}
