const BREAK = "\u200b";
const CLOSING_WORD =
  /\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed|ing)?|implement(?:s|ed|ing)?)\b(?=[\s:*_`]{0,16}(?:[\w./-]{0,256}[#!]\d|<?https?:))/gi;

/**
 * Makes an agent's text inert on a forge: it notifies nobody, closes nothing, runs no quick action, loads no image,
 * hides nothing and cannot start another job. Code gets no exemption, since the text itself can close a fence.
 */
export function disarm(text: string, maxLength: number, phrases: string[]): string {
  const whole = text.replace(/[^\P{Cc}\n\t]/gu, "").trim();
  const cut = (whole.length > maxLength ? `${whole.slice(0, maxLength)} …` : whole).toWellFormed();
  return phrases
    .reduce((safe, phrase) => safe.replaceAll(phrase, split), cut)
    .replace(/(?<![A-Za-z0-9])@(?=[\w<])/g, `@${BREAK}`)
    .replace(CLOSING_WORD, split)
    .replace(/!(?=\[)|<(?=!--|details|img|image|video|audio|picture|source|svg)/gi, `$&${BREAK}`)
    .replace(/^([ \t]*)\//gm, `$1${BREAK}/`);
}

function split(word: string): string {
  const [first = "", ...rest] = word;
  return first + BREAK + rest.join("");
}
