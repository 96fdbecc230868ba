// Answers /id and /join in rooms that belong to no tenant.

import type { Env } from "../../durable-objects/env.ts";
import type { Channel } from "../../shared/channels/channel.ts";
import { showText } from "../../shared/channels/send.ts";
import type { Message } from "../../shared/domain/chat/message.ts";
import { BAD_INVITATION, roomIdNotice } from "../../shared/domain/chat/notices.ts";
import { actKey } from "../../shared/domain/entry/admission.ts";
import { SECOND_MS, STEP_MS } from "../../shared/domain/util/limits.ts";
import { withTimeout } from "../../shared/platform/timing.ts";
import { registry } from "../objects.ts";
import { push } from "../tenancy/activation.ts";
import { RouteCache } from "./route-cache.ts";

const REPLY_WINDOW_MS = 10 * SECOND_MS;
const REPLIES_A_WINDOW = 20;

/** Strangers share the bot's flood limit with the tenants, so they get only so many replies. */
const windows = new WeakMap<Env, { startedAtMs: number; said: Set<string> }>();

/** An unbound room can learn its id or use an invitation, and nothing else. True if it has just been bound. */
export async function greetStranger(
  env: Env,
  ctx: Pick<ExecutionContext, "waitUntil">,
  channel: Channel,
  room: string,
  message: Message,
): Promise<boolean> {
  const { ask } = message;
  if (message.addressed !== true || ask.kind !== "command" || (ask.name !== "id" && ask.name !== "join")) return false;
  if (ask.name === "join" && (await join(env, room, ask.argument))) return true;
  const text = ask.name === "id" ? roomIdNotice(room, message.speaker?.id ?? null, false) : BAD_INVITATION;
  if (mayReply(env, `${room} ${ask.name}`))
    ctx.waitUntil(withTimeout(STEP_MS, (signal) => tell(channel, message, text, signal)));
  return false;
}

async function join(env: Env, room: string, code: string): Promise<boolean> {
  const joined = await registry(env).join(room, code.trim().toLowerCase());
  if (joined) await push(env, [joined]);
  // Asked even when the code failed, because an overlapping webhook of the same message may have just used it.
  RouteCache.of(env).forgetRoute(room);
  return (await RouteCache.of(env).route(room, "doubted")).state !== "unbound";
}

function mayReply(env: Env, what: string): boolean {
  const held = windows.get(env);
  const window =
    held && Date.now() - held.startedAtMs < REPLY_WINDOW_MS
      ? held
      : { startedAtMs: Date.now(), said: new Set<string>() };
  windows.set(env, window);
  if (window.said.has(what) || window.said.size >= REPLIES_A_WINDOW) return false;
  window.said.add(what);
  return true;
}

/** One attempt: there is no journal for a room that has no tenant. */
function tell(channel: Channel, { address, act }: Message, text: string, signal: AbortSignal) {
  return showText(channel, address, text, { tag: actKey(act), slot: null, doubtSinceMs: null }, signal);
}
