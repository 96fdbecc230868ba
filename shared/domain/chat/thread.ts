// What is remembered of a conversation between its turns: its history, or where the runtime keeps that,
// and which records the model has been given.

import { totalTokens, type Usage } from "../billing/price.ts";
import type { Provenance, Supplied } from "../records/selection.ts";
import { KIB } from "../util/limits.ts";
import { byteLength, truncateToBytes } from "../util/text.ts";
import { type ModelMessage, type Part, textOf } from "./content.ts";

const MAX_HISTORY_BYTES = 768 * KIB;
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
  /** Covers the tenant, its member, the model and the instructions. Under any other, the thread is not continued. */
  owner: string;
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
}

/** A thread as any release may have stored it. */
export type StoredThread = Omit<Thread, "history" | "lastCall"> & {
  lastCall?: Thread["lastCall"];
  history: (ModelMessage | { input: string; answer: string })[];
};

interface FinishedTurn {
  input: readonly Part[];
  answer: readonly Part[];
  question: string;
  /** Null where the runtime keeps no thread, so that we keep the history. */
  responseId: string | null;
  /** Of the request that was answered. */
  bodyBytes: number;
  usage: Usage | null;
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

export function retire(thread: Thread): Thread {
  return { ...freshThread(thread.owner, thread.last), provenance: thread.provenance };
}

export function threadToUse(stored: Thread | null, owner: string, maxTurns: number): Thread {
  return stored?.owner === owner && stored.turns < maxTurns ? stored : freshThread(owner, stored?.last ?? null);
}

export function extend(thread: Thread, turn: FinishedTurn): Thread {
  const { input, question, answer, responseId, bodyBytes, usage } = turn;
  const last = {
    question: truncateToBytes(question, MAX_CARRIED_BYTES),
    answer: truncateToBytes(textOf(answer), MAX_CARRIED_BYTES),
  };
  const longer = { ...thread, turns: thread.turns + 1, last };
  if (responseId !== null) {
    return { ...longer, pointer: { threadId: thread.pointer?.threadId ?? responseId, lastResponseId: responseId } };
  }
  const history = [...thread.history, ...exchange(input, answer)];
  const promptTokens = usage ? totalTokens(usage) - usage.output : 0;
  // If the history was erased while the turn ran, the next request will not repeat this one.
  const isWhole = thread.history.length >= 2 * thread.turns;
  const lastCall = isWhole && promptTokens > 0 ? { bodyBytes, promptTokens } : null;
  // A prompt that shrank has lost its oldest messages, as Ollama's does unannounced, and with them records that count as given.
  const before = thread.lastCall?.promptTokens ?? 0;
  const wasCut = before >= SMALLEST_CONTEXT_TOKENS && promptTokens > 0 && promptTokens < before;
  if (wasCut || byteLength(JSON.stringify(history)) > MAX_HISTORY_BYTES) return retire(longer);
  return { ...longer, history, lastCall };
}

function exchange(input: readonly Part[], answer: readonly Part[]): ModelMessage[] {
  return [
    { role: "user", parts: input },
    { role: "assistant", parts: answer },
  ];
}
