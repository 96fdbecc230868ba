// Caps on what a tenant may spend in a day, a week or a month.

import { DAY_MS } from "../util/limits.ts";
import { isoDate } from "../util/time.ts";
import type { Spend } from "./bill.ts";

export const PERIODS = ["day", "week", "month"] as const;
export const METERS = ["turns", "turns_per_speaker", "jobs", "jobs_per_issue", "tokens", "usd"] as const;
export type Period = (typeof PERIODS)[number];
export type Meter = (typeof METERS)[number];
export type Budget = Record<Meter, Partial<Record<Period, number>>>;

export type Caps = Partial<Budget>;

const WARNING_SHARE = 0.8;

export interface Cap {
  meter: Meter;
  period: Period;
}

/** One UTC day's totals, reservations included. `speakerCount` is for the person now asking, or the issue now asked about. */
export interface DaySpend extends Spend {
  day: number;
  speakerCount: number;
  /** The part of the totals that is the worst case of calls still in flight. */
  reservedTokens?: number;
  reservedMicroUsd?: number;
}

/** Caps that a call must fit under, with what has been spent against them. */
export interface Allowance {
  whose: "tenant" | "token" | "repository" | "soft-hold" | "job";
  caps: Caps;
  days: DaySpend[];
}

/** Most of a reservation comes back, so what only reservations keep out is told to wait. */
export type Shortfall = { kind: "wait" | "refused" } & ({ whose: Allowance["whose"]; cap: Cap } | { whose: "credit" });

export function dayOf(timeMs: number): number {
  return Math.floor(timeMs / DAY_MS);
}

/** Weeks start on Monday. Day 0 was a Thursday. */
export function firstDayOf(period: Period, day: number): number {
  if (period === "day") return day;
  return period === "week" ? day - ((day + 3) % 7) : day - (new Date(day * DAY_MS).getUTCDate() - 1);
}

/** Null if the worst case of a call fits under every cap. */
export function findShortfall(allowances: Allowance[], wanted: DaySpend): Shortfall | null {
  let waiting: Shortfall | null = null;
  for (const { whose, caps, days } of allowances) {
    const cap = exceededCap(caps, days, wanted);
    const lasting = cap && exceededCap(caps, withoutReservations(days), wanted);
    if (lasting) return { kind: "refused", whose, cap: lasting };
    waiting ??= cap && { kind: "wait", whose, cap };
  }
  return waiting;
}

export function exceededCap(budget: Caps, days: DaySpend[], wanted: DaySpend): Cap | null {
  const passed = standings(budget, days, wanted.day).find(({ cap, spent, limit }) => {
    const cost = reading(cap.meter, wanted);
    return isCounted(cap.meter, wanted) && spent + cost > limit;
  });
  return passed?.cap ?? null;
}

/** Names one cap in one period, so that it raises one alert. */
export function capSubject({ meter, period }: Cap, day: number): string {
  return `${meter}.${period} from ${isoDate(firstDayOf(period, day) * DAY_MS)}`;
}

/** The share of the job counts that triggers may use. The rest is kept for an operator. */
export function softHoldOf({ jobs }: Budget, percent: number): Caps {
  const lowered = Object.entries(jobs).map(([period, cap]) => [period, Math.floor((cap * percent) / 100)]);
  return { jobs: Object.fromEntries(lowered) };
}

/** Reservations are worst cases, so they raise no warning. */
export function capsNearlySpent(budget: Budget, days: DaySpend[], today: number): Cap[] {
  return standings(budget, withoutReservations(days), today).flatMap(({ cap, spent, limit }) =>
    !cap.meter.includes("_per_") && limit > 0 && spent >= limit * WARNING_SHARE ? [cap] : [],
  );
}

function withoutReservations(days: DaySpend[]): DaySpend[] {
  return days.map((day) => ({
    ...day,
    tokens: day.tokens - (day.reservedTokens ?? 0),
    microUsd: day.microUsd - (day.reservedMicroUsd ?? 0),
  }));
}

export function standings(budget: Caps, days: DaySpend[], today: number): { cap: Cap; spent: number; limit: number }[] {
  return METERS.flatMap((meter) =>
    PERIODS.flatMap((period) => {
      const configured = budget[meter]?.[period];
      if (configured === undefined) return [];
      const since = firstDayOf(period, today);
      // A job asks about the day on which it started, so there may be later days.
      const isWithin = (day: number) => day >= since && (day <= today || firstDayOf(period, day) === since);
      const spent = days.reduce((sum, spend) => (isWithin(spend.day) ? sum + reading(meter, spend) : sum), 0);
      return [{ cap: { meter, period }, spent, limit: meter === "usd" ? Math.round(configured * 1e6) : configured }];
    }),
  );
}

function reading(meter: Meter, { turns, jobs, speakerCount, tokens, microUsd }: DaySpend): number {
  return { turns, turns_per_speaker: speakerCount, jobs, jobs_per_issue: speakerCount, tokens, usd: microUsd }[meter];
}

/** Turns and jobs share the tokens and the money, and each has its own counts. */
function isCounted(meter: Meter, { turns, jobs, speakerCount }: DaySpend): boolean {
  return (
    { turns, turns_per_speaker: turns * speakerCount, jobs, jobs_per_issue: jobs * speakerCount, tokens: 1, usd: 1 }[
      meter
    ] > 0
  );
}
