// What a question points at: other people's words that come with it, and how they are kept within their limit.

import { KIB } from "../util/limits.ts";
import { byteLength, truncateToBytes } from "../util/text.ts";
import { type Attachment, withFiles } from "./attachments.ts";
import { type Exposure, filesOf, type Question } from "./message.ts";

export const MAX_QUOTED_BYTES = 32 * KIB;
/** The author of the bot's own messages. */
export const OURSELVES = "you, the assistant";
const MAX_NAME_CHARACTERS = 64;
/** What a quotation's label and keys take, so that many short ones cannot outgrow the limit. */
const FRAME_BYTES = 48;
/** A shorter start of a message says too little to be worth sending. */
const LEAST_CUT_BYTES = 256;

export interface Quotation {
  /** Of a question to the bot or its answer: the key of that entry, which may be another tenant's. */
  entryKey?: string;
  source: "reply" | "thread" | "forward" | "attached";
  author?: string;
  /** The channel's id for an author who has yet to be checked. */
  authorId?: string;
  /** Its files, until its author has been checked. */
  files?: Attachment[];
  text: string;
  isCut?: true;
}

export interface Context {
  /** Who wrote the message that the question replies to. */
  quotedAuthor?: string;
  /** Who wrote the question's own text, if it was forwarded. */
  forwardedFrom?: string;
  /** Oldest first. */
  quotations?: Quotation[];
  /** How many messages are left out, for each reason. */
  leftOut?: { notAllowed?: number; unchecked?: number; noRoom?: number };
  /** Set where the thread could not be read to its end. */
  threadUnread?: "all" | "newest";
  /** The channel's id for the question, once the thread has been read up to it. */
  heardUpTo?: string;
  /** What the channel has yet to be asked for: the thread's earlier messages, and the names of these people. */
  toFetch?: { thread: boolean; people: string[] };
}

/** What a channel says of somebody. */
export interface Person {
  name?: string;
  exposures: Exposure[];
}

/** One short line, whatever its owner has typed. */
export function shortName(name: string): string {
  return [...name.replace(/\s+/g, " ").trim()].slice(0, MAX_NAME_CHARACTERS).join("");
}

/** All that a question points at, with the message that it replies to first. */
export function contextOf({ quoted, context = {} }: Question): Context {
  const { quotedAuthor: author, quotations = [] } = context;
  if (!quoted && !author) return context;
  return { ...context, quotations: [{ source: "reply", author, text: quoted ?? "" }, ...quotations] };
}

/** Whether it holds forwarded messages and no word of the asker's own. */
export function isOnlyForwards({ forwarded, text, context }: Question): boolean {
  return forwarded === true || (text === "" && context?.quotations !== undefined);
}

/** One question from a comment and the forwards that came with it, in either order. At most one has words of its own. */
export function withForwards(first: Question, second: Question): Question {
  const [one, other] = [asQuoting(first), asQuoting(second)];
  const quotations = [one, other].flatMap(({ context }) => context?.quotations ?? []);
  const context = fitted({ ...other.context, ...one.context, quotations });
  return { ...other, ...one, text: one.text || other.text, context, ...withFiles(filesOf(one), filesOf(other)) };
}

function asQuoting({ forwarded, ...question }: Question): Question {
  if (!forwarded) return question;
  const quotation: Quotation = { source: "forward", author: question.context?.forwardedFrom, text: question.text };
  // A voice note in it is someone else's too.
  const files = question.files?.map((file) => ({ ...file, isQuoted: true }) as const);
  return { ...question, text: "", context: { quotations: [quotation] }, ...withFiles(files) };
}

export function bytesOf({ author = "", text }: Quotation): number {
  return FRAME_BYTES + byteLength(author) + byteLength(text);
}

/** A thread's first message says what it is about, and its newest are what "this" means. */
export function firstThenNewest<Item>(thread: Item[]): Item[] {
  return [...thread.slice(0, 1), ...thread.slice(1).reverse()];
}

/** What the asker attached comes before the thread. The first that does not fit is cut, and the rest are counted. */
export function fitted(context: Context, maxBytes = MAX_QUOTED_BYTES): Context {
  const { quotations = [], leftOut } = context;
  const thread = quotations.filter(({ source }) => source === "thread");
  const wanted = [...quotations.filter(({ source }) => source !== "thread"), ...firstThenNewest(thread)];
  const totalBytes = wanted.reduce((sum, quotation) => sum + bytesOf(quotation), 0);
  if (totalBytes <= maxBytes) return context;

  const kept = new Map<Quotation, Quotation>();
  let spareBytes = maxBytes;
  for (const quotation of wanted) {
    // A long first message must not crowd out the newest.
    const isOpening = quotation === thread[0] && thread.length > 1;
    const taken = within(quotation, isOpening ? Math.floor(spareBytes / 2) : spareBytes);
    if (taken) kept.set(quotation, taken);
    spareBytes -= taken ? bytesOf(taken) : 0;
    if (taken !== quotation && !isOpening) break;
  }
  return {
    ...context,
    quotations: quotations.flatMap((quotation) => kept.get(quotation) ?? []),
    leftOut: { ...leftOut, noRoom: (leftOut?.noRoom ?? 0) + quotations.length - kept.size },
  };
}

function within(quotation: Quotation, maxBytes: number): Quotation | null {
  if (bytesOf(quotation) <= maxBytes) return quotation;
  const textBytes = maxBytes - bytesOf({ ...quotation, text: "" });
  if (textBytes < LEAST_CUT_BYTES) return null;
  return { ...quotation, text: truncateToBytes(quotation.text, textBytes), isCut: true };
}
