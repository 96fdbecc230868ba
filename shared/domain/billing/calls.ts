import type { Bill, Spend } from "./budget.ts";
import { costMicroUsd, NO_USAGE, type Price, totalTokens, type Usage, worstCostMicroUsd } from "./price.ts";

const MAX_CLAIMS = 3;
/** Below this a model cannot say anything useful, so the call is refused and not shortened further. */
const LEAST_OUTPUT_TOKENS = 1024;

/** Why the broker did not forward a model call. */
export type CallRefusal = "over-cap" | "call-in-doubt";

/** A call that is `unmetered` is over and may have been billed, so it keeps its reservation. */
export type CallOutcome = Usage | "not-run" | "unmetered";

export interface JobTally {
  /** The status comment. */
  slot: string | null;
  claims: number;
  /** Numbers every reservation, including those given back. */
  grants: number;
  /** Calls that ran or may have, each with a digest of its request. */
  calls: { call: number; request: string }[];
  reserved: { call: number; tokens: number; microUsd: number; isOver?: true }[];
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

export function settleCall(tally: JobTally, call: number, outcome: CallOutcome, price: Price | null): JobTally {
  if (outcome === "unmetered")
    return {
      ...tally,
      reserved: tally.reserved.map((held) => (held.call === call ? { ...held, isOver: true } : held)),
    };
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

export function hasCallInFlight({ reserved }: JobTally): boolean {
  return reserved.some(({ isOver }) => !isOver);
}

/** Only a job that cannot have cost a token is ever run again without a person asking. */
export function mayOfferAgain({ calls, claims }: JobTally): boolean {
  return calls.length === 0 && claims < MAX_CLAIMS;
}
