import type { Bill } from "./budget.ts";

const STORED = [
  "turns",
  "jobs",
  "tokens",
  "microUsd",
  "unmeteredTurns",
  "unmeteredTokens",
  "unmeteredMicroUsd",
  "unpricedTokens",
] as const;
const TOTALS = [...STORED, "reservedTokens", "reservedMicroUsd"] as const;
type Total = (typeof TOTALS)[number];

/** The sum of one day's bills. The reserved, unmetered and unpriced totals are parts of the plain ones. */
export type DayTotals = Record<Total | "day", number>;

function each<Name extends Total, Value>(names: readonly Name[], value: (total: Name) => Value): Record<Name, Value> {
  return Object.fromEntries(names.map((total) => [total, value(total)])) as Record<Name, Value>;
}

export function eachStored<Value>(value: (total: (typeof STORED)[number]) => Value) {
  return each(STORED, value);
}

export function changeOf(day: number, before: Bill | null, after: Bill | null): DayTotals {
  const [was, is] = [totalsOf(before), totalsOf(after)];
  return { day, ...each(TOTALS, (total) => is[total] - was[total]) };
}

/** The days stay in order. */
export function addToDays(days: DayTotals[], change: DayTotals): DayTotals[] {
  const held = days.find(({ day }) => day === change.day);
  if (!held) return [...days, change].sort((one, other) => one.day - other.day);
  return days.with(days.indexOf(held), { day: held.day, ...each(TOTALS, (total) => held[total] + change[total]) });
}

function totalsOf(bill: Bill | null): Record<Total, number> {
  const { turns, jobs, tokens, microUsd } = bill?.spend ?? { turns: 0, jobs: 0, tokens: 0, microUsd: 0 };
  const reserved = bill?.state === "reserved" ? 1 : 0;
  const unmetered = bill?.state === "unmetered" ? 1 : 0;
  return {
    turns,
    jobs,
    tokens,
    microUsd,
    reservedTokens: reserved * tokens,
    reservedMicroUsd: reserved * microUsd,
    unmeteredTurns: unmetered,
    unmeteredTokens: unmetered * tokens,
    unmeteredMicroUsd: unmetered * microUsd,
    unpricedTokens: bill?.priced ? 0 : tokens,
  };
}
