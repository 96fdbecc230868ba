import { expect, it } from "vitest";
import { abandonSend, NO_MESSAGES, nextMessage, recordSend, revise } from "../../shared/domain/entry/delivery.ts";
import { LEASE_MS } from "../../shared/domain/util/limits.ts";

const DONE = { kind: "done" };
const after = (delivery, ...results) => results.reduce((now, result) => recordSend(now, result, 0).delivery, delivery);
const opened = after(revise(NO_MESSAGES, 1, null, 0), { kind: "opened", slot: "7" });

it("edits the message that stands, and posts only the further ones that a longer revision needs", () => {
  const ending = revise(after(opened, DONE), 2, null, 0);
  expect(ending.messages).toMatchObject([
    { slot: "7", shown: 1, wanted: 2, evidence: "pending" },
    { slot: null, shown: 0, wanted: 1 },
  ]);
  expect(nextMessage(after(ending, DONE)).index).toBe(1);
});

it("does not take a report on an earlier revision for the wanted one", () => {
  const { delivery } = recordSend(revise(opened, 1, null, 0), DONE, 0, 1);
  expect(nextMessage(delivery).message).toMatchObject({ shown: 1, wanted: 2, evidence: "pending" });
});

it.each([
  ["got no reply", after(opened, { kind: "unknown" }, DONE)],
  ["lost its step", after(abandonSend(opened, 0).delivery, DONE)],
])("sends the ending once more, after an earlier edit that %s can no longer land", (_how, draft) => {
  const first = recordSend(revise(draft, 1, null, 0), DONE, 1000);
  expect(nextMessage(first.delivery).message.evidence).toBe("delivered");
  expect(1000 + first.waitMs).toBeGreaterThanOrEqual(LEASE_MS);
  expect(nextMessage(recordSend(first.delivery, DONE, 1000 + first.waitMs).delivery)).toBeNull();
});

it("sends nothing more where the only edit in doubt had the same text", () => {
  expect(nextMessage(after(opened, { kind: "unknown" }, DONE))).toBeNull();
});
