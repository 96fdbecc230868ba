// What one entry has spent. A turn or a job is a number of model calls: each reserves its worst case before it is
// sent, and is settled when its usage arrives, however late that is.

import type { Charge } from "./charge.ts";
import { costMicroUsd, type Estimate, type Price, totalTokens, type Usage } from "./price.ts";

export interface Cost {
  tokens: number;
  microUsd: number;
}

export interface Spend extends Cost {
  turns: number;
  jobs: number;
}

/** A model call that ran, or may have. */
export type Call = Cost & {
  number: number;
  /** Names its request. */
  key: string;
  /** A digest of its prompt, by which a later call is known to extend it. */
  prompt?: string;
  /** As it was configured, by which the call can be priced later. An older call has neither this nor `priced`. */
  model?: string;
  priced?: boolean;
} & (
    | { state: "metered"; usage: Usage }
    /** It was answered with no usage. The price is kept for usage that comes later. */
    | { state: "estimated"; usage: Usage; price: Price | null }
    /** In flight; over with no usage, so its reservation stands; or that reservation given back by an operator. */
    | { state: "reserved" | "unmetered" | "released"; price: Price | null }
  );

export type CallOutcome = Usage | Estimate | "not-run" | "unmetered";

export interface Bill {
  day: number;
  /** Every call's cost is known. */
  priced: boolean;
  /** It is `reserved` for as long as the entry may make more calls. */
  state: "reserved" | "metered" | "estimated" | "unmetered" | "released";
  /** The entry's count, and the sum of its calls. */
  spend: Spend;
  calls: Call[];
  /** No number is used twice, so a late settlement cannot be taken for another call's. */
  nextCall: number;
  /** Only its calls with no usage are totalled as unmetered. Without this the whole bill was, and must be taken out so. */
  isTotalledByCall?: true;
  /** What the customer pays for it, if the tenant had `[billing]` when it was opened. */
  charge?: Charge;
}

export const NO_SPEND: Spend = { turns: 0, jobs: 0, tokens: 0, microUsd: 0 };

export function openBill(before: Bill | null, counts: "turns" | "jobs", day: number, priced: boolean): Bill {
  const spend = { ...NO_SPEND, [counts]: 1 };
  return { day, priced, state: "reserved", spend, calls: [], nextCall: before?.nextCall ?? 0 };
}

export function addCall(
  bill: Bill,
  call: Cost & Pick<Call, "key" | "prompt" | "model"> & { price: Price | null },
): Bill {
  const added: Call = { ...call, number: bill.nextCall, priced: call.price !== null, state: "reserved" };
  return withCalls({ ...bill, nextCall: bill.nextCall + 1 }, [...bill.calls, added]);
}

/** Safe to repeat. Missing usage is unknown and never zero, so only usage, an estimate or proof replaces a reservation. */
export function settleCall(bill: Bill, number: number, outcome: CallOutcome): Bill {
  const calls = bill.calls.flatMap((call): Call | [] => {
    if (call.number !== number || call.state === "metered") return call;
    if (outcome === "not-run") return call.state === "estimated" ? call : [];
    if (outcome === "unmetered") return call.state === "reserved" ? { ...call, state: outcome } : call;
    const { price, ...named } = call;
    const cost = { tokens: totalTokens(outcome), microUsd: costMicroUsd(outcome, price) };
    if ("isEstimate" in outcome) return { ...named, ...cost, state: "estimated", usage: outcome, price };
    const priced = outcome.reportedMicroUsd !== undefined || call.priced;
    return { ...named, ...cost, priced, state: "metered", usage: outcome };
  });
  return bill.state === "released" ? bill : withCalls(bill, calls);
}

/** The entry will make no more calls. One that is still in flight may never report. */
export function closeBill(bill: Bill): Bill {
  if (bill.state === "released") return bill;
  const calls = bill.calls.map((call): Call => (call.state === "reserved" ? { ...call, state: "unmetered" } : call));
  const isByCall = bill.state === "reserved" && (bill.spend.jobs > 0 || calls.some(hasUsage)) && !calls.every(hasUsage);
  return withCalls({ ...bill, state: "metered", ...(isByCall && { isTotalledByCall: true }) }, calls);
}

