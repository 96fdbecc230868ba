// Admits a request of the OpenAI-compatible API, or finds the turn that it repeats. One with an idempotency key is an act
// like any other. One without is a new question unless it is an SDK's retry, so the requests of the last ten minutes are
// listed by their content: each whose caller has yet to be given its ending, and the latest whose caller was.

import {
  type ApiRefusal,
  type ApiTurn,
  type Parting,
  RETRY_WINDOW_MS,
  type Sameness,
} from "../../../shared/domain/chat/conversation.ts";
import type { Message } from "../../../shared/domain/chat/message.ts";
import { actKey, laneOf } from "../../../shared/domain/entry/admission.ts";
import { API_ROOM } from "../../../shared/domain/tenancy/routing.ts";
import { LEASE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { Transaction } from "../engine/transaction.ts";
import { admit } from "./admit.ts";

/** A caller that has been told of its ending no longer listens, and takes a moment to say that it has it. */
const SERVING_MS = SECOND_MS;
const FEW_ENTRIES = 16;

/** Whether a Worker waits for the reply to the act with this key. */
type IsAwaited = (key: string) => boolean;

export function askOverApi(
  tx: Transaction,
  message: Message,
  sameness: Sameness,
  isAwaited: IsAwaited,
): ApiTurn | ApiRefusal {
  const repeated = sameness.by === "content" ? repeatedAct(tx, sameness, isAwaited) : null;
  if (repeated) return following(tx, repeated);

  const refusal = tx.acts.get(actKey(message.act)) ? null : refusalOf(tx, message);
  if (refusal) return refusal;
  const admission = admit(tx, API_ROOM, inEmptyLane(tx, message));
  if (admission.kind === "conflict" || admission.kind === "declined") return admission;
  if (sameness.by === "content" && admission.kind === "accepted")
    tx.apiRequests.put(unserved(tx, sameness.request) + message.act, message.act, tx.nowMs + RETRY_WINDOW_MS);
  return following(tx, message.act);
}

/** For a request with no key. It is safe to repeat. */
export function recordParting(tx: Transaction, request: string, act: string, parting: Parting): void {
  const { apiRequests, apiCallers } = tx;
  const entry = entryOf(tx, act);
  if (!entry) return;
  const untilMs = entry.admittedAtMs + RETRY_WINDOW_MS;
  if (parting === "left") {
    apiCallers.set(actKey(act), "left");
    apiRequests.put(unserved(tx, request) + act, act, untilMs);
  } else {
    apiCallers.delete(actKey(act));
    apiRequests.delete(unserved(tx, request) + act);
    apiRequests.put(served(tx, request), act, untilMs);
  }
}

/** Of several requests that are alike, a retry is taken for the latest that has nobody waiting. */
function repeatedAct(
  tx: Transaction,
  { request, isRetry }: Extract<Sameness, { by: "content" }>,
  isAwaited: IsAwaited,
): string | null {
  const { apiRequests, nowMs } = tx;
  const prefix = unserved(tx, request);
  const acts = apiRequests.unexpired(nowMs, prefix).map((name) => name.slice(prefix.length));
  const abandoned = acts.findLast((act) => !hasCaller(tx, act, isAwaited));
  return abandoned ?? (isRetry ? (acts.at(-1) ?? apiRequests.find(served(tx, request), nowMs)) : null);
}

/** A Worker that dies says nothing, so a caller counts as gone unless something shows that it is there. */
function hasCaller(tx: Transaction, act: string, isAwaited: IsAwaited): boolean {
  const caller = tx.apiCallers.get(actKey(act));
  if (caller === "left") return false;
  if ((caller && tx.nowMs < caller.arrivedAtMs + LEASE_MS) || isAwaited(actKey(act))) return true;
  const progress = entryOf(tx, act)?.progress;
  return progress?.phase === "settled" && tx.nowMs < progress.settledAtMs + SERVING_MS;
}

/**
 * Each lane has a Call object, and making one takes longer than all the rest of a turn. So requests use the same few
 * lanes again. Among many, the search starts at random, and is short because at most half of them can be taken.
 */
function inEmptyLane({ entries }: Transaction, message: Message): Message {
  const lanes = 2 * entries.openCount + 1;
  const first = entries.openCount < FEW_ENTRIES ? 0 : Number.parseInt(actKey(message.act).slice(0, 8), 16);
  for (let number = first; ; number++) {
    const placed = { ...message, spareLane: number % lanes };
    if (entries.countInLane(laneOf(API_ROOM, placed)) === 0) return placed;
  }
}

function following(tx: Transaction, act: string): ApiTurn {
  tx.apiCallers.set(actKey(act), { arrivedAtMs: tx.nowMs });
  return { kind: "following", act, admittedAtMs: entryOf(tx, act)?.admittedAtMs ?? tx.nowMs };
}

function refusalOf({ tenant }: Transaction, { ask }: Message): ApiRefusal | null {
  const { chat, suspension } = tenant.config;
  if (!chat) return { kind: "no-assistant" };
  // Its caller would give up long before the pause ended, and the answer would then be bought for nobody.
  if (suspension === "paused") return { kind: "paused" };
  const takesLimit = [chat, chat.fallback ?? chat].every(({ runtime }) => "max_output_tokens" in runtime);
  return ask.kind === "question" && ask.maxOutputTokens && !takesLimit ? { kind: "no-output-limit" } : null;
}

function entryOf({ acts, entries }: Transaction, act: string) {
  const admitted = acts.get(actKey(act));
  return admitted && entries.get(admitted.entry);
}

// Under the tenant's key, or a name would let a guess at a question be checked.
const unserved = ({ vault }: Transaction, request: string) => `unserved ${vault.fingerprint([request])} `;
const served = ({ vault }: Transaction, request: string) => `served ${vault.fingerprint([request])}`;
