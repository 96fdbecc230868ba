// Where resolving an entry could pay twice, show twice, or let in what was kept out.
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { addCall, closeBill, openBill, releaseUnmetered, settleCall } from "../../shared/domain/billing/bill.ts";
import * as delivery from "../../shared/domain/entry/delivery.ts";
import { monthIn, wallClockMs } from "../../shared/domain/util/time.ts";
import {
  answersShown,
  askAndLose,
  entry,
  ON_A_MODEL,
  parkUndelivered,
  refusal,
  resolve,
  restoreInPlace,
  tenant,
} from "./parking.js";
import { DAY, MINUTE, simulate } from "./world.js";

const onAModel = (settings) => ({ tenants: { acme: { runtime: "openai", ...settings } } });
const rerun = (world, id) => resolve(world, id, "rerun", { accept_cost: true });
const resolveAll = async (world, action) =>
  (await world.call("resolveEntries", { tenant, body: { action, accept_cost: true, since: "2027-01-01" } })).items;
const kickBot = (world) => world.telegram.setChatState(world.rooms[0].id, "kicked");
const loseCall = (world) => world.runtimes.openai.simulator.faults.next("create", "cut-stream");

describe("a rerun", () => {
  it("is not offered for a question that was refused, or for a command, whose reply could not be shown", () =>
    simulate(onAModel({ limits: { question_bytes: 1000 } }), async (world) => {
      world.telegram.faults.decide = (method) => (method === "sendMessage" ? "store-then-500" : undefined);
      world.ask("question", { words: () => "long ".repeat(400) });
      world.ask("new");
      await world.skip(2 * DAY);
      await world.settle();
      expect(await resolveAll(world, "rerun")).toMatchObject([{ entry: null }, { entry: null }]);
      world.stopFaults();
      await resolveAll(world, "resend");
      await world.settle();
      expect((await world.entries()).map(({ outcome }) => outcome)).toEqual(["refused", "answered"]);
      expect(world.bills()).toEqual([]);
    }));

  it("asks again who would hear", () =>
    simulate(onAModel({ channels: ["slack"] }), async (world) => {
      await askAndLose(world);
      world.slack.setChannel(world.rooms[0].id, { shared: true });
      await rerun(world, 1);
      await world.settle();
      expect([(await entry(world, 2)).reason, world.bills().length]).toEqual(["room-shared", 1]);
    }));

  it("pays nothing in a room that has closed since", () =>
    simulate(ON_A_MODEL, async (world) => {
      await askAndLose(world);
      kickBot(world);
      await rerun(world, 1);
      await world.settle();
      expect([(await entry(world, 2)).reason, world.bills().length]).toEqual(["room-closed", 1]);
    }));

  it("waits for room in a full thread, and stays parked meanwhile", () =>
    simulate(onAModel({ limits: { open_per_lane: 1 } }), async (world) => {
      await askAndLose(world);
      world.ask("slow");
      await world.run(5000);
      await expect(rerun(world, 1)).rejects.toMatchObject(refusal("too many open"));
      await world.settle();
      expect(await rerun(world, 1)).toMatchObject({ entry: 3 });
    }));

  it("of many is safe to repeat, even once the reruns have failed too", () =>
    simulate(ON_A_MODEL, async (world) => {
      await askAndLose(world);
      for (let times = 0; times < 2; times++) {
        loseCall(world);
        await resolveAll(world, "rerun");
        await world.settle();
      }
      expect(world.bills()).toHaveLength(2);
      expect(await rerun(world, 2)).toMatchObject({ entry: 3 });
    }));

  it("carries its conversation on, even after its notice was resent", () =>
    simulate(ON_A_MODEL, async (world) => {
      const first = world.ask();
      await world.settle();
      loseCall(world);
      world.ask("slow");
      await world.until(() => world.bills().length === 2);
      kickBot(world);
      await world.settle();
      world.telegram.restore(world.rooms[0].id);
      await resolve(world, 2, "resend");
      await world.settle();
      await rerun(world, 2);
      await world.settle();
      expect(world.bills()[2].body).toContain(first.answer);
    }));

  it.each(["run-parked", "response-missing"])("answers after IronClaw's %s", (reason) =>
    simulate({}, async (world) => {
      if (reason === "run-parked") world.ironclaw.faults.next("create", "parked");
      const request = world.ask("slow");
      await world.run(40_000);
      if (reason === "response-missing") world.ironclaw.forgetThreads();
      await world.settle();
      expect(await entry(world, 1)).toMatchObject({ reason, actions: ["rerun", "abandon"] });
      await rerun(world, 1);
      await world.settle();
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 2]);
    }),
  );

  it("answers a scheduled question, and one from the playground", () =>
    simulate(ON_A_MODEL, async (world) => {
      const tick = world.schedule(world.rooms[0], MINUTE);
      await world.apply();
      await world.activate();
      loseCall(world);
      await world.run(5 * MINUTE);
      loseCall(world);
      const { text, answer } = world.expect("question", { room: world.rooms[0] });
      await world.call("askInPlayground", { tenant, body: { request_id: "one", thread: "t", text } });
      await world.settle();
      expect(await resolveAll(world, "rerun")).toMatchObject([{ entry: 3 }, { entry: 4 }]);
      await world.settle();
      expect((await world.call("getPlaygroundReply", { tenant, request_id: "one" })).reply.text).toBe(answer);
      expect([answersShown(world, tick), world.bills().length]).toEqual([1, 4]);
    }));
});

