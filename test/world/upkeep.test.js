import { expect, it, onTestFinished, vi } from "vitest";
import * as run from "../../shared/domain/chat/run.ts";
import { parkUndelivered } from "./parking.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const PAST_RETENTION = 91 * DAY;
const idsOf = async (world) => (await world.entries()).map(({ id }) => id);

it("rescues every tenant from a lost wake-up and a dropped alarm within a quarter of an hour", () => {
  const tenants = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`team-${index}`, {}]));
  return simulate({ tenants, queueEveryStep: true }, async (world) => {
    Object.assign(world.faults, { queueDelays: () => [], dropsAlarm: () => true, dropsCron: () => true });
    for (const room of world.rooms) world.ask("question", { room });
    await world.run(MINUTE);
    world.stopFaults();
    world.faults.dropsCron = () => true;
    await world.run(HOUR);
    expect(world.bills()).toEqual([]);

    world.stopFaults();
    await world.run(15 * MINUTE + 2 * SECOND);
    expect(world.telegram.botMessages()).toHaveLength(20);
    expect(await world.verdict()).toEqual([]);
  });
});

it("writes nothing and wakes nobody while a tenant with no member to attest is idle", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    await world.converse();
    const effort = () => [world.storage().rowsWritten, world.platform.queue.sent.length];
    const before = effort();
    await world.run(HOUR);
    world.platform.kill();
    await world.run(HOUR);
    expect(effort()).toEqual(before);
    expect(world.platform.trace).toContainEqual(expect.stringContaining("Tenant acme leaves watch"));
  }));

it("calls a tenant stalled when its work stops moving, and not when it is new, slow or idle [E-13]", () =>
  simulate({}, async (world) => {
    const health = async () => (await world.status()).health;
    expect(await health()).toBe("idle");
    world.ask("slow", { turnMs: 9 * MINUTE });
    for (const ms of [10, 8 * MINUTE]) {
      await world.run(ms);
      world.platform.kill();
      expect(await health()).toBe("working");
    }
    await world.settle();
    expect(await world.status()).toMatchObject({ health: "idle", alarms: [] });

    world.faults.queueDelays = () => [];
    world.ask("slow");
    await world.run(MINUTE);
    expect(await health()).toBe("working");
    await world.run(20 * MINUTE);
    expect(await world.status()).toMatchObject({ health: "stalled", alarms: [{ cause: "stalled" }] });
    world.stopFaults();
    expect(await world.verdict()).toEqual([]);
    expect(await health()).toBe("idle");
  }));

it("derives the cursor from the entries, so it stays at the lowest open one through any crash [E-17]", () =>
  simulate({ tenants: { acme: { channels: ["telegram", "telegram", "telegram"] } } }, async (world) => {
    for (const [index, turnMs] of [2 * MINUTE, SECOND, 4 * MINUTE].entries()) {
      world.ask("question", { room: world.rooms[index], turnMs });
      await world.run(SECOND);
    }
    // A cursor that was stored would not follow an entry that is changed behind the gateway's back.
    for (const [outcome, cursor] of [
      ["answered", 3],
      [null, 1],
    ]) {
      await world.run(5 * SECOND);
      world.storage().rows("UPDATE entries SET outcome = ? WHERE id = 1", outcome);
      world.platform.kill("Tenant");
      expect((await world.status()).cursor).toBe(cursor);
    }
    const cursors = [];
    for (let look = 0; look < 3; look++) {
      await world.run(look === 0 ? MINUTE : 2 * MINUTE);
      world.platform.kill();
      cursors.push([(await world.status()).cursor, (await world.entries()).map(({ open }) => open)]);
    }
    expect(cursors).toEqual([
      [1, [true, false, true]],
      [3, [false, false, true]],
      [null, [false, false, false]],
    ]);
  }));

