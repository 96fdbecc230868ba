import { expect, it } from "vitest";
import { disarm } from "../../shared/domain/jobs/disarm.ts";
import { literal } from "../../shared/domain/util/markdown.ts";

const shown = (text, phrases = []) => disarm(text, 30_000, phrases).replaceAll("\u200b", "·");

it.each([
  "F·ixes GH-1",
  "f·ixed AB#1",
  "C·loses issue #1",
  "R·esolves issues #1, #2 and #3",
  "I·mplements GL-4, c·losing PROJ_2-17",
  "c·loses [issue:1]",
  "_f·ixes_ #1",
  "f·ixes \\#1",
  "f·ixes [that](https://git.example/acme/widgets/issues/1)",
  "<·b>f·ixes<·/b> #1",
  "pref·ixes #1",
  `f·ixes${" ".repeat(100)}#1`,
  `f·ixes ${"group/".repeat(60)}widgets#1`,
  "Done·: #1; Review·: #2",
  "c·loses a\\/b#1, f·ixes GH\\-1, f·ixes https\\://git.example/1",
  "@·&lt;1f-2e> @·\\_team @·&·lowbar;team <·div>&lt@·all",
  "<·pre><·\\!-- a --> <·!\\-- a -->",
  "f&·#105;xes &·num;1 &·commat;owner",
])("breaks %j", (expected) => {
  expect(shown(expected.replaceAll("·", ""))).toBe(expected);
});

it.each([
  "Fixes the crash that #1 describes.",
  "Call stream.close() and read fixtures[0].",
  "a && b &amp; c, color: #fff",
])("leaves %j as it is", (text) => {
  expect(shown(text)).toBe(text);
});

it.each([
  "Run `npm i @types/node`, and then ``a `@b` c``.",
  "```ts\nimport { Injectable } from '@nestjs/common';\n@Injectable()\n// comment\n/* fix #123456 */\n```",
  "```suggestion\n\t@Override // closes #1\n<img src=a> &#64; ![a](b) <!-- c -->\n```",
  "```suggestion:-1+0\n/usr/bin/env @pi\n```",
  "1. Install it:\n   ```sh\n   npm i @types/node\n   ```\n2. See [`@a/b`](https://a.example/b_(c)).",
  "````md\n```\n@all\n```\n````",
  "// comment",
  "| a | b |\n|---|---|\n| `@a` | `b \\| @c`<br>d |",
])("leaves the code in %j as it is", (text) => {
  expect(shown(text, ["@pi"])).toBe(text);
});

it.each([
  ["~~~js\n@a", "```js\n@a\n```"],
  ["> ```\n> @a\n@b", "```\n@a\n```\n@·b"],
  ["- a\n  - b\n    ```\n      @a\n    ```", "- a\n  - b\n   ```\n     @a\n   ```"],
  ["`@a\n\n@b`", "&#96;@·a\n\n@·b&#96;"],
  ["\\`@a`", "&#96;@·a&#96;"],
  ["<div>\n```\n@a\n```", "<·div>\n```\n@a\n```"],
  ["a [b](`) @c`", "a [b]·(`) @c`"],
  ["https://a.example/`b @c`", "https://a.example/ `b @c`"],
  ["`a | @b`\n-|-", "`a \\| @b`\n-|-"],
  ["$a `b$ @c`", "&#36;a `b$ @c`"],
  ["`<!-- tollgate a -->`", "`<·!-- tollgate a -->`"],
])("writes %j so that no parser can take its code for prose", (text, expected) => {
  expect(shown(text)).toBe(expected);
});

it("breaks copies of a phrase that overlap", () => {
  expect(shown("go go go", ["go go"])).toBe("g·o g·o go");
  expect(shown("$& 🤖 go", ["$&", "🤖 go"])).toBe("$·& 🤖· go");
});

it("cuts a text that it shows as code between characters", () => {
  expect(literal(`a${"😀".repeat(60)}`).isWellFormed()).toBe(true);
});
