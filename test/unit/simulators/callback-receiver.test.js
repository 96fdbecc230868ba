import { Webhook } from "standardwebhooks";
import { expect, it } from "vitest";
import { CallbackReceiver } from "../../../simulators/callback-receiver.ts";
import { HangUp } from "../../../simulators/faults.ts";

function deliver(receiver, body = '{"n":1}') {
  const now = new Date();
  const headers = {
    "webhook-id": "msg_1",
    "webhook-timestamp": `${Math.floor(now.getTime() / 1000)}`,
    "webhook-signature": new Webhook(receiver.secret).sign("msg_1", now, '{"n":1}'),
  };
  return receiver.fetch(new Request("https://customer.test/done", { method: "POST", headers, body }));
}

it("keeps every stored repeat, under one id", async () => {
  const receiver = new CallbackReceiver();
  receiver.faults.next("callback", "500");
  receiver.faults.next("callback", "store-then-hang-up");
  expect((await deliver(receiver)).status).toBe(500);
  await expect(deliver(receiver)).rejects.toThrow(HangUp);
  expect((await deliver(receiver)).status).toBe(204);
  expect(receiver.deliveries).toHaveLength(2);
  expect([...receiver.byId.values()]).toMatchObject([{ id: "msg_1", body: { n: 1 } }]);
});

it("refuses a body that was not the one signed", async () => {
  const receiver = new CallbackReceiver();
  expect((await deliver(receiver, '{"n":2}')).status).toBe(401);
  expect(receiver.deliveries).toEqual([]);
});
