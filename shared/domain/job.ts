import type { Bill, Spend } from "./budget.ts";
import type { Delivery } from "./delivery.ts";
import type { Actor } from "./forge-event.ts";
import { SECOND_MS } from "./limits.ts";
import { costMicroUsd, NO_USAGE, type Price, totalTokens, type Usage, worstCostMicroUsd } from "./price.ts";

const MAX_CLAIMS = 3;
/** A runner reports every 5 s. */
const SILENCE_MS = 20 * SECOND_MS;
/** Silence may be our own outage, so the runner gets this long again from when we notice. */
const GRACE_MS = 15 * SECOND_MS;
/** Below this a model cannot say anything useful, so the call is refused and not shortened further. */
const LEAST_OUTPUT_TOKENS = 1024;

/** Why an event started nothing. None of these is told to the actor. */
export type GateRefusal =
  | "own-identity"
  | "bot-actor"
  | "not-permitted"
  | "not-a-room"
  | "not-triggered"
  | "duplicate-act"
  | "too-many-events"
  | "nothing-to-cancel";
export type SurveyRefusal =
  | "unprotected-branch"
  | "unknown-flow"
  | "lands-by-itself"
  | "empty-repository"
  | "not-chainable"
  | "no-such-repository";
/** Why the broker did not forward a model call. */
export type CallRefusal = "over-cap" | "call-in-doubt";
export type JobFault =
  CallRefusal | "forge-refused" | "forge-down" | "no-runner" | "runner-lost" | "job-failed" | "publish-failed";
export type JobReason = GateRefusal | SurveyRefusal | JobFault | "soft-hold" | "outdated";

/** Why a delivery made no entry. */
export type IgnoredReason = "unknown-event" | "malformed" | "not-an-act" | "no-rule" | "suspended" | "not-a-room";

export type Hold = { kind: "paused"; untilMs: number } | { kind: "busy" | "suspended" };

interface Retrying {
  failures: number;
  sinceMs: number;
}

export type JobProgress =
  /** Who asked is not yet known to be allowed, so it holds no lane and has claimed no act. */
  | ({ phase: "gating" } & Retrying)
  | ({ phase: "surveying" } & Retrying)
  /** Waiting for a pause to end, or for a place. Nothing is reserved. */
  | { phase: "held"; why: Hold["kind"] }
  /** Its status comment is being posted. */
  | { phase: "announcing"; delivery: Delivery }
  | ({ phase: "offering" } & Retrying)
  /** `claim` is the one token that works. Leaving this phase kills it. */
  | { phase: "working"; claim: string; deadlineMs: number; seenAtMs: number; suspected: boolean }
  | ({ phase: "publishing"; output: "pull" | "review"; inDoubt: boolean } & Retrying);

export type Working = Extract<JobProgress, { phase: "working" }>;

export interface JobTally {
  /** The status comment. */
  slot: string | null;
  claims: number;
  /** Numbers every reservation, including those given back. */
  grants: number;
  /** Calls that ran or may have, each with a digest of its request. */
  calls: { call: number; request: string }[];
  reserved: { call: number; tokens: number; microUsd: number }[];
  usage: Usage;
  microUsd: number;
  /** Of the latest call. */
  refusal: CallRefusal | null;
  logBytes: number;
}

export const NEW_TALLY: JobTally = {
  slot: null,
  claims: 0,
  grants: 0,
  calls: [],
  reserved: [],
  usage: NO_USAGE,
  microUsd: 0,
  refusal: null,
  logBytes: 0,
};

export interface JobCaps {
  calls: number;
  outputTokens: number;
  microUsd: number | null;
  tokens: number | null;
}

/** A replay has a new delivery id and the same body. */
export function deliveryName(channel: string, bodyDigest: string): string {
  return `delivery:${channel}:${bodyDigest}`;
}

export function actorRefusal({ id, isBot }: Actor, ourId: string): GateRefusal | null {
  if (id === ourId) return "own-identity";
  return isBot ? "bot-actor" : null;
}

