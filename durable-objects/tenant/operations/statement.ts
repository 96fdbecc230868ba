// Breaks a statement down. The lines are added up from the entries, so no turn writes a row for them.

import type { Page } from "../../../shared/api/route.ts";
import type { Breakdown } from "../../../shared/api/words.ts";
import { dayOf } from "../../../shared/domain/billing/budget.ts";
import { addUpLines, type Line, lineOf, linesByModel } from "../../../shared/domain/billing/statement-lines.ts";
import { isSettled, type Span } from "../../../shared/domain/billing/totals.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import type { Transaction } from "../engine/transaction.ts";
import { aboutOf } from "../jobs/about.ts";
import { speakerOf } from "./views.ts";

const LOOKED_AT = 1000;

export function statementLines(tx: Transaction, { fromMs, untilMs }: Span, by: Breakdown, after: number): Page<Line> {
  // An entry can wait through a pause of any length before it is billed, so the search starts at the oldest.
  const range = { above: after, below: tx.history.firstAdmittedSince(untilMs), isNewestFirst: false };
  const search = {
    ...range,
    billedOn: { from: dayOf(fromMs), to: dayOf(untilMs) },
    limit: LOOKED_AT,
    lookedAt: LOOKED_AT,
  };
  const lines = tx.history.search(search).flatMap((entry) => {
    const { bill, billedAtMs = 0 } = entry;
    if (!bill || !isSettled(bill)) return [];
    const atMs = bill.day * DAY_MS + (billedAtMs % DAY_MS);
    if (atMs < fromMs || atMs >= untilMs) return [];
    if (by === "model") return linesByModel(bill);
    if (by === "repository") return lineOf(bill, aboutOf(tx, entry).repository);
    const speaker = speakerOf(tx, entry);
    return lineOf(bill, speaker?.id ?? null, speaker?.name);
  });
  return { items: addUpLines(lines), next: tx.history.lastLookedAt(search) };
}
