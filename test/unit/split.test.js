import { expect, it } from "vitest";
import { splitRanges } from "../../shared/channels/markdown.ts";

const pieces = (text, maxLength) => splitRanges(text, maxLength).map((range) => text.slice(...range));

it.each([
  ["keeps a text that fits whole", " one\n\ntwo \n", 8, ["one\n\ntwo"]],
  ["finds nothing in a blank text", " \n\t", 8, []],
  ["prefers a paragraph break", "one two\n\na\nb c d", 12, ["one two", "a\nb c d"]],
  ["passes over a paragraph break that would waste the message", "a\n\nbb cc\ndd ee", 12, ["a\n\nbb cc", "dd ee"]],
  ["prefers a line break to a space", "a\nbb cc dd", 8, ["a", "bb cc dd"]],
  ["keeps a word of exactly the limit whole", "a bbbb cccc", 4, ["a", "bbbb", "cccc"]],
  ["hard-splits only an over-long word", "a bbbbbb c", 4, ["a", "bbbb", "bb c"]],
  ["never cuts a surrogate pair", "a😀😀😀", 4, ["a😀", "😀😀"]],
])("%s", (_, text, maxLength, expected) => {
  expect(pieces(text, maxLength)).toEqual(expected);
});

it("refuses a limit at which it could make no progress", () => {
  expect(() => splitRanges("😀", 1)).toThrow(RangeError);
});

it("does not rescan a long text that has no breaks", () => {
  expect(splitRanges("a".repeat(2 ** 20), 16)).toHaveLength(2 ** 16);
});
