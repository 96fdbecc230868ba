// The budget of the token that asked, which its browser tokens share.

import type { Allowance } from "../../../shared/domain/billing/budget.ts";
import type { Price } from "../../../shared/domain/billing/price.ts";
import type { ChatEntry } from "../../../shared/domain/entry/entry.ts";
import { capsOf, shareOf } from "../../../shared/domain/tenancy/ask-tokens.ts";
import type { Transaction } from "../engine/transaction.ts";

/** `price` is that of the call which is about to be reserved. */
export function tokenAllowances(tx: Transaction, { terms }: ChatEntry, price: Price | null, day: number): Allowance[] {
  const share = shareOf(terms);
  if (!terms?.budget || !share) return [];
  const { usd, per } = terms.budget;
  // A call with no price would count as free, and no sum of money would ever stop it.
  if (usd !== undefined && !price) return [{ whose: "token", caps: { usd: { [per]: -1 } }, days: [] }];
  const open = [...tx.entries.tokenBills.get().values()];
  const openBills = open.flatMap((each) => (each.share === share ? each.bill : []));
  return [{ whose: "token", caps: capsOf(terms.budget), days: tx.ledger.daysOfShare(day, share, openBills) }];
}
