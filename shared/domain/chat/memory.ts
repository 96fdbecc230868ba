// How a conversation's history fades. A provider caches a prompt by its start, so a window that slid with every turn
// would be paid for in full every time. The history only grows until it passes its allowance, and then loses half.

import { KIB } from "../util/limits.ts";
import { largest } from "../util/search.ts";
import { byteLength } from "../util/text.ts";
import type { ModelMessage } from "./content.ts";
import { isOfTools } from "./tools.ts";

export const DEFAULT_MEMORY_TOKENS = 32_000;
export const MAX_MEMORY_TOKENS = 150_000;
/** Every tokenizer differs, and this is usual for prose. */
const BYTES_A_TOKEN = 4;
/** A thread is stored as one value. */
const MAX_HISTORY_BYTES = 768 * KIB;
const FEWEST_TURNS = 2;
/** One large turn, such as a book or a long document, is not counted while it is among so many of the latest. */
const LARGE_TURN_LASTS = 8;

/** A question and all that followed it, so that a tool's call is never parted from its result. */
interface Turn {
  messages: ModelMessage[];
  bytes: number;
}

/** Gives `history` itself if it may stay as it is. */
export function withinAllowance(history: ModelMessage[], tokens = DEFAULT_MEMORY_TOKENS): ModelMessage[] {
  const allowedBytes = tokens * BYTES_A_TOKEN;
  const turns = turnsOf(history);
  const fits = (kept: Turn[], share: number) =>
    bytesIn(kept) <= share * MAX_HISTORY_BYTES &&
    (kept.length <= FEWEST_TURNS || countedBytes(kept) <= share * allowedBytes);
  return fits(turns, 1) ? history : newest(history, (kept) => fits(kept, 1 / 2));
}

/** It is always smaller than before, so halving ends with nothing. */
export function halved(history: ModelMessage[]): ModelMessage[] {
  const maxBytes = bytesIn(turnsOf(history)) / 2;
  return newest(history, (kept) => bytesIn(kept) <= maxBytes);
}

/** Signed reasoning is bound to all that came before it, and is refused once any of that has changed. */
export function withoutOpaque(history: ModelMessage[]): ModelMessage[] {
  return history.map(({ role, parts }) => ({
    role,
    parts: parts.filter((part) => part.kind !== "opaque" || part.isLasting),
  }));
}

/** The questions and answers, without the records and the tools' rounds. */
export function wordsOnly(history: ModelMessage[]): ModelMessage[] {
  return withoutOpaque(history.filter((message) => !isOfTools(message))).map(({ role, parts }) => ({
    role,
    parts: parts.filter((part) => !("isRecords" in part)),
  }));
}

/** The records go first, since they can be given again and what people said cannot. */
function newest(history: ModelMessage[], fits: (kept: Turn[]) => boolean): ModelMessage[] {
  const turns = turnsOf(wordsOnly(history));
  const most = largest(turns.length, (count) => {
    const kept = turns.slice(turns.length - count);
    return fits(kept) ? kept : null;
  });
  return most?.flatMap(({ messages }) => messages) ?? [];
}

export function turnsOf(history: ModelMessage[]): Turn[] {
  const turns: Turn[] = [];
  for (const message of history) {
    const asks = message.role === "user" && message.parts.every(({ kind }) => kind !== "tool-result");
    const turn = (asks ? undefined : turns.pop()) ?? { messages: [], bytes: 0 };
    turns.push({ messages: [...turn.messages, message], bytes: turn.bytes + byteLength(JSON.stringify(message)) });
  }
  return turns;
}

function bytesIn(turns: Turn[]): number {
  return turns.reduce((sum, { bytes }) => sum + bytes, 0);
}

function countedBytes(turns: Turn[]): number {
  return bytesIn(turns) - Math.max(0, ...turns.slice(-LARGE_TURN_LASTS).map(({ bytes }) => bytes));
}
