// What is remembered of a conversation between its turns.

import type { Provenance, Supplied } from "../records/selection.ts";
import { KIB } from "../util/limits.ts";
import { byteLength, truncateToBytes } from "../util/text.ts";

const MAX_HISTORY_BYTES = 768 * KIB;
const MAX_CARRIED_BYTES = 4 * KIB;

/** A turn exactly as the model saw it. Repeating it unchanged is what lets a provider cache it. */
export interface Exchange {
  input: string;
  answer: string;
}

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
  history: Exchange[];
  pointer: ThreadPointer | null;
  last: LastExchange | null;
  supplied: Supplied | null;
  /** Unlike `supplied`, it is not undone when records are removed or shown another way. */
  everSupplied: boolean;
  /** Of the last answer, whichever thread that was in. */
  provenance: Provenance | null;
}

interface FinishedTurn extends Exchange {
  question: string;
  /** Null where the runtime keeps no thread, so that we keep the history. */
  responseId: string | null;
}

export function freshThread(owner: string, last: LastExchange | null): Thread {
  return { owner, turns: 0, history: [], pointer: null, last, supplied: null, everSupplied: false, provenance: null };
}

export function retire(thread: Thread): Thread {
  return { ...freshThread(thread.owner, thread.last), provenance: thread.provenance };
}

export function threadToUse(stored: Thread | null, owner: string, maxTurns: number): Thread {
  return stored?.owner === owner && stored.turns < maxTurns ? stored : freshThread(owner, stored?.last ?? null);
}

export function extend(thread: Thread, { input, question, answer, responseId }: FinishedTurn): Thread {
  const last = {
    question: truncateToBytes(question, MAX_CARRIED_BYTES),
    answer: truncateToBytes(answer, MAX_CARRIED_BYTES),
  };
  const longer = { ...thread, turns: thread.turns + 1, last };
  if (responseId !== null) {
    return { ...longer, pointer: { threadId: thread.pointer?.threadId ?? responseId, lastResponseId: responseId } };
  }
  const history = [...thread.history, { input, answer }];
  return byteLength(JSON.stringify(history)) > MAX_HISTORY_BYTES ? retire(longer) : { ...longer, history };
}
