// Raises the gateway's own alerts, and sends the queued ones to the operators' room and webhook.

import type { AlertStore, Dispatch, Env } from "../../durable-objects/env.ts";
import { signedHeaders } from "../../shared/channels/http/signing.ts";
import { connectSender } from "../../shared/channels/index.ts";
import { answer } from "../../shared/domain/chat/notices.ts";
import { alertJson, alertText, type GatewayCause } from "../../shared/domain/operations/alerts.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { exchange } from "../../shared/platform/http.ts";
import { log, logError } from "../../shared/platform/log.ts";
import { withTimeout } from "../../shared/platform/timing.ts";
import { registry } from "../objects.ts";

const SEND_MS = 20 * SECOND_MS;

export function askAlertStore<Name extends keyof AlertStore>(
  env: Env,
  name: Name,
  ...args: Parameters<AlertStore[Name]>
) {
  return registry(env).alertStore(name, args) as Promise<ReturnType<AlertStore[Name]>>;
}

/** For trouble that is no one tenant's. */
export function raiseAlert(env: Env, cause: GatewayCause, about: `${"channels" | "venues"}.${string}`, subject = "") {
  log("alarm", { about, cause, subject });
  return askAlertStore(env, "raise", cause, about, subject);
}

/** One attempt for each destination that is owed a batch. The Registry owns the retries. */
export async function sendAlerts(env: Env): Promise<void> {
  const attempt = async (dispatch: Dispatch) => {
    const { destination, bulletin } = dispatch;
    const result = await withTimeout(SEND_MS, (signal) =>
      dispatch.destination === "room" ? show(env, dispatch, signal) : post(dispatch, signal),
    );
    log("bulletin", { destination, id: bulletin.id, alarms: bulletin.alarms.length, result });
    if (result === "done") await askAlertStore(env, "noteAttempt", destination, bulletin.id, "sent");
  };
  const due = await askAlertStore(env, "takeBatches");
  await Promise.all(due.map((dispatch) => attempt(dispatch).catch((error) => logError("bulletin-failed", error))));
}

async function post({ url, secret, bulletin }: Dispatch & { destination: "webhook" }, signal: AbortSignal) {
  const body = alertJson(bulletin);
  const reply = await exchange(url, { headers: signedHeaders(secret, bulletin.id, body), body, signal });
  if (!reply) return "unknown";
  return reply.status < 300 ? "done" : `http-${reply.status}`;
}

/** As with a reply, the text only ever goes out as an edit, which is safe to repeat. */
async function show(env: Env, { channel, room, bulletin }: Dispatch & { destination: "room" }, signal: AbortSignal) {
  const sender = connectSender(channel);
  const address = { room, thread: null, replyTo: null };
  const keep = (slot: string | null) => askAlertStore(env, "noteAttempt", "room", bulletin.id, { slot });
  let { slot } = bulletin;
  if (slot === null) {
    const doubtSinceMs = bulletin.attempts > 1 ? bulletin.madeAtMs : null;
    const opened =
      sender.delivery === "edit" ? await sender.open(address, { tag: bulletin.id, doubtSinceMs }, signal) : null;
    if (opened?.kind !== "opened") return opened?.kind ?? "refused";
    slot = opened.slot;
    await keep(slot);
  }
  const [content] = sender.render(answer(alertText(bulletin)), address);
  let filled = await sender.fill(address, { slot, content, plain: false }, signal);
  if (filled.kind === "unformattable") filled = await sender.fill(address, { slot, content, plain: true }, signal);
  if (filled.kind === "slot-gone") await keep(null);
  return filled.kind;
}