it("resends no answer into a room that has been shared since, until the room allows that", () =>
  simulate(onAModel({ channels: ["slack"] }), async (world) => {
    const [room] = world.rooms;
    const request = await parkUndelivered(world);
    request.reopen();
    world.slack.setChannel(room.id, { shared: true });
    await resolve(world, 1, "resend");
    await world.settle();
    expect(await entry(world, 1)).toMatchObject({ outcome: "needs-operator", reason: "room-shared" });
    expect(world.shown(request)).toEqual([]);

    world.deployment.tenants.acme.allow = { [room.name]: ["shared"] };
    await world.apply();
    await world.activate();
    await resolve(world, 1, "resend");
    await world.settle();
    expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
  }));

describe("an entry that wedged", () => {
  it("is passed over by a rerun of many if its text cannot be read, and can be abandoned", () =>
    simulate(ON_A_MODEL, async (world) => {
      for (let turn = 0; turn < 2; turn++) await askAndLose(world);
      world.storage().rows("UPDATE retries SET sealed = x'00' WHERE name LIKE '% 1'");
      world.platform.kill();
      expect(await resolveAll(world, "rerun")).toMatchObject([
        { refusal: expect.stringMatching("cannot be read") },
        { entry: 3 },
      ]);
      expect(await resolve(world, 1, "abandon")).toMatchObject({ id: 1, entry: null });
    }));

  it("keeps the answer that was paid for, to be resent", () =>
    simulate({}, async (world) => {
      const { recordSend } = delivery;
      const fault = vi.spyOn(delivery, "recordSend").mockImplementation((before, result, nowMs) => {
        if (result.kind === "done") throw new Error("a bug");
        return recordSend(before, result, nowMs);
      });
      onTestFinished(() => fault.mockRestore());
      const request = world.ask();
      await world.settle();
      fault.mockRestore();
      expect(await entry(world, 1)).toMatchObject({
        reason: "wedged",
        actions: ["resend", "mark-delivered", "abandon"],
      });
      await resolve(world, 1, "resend");
      await world.settle();
      expect((await entry(world, 1)).outcome).toBe("answered");
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
    }));
});

describe("after a restore", () => {
  it.each([
    ["open", "429"],
    ["parked", "store-then-500"],
  ])("a reply that was %s in the backup is posted only if a repeat is accepted", (_, fault) =>
    simulate({}, async (world) => {
      world.telegram.faults.decide = (method) => (method === "sendMessage" ? fault : undefined);
      const request = world.ask();
      await world.run(MINUTE);
      await restoreInPlace(world);
      world.stopFaults();
      await world.settle();
      await expect(resolve(world, 1, "resend")).rejects.toMatchObject(refusal("accept the repeat"));
      await resolve(world, 1, "resend", { accept_repeat: true });
      await world.settle();
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
    }),
  );

  it("a question that had not started is answered by a rerun", () =>
    simulate({}, async (world) => {
      await world.call("suspend", { tenant, body: { suspension: "paused" } });
      const request = world.ask();
      await world.run(MINUTE);
      expect((await world.call("listEntries", { tenant, reason: "paused" })).items).toHaveLength(1);
      await restoreInPlace(world);
      await rerun(world, 1);
      await world.settle();
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
    }));
});

