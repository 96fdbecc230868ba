import * as fc from "fast-check";

/** Stands for a word, until `numbered` makes each one different. */
const WORD = "\ue000";

export const AWKWARD = [
  ...[" ", "    ", "\t", "\n", "\n\n", "\r", "\r\n", "\0", "\x7f", "\x85", "\u00a0", "\u2028", "\u2029"],
  ...["\u200b", "\u200d", "\u2060", "\ufeff", "\u202e", "\u0333", "é", "語", "😀", "𝐚", "\ud83d", "\ude00"],
];
export const MARKUP = [
  ..."*_~`[]()<>|#\\!&:-\"'",
  ...["**", "~~", "``", "\n> ", "\n- ", "\n  1. ", "\n# ", "\n-|-\n", "\n- [x] ", "\n===\n", "\n---\n"],
  ...["\n```\n", "\n```js\n", "\n  ```\n", "\n~~~\n", `\n${"`".repeat(20)}\n`, "<b>", "</b>", "<pre>"],
  ...["](https://a.example/) ", "![", "![a](https://a.example/i)", "![a][r]", "\n\n[r]: https://a.example\n\n"],
  ...["&amp;", "&lt;", "&#0;", "&#13;", "&#xd83d;", "&#x1f600;"],
];

const oneOf = (items) => fc.constantFrom(...items);
const joined = (piece, maxLength) => fc.array(piece, { maxLength, size: "max" }).map((pieces) => pieces.join(""));

/** Fragments from each list, equally often, in any order. */
export function soup(lists, maxLength = 30) {
  return joined(fc.oneof(...lists.map(oneOf)), maxLength);
}

function numbered(text) {
  let count = 0;
  return text.replaceAll(WORD, () => `w${count++}w`);
}

export function wordsIn(text) {
  return text.match(/w\d+w/g) ?? [];
}

/** Markdown that is mostly broken, with words in it that can be traced. */
export function answers(...lists) {
  return soup([[WORD], MARKUP, MARKUP, AWKWARD, ...lists], 40).map(numbered);
}

/** Stretches that repeat until they fill a message or two, so that cuts fall in every kind of place. */
export function longAnswers(...lists) {
  const stretch = fc
    .tuple(soup([[WORD, "x"], MARKUP, AWKWARD, ...lists], 5), oneOf([1, 100, 1800, 3590, 4090]), fc.nat(12))
    .map(([unit, length, more]) => unit.repeat(Math.ceil((length + more) / (unit.length || 1))));
  return joined(stretch, 5).map(numbered);
}

/** Markdown as it is meant to be written. */
export const documents = (() => {
  const word = oneOf([WORD, `${WORD} é😀`, `${WORD} < ${WORD} & ${WORD}`]);
  const styles = ["%", "**%**", "_%_", "~~%~~", "`%`", "[%](https://a.example/?b&c)", "**a _%_ b**"];
  const span = fc.tuple(oneOf(styles), word).map(([style, text]) => style.replace("%", text));
  const line = fc.array(span, { minLength: 1, maxLength: 4 }).map((spans) => spans.join(" "));
  const shapes = ["%", "# %", "> %\n> > %", "- %\n  - %", "1. %\n2. %", "```js\n%\n```", "% | %\n-|-\n% | %"];
  const block = fc.tuple(oneOf(shapes), line).map(([shape, text]) => shape.replaceAll("%", text));
  return fc.array(block, { minLength: 1 }).map((blocks) => numbered(blocks.join("\n\n")));
})();

/** Sentences that come close to markup, a mention, a command or a closing keyword, and are none of them. */
export const prose = fc
  .array(
    oneOf([
      ...["word", "Fixes the", "closed it", "fixtures", "see #12", "ops@a.example", "and/or", "a_b_c", "2 * 3", "50%"],
      ...["naïve", "語", "😀", "👩\u200d💻", "(so)", "yes!", "then: no", "https://a.example/b?c=d", "src/a.ts", "end."],
    ]),
    { maxLength: 20 },
  )
  .map((words) => ["So", ...words].join(" "));

/** The sizes of the pieces that a body arrives in. They repeat for as long as it lasts. */
export const chunkSizes = fc
  .array(fc.oneof(fc.nat(4), fc.nat(300)), { maxLength: 8 })
  .chain((sizes) => fc.integer({ min: 1, max: 50 }).map((last) => [...sizes, last]));

export function chunksOf(bytes, sizes) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  return chunks;
}

/** Every object has these, so a table that is looked up with outside text may seem to hold them. */
export const INHERITED = ["constructor", "toString", "__proto__"];

/** A few places in a file, each with how many bytes are taken out there and what is put in. */
export function damage(insertions) {
  const edit = fc.record({ at: fc.nat(), removed: oneOf([0, 0, 1, 4, 60]), added: insertions });
  return fc.array(edit, { minLength: 1, maxLength: 4 });
}

export function damaged(bytes, edits) {
  return edits.reduce((before, { at, removed, added }) => {
    const start = at % (before.length + 1);
    return Buffer.concat([before.subarray(0, start), Buffer.from(added), before.subarray(start + removed)]);
  }, bytes);
}
