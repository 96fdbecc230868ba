// Admits a request of the OpenAI-compatible API, or finds the turn that it repeats. One with an idempotency key is an act
// like any other. One without is a new question unless it is an SDK's retry, so the requests that may yet be retried are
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
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import { API_ROOM } from "../../../shared/domain/tenancy/routing.ts";
import { MAILBOX_KEPT_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { Transaction } from "../engine/transaction.ts";
import { admit } from "./admit.ts";
import { dropUploads } from "./attachments.ts";

/**
 * A Worker takes a moment to start listening for a reply, and another to say that its caller has it. An SDK that does not
 * mark its retries waits longer than this before one, so a Worker's death in either moment is not paid for.
 */
const UNHEARD_MS = SECOND_MS;
/** An SDK gives up on a slow turn just as the ten minutes run out, so they last until this long after its end. */
const LAST_RETRY_MS = MINUTE_MS;
const FEW_ENTRIES = 16;

/** Whether a Worker waits for the reply to the act with this key. */
type IsAwaited = (key: string) => boolean;

export function askOverApi(
  tx: Transaction,
  message: Message,
  sameness: Sameness,
  isAwaited: IsAwaited,
): ApiTurn | ApiRefusal {
  const turn = turnFor(tx, message, sameness, isAwaited);
  // A request that costs nothing could otherwise fill the store, and push out the files of every thread.
  dropUploads(tx, message.ask);
  return turn;
}

function turnFor(tx: Transaction, message: Message, sameness: Sameness, isAwaited: IsAwaited): ApiTurn | ApiRefusal {
  const repeated = sameness.by === "content" ? repeatedAct(tx, message.act, sameness, isAwaited) : null;
  if (repeated) return following(tx, repeated, message.act);

  const refusal = tx.acts.get(actKey(message.act)) ? null : refusalOf(tx, message);
  if (refusal) return refusal;
  const admission = admit(tx, API_ROOM, inEmptyLane(tx, message));
  if (admission.kind === "conflict" || admission.kind === "declined") return admission;
  if (sameness.by === "content" && admission.kind === "accepted") {
    tx.apiRequests.put(unserved(tx, sameness.request) + message.act, message.act, tx.nowMs + MAILBOX_KEPT_MS);
    if (sameness.isRetry) tx.apiRequests.put(early(tx, sameness.request), message.act, tx.nowMs + RETRY_WINDOW_MS);
  }
  return following(tx, message.act, message.act);
}

/** For a request with no key. It is safe to repeat. */
export function recordParting(tx: Transaction, request: string, act: string, parting: Parting): void {
  const { apiRequests, apiCallers } = tx;
  const entry = entryOf(tx, act);
  if (!entry) return;
  if (parting === "left") {
    apiCallers.set(actKey(act), "left");
    apiRequests.put(unserved(tx, request) + act, act, entry.admittedAtMs + MAILBOX_KEPT_MS);
  } else {
    apiCallers.delete(actKey(act));
    apiRequests.delete(unserved(tx, request) + act);
    apiRequests.put(served(tx, request), act, retriesEndAtMs(entry, tx.nowMs));
  }
}

function retriesEndAtMs({ admittedAtMs, progress }: Entry, nowMs: number): number {
  const endedAtMs = progress.phase === "settled" ? progress.settledAtMs : nowMs;
  return Math.max(admittedAtMs + RETRY_WINDOW_MS, endedAtMs + LAST_RETRY_MS);
}

/** Of several requests that are alike, a retry is taken for the latest that has nobody waiting. `own` is its own act. */
function repeatedAct(
  tx: Transaction,
  own: string,
  { request, isRetry, arrivedAtMs }: Extract<Sameness, { by: "content" }>,
  isAwaited: IsAwaited,
): string | null {
  const { apiRequests, nowMs } = tx;
  const prefix = unserved(tx, request);
  const acts = apiRequests.names(prefix).flatMap((name) => {
    const act = name.slice(prefix.length);
    const entry = entryOf(tx, act);
    return entry && nowMs < retriesEndAtMs(entry, nowMs) ? act : [];
  });
  const abandoned = acts.findLast((act) => !hasAnotherCaller(tx, act, own, isAwaited));
  if (abandoned) return abandoned;
  return isRetry
    ? (acts.at(-1) ?? apiRequests.find(served(tx, request), nowMs))
    : overtakenBy(tx, request, arrivedAtMs);
}

/** A first attempt that was held up on its way here can come after its own retry, which found nothing to repeat. */
function overtakenBy(tx: Transaction, request: string, arrivedAtMs: number): string | null {
  const act = tx.apiRequests.find(early(tx, request), tx.nowMs);
  const entry = act && entryOf(tx, act);
  return entry && arrivedAtMs < entry.admittedAtMs ? act : null;
}

/** A Worker that dies says nothing, so a caller counts as gone unless something shows that it is there. */
function hasAnotherCaller(tx: Transaction, act: string, own: string, isAwaited: IsAwaited): boolean {
  const caller = tx.apiCallers.get(actKey(act));
  // A Worker that did not hear our reply asks again at once.
  if (caller === "left" || caller?.act === own) return false;
  if ((caller && tx.nowMs < caller.arrivedAtMs + UNHEARD_MS) || isAwaited(actKey(act))) return true;
  const progress = entryOf(tx, act)?.progress;
  return progress?.phase === "settled" && tx.nowMs < progress.settledAtMs + UNHEARD_MS;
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

function following(tx: Transaction, act: string, own: string): ApiTurn {
  tx.apiCallers.set(actKey(act), { act: own, arrivedAtMs: tx.nowMs });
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
const early = ({ vault }: Transaction, request: string) => `early ${vault.fingerprint([request])}`;
const served = ({ vault }: Transaction, request: string) => `served ${vault.fingerprint([request])}`;
