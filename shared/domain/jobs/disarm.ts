// Makes an agent's text inert on a forge: it notifies nobody, closes nothing, runs no quick action, loads no image,
// hides nothing and cannot start another job. Code is left as it is, since a forge does not act on code.

import { BREAK, blocksOf, type CodeBlock, fenced, HOLE, splitSpans, withoutSurprises } from "./code.ts";

const CLOSING_WORD =
  /clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed|ing)?|implement(?:s|ed|ing)?/;
const GAP = /[\s:*_~`\\]*/;
/** `#1`, `!1`, `AB#1`, `group/project#1`, `GH-1`, a URL, or a link or a tag, which may hold any of them. */
const REFERENCE = /[\w./\\-]{0,255}[#!-]\d|[\w./\\-]{256}|https?\\?:|[[<]/;
/** A list of references closes nothing once the word before it is broken. */
const CLOSING = new RegExp(
  `(?:${CLOSING_WORD.source})(?![a-z])(?=${GAP.source}(?:issues?${GAP.source})?(?:${REFERENCE.source}))`,
  "gi",
);
/** What GitLab's pattern could find. It is narrower than `CLOSING`, which would take in `resolve<T>`. */
const CLOSING_IN_CODE = new RegExp(
  `(?:${CLOSING_WORD.source}):? +(?:issues? +)?(?:[\\w./-]{0,255}[#-]\\d|[\\w./-]{256}|https?:|\\[issue:)`,
  "i",
);
/** On Azure DevOps any state's name does it, as in `Done: #1`. */
const NEW_STATE = /(?<=[\p{L}\p{N}])(?=\s?\\?:\s*\\?#\d)/gu;
/** A forge that reads the rendered text would find the letters and signs that these stand for. */
const ENTITY = /&(?!(?:amp|lt|gt|quot);)(?=#|[a-z][a-z\d]{1,31};)/gi;
/** The name may start with an escape, and in raw HTML an entity before it needs no semicolon. */
const MENTION = /@(?=[\w<&\\])(?:(?<![A-Za-z0-9]@)|(?<=&\w{2,6}@))/g;
/** Our own marks, and Azure's mentions, are looked for in the raw text. */
const ACTS_EVEN_IN_CODE = /<(?=!--\s*tollgate )|@(?=<[\da-f]{8}-[\da-f-]{27}>)/gi;

/** For Markdown. `closesFromCode` is for a text in which the forge looks for closing words without parsing it. */
export function disarm(text: string, maxLength: number, phrases: string[], closesFromCode = false): string {
  const wouldClose = (code: string) => closesFromCode && CLOSING_IN_CODE.test(code);
  const block = ({ lines, ...opening }: CodeBlock) => {
    const code = lines.join("\n");
    return wouldClose(code) ? `\n<pre><code>${asEntities(code)}</code></pre>\n` : fenced({ ...opening, lines });
  };
  const prose = (written: string) => {
    const { rest, spans } = splitSpans(written);
    const safe = withoutSurprises(inert(rest, phrases), spans).split(HOLE);
    const span = (code = "") => (wouldClose(code) ? `<code>${asEntities(code.replace(/^`+|`+$/g, ""))}</code>` : code);
    return safe.map((piece, index) => piece + span(spans[index])).join("");
  };
  return blocksOf(cleaned(text, maxLength))
    .map((part) => (typeof part === "string" ? prose(part) : block(part)))
    .join("\n")
    .replace(ACTS_EVEN_IN_CODE, `$&${BREAK}`);
}

/** A title is not Markdown, so nothing in it is code. */
export function disarmTitle(text: string, maxLength: number, phrases: string[]): string {
  return inert(cleaned(text.replace(/\s+/g, " "), maxLength), phrases);
}

/** Disarming lengthens a text, so it is cut shorter until what comes out fits. */
export function disarmToFit(text: string, maxLength: number, phrases: string[], closesFromCode = false): string {
  for (let length = Math.min(text.length, maxLength); ; length = Math.floor(length * 0.9)) {
    const safe = disarm(text, length, phrases, closesFromCode);
    if (safe.length <= maxLength || length === 0) return safe;
  }
}

function cleaned(text: string, maxLength: number): string {
  const whole = text.replace(/[^\P{Cc}\n\t]/gu, "").trim();
  return (whole.length > maxLength ? `${whole.slice(0, maxLength)} …` : whole).toWellFormed();
}

function inert(prose: string, phrases: string[]): string {
  return phrases
    .reduce(withoutPhrase, prose)
    .replace(MENTION, `@${BREAK}`)
    .replace(CLOSING, (word) => word.charAt(0) + BREAK + word.slice(1))
    .replace(NEW_STATE, BREAK)
    .replace(ENTITY, `&${BREAK}`)
    .replace(/!(?=\[)|<(?=\\?!\\?-|details|img|image|video|audio|picture|source|svg)/gi, `$&${BREAK}`)
    .replace(/^([ \t]*)\/(?=\w)/gm, `$1${BREAK}/`);
}

/** Looks at every place where the phrase could start, since two copies of it can overlap. */
function withoutPhrase(text: string, phrase: string): string {
  const [first = ""] = phrase;
  return text.replaceAll(first, (_, at: number) => (text.startsWith(phrase, at) ? first + BREAK : first));
}

/** A reader sees and copies the same characters, and no pattern finds them. */
function asEntities(code: string): string {
  return code.replace(/[^\p{L}\p{N}]/gu, (character) => `&#${character.codePointAt(0)};`);
}
