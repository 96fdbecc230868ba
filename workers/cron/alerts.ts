// Raises the gateway's own alerts, and sends the queued ones to the operators' room and webhook.

import type { AlertStore, Dispatch, Env } from "../../durable-objects/env.ts";
import { signedHeaders } from "../../shared/channels/http/signing.ts";
import { connectSender } from "../../shared/channels/index.ts";
import { showText } from "../../shared/channels/send.ts";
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

function show(env: Env, { channel, room, bulletin }: Dispatch & { destination: "room" }, signal: AbortSignal) {
  const { id: tag, slot, attempts, madeAtMs } = bulletin;
  const opening = { tag, slot, doubtSinceMs: attempts > 1 ? madeAtMs : null };
  const keep = (opened: string | null) => askAlertStore(env, "noteAttempt", "room", tag, { slot: opened });
  return showText(
    connectSender(channel),
    { room, thread: null, replyTo: null },
    alertText(bulletin),
    opening,
    signal,
    keep,
  );
}
