// The one place where a model call is let past the budgets, for turns and jobs alike, and where it is settled.

import { addCall, type Bill, type Call, NO_SPEND, openBill, type Spend } from "../../../shared/domain/billing/bill.ts";
import {
  type Allowance,
  capSubject,
  capsNearlySpent,
  type DaySpend,
  dayOf,
  findShortfall,
  type Shortfall,
} from "../../../shared/domain/billing/budget.ts";
import { creditShortfall, heldBy } from "../../../shared/domain/billing/charge.ts";
import {
  type Estimate,
  likelyTokens,
  NO_USAGE,
  type Price,
  worstCostMicroUsd,
} from "../../../shared/domain/billing/price.ts";
import { type Part, textOf } from "../../../shared/domain/chat/content.ts";
import { budgetWarning } from "../../../shared/domain/chat/notices.ts";
import { worstTokens } from "../../../shared/domain/chat/sent-files.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { shareOf } from "../../../shared/domain/tenancy/ask-tokens.ts";
import { runtimeKind } from "../../../shared/runtimes/index.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { balanceOf, creditSubject, isBalanceLow } from "./balance.ts";
import { alert, billed, type Transaction } from "./transaction.ts";

interface WantedCall extends Pick<Call, "key" | "prompt"> {
  model: string;
  price: Price | null;
  inputTokens: number;
  audioSeconds?: number;
  /** The output limits that would do, highest first. */
  outputLimits: [number, ...number[]];
}

type Reservation = { kind: "granted"; bill: Bill; call: number; outputTokens: number } | Shortfall;

/**
 * Finds room for a call's worst case, under the tenant's budget, its balance and any `others`. Only an entry's first call counts as a
 * turn or a job. The caller commits the bill that is granted in this same transaction, so calls that race cannot pass a
 * cap together.
 */
export function reserve(
  tx: Transaction,
  entry: OpenEntry,
  wanted: WantedCall,
  others: (day: number, tenantDays: DaySpend[]) => Allowance[] = () => [],
): Reservation {
  const { inputTokens, audioSeconds, outputLimits, ...call } = wanted;
  const [outputTokens, lower, ...lowest] = outputLimits;
  const open = entry.bill?.state === "reserved" ? entry.bill : null;
  const bill = open ?? newBill(tx, entry, call.price !== null);
  const speaker = open ? null : entry.speaker;
  const days = tx.ledger.currentDays(bill.day, speaker);
  const allowances = [{ whose: "tenant", caps: tx.tenant.config.budget, days } as const, ...others(bill.day, days)];

  const cost = {
    tokens: inputTokens + outputTokens,
    microUsd: worstCostMicroUsd(inputTokens, outputTokens, call.price, audioSeconds),
  };
  const spend = { ...(open ? NO_SPEND : bill.spend), ...cost, day: bill.day, speakerCount: Number(speaker !== null) };
  const withCall = addCall(bill, { ...call, ...cost });
  const shortfall = checkCredit(tx, heldBy(withCall) - heldBy(bill), findShortfall(allowances, spend));
  noteRefusal(tx, shortfall, spend);
  if (!shortfall) return { kind: "granted", bill: withCall, call: bill.nextCall, outputTokens };
  // A lower limit can cut an answer short, so it is no way around a wait.
  return lower && shortfall.kind === "refused"
    ? reserve(tx, entry, { ...wanted, outputLimits: [lower, ...lowest] }, others)
    : shortfall;
}

/** A bill with no calls yet, on the tenant's present terms. */
export function newBill({ tenant, payloads, nowMs }: Transaction, entry: OpenEntry, isCostKnown: boolean): Bill {
  const counts = entry.workflow === "job" ? "jobs" : "turns";
  const bill = openBill(entry.bill, counts, dayOf(nowMs), isCostKnown);
  const { billing } = tenant.config;
  // A live check is the operator's own.
  if (!billing || "liveCheck" in entry) return bill;
  // What follows an approval is the rest of a question that has had its price.
  const isPaidFor = counts === "turns" && "fixedMicroUsd" in billing.turns && payloads.get(entry, "ask").writes?.length;
  const tariff = isPaidFor ? { fixedMicroUsd: 0 } : billing[counts];
  return { ...bill, charge: { tariff, isPrepaid: billing.isPrepaid, microUsd: 0 } };
}

