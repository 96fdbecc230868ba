// What a customer's token is shown of a tenant that has prices. Each `usd` holds the price, and all else that tells of the
// operator's costs is taken out. serving.ts applies this table, and a test fails for a reply with money that is not in it.
// With or without prices, an entry's advice is put as a customer can act on it.

import { mapPage, type Page, type ReplyOf } from "../../shared/api/route.ts";
import type { Routes } from "../../shared/api/routes.ts";
import type { EntryView, TenantStatus } from "../../shared/api/views.ts";
import type { Operator } from "../../shared/config/fields.ts";
import { addUp } from "../../shared/domain/billing/job-totals.ts";
import { addUpLines } from "../../shared/domain/billing/statement-lines.ts";
import { forCustomer } from "../../shared/domain/operations/customer-advice.ts";

const BLANKS = { unmetered_usd: 0, estimated_usd: 0, unpriced_tokens: 0, margin_usd: null };

function atPrice<Totals extends { usd: number; price_usd: number | null }>(totals: Totals): Totals {
  const blanks = Object.entries(BLANKS).filter(([field]) => field in totals);
  return { ...totals, ...Object.fromEntries(blanks), usd: totals.price_usd ?? 0 };
}

function entryAtPrice<Entry extends EntryView>(entry: Entry): Entry {
  return { ...entry, usd: entry.price_usd ?? (entry.billing === null ? null : 0) };
}

/** A cap on money is a cap on cost. */
function statusAtPrice(status: TenantStatus): TenantStatus {
  const { today, budget, billing } = status;
  return {
    ...status,
    today: { ...today, microUsd: today.priceMicroUsd, unpricedTokens: 0 },
    budget: budget.filter(({ meter }) => meter !== "usd"),
    billing: billing && { ...billing, markup_percent: null },
  };
}

const totalsAtPrice = <Totals extends Parameters<typeof atPrice>[0]>(page: Page<Totals>) => mapPage(page, atPrice);
const entriesAtPrice = <Entry extends EntryView>(page: Page<Entry>) => mapPage(page, entryAtPrice);
const onlyPrices = <Reply>(reply: Reply) => reply;

type Views<Also extends unknown[] = []> = {
  [Name in keyof Routes]?: (reply: ReplyOf<Routes[Name]>, ...also: Also) => ReplyOf<Routes[Name]>;
};

export const CUSTOMER_VIEWS: Views = {
  getTenant: statusAtPrice,
  listFleet: (page) => mapPage(page, ({ tenant, status }) => ({ tenant, status: status && statusAtPrice(status) })),
  getEntry: entryAtPrice,
  getJob: (job) => ({ ...job, entry: entryAtPrice(job.entry) }),
  listEntries: entriesAtPrice,
  listParked: entriesAtPrice,
  listUsage: totalsAtPrice,
  listStatements: totalsAtPrice,
  listDailyStatements: totalsAtPrice,
  // Sorted again, since the order was by cost.
  listJobTotals: ({ items, next }) => ({ items: addUp(items.map(atPrice)), next }),
  listStatementLines: ({ items, next }) => ({ items: addUpLines(items.map(atPrice)), next }),
  getBalance: onlyPrices,
  listCredits: onlyPrices,
};

function advised<Entry extends EntryView>(entry: Entry, operator: Partial<Operator>): Entry {
  return { ...entry, explanation: entry.explanation && forCustomer(entry.explanation, operator) };
}

const allAdvised = <Entry extends EntryView>(page: Page<Entry>, operator: Partial<Operator>) =>
  mapPage(page, (entry) => advised(entry, operator));

export const CUSTOMER_ADVICE: Views<[Partial<Operator>]> = {
  getEntry: advised,
  getJob: (job, operator) => ({ ...job, entry: advised(job.entry, operator) }),
  listEntries: allAdvised,
  listParked: allAdvised,
};
