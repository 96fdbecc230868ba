// The budget of the token that asked, which its browser tokens share.

import { type Allowance, type DaySpend, dayOf, firstDayOf } from "../../../shared/domain/billing/budget.ts";
import type { Price } from "../../../shared/domain/billing/price.ts";
import type { ChatEntry } from "../../../shared/domain/entry/entry.ts";
import { capsOf, shareOf, type TokenSpend, type TokenTerms } from "../../../shared/domain/tenancy/ask-tokens.ts";
import type { Transaction } from "../engine/transaction.ts";

/** `price` is that of the call which is about to be reserved. */
export function tokenAllowances(tx: Transaction, { terms }: ChatEntry, price: Price | null, day: number): Allowance[] {
  const share = shareOf(terms);
  if (!terms?.budget || !share) return [];
  const { usd, per } = terms.budget;
  // A call with no price would count as free, and no sum of money would ever stop it.
  if (usd !== undefined && !price) return [{ whose: "token", caps: { usd: { [per]: -1 } }, days: [] }];
  return [{ whose: "token", caps: capsOf(terms.budget), days: daysOf(tx, share, day) }];
}

/** In the budget's current period, with what is reserved. Null for a token with no budget, whose turns are not totalled. */
export function spentByToken(tx: Transaction, terms: TokenTerms): TokenSpend | null {
  const share = shareOf(terms);
  if (!terms.budget || !share) return null;
  const today = dayOf(tx.nowMs);
  const since = firstDayOf(terms.budget.per, today);
  const days = daysOf(tx, share, today).filter(({ day }) => day >= since);
  const sum = (total: "microUsd" | "turns") => days.reduce((all, day) => all + day[total], 0);
  return { usd: sum("microUsd") / 1e6, turns: sum("turns") };
}

function daysOf({ entries, ledger }: Transaction, share: string, today: number): DaySpend[] {
  const openBills = [...entries.tokenBills.get().values()].flatMap((each) => (each.share === share ? each.bill : []));
  return ledger.daysOfShare(today, share, openBills);
}