describe("a reservation that is given back", () => {
  it("leaves the statement, and its act is still not paid for again once its entry has gone", () =>
    simulate(onAModel({ channels: ["http"] }), async (world) => {
      const request = await askAndLose(world);
      const stated = async () => (await world.call("listStatements", { month: "2027-03" })).items[0];
      expect(await stated()).toMatchObject({ unmetered_turns: 1 });
      await resolve(world, 1, "abandon", { release_budget: true });
      expect(await stated()).toMatchObject({ turns: 0, unmetered_turns: 0, unmetered_tokens: 0 });
      await world.converse();
      await world.skip(91 * DAY);
      expect(await world.entries()).toMatchObject([{ id: 2 }]);
      world.channels.http.send(request);
      await world.settle();
      expect(world.bills()).toHaveLength(2);
    }));

  it("frees the budget that turns which timed out had used up, and their acts are not paid for again", () =>
    simulate(
      onAModel({ channels: ["http"], budget: { turns: { day: 2 } }, limits: { turn_seconds: 30 } }),
      async (world) => {
        const release = async (since) => (await world.call("releaseReservations", { tenant, body: { since } })).items;
        await world.converse();
        const hung = world.ask("slow", { turnMs: 5 * MINUTE });
        await world.settle();
        await world.converse();
        expect(await world.entries()).toMatchObject([
          { billing: "metered" },
          { reason: "timed-out", billing: "unmetered", actions: ["rerun", "abandon"] },
          { reason: "over-budget" },
        ]);
        expect([await release("2027-03-11"), await release("2027-03-10"), await release("2027-03-10")]).toEqual([
          [],
          [2],
          [],
        ]);
        await world.converse();
        expect((await entry(world, 4)).outcome).toBe("answered");

        await world.skip(91 * DAY);
        expect(await world.entries()).toMatchObject([{ id: 4 }]);
        world.channels.http.send(hung);
        await world.settle();
        expect(world.bills()).toHaveLength(3);
      },
    ));

  it("does not take with it what a job is known to have spent", () => {
    const usage = { input: 70, cacheRead: 0, cacheWrite: 0, output: 30 };
    const call = { key: "key", tokens: 900, microUsd: 40, price: { input: 0.05, output: 0.05 } };
    const withCall = (counts) => addCall(openBill(null, counts, 1, true), call);
    const bill = closeBill(addCall(settleCall(withCall("jobs"), 0, usage), call));
    expect(bill).toMatchObject({ state: "unmetered", spend: { turns: 0, jobs: 1, tokens: 1000, microUsd: 45 } });
    expect(releaseUnmetered(bill)).toMatchObject({
      state: "metered",
      spend: { jobs: 1, tokens: 100, microUsd: 5 },
    });
    expect(releaseUnmetered(closeBill(withCall("turns"))).state).toBe("released");
  });
});

it.each([
  ["Europe/Berlin", "2027-03", "2027-02-28T23:00Z", "2027-03-31T22:00Z"],
  ["Pacific/Kiritimati", "2027-12", "2027-11-30T10:00Z", "2027-12-31T10:00Z"],
  ["Etc/GMT+12", "2027-01", "2027-01-01T12:00Z", "2027-02-01T12:00Z"],
  // There the first midnight came twice, and here not at all.
  ["America/Havana", "2026-11", "2026-11-01T04:00Z", "2026-12-01T05:00Z"],
  ["America/Asuncion", "2023-10", "2023-10-01T04:00Z", "2023-11-01T03:00Z"],
])("bounds a month in %s", (zone, month, from, until) => {
  const { fromMs, untilMs } = monthIn(month, zone);
  expect([fromMs, untilMs]).toEqual([from, until].map(Date.parse));
  expect(wallClockMs(fromMs - 1, zone)).toBeLessThan(Date.parse(month));
});

it("pages past a thousand entries and over gaps, missing and repeating none", () =>
  simulate({}, async (world) => {
    (await parkUndelivered(world)).reopen();
    await world.converse();
    world.storage().rows(`WITH RECURSIVE n(id) AS (SELECT 4 UNION ALL SELECT id + 2 FROM n WHERE id < 5000)
      INSERT INTO entries (id, lane, outcome, state) SELECT n.id, lane, outcome,
        iif(n.id % 2000 = 0, json_set(state, '$.kind', 'command'), state) FROM n, entries WHERE entries.id = 2`);
    const idsOf = async (filter, after = 0) => {
      const { items, next } = await world.call("listEntries", { tenant, after, ...filter });
      return [...items.map(({ id }) => id), ...(next === null ? [] : await idsOf(filter, next))];
    };
    expect(await idsOf({})).toEqual([1, ...Array.from({ length: 2500 }, (_, at) => 2 * at + 2)]);
    expect(await idsOf({ kind: "command", order: "newest" })).toEqual([4000, 2000]);
    await world.skip(91 * DAY);
    expect(await idsOf({ since: "2027-01-01", limit: 1 })).toEqual([1, 5000]);
  }));
