// Making, reading and chaining the results of calls to a forge.

import type { WebhookEvent } from "../domain/forge/event.ts";
import type { ForgeFailure, ForgeResult, ReceivedWebhook } from "./forge.ts";

type RefusalCause = Extract<ForgeFailure, { kind: "refused" }>["cause"];

export function ignored(reason: Extract<ReceivedWebhook, { kind: "ignored" }>["reason"]): ReceivedWebhook {
  return { kind: "ignored", reason };
}

/** For a webhook about a check. Most say that one passed, or are about somebody else's branch. */
export function checkHeard(event: WebhookEvent | false | null | undefined): ReceivedWebhook {
  return event ? { kind: "event", event } : ignored("not-an-act");
}

export function ok<Value>(value: Value): ForgeResult<Value> {
  return { kind: "ok", value };
}

export function mapResult<From, To>(result: ForgeResult<From>, change: (value: From) => To): ForgeResult<To> {
  return result.kind === "ok" ? ok(change(result.value)) : result;
}

export function refused(cause: RefusalCause): ForgeFailure {
  return { kind: "refused", cause };
}

export function firstOf<Value>(result: ForgeResult<Value[]>): ForgeResult<Value | null> {
  return mapResult(result, ([first]) => first ?? null);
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

export function nullIfRefused<Value>(result: ForgeResult<Value>): ForgeResult<Value | null> {
  return result.kind === "refused" ? ok(null) : result;
}

export function done(result: ForgeResult<unknown>): ForgeResult<null> {
  return mapResult(result, () => null);
}

/** Carries the first failure out of a run of calls. */
class Unanswered extends Error {
  readonly failure: ForgeFailure;

  constructor(failure: ForgeFailure) {
    super(failure.kind);
    this.failure = failure;
  }
}

/** Gives the value, or ends the run of calls that it is in. Every such run must be passed to `attempt`. */
export async function must<Value>(call: Promise<ForgeResult<Value>>): Promise<Value> {
  const result = await call;
  if (result.kind !== "ok") throw new Unanswered(result);
  return result.value;
}

/** Ends a run of calls with a refusal of our own. */
export function refuse(cause: RefusalCause): never {
  throw new Unanswered(refused(cause));
}

/** The result of a run of calls that uses `must`: its value, or its first failure. */
export async function attempt<Value>(run: Promise<Value>): Promise<ForgeResult<Value>> {
  try {
    return ok(await run);
  } catch (error) {
    if (error instanceof Unanswered) return error.failure;
    throw error;
  }
}
