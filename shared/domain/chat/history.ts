// A tenant's history: what is kept of each turn for its operators to look into, for how long, and how it is searched.
// None of it ever goes back to a model.

import type { Outcome } from "../entry/entry.ts";
import type { Words } from "../language/words.ts";
import { DAY_MS, HOUR_MS, KIB, MINUTE_MS, SECOND_MS } from "../util/limits.ts";
import { truncateToBytes } from "../util/text.ts";
import type { CallMade } from "./tools.ts";

const UNITS = { d: DAY_MS, h: HOUR_MS, m: MINUTE_MS, s: SECOND_MS };
export const LONGEST_KEEP_DAYS = 3650;
const MAX_TEXT_BYTES = 256 * KIB;

/** What is encrypted of one turn, under the names that the API gives. Its entry's number and its time are stored beside it. */
export interface Exchange {
  room: string;
  thread: string | null;
  speaker: string | null;
  speaker_name: string | null;
  question: string;
  files: string[];
  answer: string;
  notes: string[];
  outcome: Outcome;
  reason: string | null;
  model: string | null;
  instructions: string | null;
  records: { id: string; name: string | null; updated_at: string | null }[];
  record_count: number;
  documents: string[];
  tools: CallMade[];
}

/** Null unless it is written like `30d`, and within the limit. */
export function parseKeep(written: string): number | null {
  const [, count, unit] = /^([1-9]\d*)([dhms])$/.exec(written) ?? [];
  const keepMs = Number(count) * UNITS[unit as keyof typeof UNITS];
  return keepMs <= LONGEST_KEEP_DAYS * DAY_MS ? keepMs : null;
}

/** Those that are about to expire go with the oldest, so that a busy tenant does not need an alarm for each. */
export function erasableUpTo(keepMs: number, nowMs: number): number {
  return nowMs - keepMs + Math.min(HOUR_MS, Math.floor(keepMs / 100));
}

export function helpText(words: Words, keepMs: number | undefined, mayStartJobs = false): string {
  const commands = mayStartJobs ? `${words("help")}\n${words("job_help")}` : words("help");
  if (!keepMs) return commands;
  return `${commands}\n\n${words("history_kept", { count: Math.ceil(keepMs / DAY_MS) })}`;
}

export function keptText(text: string): string {
  const start = truncateToBytes(text, MAX_TEXT_BYTES);
  return start === text ? text : `${start}…`;
}

/** Each word and each "quoted phrase" must be somewhere in the exchange, in any case and with or without accents. */
export function matcherOf(search: string): (exchange: Exchange) => boolean {
  const terms = [...folded(search).matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  if (terms.length === 0) return () => true;
  return ({ question, answer, speaker_name, files, records, documents, tools }) => {
    const used = [
      ...records.flatMap(({ id, name }) => [id, name]),
      ...tools.flatMap((use) => [use.tool, use.arguments]),
    ];
    const text = [question, answer, speaker_name, ...files, ...documents, ...used].map((each) => folded(each ?? ""));
    return terms.every((term) => text.some((each) => each.includes(term)));
  };
}

function folded(text: string): string {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/\s+/g, " ");
}
