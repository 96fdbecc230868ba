import type { Range } from "../markdown/split.ts";

// Telegram prefers a URL to a mention inside it, so only what it is sure to read as a URL is passed over.
const CERTAIN_URL =
  /(?<![^\s("'<[])https?:\/\/(?:[a-z\d]{1,30}(?:-[a-z\d]{1,9}){0,3}\.){1,4}[a-z]{2,24}\/[\w./~%?=&#+:@-]*/u;
const MENTION = /(?<![\p{L}\p{N}_])@\w+/u;
const COMMAND = /(?<![\p{L}\p{N}_/<>])\/\w+(?![\w/<>])/u;
const TRIGGER = new RegExp(`${CERTAIN_URL.source}|(${MENTION.source}|${COMMAND.source})`, "gu");
const WORD_JOINER = "\u2060";

/** Finds what Telegram would turn into a notifying @mention or a tappable /command. */
export function findTriggers(text: string): Range[] {
  if (!/[@/]/.test(text)) return [];
  const ranges: Range[] = [];
  for (const { 1: trigger, index } of text.matchAll(TRIGGER)) if (trigger) ranges.push([index, index + trigger.length]);
  return ranges;
}

/** Breaks each trigger invisibly, which makes the text one unit longer for each. */
export function disarm(text: string): string {
  return text.replace(TRIGGER, (match, trigger) => (trigger ? match.charAt(0) + WORD_JOINER + match.slice(1) : match));
}
