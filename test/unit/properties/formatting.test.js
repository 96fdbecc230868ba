import assert from "node:assert/strict";
import * as fc from "fast-check";
import { render as forSlack } from "../../../shared/channels/slack/render.ts";
import { render as forTelegram } from "../../../shared/channels/telegram/render.ts";
import { fromHtml, toHtml } from "../../../shared/forges/azure/html.ts";
import { acceptContent } from "../../../simulators/slack/content.ts";
import { sendableToSlack, sendableToTelegram } from "../../support/sendable.js";
import { holds } from "./holds.js";
import { AWKWARD, answers, documents, MARKUP, soup, wordsIn } from "./inputs.js";

const HTML = [
  "<script>",
  '<a href="#" onclick="a">',
  "</a>",
  "<iframe/src=",
  "<!--",
  "-->",
  "](javascript:a)",
  '"onload="',
];
const OUR_TAG =
  /<(\/?)(p|h[1-6]|ul|li|blockquote|pre|strong|em|del|table|thead|tbody|tr|t[hd]|ol|code|a|span)(?: (?:start="\d+"|align="\w+"|class="language-[^"<>]*"|href="https?:\/\/[^"<>]*"|style="display:none"))?>|<[bh]r>/gi;

holds(
  "Telegram takes any answer, the same way twice and with all its words [E-14]",
  400,
  { answer: answers() },
  ({ answer }) => {
    const parts = sendableToTelegram(forTelegram(answer));
    assert.deepEqual(forTelegram(answer), parts);
    const kept = new Set(parts.flatMap((part) => wordsIn(JSON.stringify(part))));
    assert.deepEqual(
      wordsIn(answer).filter((word) => !kept.has(word)),
      [],
    );
  },
);

holds(
  "Slack takes any answer as a Markdown block, and shows its words in order",
  400,
  { answer: answers() },
  ({ answer }) => {
    const shown = sendableToSlack(forSlack(answer)).map(
      ({ markdown, text }) => acceptContent({ text, blocks: [{ type: "markdown", text: markdown }] }, []).seen.text,
    );
    assert.deepEqual(shown.flatMap(wordsIn), wordsIn(answer));
  },
);

holds("Azure's HTML has only our tags, and each is closed", 400, { answer: answers(HTML) }, ({ answer }) => {
  const open = [];
  const rest = toHtml(answer).replace(OUR_TAG, (_, closes, name) => {
    if (closes) assert.equal(open.pop(), name);
    else if (name) open.push(name);
    return "";
  });
  assert.doesNotMatch(rest, /[<>]/);
  assert.deepEqual(open, []);
});

holds("a document's words come back from Azure's HTML in order", 100, { document: documents }, ({ document }) =>
  assert.deepEqual(wordsIn(fromHtml(toHtml(document))), wordsIn(document)),
);

const written = soup([MARKUP, AWKWARD.filter((piece) => piece.isWellFormed() && piece !== "\u00a0"), HTML]);

holds("text that Azure has escaped is read as it was written", 300, { written }, ({ written }) => {
  const escaped = written.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  assert.equal(fromHtml(`<div>a${escaped.replaceAll("\n", "<br>")}z</div>`), `a${written}z`);
});

const { element } = fc.letrec((tie) => ({
  element: fc.record({
    tag: fc.constantFrom("div", "p", "b", "a", "s", "code", "pre", "blockquote", "BLOCKQUOTE", "li", "td"),
    children: fc.array(
      fc.oneof({ maxDepth: 4 }, fc.constantFrom("word", "word", "<br>", "\n", "```"), tie("element")),
      { maxLength: 4 },
    ),
  }),
}));

holds(
  "any tree of Azure's HTML keeps its words in order, and a quoted word stays quoted",
  300,
  { element },
  ({ element }) => {
    const [all, quoted] = [[], []];
    // The outermost of a quote and a piece of code decides what its words are.
    const write = (node, within) => {
      if (node === "word") {
        all.push(`w${all.length}w`);
        if (within === "blockquote") quoted.push(all.at(-1));
        return all.at(-1);
      }
      if (typeof node === "string") return node;
      const marked = within ?? /^(blockquote|pre|code)$/.exec(node.tag.toLowerCase())?.[0];
      return `<${node.tag}>${node.children.map((child) => write(child, marked)).join("")}</${node.tag}>`;
    };
    const text = fromHtml(write(element));
    assert.deepEqual(wordsIn(text), all);
    const inQuotes = text.split("\n").flatMap((line) => (line.startsWith(">") ? wordsIn(line) : []));
    assert.deepEqual(
      quoted.filter((word) => !inQuotes.includes(word)),
      [],
    );
  },
);
