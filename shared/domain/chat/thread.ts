// What is remembered of a conversation between its turns: its history, or where the runtime keeps that,
// and which records the model has been given.

import { totalTokens, type Usage } from "../billing/price.ts";
import type { GivenPassage } from "../documents/search.ts";
import type { PassagesUsed } from "../documents/supply.ts";
import type { DrawnOn } from "../records/removals.ts";
import type { Provenance, Supplied } from "../records/selection.ts";
import { KIB } from "../util/limits.ts";
import { truncateToBytes } from "../util/text.ts";
import { type ModelMessage, type Part, textOf } from "./content.ts";
import { halved, withinAllowance, withoutOpaque } from "./memory.ts";
import type { Transcript } from "./readings.ts";
import type { Lookup } from "./tools.ts";

const MAX_CARRIED_BYTES = 4 * KIB;
/** No server has to cut a prompt that is shorter. */
const SMALLEST_CONTEXT_TOKENS = 1024;

/** The gist of the last turn, which a fresh thread starts from. */
export interface LastExchange {
  question: string;
  answer: string;
}

/** Where a runtime that keeps threads itself has this one. */
interface ThreadPointer {
  threadId: string;
  lastResponseId: string;
}

export interface Thread {
  /** Covers the tenant, its member, the model and the instructions. */
  owner: string;
  /** The same without the instructions. Under any other, the thread is not continued. */
  reader?: string;
  turns: number;
  /** Exactly as the model saw it. Repeating it unchanged is what lets a provider cache it. */
  history: ModelMessage[];
  /** The last request, where the next will repeat all of it and its usage was reported. */
  lastCall: { bodyBytes: number; promptTokens: number } | null;
  pointer: ThreadPointer | null;
  last: LastExchange | null;
  supplied: Supplied | null;
  /** Unlike `supplied`, it is not undone when records are removed or shown another way. */
  everSupplied: boolean;
  /** Of the last answer, whichever thread that was in. */
  provenance: Provenance | null;
  /** The passages of documents that its history holds. */
  givenPassages?: GivenPassage[];
  /** Those of the last answer. */
  passagesUsed?: PassagesUsed;
  /** The tools that the last answer used. */
  lookups?: Lookup[];
  /** All that its history and its last exchange may hold. Threads of earlier releases have none. */
  drawnOn?: DrawnOn;
  /** A digest of the tools that `lastCall` offered. */
  offered?: string;
  /** Of its latest recordings, so that none is paid for again when somebody replies to it. */
  transcripts?: Transcript[];
  /** Its oldest turns have been dropped from the history. */
  hasFaded?: true;
  /** The last of the channel's messages that the model has been given, by the channel's id. */
  heardUpTo?: string;
  /** The `/new` that ended an earlier conversation here. No message before it is read again. */
  startsAfter?: string;
}

/** Whose turn it is, and how long one of their threads may last. */
export interface ThreadTerms extends Required<Pick<Thread, "owner" | "reader">> {
  maxTurns: number | null;
}

/** A thread as any release may have stored it. */
export type StoredThread = Omit<Thread, "history" | "lastCall"> & {
  lastCall?: Thread["lastCall"];
  history: (ModelMessage | { input: string; answer: string })[];
};

interface FinishedTurn {
  input: readonly Part[];
  /** The tool calls and results between the two. */
  rounds?: readonly ModelMessage[];
  answer: readonly Part[];
  question: string;
  /** Null where the runtime keeps no thread, so that we keep the history. */
  responseId: string | null;
  /** Of the request that ended in `input`. The next turn repeats that one, and not all of a later round. */
  bodyBytes: number;
  usage: Usage | null;
  /** How much history may be kept. */
  memoryTokens?: number;
}

export function freshThread(owner: string, last: LastExchange | null): Thread {
  return {
    owner,
    turns: 0,
    history: [],
    lastCall: null,
    pointer: null,
    last,
    supplied: null,
    everSupplied: false,
    provenance: null,
  };
}

