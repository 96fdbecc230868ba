// What a person sent, in the form that every channel reports it, and how a message that a channel split up is put
// together again.

import type { TokenTerms } from "../tenancy/ask-tokens.ts";
import { SECOND_MS } from "../util/limits.ts";
import { truncateToBytes } from "../util/text.ts";
import { type Attachment, withFiles } from "./attachments.ts";
import type { Context } from "./context.ts";
import type { Conversation } from "./conversation.ts";

/** Where a reply goes, in the channel's own identifiers. */
export interface Address {
  room: string;
  thread: string | null;
  replyTo: string | null;
  /** The caller will come for the reply, so nothing is sent. */
  collectOnly?: true;
  /** The schedule that asked, where no person did. */
  schedule?: string;
}

export interface Speaker {
  id: string;
  name: string;
  /** Many people speak under this id, as the anonymous admins of a group do. */
  isShared?: true;
}

export interface Question {
  kind: "question";
  text: string;
  /** The message that this one replies to. */
  quoted?: string;
  forwarded?: true;
  /** Its text is the transcript of a voice note, after any words that were typed. */
  isSpoken?: true;
  context?: Context;
  files?: Attachment[];
  /** It came with something that the channel did not describe. */
  hasAttachments?: true;
  /** Set where the caller keeps the conversation, so that there is no thread. */
  conversation?: Conversation;
  /** It can only lower the runtime's own limit. */
  maxOutputTokens?: number;
}

const COMMAND_NAMES = ["new", "stop", "retry", "approve", "deny", "job", "why", "id", "join", "help"] as const;
/** Only for contributors, so they are not taken from a group or listed in the help. */
const PRIVATE_COMMAND_NAMES = ["share", "confirm"] as const;
export type CommandName = (typeof COMMAND_NAMES | typeof PRIVATE_COMMAND_NAMES)[number];

/** The ways in which a room's audience can be wider than its team. Each is refused unless the room opts in. */
export const EXPOSURES = ["guests", "outsiders", "shared"] as const;
export type Exposure = (typeof EXPOSURES)[number];

export interface Command {
  kind: "command";
  name: CommandName;
  argument: string;
}

export type Ask = Question | Command;

/** One thing that somebody did, as every channel reports it. */
export interface Message {
  /** Names the act and not its delivery, so that a redelivery has the same name. */
  act: string;
  /** By the sender's clock, and the same in a redelivery. A schedule has none. */
  sentAtMs?: number;
  /** `sentAtMs` is only that of this delivery, so the act may be older. */
  isUndated?: true;
  address: Address;
  /** False for a request that stands alone, with no thread before or after it. */
  conversational: boolean;
  /** For one that stands alone: the number of a lane to use again, in place of one of its own. */
  spareLane?: number;
  speaker: Speaker | null;
  /** The name of the token that sent it through the admin API. */
  token?: string;
  terms?: TokenTerms;
  /** The channel vouches that only the speaker reads this room. */
  private?: boolean;
  exposures?: Exposure[];
  /** Whether it was meant for us. One that was not may still complete one that was, or carry on a conversation. */
  addressed: boolean | "if-ongoing";
  ask: Ask;
  /** A button was pressed. If that starts nothing it is `declined`, which only the person who pressed is told. */
  isPress?: true;
  /** Set where a comment and the messages that were forwarded with it arrive one by one, with nothing to link them. */
  awaitsForwards?: true;
  /** Set where the channel splits one act into several messages. `midWord` is a cut with no break at it. */
  piece?: { of: "paste"; more: boolean; midWord?: boolean } | { of: "album"; albumAct: string };
}

export function isCommandName(name: string): boolean {
  return COMMAND_NAMES.some((known) => known === name);
}

/** `/ask` is a question, for rooms where only commands reach the bot. An unknown command gets the help text. */
export function askFromCommand(name: string, argument: string): Ask {
  if (name === "ask") return { kind: "question", text: argument };
  // A link to the bot arrives as /start with the link's payload.
  if (name === "start" && argument !== "") return { kind: "command", name: "join", argument };
  const known = [...COMMAND_NAMES, ...PRIVATE_COMMAND_NAMES].find((command) => command === name);
  return { kind: "command", name: known ?? "help", argument };
}

