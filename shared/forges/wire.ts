// What the forge adapters share: checking a signature, and reading what a reply proves.

import { createHmac } from "node:crypto";
import type * as z from "zod";
import { MINUTE_MS, SECOND_MS } from "../domain/util/limits.ts";
import { isSameSecret } from "../platform/crypto.ts";
import { type HttpReply, retryAfterMs } from "../platform/http.ts";
import type { ForgeResult, ReceivedWebhook } from "./forge.ts";

/** Forges send weaker proofs beside this one. Accepting any of several would let the sender pick. */
export function hasHubSignature(secret: string, headers: Headers, body: Uint8Array): boolean {
  const expected = createHmac("sha256", secret).update(body).digest("hex");
  return secret !== "" && isSameSecret(headers.get("x-hub-signature-256") ?? "", `sha256=${expected}`);
}

export function ignored(reason: Extract<ReceivedWebhook, { kind: "ignored" }>["reason"]): ReceivedWebhook {
  return { kind: "ignored", reason };
}

export function ok<Value>(value: Value): ForgeResult<Value> {
  return { kind: "ok", value };
}

export function mapResult<From, To>(result: ForgeResult<From>, change: (value: From) => To): ForgeResult<To> {
  return result.kind === "ok" ? ok(change(result.value)) : result;
}

/** A read that went unanswered leaves no doubt about the write that was to follow it. */
export async function beforeWriting<Value>(read: Promise<ForgeResult<Value>>): Promise<ForgeResult<Value>> {
  const result = await read;
  return result.kind === "unknown" ? { kind: "deferred" } : result;
}

export function isNotFound(result: ForgeResult<unknown>): boolean {
  return result.kind === "refused" && result.cause === "not-found";
}

export function nullIfNotFound<Value>(result: ForgeResult<Value>): ForgeResult<Value | null> {
  return isNotFound(result) ? ok(null) : result;
}

export function done(result: ForgeResult<unknown>): ForgeResult<null> {
  return mapResult(result, () => null);
}

/** What an answer proves. A success that cannot be read proves nothing, and nor does a server's or a proxy's error. */
export function resultOf<Value>(answer: HttpReply | null, expected: z.ZodType<Value>): ForgeResult<Value> {
  if (!answer) return { kind: "unknown" };
  const { status, headers, json } = answer;
  if (status < 300) {
    const parsed = expected.safeParse(json);
    return parsed.success ? ok(parsed.data) : { kind: "unknown" };
  }
  if (isThrottled(answer)) return { kind: "deferred", retryAfterMs: retryAfterMs(headers) ?? untilResetMs(headers) };
  if (isToldToSlowDown(answer)) return { kind: "deferred", retryAfterMs: MINUTE_MS };
  if (status === 401 || status === 403) return { kind: "refused", cause: "credential" };
  if (status === 404 || status === 410) return { kind: "refused", cause: "not-found" };
  if (status === 408 || status >= 500) return { kind: "unknown" };
  // This takes in redirects, which are never followed. They must not read as "there is no such thing".
  return { kind: "refused", cause: "rejected" };
}

function isThrottled({ status, headers }: HttpReply): boolean {
  return status === 429 || (status === 403 && (headers.has("retry-after") || isSpent(headers)));
}

/** GitHub's limits on bursts may show only in the words, under a status that otherwise means no. */
function isToldToSlowDown({ status, text }: HttpReply): boolean {
  return (
    (status === 403 && /secondary rate limit/i.test(text)) || (status === 422 && /was submitted too quickly/.test(text))
  );
}

function isSpent(headers: Headers): boolean {
  return headers.get("x-ratelimit-remaining") === "0";
}

function untilResetMs(headers: Headers): number | undefined {
  const waitMs = Number(headers.get("x-ratelimit-reset")) * SECOND_MS - Date.now();
  return isSpent(headers) && waitMs > 0 ? waitMs : undefined;
}
