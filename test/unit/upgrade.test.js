// Entries as format 6 wrote them, in states that no stored fixture has.
import { expect, it } from "vitest";
import { upgradeEntry } from "../../durable-objects/tenant/store/upgrade.ts";
import { closeBill, releaseBill, settleCall } from "../../shared/domain/billing/bill.ts";

const price = { input: 3, output: 15 };
const usage = { input: 1000, cacheRead: 0, cacheWrite: 0, output: 100 };
const payloads = (payload) => ({ find: () => payload });

it("prices the usage that a parked answer reports once it is sent again", () => {
  const spend = { turns: 1, jobs: 0, tokens: 18_000, microUsd: 50_000 };
  const parked = {
    kind: "turn",
    lane: "lane",
    bill: { state: "unmetered", day: 1, priced: true, spend },
    progress: { phase: "settled", undelivered: "room-closed", run: { key: "key" }, delivery: { parts: [] } },
  };
  const { bill, progress } = upgradeEntry(parked, payloads({ request: { price } }));
  expect(settleCall(bill, progress.run.call, usage).spend).toEqual({ ...spend, tokens: 1100, microUsd: 4500 });
});

it("carries a working job's claim, comment and calls over, and settles the one in flight", () => {
  const tally = {
    slot: "77",
    claims: 1,
    grants: 3,
    calls: [0, 1, 2].map((call) => ({ call, request: `request-${call}` })),
    reserved: [{ call: 2, tokens: 9000, microUsd: 40_000 }],
    usage,
    microUsd: 4500,
    refusal: null,
    logBytes: 0,
  };
  const spend = { turns: 0, jobs: 1, tokens: 10_100, microUsd: 44_500 };
  const bill = { state: "reserved", day: 1, priced: true, spend };
  const working = { kind: "job", lane: "lane", tally, bill, progress: { phase: "working", claim: "claim" } };
  const job = upgradeEntry(working, payloads({ started: { profile: { price } } }));
  expect(job).toMatchObject({
    work: { claim: "claim" },
    delivery: { messages: [{ slot: "77", shown: 1, wanted: 1 }] },
  });
  expect(closeBill(job.bill)).toMatchObject({ state: "unmetered", spend });
  expect(closeBill(settleCall(job.bill, 2, usage))).toMatchObject({ state: "metered", spend: { microUsd: 9000 } });
  expect(closeBill(releaseBill(job.bill)).state).toBe("released");
});
