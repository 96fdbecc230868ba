const BREAK = "\u200b";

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
/** On Azure DevOps any state's name does it, as in `Done: #1`. */
const NEW_STATE = /(?<=[\p{L}\p{N}])(?=\s?:\s*#\d)/gu;
/** A forge that reads the rendered text would find the letters and signs that these stand for. */
const ENTITY = /&(?!(?:amp|lt|gt|quot);)(?=#|[a-z][a-z\d]{1,31};)/gi;
/** The name may start with an escape, and in raw HTML an entity before it needs no semicolon. */
const MENTION = /@(?=[\w<&\\])(?:(?<![A-Za-z0-9]@)|(?<=&\w{2,6}@))/g;

/**
 * Makes an agent's text inert on a forge: it notifies nobody, closes nothing, runs no quick action, loads no image,
 * hides nothing and cannot start another job. Code gets no exemption, since the text itself can close a fence.
 */
export function disarm(text: string, maxLength: number, phrases: string[]): string {
  const whole = text.replace(/[^\P{Cc}\n\t]/gu, "").trim();
  const cut = (whole.length > maxLength ? `${whole.slice(0, maxLength)} …` : whole).toWellFormed();
  return phrases
    .reduce(withoutPhrase, cut)
    .replace(MENTION, `@${BREAK}`)
    .replace(CLOSING, (word) => word.charAt(0) + BREAK + word.slice(1))
    .replace(NEW_STATE, BREAK)
    .replace(ENTITY, `&${BREAK}`)
    .replace(/!(?=\[)|<(?=\\?!\\?-|details|img|image|video|audio|picture|source|svg)/gi, `$&${BREAK}`)
    .replace(/^([ \t]*)\//gm, `$1${BREAK}/`);
}

/** Looks at every place where the phrase could start, since two copies of it can overlap. */
function withoutPhrase(text: string, phrase: string): string {
  const [first = ""] = phrase;
  return text.replaceAll(first, (_, at: number) => (text.startsWith(phrase, at) ? first + BREAK : first));
}