const NOTHING = /^$/;
const ANYTHING = /^/;

/** What may follow each name, in a text that is meant as a command. */
const ARGUMENTS: Record<CommandName | "ask", RegExp> = {
  ask: ANYTHING,
  share: ANYTHING,
  job: ANYTHING,
  join: /^\S*$/,
  stop: /^\d*$/,
  retry: /^\d*$/,
  approve: /^\d*$/,
  deny: /^\d*$/,
  new: NOTHING,
  why: NOTHING,
  id: NOTHING,
  help: NOTHING,
  confirm: NOTHING,
};

/** The job that a `/stop` names. Without one it is meant for questions. */
export function jobToStop({ argument }: Command): number | null {
  return /^\d+$/.test(argument.trim()) ? Number(argument) : null;
}

/** For channels that do not mark commands up. "/api returns 500" and "/new customers this month?" are questions. */
export function askFromText(text: string): Ask {
  const { name, argument } = splitCommand(text);
  const fits = Object.entries(ARGUMENTS).some(([known, pattern]) => known === name && pattern.test(argument.trim()));
  return fits ? askFromCommand(name, argument) : { kind: "question", text };
}

/**
 * The fingerprints of acts outlive a release. Some were made when any opening `/word` was a command and later ones
 * were unknown, and a redelivery must still match them.
 */
export function asFormerlyRead(ask: Ask): Ask {
  const { name, argument } = ask.kind === "command" ? ask : splitCommand(ask.text);
  return name === ""
    ? ask
    : askFromCommand(["retry", "approve", "deny", "job"].includes(name) ? "help" : name, argument);
}

/** The name is empty unless the text opens with a `/word`. */
function splitCommand(text: string): { name: string; argument: string } {
  const [matched = "", name = ""] = /^\/([a-z]+)(?:\s|$)/i.exec(text) ?? [];
  return { name: name.toLowerCase(), argument: text.slice(matched.length) };
}

const NEXT_PIECE_MS = 2 * SECOND_MS;
/** The pictures of an album have been seen to arrive 11 s apart, and any one of them may carry the caption. */
const CAPTION_MS = 12 * SECOND_MS;

/** The pieces so far of something that the channel split up: a long paste, or an album. */
export interface MultipartMessage {
  room: string;
  whole: Message;
  acts: string[];
  dueAtMs: number;
}

/** A command never continues anything, and a forward is not the rest of a paste. */
export function mayContinue({ ask, piece }: Message): boolean {
  return ask.kind === "question" && piece !== undefined && !(ask.forwarded && piece.of === "paste");
}

/** A long command waits for its tail as a question does, or the tail would be taken for one. */
export function awaitsMorePieces({ ask, piece }: Message): boolean {
  return piece?.of === "album" ? ask.kind === "question" : piece?.more === true;
}

/** Pieces with the same group, from one speaker in one lane, belong together. */
export function groupOf({ piece }: Message): string {
  return piece?.of === "album" ? piece.albumAct : "paste";
}

export function addPiece(
  before: MultipartMessage | null,
  room: string,
  next: Message,
  maxBytes: number,
  nowMs: number,
): MultipartMessage {
  const whole = before ? append(before.whole, next, maxBytes) : next;
  const waitMs = !awaitsMorePieces(next) ? 0 : wordsOf(whole.ask).trim() === "" ? CAPTION_MS : NEXT_PIECE_MS;
  return { room, whole, acts: [...(before?.acts ?? []), next.act], dueAtMs: nowMs + waitMs };
}

export function filesOf(ask: Ask): Attachment[] {
  return (ask.kind === "question" && ask.files) || [];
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
  const files = withFiles(filesOf(whole.ask), filesOf(next.ask));
  const ask =
    whole.ask.kind === "command" ? { ...whole.ask, argument: text } : { ...next.ask, ...whole.ask, text, ...files };
  return { ...whole, addressed, piece: next.piece, ask };
}