it("keeps an entry that needs an operator, with its text and its alarm, when those around it age out [E-9]", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    await world.converse();
    (await parkUndelivered(world)).reopen();
    for (let turn = 0; turn < 2; turn++) await world.converse();
    await world.skip(PAST_RETENTION);

    expect(await idsOf(world)).toEqual([2, 4]);
    expect(await world.status()).toMatchObject({ needs_operator: 1, alarms: [{ cause: "room-closed" }] });
    expect(world.storage().countPayloads()).toBe(1);
  }));

it("compacts nothing past the lowest open entry, however old [E-10]", () =>
  simulate({ tenants: { acme: { channels: ["telegram", "telegram"] } }, queueEveryStep: true }, async (world) => {
    await world.converse();
    world.faults.queueDelays = ({ entry }) => (entry === 2 ? [] : [1]);
    const held = world.ask();
    await world.run(MINUTE);
    for (let turn = 0; turn < 2; turn++) world.ask("question", { room: world.rooms[1] });
    await world.run(MINUTE);
    world.faults.dropsAlarm = () => true;
    await world.skip(PAST_RETENTION);
    expect(await idsOf(world)).toEqual([2, 3, 4]);

    world.stopFaults();
    await world.skip(2 * DAY);
    expect(world.shown(held)).toEqual([held.answer]);
    expect(await idsOf(world)).toEqual([2, 4]);
  }));

it("still knows every request that may have cost a turn after its entry is compacted [E-22]", () =>
  simulate({ tenants: { acme: { runtime: "openai", channels: ["http"] } } }, async (world) => {
    const { simulator } = world.runtimes.openai;
    for (const fault of ["no-usage", "refusal", "empty-answer", "error-in-stream", "length", "quota"]) {
      simulator.faults.next("create", fault);
      await world.converse();
    }
    world.ask("slow");
    await world.run(5 * SECOND);
    await world.converse("stop");
    await world.skip(PAST_RETENTION);
    expect(await idsOf(world)).toEqual([8]);

    const paid = world.bills().length;
    for (const request of world.requests) world.channels.http.send(request);
    await world.settle();
    // Only the one that the provider turned away unpaid has been forgotten.
    expect(world.bills().slice(paid)).toMatchObject([{ request: { id: 5 } }]);
  }));

it("waits no more than a day for a channel, whatever wait it is told", () =>
  simulate({}, async (world) => {
    world.telegram.retryAfterSeconds = (50 * 365 * DAY) / SECOND;
    world.telegram.faults.next("sendMessage", "429");
    const asked = world.ask();
    await world.skip(DAY - HOUR);
    expect(world.shown(asked)).toEqual([]);
    await world.run(2 * HOUR);
    expect(world.shown(asked)).toEqual([asked.answer]);
  }));

it.each(["startRun", "recordAttempt"])(
  "hands an entry whose %s keeps throwing to an operator, and frees its lane",
  (broken) =>
    simulate({}, async (world) => {
      const fault = vi.spyOn(run, broken).mockImplementation(() => {
        throw new Error("a bug");
      });
      onTestFinished(() => fault.mockRestore());
      world.ask();
      await world.run(HOUR);
      expect(await world.entries()).toMatchObject([{ outcome: "needs-operator", reason: "wedged" }]);
      expect((await world.status()).alarms.map(({ cause }) => cause)).toContain("wedged");

      fault.mockRestore();
      const next = world.ask();
      await world.settle();
      expect(world.shown(next)).toEqual([next.answer]);
    }),
);

it("tells an HTTP caller that its wedged entry failed, and not that its answer has expired", () =>
  simulate({ tenants: { acme: { channels: ["http"] } } }, async (world) => {
    const fault = vi.spyOn(run, "startRun").mockImplementation(() => {
      throw new Error("a bug");
    });
    onTestFinished(() => fault.mockRestore());
    const request = world.ask();
    await world.run(HOUR);
    expect(await world.entries()).toMatchObject([{ reason: "wedged" }]);
    const collected = await world.finish(world.channels.http.collect(request));
    expect([collected.status, await collected.json()]).toMatchObject([200, { outcome: "failed" }]);
  }));