export function spendOf({ reserved, usage, microUsd }: JobTally): Spend {
  return {
    turns: 0,
    jobs: 1,
    tokens: reserved.reduce((sum, held) => sum + held.tokens, totalTokens(usage)),
    microUsd: reserved.reduce((sum, held) => sum + held.microUsd, microUsd),
  };
}

/** A call whose usage never came keeps its reservation. */
export function finalBill({ day, priced }: Bill, tally: JobTally): Bill {
  const bill = { day, priced, spend: spendOf(tally) };
  return tally.reserved.length > 0
    ? { ...bill, state: "unmetered" }
    : { ...bill, state: "metered", usage: tally.usage };
}

export function worstCall(inputTokens: number, outputTokens: number, price: Price | null): Spend {
  return {
    turns: 0,
    jobs: 0,
    tokens: inputTokens + outputTokens,
    microUsd: worstCostMicroUsd(inputTokens, outputTokens, price),
  };
}

/** An agent's conversation only grows, so the same request again is a retry of one whose answer was lost. */
export function repeatsACall({ calls }: JobTally, request: string): boolean {
  return calls.some((made) => made.request === request);
}

/** Reserves a call's worst case, with a lower output limit if that is what it takes. Null when even the least does not fit. */
export function reserveCall(
  tally: JobTally,
  caps: JobCaps,
  wanted: { request: string; inputTokens: number; outputTokens: number | null },
  price: Price | null,
  tenantCanAfford: (call: Spend) => boolean,
): { tally: JobTally; call: number; outputTokens: number } | null {
  if (tally.calls.length >= caps.calls) return null;
  const spent = spendOf(tally);
  const most = Math.min(caps.outputTokens, wanted.outputTokens ?? caps.outputTokens);
  for (
    let outputTokens = most;
    outputTokens >= Math.min(most, LEAST_OUTPUT_TOKENS) && outputTokens > 0;
    outputTokens = Math.floor(outputTokens / 2)
  ) {
    const worst = worstCall(wanted.inputTokens, outputTokens, price);
    const passes = (cap: number | null, total: number) => cap !== null && total > cap;
    if (
      passes(caps.microUsd, spent.microUsd + worst.microUsd) ||
      passes(caps.tokens, spent.tokens + worst.tokens) ||
      !tenantCanAfford(worst)
    )
      continue;
    const call = tally.grants;
    const reserved = [...tally.reserved, { call, tokens: worst.tokens, microUsd: worst.microUsd }];
    const calls = [...tally.calls, { call, request: wanted.request }];
    return { tally: { ...tally, grants: call + 1, calls, reserved, refusal: null }, call, outputTokens };
  }
  return null;
}

export function settleCall(tally: JobTally, call: number, outcome: Usage | "not-run", price: Price | null): JobTally {
  const reserved = tally.reserved.filter((held) => held.call !== call);
  if (reserved.length === tally.reserved.length) return tally;
  if (outcome === "not-run") return { ...tally, reserved, calls: tally.calls.filter((made) => made.call !== call) };
  const sum = (field: keyof Usage) => tally.usage[field] + outcome[field];
  const usage = {
    input: sum("input"),
    cacheRead: sum("cacheRead"),
    cacheWrite: sum("cacheWrite"),
    output: sum("output"),
  };
  return { ...tally, reserved, usage, microUsd: tally.microUsd + costMicroUsd(outcome, price) };
}

/** Only a job that cannot have cost a token is ever run again without a person asking. */
export function mayOfferAgain({ calls, claims }: JobTally): boolean {
  return calls.length === 0 && claims < MAX_CLAIMS;
}

export function watch(
  working: Working,
  nowMs: number,
): { verdict: "timed-out" | "runner-lost" } | { verdict: "wait"; working: Working; waitMs: number } {
  if (nowMs >= working.deadlineMs) return { verdict: "timed-out" };
  if (working.suspected) return { verdict: "runner-lost" };
  const quietUntilMs = working.seenAtMs + SILENCE_MS;
  const suspected = nowMs >= quietUntilMs;
  const untilMs = Math.min(working.deadlineMs, suspected ? nowMs + GRACE_MS : quietUntilMs);
  return { verdict: "wait", working: { ...working, suspected }, waitMs: untilMs - nowMs };
}
