import assert from "node:assert/strict";
import { decodeHTML } from "entities";
import * as fc from "fast-check";
import { marked } from "marked";
import { render as forSlack } from "../../../shared/channels/slack/render.ts";
import { render as forTelegram, withoutFormatting } from "../../../shared/channels/telegram/render.ts";
import { disarm } from "../../../shared/domain/jobs/disarm.ts";
import { literal, verbatim } from "../../../shared/domain/util/markdown.ts";
import { fromHtml, toHtml } from "../../../shared/forges/azure/html.ts";
import { closingReferences, extractCommands } from "../../../simulators/gitlab/text.ts";
import { acceptContent } from "../../../simulators/slack/content.ts";
import { whoIsNotified } from "../../../simulators/telegram/text.ts";
import { sendableToSlack, sendableToTelegram } from "../../support/sendable.js";
import { holds } from "./holds.js";
import { AWKWARD, MARKUP, prose, soup } from "./inputs.js";

/** What could vanish between the check and the reader, and so join the pieces of a trigger up again. */
const GLUE = ["", "", "", "", "\\", "\0", "\r", "\u0333", "**", "`", "<b>", "[]()", "\u200b"];

/** Triggers among other text. Each has one character written as an entity, or something put in front of it. */
function attempts(triggers) {
  const disguise = fc.oneof(
    { weight: 4, arbitrary: fc.constantFrom(...GLUE).map((glue) => (character) => glue + character) },
    fc.constant((character) => `&#${character.codePointAt(0)};`),
    fc.constant((character) => NAMES[character] ?? character),
  );
  const attempt = fc
    .tuple(soup([MARKUP, AWKWARD, [" ", "\n", "a"]], 3), fc.constantFrom(...triggers), fc.nat(12), disguise)
    .map(
      ([before, trigger, at, change]) =>
        before + [...trigger].map((each, index) => (index === at ? change(each) : each)).join(""),
    );
  return fc.array(attempt, { minLength: 1, maxLength: 5 }).map((all) => all.join(""));
}
const NAMES = {
  "@": "&commat;",
  "#": "&num;",
  "!": "&excl;",
  ":": "&colon;",
  "/": "&sol;",
  "<": "&lt;",
  _: "&lowbar;",
};

function tokensOf(markdown, type) {
  const found = [];
  marked.walkTokens(marked.lexer(markdown), (token) => void (token.type === type && found.push(token)));
  return found;
}

/** The runs of text outside code on a forge's page, where it looks for mentions and references. */
function textRunsOf(markdown) {
  return marked
    .parse(markdown)
    .replace(/<code[^<>]*>[^<>]*<\/code>/g, "<code>")
    .split(/<[^<>]*>/)
    .map((run) => decodeHTML(run));
}

