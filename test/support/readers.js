// What a person reads of an answer on each chat channel, as it is first sent and as it is sent again in plain text.
import { render as forSlack } from "../../shared/channels/slack/render.ts";
import { render as forTelegram, withoutFormatting } from "../../shared/channels/telegram/render.ts";
import { acceptContent } from "../../simulators/slack/content.ts";
import { acceptText } from "../../simulators/telegram/text.ts";

const onTelegram = ({ text, entities }) => acceptText(text, entities).text;
const onSlack = (args) => acceptContent(args, []).seen.visible;
const joined = (parts) => parts.join("\n").replaceAll("\u2060", "");

export const READERS = {
  Telegram: (answer) => joined(forTelegram(answer).map(onTelegram)),
  "plain Telegram": (answer) => joined(forTelegram(answer).map(withoutFormatting).map(onTelegram)),
  Slack: (answer) =>
    joined(
      forSlack(answer).map(({ markdown, text }) => onSlack({ text, blocks: [{ type: "markdown", text: markdown }] })),
    ),
  "plain Slack": (answer) => joined(forSlack(answer).map(({ text }) => onSlack({ text, mrkdwn: false }))),
};
