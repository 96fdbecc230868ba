// A question whose caller keeps the conversation itself and sends all of it each time, as an SDK does.

import type { Usage } from "../billing/price.ts";
import type { Admission } from "../entry/admission.ts";
import { KIB, MINUTE_MS } from "../util/limits.ts";

/** As JSON, without its files. A failed question is kept in one row, which holds 2 MB. */
export const MAX_CONVERSATION_BYTES = 768 * KIB;
/** For this long a request with no key may be an SDK's retry of an earlier one. */
export const RETRY_WINDOW_MS = 10 * MINUTE_MS;

export interface Said {
  role: "user" | "assistant";
  text: string;
  /** The names of the files that came with it. */
  files?: string[];
}

/** All of it is the caller's word, so none of it joins the tenant's instructions. */
export interface Conversation {
  /** Oldest first. It ends with an answer. */
  earlier: Said[];
  /** The caller's system messages. */
  wishes: string[];
}

/** What tells a repeat of a request from a new one. */
export type Sameness =
  | { by: "key" }
  /** `request` is a digest of the token's owner, the speaker and the body. `isRetry`: its SDK says that it is one. */
  | { by: "content"; request: string; isRetry: boolean; arrivedAtMs: number };

/** `act` is that of the turn which answers it. For a repeat that is an earlier request's. */
export interface ApiTurn {
  kind: "following";
  act: string;
  admittedAtMs: number;
}

export type ApiRefusal =
  Extract<Admission, { kind: "conflict" | "declined" }> | { kind: "paused" | "no-assistant" | "no-output-limit" };

/** Whether a caller was given its ending, or went away before it. */
export type Parting = "served" | "left";

/** What an SDK is told of a turn besides its words. */
export interface Completion {
  usage: Usage;
  /** A model call ran, or may have. */
  mayBeBilled: boolean;
}

/** A request that has no idempotency key is given one. */
export const apiAct = (owner: string, key: string) => `api:${owner} ${key}`;
export const idempotencyKeyOf = (act: string) => act.slice(act.indexOf(" ") + 1);
