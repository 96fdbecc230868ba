import { SECOND_MS } from "./limits.ts";
import type { Ask, Message } from "./message.ts";
import { truncateToBytes } from "./text.ts";

const NEXT_PIECE_MS = 2 * SECOND_MS;
/** The pictures of an album have been seen to arrive 11 s apart, and any one of them may carry the caption. */
const CAPTION_MS = 12 * SECOND_MS;

/** The pieces so far of something that the channel split up: a long paste, or an album. */
export interface Gathering {
  room: string;
  whole: Message;
  acts: string[];
  dueAtMs: number;
}

/** A command never continues anything. */
export function mayContinue({ ask, piece }: Message): boolean {
  return ask.kind === "question" && piece !== undefined;
}

/** A long command waits for its tail as a question does, or the tail would be taken for one. */
export function startsGathering({ ask, piece }: Message): boolean {
  return piece?.of === "album" ? ask.kind === "question" : piece?.more === true;
}

/** Pieces with the same group, from one speaker in one lane, belong together. */
export function groupOf({ piece }: Message): string {
  return piece?.of === "album" ? piece.albumAct : "paste";
}

export function gather(
  before: Gathering | null,
  room: string,
  next: Message,
  maxBytes: number,
  nowMs: number,
): Gathering {
  const whole = before ? append(before.whole, next, maxBytes) : next;
  const waitMs = !startsGathering(next) ? 0 : wordsOf(whole.ask).trim() === "" ? CAPTION_MS : NEXT_PIECE_MS;
  return { room, whole, acts: [...(before?.acts ?? []), next.act], dueAtMs: nowMs + waitMs };
}

function wordsOf(ask: Ask): string {
  return ask.kind === "question" ? ask.text : ask.argument;
}

function append(whole: Message, next: Message, maxBytes: number): Message {
  // The channel trims each piece, so a break that it cut at has to be put back.
  const joint = whole.piece?.of === "paste" && whole.piece.midWord ? "" : "\n";
  const joined = [wordsOf(whole.ask), wordsOf(next.ask)].filter((text) => text !== "").join(joint);
  // Keeping one character more than the limit is enough for the whole to be refused as too long.
  const text = truncateToBytes(joined, maxBytes + 4);
  const addressed = whole.addressed || next.addressed;
  const ask = whole.ask.kind === "command" ? { ...whole.ask, argument: text } : { ...next.ask, ...whole.ask, text };
  return { ...whole, addressed, piece: next.piece, ask };
}
