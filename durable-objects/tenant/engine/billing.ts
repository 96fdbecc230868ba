import { capSubject, capsNearlySpent, dayOf } from "../../../shared/domain/billing/budget.ts";
import { budgetWarning } from "../../../shared/domain/chat/notices.ts";
import type { Journal } from "./journal.ts";

/** What to tell the room of each cap that is nearly spent. The alarm that it raises keeps it to once in a period. */
export function takeBudgetWarnings(journal: Journal): string[] {
  const today = dayOf(journal.nowMs);
  return capsNearlySpent(journal.setup.config.budget, journal.ledger.currentDays(today, null), today).flatMap((cap) => {
    const subject = capSubject(cap, today);
    if (journal.alarms.has("budget-warning", subject)) return [];
    journal.alarm("budget-warning", subject);
    return [budgetWarning(cap)];
  });
}
