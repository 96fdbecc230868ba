import { expect, it } from "vitest";
import { endingOf } from "../../runner/image/src/agents/activity.ts";
import { addCall, closeBill, openBill, releaseUnmetered, settleCall } from "../../shared/domain/billing/bill.ts";
import { NO_USAGE } from "../../shared/domain/billing/price.ts";
import { changeOf } from "../../shared/domain/billing/totals.ts";
import { costWords, stopWords } from "../../shared/domain/jobs/calls.ts";

const reserving = (bill, key) => addCall(bill, { key, tokens: 1000, microUsd: 220_000, price: null });
const twoCalls = ["known", "lost"].reduce(reserving, openBill(null, "jobs", 1, true));
const closed = closeBill(settleCall(twoCalls, 0, { ...NO_USAGE, input: 100, reportedMicroUsd: 610_000 }));

it.each([
  ['409 {"type":"error","error":{"type":"x","message":"It is \\"not\\" sent again."}}', 'It is "not" sent again.'],
  ["Connection error.", "Connection error."],
])("ends with the sentence in the error %s", (problem, summary) => {
  expect(endingOf({ kind: "failed", problem }, "", new AbortController().signal).summary).toBe(summary);
});

it("takes out of the unmetered totals what was put in, for a bill that the last release closed too", () => {
  const { isTotalledByCall: _, ...older } = closed;
  const released = (bill) => changeOf(1, bill, releaseUnmetered(bill)).unmeteredMicroUsd;
  expect([released(closed), released(older)]).toEqual([-220_000, -830_000]);
});

it.each([
  ["job", /limit of \$2\. It had used \$0\.61, .* taken \$1\.45 if the provider's cache had missed/],
  ["tenant", /^The team's daily spending budget does not cover [^$]*$/],
  ["repository", /^This repository's daily spending budget does not cover [^$]*$/],
])("says that it was the %s's cap which stopped a job", (whose, words) => {
  /** @type {any} */
  const budget = {
    kind: "refused",
    whose,
    cap: { meter: "usd", period: "day" },
    next: { tokens: 1, microUsd: 1.45e6 },
  };
  const caps = { calls: 30, outputTokens: 1024, microUsd: 2e6, tokens: null };
  expect(stopWords({ kind: "over-cap", budget }, caps, closed.calls.slice(0, 1)).why).toMatch(words);
});

it.each([
  [true, "$0.6100. No usage was reported for 1 of the calls, which adds at most $0.2200 (1,000 tokens)."],
  [false, "price unknown. No usage was reported for 1 of the calls, which adds at most 1,000 tokens."],
])("gives a call with no usage a sentence of its own (priced: %s)", (priced, words) => {
  expect(costWords(closed.calls, priced)).toBe(`2 model calls · 100 tokens · ${words}`);
});
