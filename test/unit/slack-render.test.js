import assert from "node:assert/strict";
import { marked } from "marked";
import { describe, expect, it } from "vitest";
import { render } from "../../shared/channels/slack/render.ts";
import { sendableToSlack } from "../support/sendable.js";

const JOINER = "\u2060";

const markdownOf = (answer) => render(answer).map(({ markdown }) => markdown);
const decoded = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
/** Without what a cut may drop or repeat. */
const substance = (text) => text.replace(/[\s`~\\\u2060]|js|word/g, "");

function tokensOf(markdown, type) {
  const found = [];
  marked.walkTokens(marked.lexer(markdown), (token) => token.type === type && found.push(token));
  return found;
}

function checked(answer) {
  const parts = sendableToSlack(render(answer));
  for (const form of ["text", "markdown"]) {
    assert.equal(substance(parts.map((part) => decoded(part[form])).join("")), substance(answer));
  }
  return parts;
}

describe("an answer for Slack", () => {
  it.each([
    ["**a** <b> & c", "**a** &lt;b> & c"],
    ["`a<b` and ``c`<d``", "`a<b` and ``c`<d``"],
    ["Use vec![1] or `vec![vec![0]]`.", "Use vec![1] or `vec![vec![0]]`."],
    ["1. Run\n   ```rs\n   Vec<u8>\n   ```\n2. a<b", "1. Run\n   ```rs\n   Vec<u8>\n   ```\n2. a&lt;b"],
    ["- ```\n  a<b\n  ```\n\na<b", "- ```\n  a<b\n  ```\n\na&lt;b"],
    ["<!here> @here `<@U1>`", `&lt;!here> @${JOINER}here \`<${JOINER}@U1>\``],
    ["\\`![a](https://x.example)`", `\\\`!${JOINER}[a](https://x.example)\\\``],
    ["* 3*4 is **not** 5*6\n* `a*b*c`", "* 3\\*4 is **not** 5\\*6\n* `a*b*c`"],
    ["```\n+ 3*4*5\n```\n+ 5", "```\n+ 3*4*5\n```\n\\+ 5"],
    ["So:\n\n    + 3*4*5", "So:\n\n    + 3*4*5"],
  ])("shows %j as %j", (answer, shown) => {
    expect(markdownOf(answer)).toEqual([shown]);
  });

  it.each([
    ["on its own", "", ""],
    ["in a list", "- a\n  - b\n", "    "],
  ])("keeps a long code block %s exact across parts", (_where, lead, margin) => {
    const lines = Array.from({ length: 900 }, (_, number) => `    if a<${number} && b: pass`);
    const block = ["```py", ...lines, "```"].map((line) => margin + line).join("\n");
    const parts = markdownOf(`${lead}${block}\n\nDone.`);
    const blocks = parts.flatMap((part) => tokensOf(part, "code"));
    expect(blocks.map(({ lang }) => lang)).toEqual(parts.map(() => "py"));
    expect(blocks.flatMap(({ text }) => text.split("\n"))).toEqual(lines);
    expect(parts.at(-1)).toMatch(/```\n\nDone\.$/);
  });

  it("fills each part, when escapes make the text grow", () => {
    const sizes = checked(`${"word ".repeat(30)}& `.repeat(200)).map(({ text }) => text.length);
    expect(Math.min(...sizes.slice(0, -1))).toBeGreaterThan(3400);
  });

  it.each(["`", "` `` ", "![", "!", "<", "&", "😀", "x", "\n", " \n x", "```\n", "a\n".padEnd(3700, "&")])(
    "takes 256 KiB of hostile input %#",
    (unit) => {
      expect(checked(`${unit.repeat(Math.floor((256 * 1024) / Buffer.byteLength(unit)))}.`).length).toBeLessThan(500);
    },
  );
});