export function upgradeThread(stored: StoredThread): Thread {
  const history = stored.history.flatMap((item) =>
    "parts" in item ? item : exchange([{ kind: "text", text: item.input }], [{ kind: "text", text: item.answer }]),
  );
  return { lastCall: null, ...stored, history };
}

export function retire({ owner, last, provenance, passagesUsed, lookups, drawnOn, startsAfter }: Thread): Thread {
  return { ...freshThread(owner, last), provenance, passagesUsed, lookups, drawnOn, startsAfter };
}

/** A runtime that keeps the thread also keeps the old instructions in it, so only a history outlasts an edit to them. */
export function threadToUse(stored: Thread | null, { owner, reader, maxTurns }: ThreadTerms): Thread {
  if (stored && (maxTurns === null || stored.turns < maxTurns)) {
    if (stored.owner === owner) return { ...stored, reader };
    if (stored.reader === reader && stored.history.length > 0)
      return { ...stored, owner, history: historyUnder(stored, owner), lastCall: null };
  }
  return {
    ...freshThread(owner, stored?.last ?? null),
    reader,
    drawnOn: stored?.drawnOn,
    startsAfter: stored?.startsAfter,
  };
}

function historyUnder({ history, owner }: Thread, nextOwner: string): ModelMessage[] {
  return owner === nextOwner ? history : withoutOpaque(history);
}

/** For a thread that has proved too long for its model. */
export function shortened(thread: Thread): Thread {
  return fadedTo(thread, halved(thread.history));
}

export function extend(thread: Thread, turn: FinishedTurn): Thread {
  const { input, rounds, question, answer, responseId, bodyBytes, usage, memoryTokens } = turn;
  const last = {
    question: truncateToBytes(question, MAX_CARRIED_BYTES),
    answer: truncateToBytes(textOf(answer), MAX_CARRIED_BYTES),
  };
  const longer = { ...thread, turns: thread.turns + 1, last };
  if (responseId !== null) {
    return { ...longer, pointer: { threadId: thread.pointer?.threadId ?? responseId, lastResponseId: responseId } };
  }
  const history = [...thread.history, ...exchange(input, answer, rounds)];
  const call = lastCallOf({ bodyBytes, usage });
  // If the history was erased while the turn ran, the next request will not repeat this one.
  const isWhole = thread.turns === 0 || thread.history.length > 0;
  const lastCall = isWhole ? call : null;
  // A prompt that shrank has lost its oldest messages, as Ollama's does unannounced, and with them records that count as given.
  const before = thread.lastCall?.promptTokens ?? 0;
  const wasCut = before >= SMALLEST_CONTEXT_TOKENS && call !== null && call.promptTokens < before;
  const whole = { ...longer, history, lastCall };
  if (wasCut) return shortened(whole);
  const kept = withinAllowance(history, memoryTokens);
  return kept === history ? whole : fadedTo(whole, kept);
}

export function lastCallOf({ bodyBytes, usage }: Pick<FinishedTurn, "bodyBytes" | "usage">): Thread["lastCall"] {
  const promptTokens = usage ? totalTokens(usage) - usage.output : 0;
  return promptTokens > 0 ? { bodyBytes, promptTokens } : null;
}

/** What is left holds no records or passages, so none counts as given. */
function fadedTo(thread: Thread, history: ModelMessage[]): Thread {
  if (history.length === 0) return retire(thread);
  const hasLostTurns = history.length < thread.history.length;
  return {
    ...thread,
    history,
    lastCall: null,
    supplied: null,
    givenPassages: undefined,
    ...(hasLostTurns && { hasFaded: true }),
  };
}

function exchange(
  input: readonly Part[],
  answer: readonly Part[],
  rounds: readonly ModelMessage[] = [],
): ModelMessage[] {
  return [{ role: "user", parts: input }, ...rounds, { role: "assistant", parts: answer }];
}
