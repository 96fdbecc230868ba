// Getting an answer from a runtime without paying twice: what one attempt proves, and what follows from it.

import type { Usage } from "../billing/price.ts";
import { digest } from "../util/digest.ts";
import { SECOND_MS } from "../util/limits.ts";
import { nextRetry } from "../util/retry.ts";
import type { Part } from "./content.ts";

const BUSY_ANSWERS_BEFORE_NEW_KEY = 3;

export type RunRejection =
  "runtime-credential" | "runtime-region" | "runtime-quota" | "runtime-rejected" | "over-rate-limit" | "context-full";
type RunFailure = "run-failed" | "empty-answer" | "output-limit" | "model-declined";
type RunMystery = "call-lost" | "run-parked" | "key-conflict" | "response-missing";
export type RunFault = RunRejection | RunFailure | RunMystery | "timed-out";

/** What a provider said of a failure. Never its message, which may quote a key or somebody's words. */
export interface ProviderError {
  /** Null if no reply came. */
  status: number | null;
  code: string | null;
}

/** What a call that is over says of its drafts. */
export interface DraftsEnd {
  /** None of them can still land. */
  draftsLanded?: boolean;
  /** What is left of a wait that the service asked for. */
  draftsHeldMs?: number;
}

/** What one attempt proved. It says nothing of earlier attempts. */
export type RunResult = {
  error?: ProviderError;
} & DraftsEnd /** A `broken` answer is `cutShort` because its stream ended abnormally, and not at the output limit. */ &
  (
    | {
        kind: "answered";
        id: string;
        parts: Part[];
        cutShort: boolean;
        broken?: true;
        usage: Usage | null;
        model?: string;
      }
    /** It ended whole, by asking for tools. `parts` is all that it wrote, in order. */
    | { kind: "called"; id: string; parts: Part[]; usage: Usage | null; model?: string }
    /** `hasDraft`: it has words to show, and no slot for them. */
    | { kind: "running"; id: string; retryAfterMs?: number; hasDraft?: true }
    /** It ran, and ended without an answer. */
    | { kind: "failed"; cause: RunFailure; usage: Usage | null }
    /** It may have run, and no further attempt can tell. With no `error`, our own restart is why. */
    | { kind: "stuck"; cause: RunMystery; usage: Usage | null }
    /** Provably not run, and worth another try. After a `server-error`, only two more. */
    | { kind: "deferred"; cause?: "server-error" | "unreachable"; retryAfterMs?: number }
    /** Provably not run, and these bytes never will be. `blamesTools`: the refusal speaks of tools or functions. */
    | { kind: "rejected"; cause: RunRejection; blamesTools?: true }
    | { kind: "thread-busy" }
    | { kind: "thread-gone" }
    /** `wasLetGo`: nothing went wrong, but its step could wait no longer. */
    | { kind: "unknown"; wasLetGo?: true }
  );

/** Committed, with the request's bytes, before a call's first attempt. */
export interface Run {
  /** The call's number on the entry's bill. */
  call: number;
  key: string;
  deadlineMs: number;
  /** Whether the request continues a thread that the runtime keeps. */
  chained: boolean;
  responseId: string | null;
  /** Some attempt may have run without our learning its id. */
  inDoubt: boolean;
  failures: number;
  busyAnswers: number;
}

export type RunChange =
  | { next: "continue"; run: Run; waitMs: number }
  /** Nothing ran, and nothing can under this key. Ask once more, on a fresh thread. */
  | { next: "restart"; run: Run }
  | { next: "answer"; run: Run; result: Extract<RunResult, { kind: "answered" }> }
  | { next: "use-tools"; run: Run; result: Extract<RunResult, { kind: "called" }> }
  | { next: "fail"; run: Run; fault: RunFault; usage: Usage | null }
  | { next: "not-run"; run: Run; result: Extract<RunResult, { kind: "deferred" | "rejected" }> }
  /** It may have run, and its answer cannot be had. */
  | { next: "doubt"; run: Run; fault: RunFault; usage: Usage | null }
  /** Out of time while it may still be going. */
  | { next: "cancel"; run: Run };

/** Hex, because IronClaw refuses keys that hold certain words. */
export function runKey(tenant: string, actKey: string, call: number): string {
  return digest(tenant, actKey, call);
}

