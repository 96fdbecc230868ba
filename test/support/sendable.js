// What a rendered part must be like for its channel to take it, and for it to notify nobody.
import assert from "node:assert/strict";
import { withoutFormatting } from "../../shared/channels/telegram/render.ts";
import { acceptContent } from "../../simulators/slack/content.ts";
import { acceptText } from "../../simulators/telegram/text.ts";

const LIVE = /(?<![\p{L}\p{N}_])@\w{2,32}\b|(?<![\p{L}\p{N}_/<>])\/\w{1,64}(?![\w/<>])/gu;
const endOf = (entity) => entity.offset + entity.length;
const isCode = (entity) => entity.type === "code" || entity.type === "pre";

/** Checks each part as it is first sent, and as it is sent again if its formatting is refused. */
export function sendableToTelegram(parts) {
  assert(parts.length > 0);
  for (const { text, entities } of parts.flatMap((part) => [part, withoutFormatting(part)])) {
    assert.deepEqual(acceptText(text, entities), { text, entities });
    assert(text.length <= 4096);
    for (const [index, outer] of entities.entries()) {
      for (const inner of entities.slice(index + 1).filter((entity) => entity.offset < endOf(outer))) {
        assert(endOf(inner) <= endOf(outer) && inner.type !== outer.type && inner.type !== "blockquote");
        assert(!isCode(outer) && (!isCode(inner) || outer.type === "blockquote"));
      }
    }
    const inert = entities.filter((entity) => isCode(entity) || entity.type === "text_link");
    for (const { 0: live, index } of text.replace(/https:\/\/\S+/g, (url) => "x".repeat(url.length)).matchAll(LIVE)) {
      const isCovered = inert.some((entity) => entity.offset <= index && index < endOf(entity));
      assert(isCovered, `${live} is live`);
    }
  }
  return parts;
}

export function sendableToSlack(parts) {
  for (const { markdown, text } of parts) {
    assert(text.trim() !== "" && Buffer.byteLength(text) <= 3800 && markdown.length <= 12_000);
    assert(text.isWellFormed() && markdown.isWellFormed());
    assert.doesNotMatch(text, /[<>]|&(?!amp;|lt;|gt;)/);
    assert.doesNotMatch(markdown, /<(@U|!(channel|here|everyone|subteam))/);
    assert.deepEqual(acceptContent({ text }, []).seen.notified, []);
  }
  return parts;
}
