// Gives a cost to usage that was booked while its model had no price.
// The day's totals and the statements follow, as they do any change of a bill.

import type { PricedEntry } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { presentPrice } from "../../../shared/config/prices.ts";
import { type Call, callsAwaitingPrice, priceCalls } from "../../../shared/domain/billing/bill.ts";
import { isOpen } from "../../../shared/domain/entry/entry.ts";
import { billed, type Transaction } from "../engine/transaction.ts";

/** Lists each settled entry that had unpriced usage, whether or not there is a price for it now. */
export function priceSince(tx: Transaction, after: number, sinceMs: number, assumedModel?: string): Page<PricedEntry> {
  const modelOf = (call: Call) => call.model ?? assumedModel ?? null;
  const { items, next } = tx.history.admittedSince(sinceMs, after);
  const priced = items.flatMap((entry): PricedEntry | [] => {
    const { bill: before } = entry;
    if (isOpen(entry) || !before || callsAwaitingPrice(before).length === 0) return [];
    const bill = priceCalls(before, (call) => presentPrice(tx.tenant.config, modelOf(call)));
    if (bill !== before) tx.entries.amend(billed(tx, entry, bill));
    return {
      entry: entry.id,
      added_usd: (bill.spend.microUsd - before.spend.microUsd) / 1e6,
      unpriced_models: [...new Set(callsAwaitingPrice(bill).map(modelOf))],
    };
  });
  return { items: priced, next };
}