export function startRun(call: number, key: string, deadlineMs: number, chained: boolean): Run {
  return { call, key, deadlineMs, chained, responseId: null, inDoubt: false, failures: 0, busyAnswers: 0 };
}

/** A busy thread may have fed the message to the run that it was busy with. */
export function mayHaveRun(run: Run): boolean {
  return run.inDoubt || run.responseId !== null || run.busyAnswers > 0;
}

/** The attempt's holder went silent. The deadline is not looked at: after an outage, the answer may be waiting. */
export function abandonAttempt(run: Run): Run {
  return run.responseId === null ? { ...run, inDoubt: true } : run;
}

/** `keptByUs` where the Call object stands between, whose record of a refusal speaks for every attempt. */
export function recordAttempt(run: Run, result: RunResult, keptByUs: boolean, nowMs: number): RunChange {
  switch (result.kind) {
    case "answered":
      return { next: "answer", run: { ...run, responseId: result.id }, result };
    case "called":
      return { next: "use-tools", run: { ...run, responseId: result.id }, result };
    case "failed":
      return { next: "fail", run, fault: result.cause, usage: result.usage };
    case "stuck":
      return { next: "doubt", run, fault: result.cause, usage: result.usage };
    case "rejected":
      return run.inDoubt && !keptByUs
        ? { next: "doubt", run, fault: result.cause, usage: null }
        : { next: "not-run", run: { ...run, responseId: null, inDoubt: false }, result };
    case "running":
      return carryOn({ ...run, responseId: result.id, failures: 0 }, result.retryAfterMs ?? 0, nowMs);
    case "deferred": {
      // Past the deadline, the Call object turns a call away even if it has forgotten making it.
      const inDoubt = run.inDoubt && (!keptByUs || nowMs > run.deadlineMs);
      return { next: "not-run", run: { ...run, responseId: null, inDoubt }, result };
    }
    case "unknown":
      return result.wasLetGo && run.failures === 0
        ? carryOn({ ...abandonAttempt(run), failures: 1 }, 0, nowMs)
        : retry(abandonAttempt(run), nowMs);
    case "thread-gone":
      return mayRestart(run)
        ? { next: "restart", run }
        : { next: "doubt", run, fault: "response-missing", usage: null };
    case "thread-busy":
      // A busy thread either fed the message to its run, which a replay then reveals, or shut this key out for good.
      return mayRestart(run) && run.busyAnswers + 1 >= BUSY_ANSWERS_BEFORE_NEW_KEY
        ? { next: "restart", run }
        : retry({ ...run, busyAnswers: run.busyAnswers + 1 }, nowMs);
  }
}

function mayRestart(run: Run): boolean {
  return run.chained && !run.inDoubt && run.responseId === null;
}

function retry(run: Run, nowMs: number): RunChange {
  const again = nextRetry(run, { maxWaitMs: 30 * SECOND_MS }, nowMs);
  return carryOn(again.state, again.waitMs, nowMs);
}

function carryOn(run: Run, waitMs: number, nowMs: number): RunChange {
  return nowMs + waitMs < run.deadlineMs ? { next: "continue", run, waitMs } : { next: "cancel", run };
}

/** Starts, counted by the second and in order. Some are promised for the future. */
export type Pace = [second: number, starts: number][];

/** Starts are only known to the second, so the window is a second longer than a minute. */
const WINDOW_SECONDS = 61;

/** Gives the next turn its own start time, so that turns which must wait do not all wake together. */
export function bookStart(pace: Readonly<Pace>, perMinute: number, nowMs: number): { pace: Pace; startAtMs: number } {
  const now = Math.floor(nowMs / SECOND_MS);
  const recent = pace.filter(([second]) => second > now - WINDOW_SECONDS);
  const last = recent.at(-1);
  let counted = 0;
  // Only the latest `perMinute` starts can hold a turn back, so a long backlog is not kept here.
  const oldest = recent.findLastIndex(([, starts]) => {
    counted += starts;
    return counted >= perMinute;
  });
  const kept = recent.slice(Math.max(0, oldest));
  const start = Math.max(now, last?.[0] ?? now, (recent[oldest]?.[0] ?? -WINDOW_SECONDS) + WINDOW_SECONDS);
  const booked: Pace = last?.[0] === start ? kept.with(-1, [start, last[1] + 1]) : [...kept, [start, 1]];
  return { pace: booked, startAtMs: Math.max(nowMs, start * SECOND_MS) };
}
