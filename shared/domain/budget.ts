import { DAY_MS } from "./limits.ts";
import { costMicroUsd, type Price, totalTokens, type Usage } from "./price.ts";

export const PERIODS = ["day", "week", "month"] as const;
export const METERS = ["turns", "turns_per_speaker", "tokens", "usd"] as const;
export type Period = (typeof PERIODS)[number];
export type Meter = (typeof METERS)[number];
export type Budget = Record<Meter, Partial<Record<Period, number>>>;

const WARNING_SHARE = 0.8;

export interface Cap {
  meter: Meter;
  period: Period;
}

export interface Spend {
  turns: number;
  tokens: number;
  microUsd: number;
}

/** One UTC day's totals, reservations included. `speakerTurns` is for the person now asking. */
export interface DaySpend extends Spend {
  day: number;
  speakerTurns: number;
}

/** What an entry has on the books. A reservation stands until the runtime says what was really used. */
export type Bill = { day: number; spend: Spend; priced: boolean } & (
  | { state: "reserved" | "unmetered" | "released" }
  | { state: "metered"; usage: Usage }
);

export type BudgetVerdict = { allowed: true; nearly: Cap[] } | { allowed: false; cap: Cap };

export function dayOf(timeMs: number): number {
  return Math.floor(timeMs / DAY_MS);
}

/** Weeks start on Monday. Day 0 was a Thursday. */
export function firstDayOf(period: Period, day: number): number {
  if (period === "day") return day;
  return period === "week" ? day - ((day + 3) % 7) : day - (new Date(day * DAY_MS).getUTCDate() - 1);
}

export function checkBudget(budget: Budget, days: DaySpend[], wanted: DaySpend): BudgetVerdict {
  const nearly: Cap[] = [];
  for (const meter of METERS) {
    for (const period of PERIODS) {
      const configured = budget[meter][period];
      if (configured === undefined || (meter === "turns_per_speaker" && wanted.speakerTurns === 0)) continue;
      const cap = meter === "usd" ? Math.round(configured * 1e6) : configured;
      const since = firstDayOf(period, wanted.day);
      const spent = days.reduce((sum, spend) => (spend.day >= since ? sum + reading(meter, spend) : sum), 0);
      if (spent + reading(meter, wanted) > cap) return { allowed: false, cap: { meter, period } };
      // This turn's tokens are only a worst case, so they raise no warning.
      const certain = meter === "turns" ? spent + wanted.turns : spent;
      if (meter !== "turns_per_speaker" && certain >= cap * WARNING_SHARE) nearly.push({ meter, period });
    }
  }
  return { allowed: true, nearly };
}

function reading(meter: Meter, spend: DaySpend): number {
  return { turns: spend.turns, turns_per_speaker: spend.speakerTurns, tokens: spend.tokens, usd: spend.microUsd }[
    meter
  ];
}

/** Missing usage is unknown and never zero, so the reservation stays. */
export function meterBill({ day, spend, priced }: Bill, usage: Usage | null, price: Price | null): Bill {
  if (!usage) return { day, spend, priced, state: "unmetered" };
  const used = { turns: 1, tokens: totalTokens(usage), microUsd: costMicroUsd(usage, price) };
  return { day, spend: used, priced, state: "metered", usage };
}

export function releaseBill({ day, priced }: Bill): Bill {
  return { day, spend: { turns: 0, tokens: 0, microUsd: 0 }, priced, state: "released" };
}
