import { render as forSlack } from "../../shared/channels/slack/render.ts";
import { render as forTelegram } from "../../shared/channels/telegram/render.ts";
import { disarm } from "../../shared/domain/jobs/disarm.ts";
import { fromHtml, toHtml } from "../../shared/forges/azure/html.ts";
import { costOf, growthOf, growthRows, leastOf } from "./cost.js";

const USUAL_LENGTH = 25 * 1024;

const ORDINARY = "A **bold** claim, `code` and a [link](https://a.example/b) for @one.\n\n- An item\n- Another\n\n";
const MARKDOWN = [
  ORDINARY,
  ..."*_[`<> \n\\&a",
  "> ",
  "> a\n>> ",
  "- ",
  "*a ",
  "[a](",
  "![",
  "` `` ",
  "a|b\n-|-\n",
  "@ab ",
  "a@",
  "fix_",
  "fix ",
];
const HTML = ["<div>A <b>line</b></div>", "<a", "<a ", "<blockquote>a\n", "<code></a>", "&#1", "<pre>`", "\n", " "];

const READERS = {
  Telegram: [forTelegram, MARKDOWN],
  Slack: [forSlack, MARKDOWN],
  "a forge": [(text) => disarm(text, text.length, ["@pi"]), MARKDOWN],
  "Azure's HTML, written": [toHtml, MARKDOWN],
  "Azure's HTML, read": [fromHtml, HTML],
};

/** The worst case, over an ordinary text and runs of whatever a parser might go back over. */
async function worstCost(read, units, length) {
  const costs = [];
  for (const unit of units) {
    const text = `a\n\n${unit.repeat(length / unit.length)}z`;
    costs.push(await leastOf(3, () => costOf(() => read(text))));
  }
  return { ms: Math.max(...costs.map(({ ms }) => ms)), bytes: Math.max(...costs.map(({ bytes }) => bytes)) };
}

export async function textRows() {
  const rows = [];
  for (const [name, [read, units]] of Object.entries(READERS)) {
    const [tenfold, usual] = [
      await worstCost(read, units, 10 * USUAL_LENGTH),
      await worstCost(read, units, USUAL_LENGTH),
    ];
    rows.push(...growthRows(`Worst text of 25 KiB and 250, ${name}`, growthOf(usual, tenfold)));
  }
  return rows;
}
