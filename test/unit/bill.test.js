import { expect, it } from "vitest";
import { addCall, closeBill, openBill, priceCalls, settleCall } from "../../shared/domain/billing/bill.ts";
import { changeOf } from "../../shared/domain/billing/totals.ts";

const PRICE = { input: 2, output: 10 };
const USAGE = { input: 100, cacheRead: 0, cacheWrite: 0, output: 10 };
const call = (price) => ({ key: "key", model: "m", price, tokens: 5000, microUsd: price ? 9000 : 0 });
const billOf = (...prices) => prices.map(call).reduce(addCall, openBill(null, "turns", 1, prices[0] !== null));

it.each([PRICE, null])("books the cost that a provider reports, and counts it as priced (price %j)", (price) => {
  const bill = closeBill(settleCall(billOf(price), 0, { ...USAGE, reportedMicroUsd: 77 }));
  expect(bill).toMatchObject({ priced: true, spend: { tokens: 110, microUsd: 77 } });
  expect(priceCalls(bill, () => PRICE)).toBe(bill);
});

it("takes a reported cost of nothing as a cost", () => {
  expect(settleCall(billOf(PRICE), 0, { ...USAGE, reportedMicroUsd: 0 }).spend.microUsd).toBe(0);
  expect(settleCall(billOf(PRICE), 0, USAGE).spend.microUsd).toBe(300);
});

it("counts as unpriced only the calls that are", () => {
  const bill = closeBill(settleCall(settleCall(billOf(PRICE, null), 0, USAGE), 1, { ...USAGE, output: 20 }));
  expect([bill.priced, changeOf(1, null, bill).unpricedTokens]).toEqual([false, 120]);
  expect(priceCalls(bill, () => PRICE)).toMatchObject({ priced: true, spend: { microUsd: 700 } });
});

it("lets only real usage replace an estimate", () => {
  const estimated = closeBill(settleCall(billOf(PRICE), 0, { ...USAGE, input: 50, isEstimate: true }));
  expect(estimated).toMatchObject({ state: "estimated", spend: { microUsd: 200 } });
  for (const outcome of ["unmetered", "not-run"]) expect(settleCall(estimated, 0, outcome)).toEqual(estimated);
  const metered = settleCall(estimated, 0, USAGE);
  expect(metered).toMatchObject({ state: "metered", spend: { microUsd: 300 } });
  expect(settleCall(metered, 0, { ...USAGE, input: 50, isEstimate: true })).toEqual(metered);
});

it("prices a call that was stored with no price of its own by its bill's", () => {
  const stored = (priced) => ({
    ...openBill(null, "turns", 1, priced),
    state: "metered",
    calls: [{ number: 0, key: "key", state: "metered", usage: USAGE, tokens: 110, microUsd: priced ? 5 : 0 }],
  });
  expect([true, false].map((priced) => priceCalls(stored(priced), () => PRICE).calls[0].microUsd)).toEqual([5, 300]);
});
