import { SECOND_MS } from "./limits.ts";
import type { Message, Question } from "./message.ts";
import { truncateToBytes } from "./text.ts";

const NEXT_PIECE_MS = 2 * SECOND_MS;
/** The pictures of an album have been seen to arrive 11 s apart, and any one of them may carry the caption. */
const CAPTION_MS = 12 * SECOND_MS;

export type Piece = Message & { ask: Question };

/** The pieces so far of something that the channel split up: a long paste, or an album. */
export interface Gathering {
  room: string;
  whole: Piece;
  acts: string[];
  dueAtMs: number;
}

export function isPiece(message: Message): message is Piece {
  return message.ask.kind === "question" && message.piece !== undefined;
}

export function startsGathering({ piece }: Message): boolean {
  return piece !== undefined && (piece.of === "album" || piece.more);
}

/** Pieces with the same group, from one speaker in one lane, belong together. */
export function groupOf({ piece }: Message): string {
  return piece?.of === "album" ? piece.albumAct : "paste";
}

export function gather(
  before: Gathering | null,
  room: string,
  next: Piece,
  maxBytes: number,
  nowMs: number,
): Gathering {
  const whole = before ? append(before.whole, next, maxBytes) : next;
  const waitMs = !startsGathering(next) ? 0 : whole.ask.text.trim() === "" ? CAPTION_MS : NEXT_PIECE_MS;
  return { room, whole, acts: [...(before?.acts ?? []), next.act], dueAtMs: nowMs + waitMs };
}

function append(whole: Piece, next: Piece, maxBytes: number): Piece {
  // The channel trims each piece, so a break that it cut at has to be put back.
  const joint = whole.piece?.of === "paste" && whole.piece.midWord ? "" : "\n";
  const joined = [whole.ask.text, next.ask.text].filter((text) => text !== "").join(joint);
  // Keeping one character more than the limit is enough for the whole to be refused as too long.
  const text = truncateToBytes(joined, maxBytes + 4);
  const addressed = whole.addressed || next.addressed;
  return { ...whole, addressed, piece: next.piece, ask: { ...next.ask, ...whole.ask, text } };
}
