// Long polls wait here, where time is free, while their object sleeps. durable-objects/waiters.ts is the other end.

import type { Env } from "../durable-objects/env.ts";
import type { Reply } from "../shared/domain/chat/notices.ts";
import { actKey } from "../shared/domain/entry/admission.ts";
import { SECOND_MS } from "../shared/domain/util/limits.ts";
import { orTimeout, sleep } from "../shared/platform/timing.ts";
import type { Collected } from "../shared/protocol/topics.ts";
import { retryOnce, tenantObject } from "./objects.ts";

/** An object that takes no socket, as while it restarts, is looked at this often. */
const LOOK_AGAIN_MS = SECOND_MS / 4;

interface Listenable {
  fetch(request: Request): Promise<Response>;
}

/**
 * The object's next message on a topic. It is "cut" if the object restarted or took no socket, and the caller should then
 * look again. `onListening` runs once no message can be missed, and `signal` ends the wait as silence.
 */
export async function hear<News>(
  object: Listenable,
  topic: string,
  endMs: number,
  onListening?: () => Promise<unknown>,
  signal?: AbortSignal,
): Promise<News | "silence" | "cut"> {
  const request = new Request(`https://object/${topic}`, { headers: { upgrade: "websocket" } });
  const socket = await object.fetch(request).then(
    ({ webSocket }) => webSocket,
    (error) => (error?.overloaded ? Promise.reject(error) : null),
  );
  if (!socket) {
    await sleep(Math.min(LOOK_AGAIN_MS, endMs - Date.now()));
    return "cut";
  }
  const { promise: heard, resolve } = Promise.withResolvers<News | "silence" | "cut">();
  const giveUp = () => resolve("silence");
  socket.addEventListener("message", ({ data }) => resolve(JSON.parse(data as string)));
  socket.addEventListener("close", () => resolve("cut"));
  socket.addEventListener("error", () => resolve("cut"));
  signal?.addEventListener("abort", giveUp);
  socket.accept();
  try {
    await onListening?.();
    return signal?.aborted ? "silence" : await orTimeout(endMs - Date.now(), heard, "silence");
  } finally {
    signal?.removeEventListener("abort", giveUp);
    socket.close(1000);
  }
}

/** The reply to an act whose caller comes back for it, as soon as there is one. */
export async function collectReply(
  env: Env,
  tenant: string,
  act: string,
  waitMs: number,
  signal?: AbortSignal,
): Promise<Collected> {
  const endMs = Date.now() + waitMs;
  const found = await collect(env, tenant, act);
  return found === "pending" ? awaitReply(env, tenant, act, endMs, signal) : found;
}

/** The same for an act that was pending a moment ago. A reply that has come since then is not missed. */
export async function awaitReply(
  env: Env,
  tenant: string,
  act: string,
  endMs: number,
  signal?: AbortSignal,
): Promise<Collected> {
  let found: Collected = "pending";
  while (found === "pending" && Date.now() < endMs && !signal?.aborted) {
    const heard = await hear<Reply | "expired">(tenantObject(env, tenant), actKey(act), endMs, undefined, signal);
    if (heard !== "cut") return heard === "silence" ? "pending" : heard;
    found = await collect(env, tenant, act);
  }
  return found;
}

function collect(env: Env, tenant: string, act: string): Promise<Collected> {
  return retryOnce(() => tenantObject(env, tenant).collect(act));
}