/** Raises the alert for work that a shortfall has turned away, and gives the alert's cause and subject. */
export function alertShortfall(tx: Transaction, shortfall: Shortfall, { room, terms }: Entry) {
  if (shortfall.whose === "credit") return raised(tx, "no-credit", creditSubject(tx));
  const period = capSubject(shortfall.cap, dayOf(tx.nowMs));
  if (shortfall.whose === "token") return raised(tx, "over-budget", `${period} of ${shareOf(terms)}`);
  const subject = shortfall.whose === "repository" ? `${period} in ${room}` : period;
  return raised(tx, shortfall.whose === "soft-hold" ? "soft-hold" : "over-budget", subject);
}

function raised<Cause extends AlertCause>(tx: Transaction, cause: Cause, subject: string) {
  alert(tx, cause, subject);
  return { cause, subject };
}

/** For the tenant's status. A call that is let through writes nothing, unless it follows a refusal. */
function noteRefusal({ refusedSpend }: Transaction, shortfall: Shortfall | null, wanted: Spend): void {
  if (shortfall?.kind === "refused" && shortfall.whose === "tenant") refusedSpend.set(wanted);
  else if (!shortfall && refusedSpend.get()) refusedSpend.set(null);
}

/** The worse of the balance's shortfall and the caps'. */
function checkCredit(tx: Transaction, holdMicroUsd: number, ofCaps: Shortfall | null): Shortfall | null {
  if (holdMicroUsd === 0 || ofCaps?.kind === "refused") return ofCaps;
  const kind = creditShortfall(balanceOf(tx), holdMicroUsd);
  const refused = kind === "refused" ? holdMicroUsd : null;
  if (tx.refusedHold.get() !== refused) tx.refusedHold.set(refused);
  return kind ? { kind, whose: "credit" } : ofCaps;
}

/** For an answer that came with no usage. Reasoning that was not shown cannot be counted. */
export function estimateUsage({ runtime, body, thread, files }: CommittedRequest, answer: readonly Part[]): Estimate {
  const { traits, takes, worstCase } = runtimeKind(runtime);
  // A runtime that keeps the thread reads much that the request does not hold, and only its adapter can guess at that.
  const input = traits.keepsThread
    ? worstCase(runtime, body, thread).input
    : likelyTokens(body) + worstTokens(files?.sent ?? [], takes(runtime));
  return { ...NO_USAGE, input, output: likelyTokens(textOf(answer)), isEstimate: true };
}

/** The entry with its bill changed, if it has one. */
export function rebilled<Of extends Entry>(tx: Transaction, entry: Of, change: (bill: Bill) => Bill): Of {
  return entry.bill ? billed(tx, entry, change(entry.bill)) : entry;
}

/**
 * What to tell the room of each cap that is nearly spent, and of a low balance. The alert that it raises keeps it to once
 * in a period, or once after each credit.
 */
export function takeBudgetWarnings(tx: Transaction): string[] {
  const { config, words } = tx.tenant;
  const today = dayOf(tx.nowMs);
  const once = (cause: AlertCause, subject: string, warning: string) => {
    if (tx.alerts.has(cause, subject)) return [];
    alert(tx, cause, subject);
    return [warning];
  };
  const caps = capsNearlySpent(config.budget, tx.ledger.currentDays(today, null), today);
  return [
    ...caps.flatMap((cap) => once("budget-warning", capSubject(cap, today), budgetWarning(words, cap))),
    ...(isBalanceLow(tx) ? once("low-credit", creditSubject(tx), words("credit_low")) : []),
  ];
}
