// What one entry has spent. A turn or a job is a number of model calls: each reserves its worst case before it is
// sent, and is settled when its usage arrives, however late that is.

import { costMicroUsd, type Price, totalTokens, type Usage } from "./price.ts";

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
} & (
    | { state: "metered"; usage: Usage }
    /** In flight; over with no usage, so its reservation stands; or that reservation given back by an operator. */
    | { state: "reserved" | "unmetered" | "released"; price: Price | null }
  );

export type CallOutcome = Usage | "not-run" | "unmetered";

export interface Bill {
  day: number;
  priced: boolean;
  /** It is `reserved` for as long as the entry may make more calls. */
  state: "reserved" | "metered" | "unmetered" | "released";
  /** The entry's count, and the sum of its calls. */
  spend: Spend;
  calls: Call[];
  /** No number is used twice, so a late settlement cannot be taken for another call's. */
  nextCall: number;
}

export const NO_SPEND: Spend = { turns: 0, jobs: 0, tokens: 0, microUsd: 0 };

export function openBill(before: Bill | null, counts: "turns" | "jobs", day: number, priced: boolean): Bill {
  const spend = { ...NO_SPEND, [counts]: 1 };
  return { day, priced, state: "reserved", spend, calls: [], nextCall: before?.nextCall ?? 0 };
}

export function addCall(bill: Bill, call: Cost & Pick<Call, "key" | "prompt"> & { price: Price | null }): Bill {
  const added: Call = { ...call, number: bill.nextCall, state: "reserved" };
  return withCalls({ ...bill, nextCall: bill.nextCall + 1 }, [...bill.calls, added]);
}

/** Safe to repeat. Missing usage is unknown and never zero, so only usage or proof replaces a reservation. */
export function settleCall(bill: Bill, number: number, outcome: CallOutcome): Bill {
  const calls = bill.calls.flatMap((call): Call | [] => {
    if (call.number !== number || call.state === "metered") return call;
    if (outcome === "not-run") return [];
    if (outcome === "unmetered") return call.state === "reserved" ? { ...call, state: outcome } : call;
    const { price, ...named } = call;
    const cost = { tokens: totalTokens(outcome), microUsd: costMicroUsd(outcome, price) };
    return { ...named, ...cost, state: "metered", usage: outcome };
  });
  return bill.state === "released" ? bill : withCalls(bill, calls);
}

/** The entry will make no more calls. One that is still in flight may never report. */
export function closeBill(bill: Bill): Bill {
  if (bill.state === "released") return bill;
  const calls = bill.calls.map((call): Call => (call.state === "reserved" ? { ...call, state: "unmetered" } : call));
  return withCalls({ ...bill, state: "metered" }, calls);
}

/** For an entry of which nothing ran. */
export function releaseBill(bill: Bill): Bill {
  return { ...bill, state: "released", spend: NO_SPEND, calls: [] };
}

/** Gives back what was only reserved. A job that made a call still counts, and so do the calls that reported their usage. */
export function releaseUnmetered(bill: Bill): Bill {
  const stillCounts = bill.spend.jobs > 0 ? bill.calls.length > 0 : bill.calls.some(({ state }) => state === "metered");
  if (!stillCounts) return releaseBill(bill);
  const freed = { state: "released", tokens: 0, microUsd: 0 } as const;
  return withCalls(
    bill,
    bill.calls.map((call) => (call.state === "metered" ? call : { ...call, ...freed })),
  );
}

export function callsInFlight(bill: Bill | null): Call[] {
  return bill?.calls.filter(({ state }) => state === "reserved") ?? [];
}

export function costOf(calls: Call[]): Cost {
  const sum = (field: keyof Cost) => calls.reduce((total, call) => total + call[field], 0);
  return { tokens: sum("tokens"), microUsd: sum("microUsd") };
}

export function usageOf({ calls }: Bill): Usage {
  const sum = (field: Exclude<keyof Usage, "reportedMicroUsd">) =>
    calls.reduce((total, call) => total + ("usage" in call ? call.usage[field] : 0), 0);
  return { input: sum("input"), cacheRead: sum("cacheRead"), cacheWrite: sum("cacheWrite"), output: sum("output") };
}

function withCalls(bill: Bill, calls: Call[]): Bill {
  const closed = calls.some(({ state }) => state === "unmetered") ? "unmetered" : "metered";
  const state = bill.state === "reserved" ? "reserved" : closed;
  return { ...bill, state, calls, spend: { ...bill.spend, ...costOf(calls) } };
}
