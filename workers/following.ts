// Follows a turn for a caller that waits: its answer while the model writes it, and then its ending. Drafts come from the
// Call object, which is awake anyway, and the ending from the Tenant object, which sleeps meanwhile. Following changes
// nothing, so any number of Workers may, and one that starts late loses nothing. No wire format is known here.

import type { Env } from "../durable-objects/env.ts";
import type { Reply } from "../shared/domain/chat/notices.ts";
import { MINUTE_MS, SECOND_MS } from "../shared/domain/util/limits.ts";
import { orTimeout, sleep } from "../shared/platform/timing.ts";
import { type Collected, callTopic, type DraftSource, type Followed } from "../shared/protocol/topics.ts";
import { callObject, retryOnce, tenantObject } from "./objects.ts";
import { awaitReply, collectReply, hear } from "./waiting.ts";

/** Proxies close a connection that is silent for long, and a caller that has left is noticed only by a write. */
const QUIET_MS = 15 * SECOND_MS;
/** The journal tells of an ending at once. This is for a socket that has died unnoticed. */
const RECHECK_MS = MINUTE_MS;
const POLL_MS = 5 * SECOND_MS;
/** Each look is a billed request, so tokens that come faster than this are gathered. */
const GATHER_MS = 100;
/** An invocation may make 1,000 requests on the smallest plan. Slowing down at this rate, they last over 20 minutes. */
const LOOKS_TO_HALF_SPEED = 150;
const BETWEEN_CALLS_MS = 500;

export type Update =
  /** All of the text so far. `added` is what it has more than the draft before, or null if it does not continue one. */
  | { kind: "draft"; text: string; added: string | null }
  /** There has been no news for a while. */
  | { kind: "quiet" }
  /** Always the last. It may differ from the drafts, or be a notice. */
  | { kind: "ending"; reply: Reply };

/**
 * Gives updates as fast as they are taken, so a slow reader skips drafts. It stops without an ending if `signal` aborts
 * or the entry has closed with none to collect, and throws if the journal cannot be reached.
 */
export type Following = (signal: AbortSignal) => AsyncGenerator<Update, void>;

/** For an act whose caller comes back for its reply. */
export async function followTurn(env: Env, tenant: string, act: string): Promise<Following | "unknown" | "expired"> {
  const followed = await retryOnce(() => tenantObject(env, tenant).follow(act));
  const { found } = followed;
  return found === "unknown" || found === "expired" ? found : followFrom(env, tenant, act, followed);
}

/** From what the journal has just said of the act. With no `source` there are no drafts. */
export function followFrom(env: Env, tenant: string, act: string, { found, source }: Followed): Following {
  return async function* (signal) {
    if (typeof found === "object") yield { kind: "ending", reply: found };
    if (found !== "pending") return;
    const over = new AbortController();
    const stop = AbortSignal.any([signal, over.signal]);
    try {
      yield* merge(draftsOf(env, tenant, source, stop), endingOf(env, tenant, act, stop));
    } finally {
      over.abort();
    }
  };
}

/** The ending never waits for a draft, and no draft follows it. */
async function* merge(drafts: AsyncIterator<string, void>, ending: Promise<Collected>): AsyncGenerator<Update, void> {
  const ended = ending.then((found) => ({ found }));
  const nextDraft = async () => {
    const { value } = await drafts.next();
    return value ? { text: value } : ended;
  };
  let [shown, draft] = ["", nextDraft()];
  for (;;) {
    const news = await orTimeout(QUIET_MS, Promise.race([ended, draft]), null);
    if (!news) yield { kind: "quiet" };
    else if ("text" in news) {
      const { text } = news;
      yield { kind: "draft", text, added: shown && text.startsWith(shown) ? text.slice(shown.length) : null };
      [shown, draft] = [text, nextDraft()];
    } else {
      if (typeof news.found === "object") yield { kind: "ending", reply: news.found };
      return;
    }
  }
}

/** Still pending only if `signal` has aborted. */
async function endingOf(env: Env, tenant: string, act: string, signal: AbortSignal): Promise<Collected> {
  let found = await awaitReply(env, tenant, act, Date.now() + RECHECK_MS, signal);
  while (found === "pending" && !signal.aborted) found = await collectReply(env, tenant, act, RECHECK_MS, signal);
  return found;
}

/** The text of the entry's running call, each time that it changes. A Call object that fails only costs drafts. */
async function* draftsOf(env: Env, tenant: string, source: DraftSource | null, signal: AbortSignal) {
  for (let [length, looks] = [0, 0]; source && !signal.aborted; looks++) {
    const call = callObject(env, tenant, source.lane);
    const draft = await call.draft(source.entry, length, POLL_MS).catch(() => null);
    const { text = "", isOver = true } = draft === "unstarted" ? {} : (draft ?? {});
    if (text.length === length && !isOver) continue;
    if (text.length !== length && text !== "") yield text;
    length = text.length;
    const gatherMs = GATHER_MS * 2 ** (looks / LOOKS_TO_HALF_SPEED);
    // Most turns end with their call, and then need no socket.
    if (draft !== "unstarted") await sleep(isOver ? Math.max(gatherMs, BETWEEN_CALLS_MS) : gatherMs, signal);
    if (isOver && !signal.aborted)
      await hear(call, callTopic(source.entry), Date.now() + RECHECK_MS, undefined, signal).catch(() => null);
  }
}
