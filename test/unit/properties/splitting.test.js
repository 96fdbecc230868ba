import assert from "node:assert/strict";
import * as fc from "fast-check";
import { splitRanges } from "../../../shared/channels/markdown.ts";
import { render as forSlack } from "../../../shared/channels/slack/render.ts";
import { render as forTelegram } from "../../../shared/channels/telegram/render.ts";
import { truncateToBytes } from "../../../shared/domain/util/text.ts";
import { readMrkdwn } from "../../../simulators/slack/text.ts";
import { sendableToSlack, sendableToTelegram } from "../../support/sendable.js";
import { holds } from "./holds.js";
import { AWKWARD, documents, longAnswers, soup, wordsIn } from "./inputs.js";

const text = soup([AWKWARD, ["a", "word", "😀😀😀"]], 60).map((made) => made.toWellFormed());

holds(
  "ranges fit, in order, with only white space between them",
  500,
  { text, most: fc.integer({ min: 2, max: 20 }) },
  ({ text, most }) => {
    let from = 0;
    for (const [start, end] of splitRanges(text, most)) {
      const piece = text.slice(start, end);
      assert(start >= from && piece.length > 0 && piece.length <= most);
      assert(piece === piece.trim() && piece.isWellFormed());
      assert.equal(text.slice(from, start).trim(), "");
      from = end;
    }
    assert.equal(text.slice(from).trim(), "");
  },
);

holds(
  "a text that is cut to a size is its longest start that fits",
  300,
  { text, most: fc.nat(80) },
  ({ text, most }) => {
    const starts = [...text].map((_, at, characters) => characters.slice(0, at + 1).join(""));
    assert.equal(truncateToBytes(text, most), starts.findLast((start) => Buffer.byteLength(start) <= most) ?? "");
  },
);

holds("Telegram takes every part of a long answer", 40, { answer: longAnswers([" @name ", " /stop "]) }, ({ answer }) =>
  sendableToTelegram(forTelegram(answer)),
);

holds("Telegram's parts hold every word once and in order", 20, { document: documents }, ({ document }) => {
  const answer = `${document}\n\n`.repeat(Math.ceil(9000 / document.length));
  const parts = sendableToTelegram(forTelegram(answer));
  assert.deepEqual(
    parts.flatMap((part) => wordsIn(part.text)),
    wordsIn(answer),
  );
});

holds(
  "a style that is cut goes on in Telegram's next part",
  20,
  {
    words: soup([
      ["a", "😀", "語"],
      ["b c", "d\ne"],
    ]),
  },
  ({ words }) => {
    const styled = `a${words}z`.repeat(Math.ceil(9000 / (words.length + 2)));
    const parts = sendableToTelegram(forTelegram(`**${styled}**`));
    for (const part of parts) assert.deepEqual(part.entities, [{ type: "bold", offset: 0, length: part.text.length }]);
    assert.equal(
      parts
        .map((part) => part.text)
        .join("")
        .replace(/\s/g, ""),
      styled.replace(/\s/g, ""),
    );
  },
);

holds(
  "Slack's parts fit, and hold the whole answer in order",
  60,
  { answer: longAnswers(["<!here>"]) },
  ({ answer }) => {
    // A code block that is cut has its fence and its language repeated.
    const substance = (made) => made.replace(/(?<=```|~~~)[\w+#-]+/g, "").replace(/[\s`~]/g, "");
    const shown = sendableToSlack(forSlack(answer)).map((part) => readMrkdwn(part.text).shown);
    const expected = [...answer.toWellFormed().replace(/[\s`~\p{Cc}\u202e]/gu, "")];
    let found = 0;
    for (const character of shown.join("")) if (character === expected[found]) found++;
    assert.equal(found, expected.length, "Something was lost or moved");
    assert(substance(shown.join("\n")).length <= expected.join("").length, "Something was repeated");
  },
);