/** Where there is no code, the raw text must be harmless too. */
const readingsOf = (posted) => [...(/`|<code>/.test(posted) ? [] : [posted]), ...textRunsOf(posted)];

holds(
  "Telegram notifies nobody and offers no command",
  400,
  { answer: attempts(["@admin", "/stop", "[a](tg://user?id=1)", "[@admin](https://a.example)"]) },
  ({ answer }) => {
    for (const { text, entities } of sendableToTelegram(forTelegram(answer)).flatMap((part) => [
      part,
      withoutFormatting(part),
    ]))
      assert.deepEqual(
        whoIsNotified(
          text.replace(/https:\/\/\S+/g, (url) => "x".repeat(url.length)),
          entities,
        ),
        [],
      );
  },
);

const FOR_SLACK = [
  "<!channel>",
  "<!here|here>",
  "<!everyone>",
  "<@U1>",
  "<!subteam^S1>",
  "![a](//a.example/i)",
  "![a[b]](//a.example)",
  "![r]",
];

holds("Slack notifies nobody and fetches no image", 400, { answer: attempts(FOR_SLACK) }, ({ answer }) => {
  for (const { markdown, text } of sendableToSlack(forSlack(answer))) {
    const { notified, images } = acceptContent({ text, blocks: [{ type: "markdown", text: markdown }] }, ["S1"]).seen;
    assert.deepEqual([notified, images, tokensOf(markdown, "image")], [[], [], []]);
  }
});

/** What could make one parser see code where another sees prose. */
const AROUND_CODE = [
  ...["`", "`", "``", "\\`", "\n```\n", "\n````\n", "\n~~~\n", "\n  ```\n", "\n     ```\n", "\n> ```\n", "\n- ```\n"],
  ...["\n", "\n\n", "\n> ", "\n- ", "\n# ", "\n    ", "|", "\n-|-\n", "\n===\n", " ", "\\", "\t", "\u2028"],
  ...[
    "\n<div>\n",
    "<a b='",
    "'>",
    "<?",
    "[a](",
    "[a](b '",
    ")",
    "[",
    "]",
    "]: ",
    "https://a.example/",
    "<https://a/",
    ">",
  ],
];
const nearCode = (triggers) =>
  fc
    .array(fc.constantFrom(...AROUND_CODE, ...triggers, ...triggers), { maxLength: 16, size: "max" })
    .map((all) => all.join(""));

const onForge = (triggers, closesFromCode = false) =>
  fc
    .tuple(fc.oneof(attempts(triggers), nearCode(triggers)), fc.constantFrom(30_000, 30_000, 20))
    .map(([text, most]) => disarm(text, most, ["@pi", "go on"], closesFromCode));

holds(
  "a forge notifies nobody, and no job is started",
  400,
  { posted: onForge(["@all", "@_team", "@acme/team", "@<1f-2e>", "@pi", "go on"]) },
  ({ posted }) => {
    for (const run of readingsOf(posted)) assert.doesNotMatch(run, /(?<![A-Za-z0-9])@[\w<]|@pi|go on/);
  },
);

holds(
  "GitLab runs no quick action",
  400,
  { posted: onForge(["\n/merge\n", "\n/label ~a\n", "/close"]) },
  ({ posted }) => assert.deepEqual(extractCommands(posted).commands, []),
);

const CLOSERS = [
  "Fixes #1",
  "closes: a/b#1",
  "fix GH-1",
  "Resolved AB#1",
  "Closing issue #1",
  "fix https://a.example/b/issues/1",
  "Done: #1",
];

holds("a forge closes nothing", 400, { posted: onForge(CLOSERS) }, ({ posted }) => {
  for (const run of readingsOf(posted)) {
    assert.deepEqual(closingReferences(run), []);
    assert.doesNotMatch(run, /\b(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+(([\w/]*#|GH-)\d|https:)/i);
  }
  for (const run of readingsOf(posted)) assert.doesNotMatch(run, /\w: *#\d/);
});

holds(
  "GitLab closes nothing from a description, code included",
  400,
  { posted: onForge(CLOSERS, true) },
  ({ posted }) => assert.deepEqual(closingReferences(posted), []),
);

const CODE = [
  "@Injectable()",
  "fix #123456",
  "// comment",
  "/merge",
  "<img src=a>",
  "&#64;",
  "![a](b)",
  "@pi",
  "`",
  "```",
];

holds(
  "code is copied from a forge as the agent wrote it",
  400,
  { code: soup([CODE, [" ", "\n", "\t", "a", "|", "$", "\\"]]), closesFromCode: fc.boolean() },
  ({ code, closesFromCode }) => {
    const copied = (markdown) =>
      [...marked.parse(markdown).matchAll(/<code>([^<>]*)<\/code>/g)].map(([, text]) => decodeHTML(text).trim());
    const written = `Ask @all about ${literal(code)}:\n\n${verbatim(code)}\n\nFixes #1`;
    assert.deepEqual(copied(disarm(written, 30_000, ["@pi"], closesFromCode)), copied(written));
  },
);

holds(
  "a forge loads no image, and finds no mark of ours",
  400,
  { posted: onForge(["<!-- tollgate a -->", "<details>", "<img src=a>", "![a](b)"]) },
  ({ posted }) => {
    assert.doesNotMatch(marked.parse(posted), /<(!--|details|img)/i);
    assert.doesNotMatch(fromHtml(toHtml(posted)), /<!-- tollgate/);
    assert(posted.isWellFormed());
  },
);

holds("harmless text is shown as it is", 200, { prose }, ({ prose }) => {
  assert.deepEqual(forTelegram(prose), [{ text: prose, entities: [] }]);
  assert.deepEqual(forSlack(prose), [{ markdown: prose, text: prose }]);
  assert.equal(disarm(prose, 30_000, ["@pi"]), prose);
});

holds(
  "outside text that we show as code is all inside the code",
  300,
  { text: soup([MARKUP, AWKWARD, ["a"]]) },
  ({ text }) => {
    assert.deepEqual(
      marked.Lexer.lexInline(literal(text)).map(({ type }) => type),
      ["codespan"],
    );
    assert(literal(text).isWellFormed());
    assert.deepEqual(
      marked.lexer(verbatim(text)).map(({ type }) => type),
      ["code"],
    );
  },
);
