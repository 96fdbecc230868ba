// Tells the markup that a model meant from what Markdown merely finds in sums, paths and code, for every chat channel.
// In doubt the text is shown as it was written: a stray asterisk costs less than a wrong number.

import type { MarkedToken, Token, Tokens } from "marked";

/** Each is masked by the control character of its position here, which no printable text holds. */
const SIGNS = "+-*>#=[.)";
const FIRST_MASK = 0x10;
const MASKS = new RegExp(
  `[${String.fromCharCode(FIRST_MASK)}-${String.fromCharCode(FIRST_MASK + SIGNS.length - 1)}]`,
  "g",
);
const MARKER = /[ \t]*(>|(?:[-+*]|#{1,6}|\d{1,9}[.)]|--|==?(?=\s*$))(?!\S)|\[[^\]]{1,999}\]:)/y;
const ARITHMETIC = /^[\s\d\p{Sc}\p{Sm}*/^%().,-]*$/u;
const MAX_MARKERS = 16;
/** A list that starts higher is more likely a year or an amount. */
const MAX_LIST_START = 99;
export const RULE = /^ {0,3}([-*_])(?:\1{2,}| \1 \1)\s*$/;

/** Scripts that are written with no space around a word have none around its markup either. */
const WORD = /(?![\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Hang}\p{scx=Thai}])[\p{L}\p{N}]/u;
const WEB = /^https?:\/\//i;
const ADDRESS = /(?:[a-z]{2,9}:\/\/)\S+|(?<![\p{L}\p{N}-])(?:[\p{L}\p{N}-]{1,63}\.){1,9}\p{L}{2,63}(?:\/\S*)?/gu;
const FILE_NAME = /^[^/]*\.(?:[jt]sx?|json|md|py|rs|go|rb|java|cpp|txt|pdf|csv|html|css|toml|ya?ml|png|jpg)$/;
const CONTEXT = 256;

/**
 * Hides from Markdown each sign that opens a line and is no marker, as in `+ 5`, `>= 3` or `1986. A good year`.
 * `text` must be printable. Its length is kept, and `unmaskSigns` undoes this, so it is harmless inside code.
 */
export function maskSigns(text: string): string {
  const lines = text.split("\n");
  const reader = new MarkerReader(lines.filter((line) => /^\s*[-*] /.test(line)).length);
  return lines
    .map((line, index) => {
      const at = reader.signIn(line, lines[index - 1] ?? "", lines[index + 1] ?? "");
      if (at === null) return line;
      return line.slice(0, at) + String.fromCharCode(FIRST_MASK + SIGNS.indexOf(line.charAt(at))) + line.slice(at + 1);
    })
    .join("\n");
}

export function unmaskSigns(text: string, prefix = ""): string {
  return text.replace(MASKS, (mask) => prefix + SIGNS.charAt(mask.charCodeAt(0) - FIRST_MASK));
}

/** Reads the lines of one text, in order. */
class MarkerReader {
  readonly #bullets: number;
  readonly #defined = new Set<string>();
  /** The numbered list that is open at each depth: the number that Markdown gave last, and whether all were "1.". */
  #lists: ({ shown: number; isAllOnes: boolean } | undefined)[] = [];
  #isInQuote = false;

  constructor(bullets: number) {
    this.#bullets = bullets;
  }

  /** The position of the sign that Markdown would take for a marker, if the line has one. */
  signIn(line: string, previous: string, next: string): number | null {
    const wasInQuote = this.#isInQuote;
    this.#isInQuote = false;
    if (/^(#+ |```|---)/.test(line) || (previous.trim() === "" && /^[^\s\d]/.test(line))) this.#lists = [];
    if (RULE.test(line)) return null;
    MARKER.lastIndex = 0;
    for (let count = 0; count < MAX_MARKERS; count++) {
      const marker = MARKER.exec(line)?.[1];
      if (!marker) return null;
      const end = MARKER.lastIndex;
      const start = end - marker.length;
      const rest = line.slice(end);
      const depth = Math.floor(start / 3);
      if (marker.startsWith("[")) return this.#isDefinition(marker, rest) ? null : start;
      if (marker.startsWith("#")) return rest.trim() === "" || (marker === "#" && ARITHMETIC.test(rest)) ? start : null;
      if (/^\d/.test(marker)) {
        if (!this.#isNextNumber(marker, depth)) return end - 1;
      } else if (marker === ">") {
        if (!wasInQuote && /^(?:[=>]|\s*$|\s*[-+.\p{Sc}]?\d(?!\d*\. ))/u.test(rest)) return start;
        this.#isInQuote = true;
      } else if (this.#isBullet(marker, rest, [previous, next])) this.#lists = this.#lists.slice(0, depth);
      else return start;
    }
    return null;
  }

  /** Markdown hides a definition, and a line of a log such as `[INFO]: started` has the same form. */
  #isDefinition(label: string, rest: string): boolean {
    if (!WEB.test(rest.trim()) || this.#defined.has(label.toLowerCase())) return false;
    this.#defined.add(label.toLowerCase());
    return true;
  }

  /** Markdown counts a list's items itself, whatever numbers they have. Only "1. 1. 1." asks for that. */
  #isNextNumber(marker: string, depth: number): boolean {
    if (!/^[1-9]\d*\.$/.test(marker)) return false;
    const number = Number.parseInt(marker, 10);
    const list = this.#lists[depth];
    const isAllOnes = number === 1 && (list?.isAllOnes ?? true);
    if (list ? !isAllOnes && number !== list.shown + 1 : number > MAX_LIST_START) return false;
    this.#lists = this.#lists.slice(0, depth);
    this.#lists[depth] = { shown: list ? list.shown + 1 : number, isAllOnes };
    return true;
  }

  /** Not in a column of figures, a diff or a crontab. */
  #isBullet(marker: string, rest: string, neighbours: string[]): boolean {
    if (marker === "--") return rest.trim() !== "";
    if (marker !== "-" && marker !== "*") return false;
    // The line under a table's header.
    if (/^[\s:-]*\|[\s|:-]*$/.test(rest)) return true;
    if (ARITHMETIC.test(rest) || /^\s+[-+*=] /.test(rest) || neighbours.some((line) => /^\+ /.test(line))) return false;
    return this.#bullets > 1 || !/^\s+\d/.test(rest);
  }
}

/** A paragraph's tokens, with all that was not meant as markup turned back into text. That text is in `raw`. */
export function intended(tokens: Token[], outerBefore = "", outerAfter = ""): Token[] {
  let before = outerBefore;
  return (tokens as MarkedToken[]).flatMap((token, index) => {
    const after = (tokens[index + 1]?.raw.slice(0, 2) ?? "") + (tokens[index + 2]?.raw.slice(0, 2) ?? outerAfter);
    const meant = asMeant(token, before, after);
    before = (before + token.raw).slice(-CONTEXT);
    return meant;
  });
}

function asMeant(token: MarkedToken, before: string, after: string): Token[] {
  switch (token.type) {
    case "strong":
    case "em":
    case "del": {
      const mark = token.raw.slice(0, (token.raw.length - token.text.length) / 2);
      if (isStyle(mark, token.text, before, after)) return [{ ...token, tokens: intended(token.tokens) }];
      return [literal(mark), ...intended(token.tokens, before + mark, mark + after), literal(mark)];
    }
    case "link":
    case "image":
      if (token.type === "link" && token.autolink)
        return [token.raw.startsWith("<") && !WEB.test(token.text) ? literal(token.raw) : token];
      return [isLink(token, before) ? { ...token, tokens: intended(token.tokens) } : literal(token.raw)];
    case "escape":
      return [isEscape(token.text, before, after) ? token : literal(token.raw)];
    case "br":
      return [token.raw.startsWith("\\") ? literal(token.raw) : token];
    case "html":
      return [literal(token.raw)];
    default:
      return [token];
  }
}

function literal(raw: string): Tokens.Text {
  return { type: "text", raw, text: raw };
}

/** A style wraps whole words. Operators, globs and names have their marks inside a word or against punctuation. */
function isStyle(mark: string, content: string, before: string, after: string): boolean {
  const previous = [...before.slice(-2)].at(-1) ?? "";
  const [next = ""] = after;
  const character = mark.charAt(0);
  if (mark === "~" || previous === character || next === character) return false;
  const followsOperand = WORD.test(previous) || /([)\]}\\^%]|\w>)$/.test(before.slice(-2));
  const isPunctuation = !/[^\s!-/:-@[-`{-~]/.test(content) || /^[)\]},;]|[([{\\^]$/.test(content);
  const isGlob = previous === "/" && /^[/.]/.test(content);
  const endsInGlob = content.endsWith("/") && (/^[/.]|\s/.test(content) || /^(\/|\.\w)/.test(after));
  if (followsOperand || isPunctuation || isGlob || endsInGlob) return false;
  // An operand may follow, unless this is a word such as **N**ational or **gateway**(s).
  if (WORD.test(next) || next === "(") return mark === "**" && !/\d/.test(next) && /^\p{L}+$/u.test(content);
  if (mark === "__") return !/^\w+$/.test(content);
  if (mark.length === 2) return true;
  const isQuoted = /["']/.test(previous) && (next === previous || content.startsWith(previous));
  return (
    !isQuoted &&
    !/[./=+<!?$&#@]/.test(previous) &&
    !/^[-+./=:]/.test(content) &&
    !/^(\.\w|\/|-[\d(])/.test(after) &&
    !(next === "-" && /\W/.test(content))
  );
}

/** `handlers[name](event)` is a call. */
function isLink({ href }: Tokens.Link | Tokens.Image, before: string): boolean {
  return WEB.test(href) || (/^[a-z]{2,}:[^:]/i.test(href) && !/[\w)\]]$/.test(before));
}

/** A backslash is an escape only where the character would be markup without it, and never in a path or a pattern. */
function isEscape(character: string, before: string, after: string): boolean {
  if (/[-+#>]/.test(character)) return /(^|\n) *$/.test(before) && /^[ #]/.test(after);
  if (character === ".") return /(^|\n) *\d+$/.test(before) && after.startsWith(" ");
  const word = before.slice(Math.max(before.lastIndexOf(" "), before.lastIndexOf("\n")) + 1);
  const isInPath = /^\W?[A-Za-z]:(\\|$)|^\.+$|\\[^*_~`|]/.test(word) || /^(\.[\w*]|\(|\\[^*_~`|])/.test(after);
  return /[*_~`|]/.test(character) && !isInPath;
}

/** Whether a link's label names an address that it does not lead to. */
export function misleads({ tokens }: Tokens.Link | Tokens.Image, url: string): boolean {
  const bare = (address: string) => address.replace(/^(https?:\/\/)?(www\.)?/, "").replace(/[/.…]{1,9}$/, "");
  const target = bare(url.toLowerCase());
  const label = textOf(tokens)
    .normalize("NFKC")
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .toLowerCase();
  return (label.match(ADDRESS) ?? []).some((address) => {
    const named = bare(address);
    const isTarget = target.startsWith(named) && /^[/?#]?$/.test(target.charAt(named.length));
    return !isTarget && !FILE_NAME.test(address);
  });
}

function textOf(tokens: Token[]): string {
  return tokens
    .map((token) => ("tokens" in token && token.tokens ? textOf(token.tokens) : "text" in token ? token.text : " "))
    .join("");
}