/** For an entry of which nothing ran. */
export function releaseBill(bill: Bill): Bill {
  return { ...bill, state: "released", spend: NO_SPEND, calls: [] };
}

/** Gives back what was only reserved. A job that made a call still counts, and so do the calls whose usage is known. */
export function releaseUnmetered(bill: Bill): Bill {
  const stillCounts = bill.spend.jobs > 0 ? bill.calls.length > 0 : bill.calls.some(hasUsage);
  if (!stillCounts) return releaseBill(bill);
  const freed = { state: "released", tokens: 0, microUsd: 0 } as const;
  return withCalls(
    bill,
    bill.calls.map((call) => (hasUsage(call) ? call : { ...call, ...freed })),
  );
}

/** The calls that a price would give a cost. One with no usage has nothing to multiply. */
export function callsAwaitingPrice(bill: Bill): Call[] {
  return bill.calls.filter((call) => awaitsPrice(bill, call));
}

/** Safe to repeat: a call that has a cost keeps it. */
export function priceCalls(bill: Bill, priceOf: (call: Call) => Price | null): Bill {
  const calls = bill.calls.map((call): Call => {
    const price = priceOf(call);
    if (!price || !awaitsPrice(bill, call)) return call;
    const priced = { ...call, priced: true, microUsd: costMicroUsd(call.usage, price) };
    return priced.state === "estimated" ? { ...priced, price } : priced;
  });
  return calls.every((call, index) => call === bill.calls[index]) ? bill : withCalls(bill, calls);
}

export function unpricedTokensOf({ priced, spend, calls }: Bill): number {
  return priced ? 0 : spend.tokens - costOf(calls.filter((call) => call.priced)).tokens;
}

/** What is known of a closed bill, and what stands at its worst case. An entry with any known call counts as known. */
export function splitBill(bill: Bill | null): { known: Spend; inDoubt: Spend } {
  if (bill?.state === "metered" || bill?.state === "estimated") return { known: bill.spend, inDoubt: NO_SPEND };
  if (bill?.state !== "unmetered") return { known: NO_SPEND, inDoubt: NO_SPEND };
  if (!bill.isTotalledByCall || !bill.calls.some(hasUsage)) return { known: NO_SPEND, inDoubt: bill.spend };
  return {
    known: { ...bill.spend, ...costOf(bill.calls.filter(hasUsage)) },
    inDoubt: { ...NO_SPEND, ...costOf(bill.calls.filter((call) => !hasUsage(call))) },
  };
}

export function callsInFlight(bill: Bill | null): Call[] {
  return bill?.calls.filter(({ state }) => state === "reserved") ?? [];
}

export function costOf(calls: Call[]): Cost {
  const sum = (field: keyof Cost) => calls.reduce((total, call) => total + call[field], 0);
  return { tokens: sum("tokens"), microUsd: sum("microUsd") };
}

export function usageOf(bill: Bill | null): Usage {
  const calls = bill?.calls ?? [];
  const sum = (field: Exclude<keyof Usage, "reportedMicroUsd" | "audioSeconds">) =>
    calls.reduce((total, call) => total + (hasUsage(call) ? call.usage[field] : 0), 0);
  return { input: sum("input"), cacheRead: sum("cacheRead"), cacheWrite: sum("cacheWrite"), output: sum("output") };
}

export function hasUsage(call: Call): call is Call & { usage: Usage } {
  return call.state === "metered" || call.state === "estimated";
}

function isPriced(bill: Bill, call: Call): boolean {
  return call.priced ?? bill.priced;
}

function awaitsPrice(bill: Bill, call: Call): call is Call & { usage: Usage } {
  return hasUsage(call) && !isPriced(bill, call);
}

/** A closed bill is only as certain as its least certain call. */
function withCalls(bill: Bill, calls: Call[]): Bill {
  const closed = (["unmetered", "estimated"] as const).find((each) => calls.some(({ state }) => state === each));
  const state = bill.state === "reserved" ? "reserved" : (closed ?? "metered");
  const priced = calls.length === 0 ? bill.priced : calls.every((call) => isPriced(bill, call));
  return { ...bill, state, priced, calls, spend: { ...bill.spend, ...costOf(calls) } };
}
