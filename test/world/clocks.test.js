import { describe, expect, it, vi } from "vitest";
import * as transaction from "../../durable-objects/tenant/engine/transaction.ts";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const minuteOf = (ms) => new Date(ms).toISOString().slice(5, 16);

/** A story about one schedule. `ticks()` gives the UTC minutes at which it was paid for, each of them shown once. */
function withSchedule({ cron = "0 12 * * *", time_zone = "UTC", start, channel = "telegram", ...settings }, story) {
  const prepare = (world) => world.schedule(world.rooms[0], 0, { cron, time_zone });
  const tenants = { acme: { runtime: "openai", channels: [channel], ...settings } };
  return simulate({ tenants, start, prepare }, (world) => {
    const [tick] = world.requests;
    const ticks = () => {
      const calls = world.platform.network.requests.filter(
        ({ host, method }) => host === "openai.test" && method === "POST",
      );
      expect(world.shown(tick).filter((text) => text === tick.answer)).toHaveLength(world.bills().length);
      expect(world.platform.breaches).toEqual([]);
      return calls.map(({ atMs }) => minuteOf(atMs));
    };
    return story(world, ticks, tick);
  });
}

async function reapply(world) {
  await world.apply();
  await world.activate();
}

describe("a schedule", () => {
  it.each([
    ["a Monday brief, in spring", "0 9 * * MON", "2027-03-20", 11, ["03-22T08:00", "03-29T07:00"]],
    ["a Monday brief, in autumn", "0 9 * * MON", "2027-10-23", 11, ["10-25T07:00", "11-01T08:00"]],
    ["a time that is skipped", "30 2 * * *", "2027-03-27", 3, ["03-27T01:30", "03-28T01:00", "03-29T00:30"]],
    ["a time that comes twice", "30 2 * * *", "2027-10-30", 3, ["10-30T00:30", "10-31T00:30", "11-01T01:30"]],
  ])("keeps to local time when the clocks change: %s", (_, cron, start, days, expected) =>
    withSchedule({ cron, time_zone: "Europe/Berlin", start }, async (world, ticks) => {
      await world.skip(days * DAY);
      expect(ticks()).toEqual(expected);
    }),
  );

  // Each starts at 12:01 on the 10th, just after a tick. A tick that a fast clock brought early does not come again.
  it.each([
    ["goes back over a tick", [-HOUR], ["03-11T12:00"]],
    ["goes back over a tick by days", [-2 * DAY], ["03-09T12:00"]],
    ["goes forward over three ticks", [3 * DAY], ["03-13T12:01", "03-14T12:00"]],
    ["goes forward over a tick and back again", [DAY, -DAY], ["03-11T12:01"]],
    ["is a year ahead for a while", [365 * DAY, -365 * DAY], ["03-09T12:01"]],
  ])("runs no tick twice, and carries on, when the clock %s", (_, jumps, expected) =>
    withSchedule({}, async (world, ticks) => {
      await world.run(3 * HOUR + MINUTE);
      for (const ms of jumps) {
        world.platform.clock.jump(ms);
        await world.run(20 * MINUTE);
      }
      await world.skip(DAY + HOUR);
      expect(ticks()).toEqual(["03-10T12:00", ...expected]);
      await world.skip(2 * DAY);
      expect(ticks().at(-1)).toBe(minuteOf(Date.now() - ((Date.now() - 12 * HOUR) % DAY)));
    }),
  );

  it("runs each tick once through restarts and repeated applies", () =>
    withSchedule({ cron: "*/10 * * * *" }, async (world, ticks) => {
      for (let restart = 0; restart < 10; restart++) {
        await world.run(3 * MINUTE + 10 * SECOND);
        world.platform.kill();
        await reapply(world);
      }
      expect(ticks()).toEqual(["03-10T09:10", "03-10T09:20", "03-10T09:30"]);
    }));

  it("is rescued by the watchdog from a dropped alarm, and makes one tick of all that were missed", () =>
    withSchedule({ cron: "0 * * * *" }, async (world, ticks) => {
      Object.assign(world.faults, { dropsAlarm: () => true, dropsCron: () => true });
      await world.run(5 * HOUR + 10 * MINUTE);
      expect(ticks()).toEqual([]);
      world.stopFaults();
      await world.run(HOUR);
      expect(ticks()).toEqual([expect.stringMatching(/T14:[12]\d/), "03-10T15:00"]);
    }));

  it("pays for one tick, and not for each, after its channel was down", () =>
    withSchedule({ cron: "0 * * * *", channel: "slack" }, async (world, ticks) => {
      world.slack.faults.decide = () => "502-nothing-stored";
      await world.run(3 * HOUR + 10 * MINUTE);
      world.stopFaults();
      await world.run(HOUR);
      expect(ticks()).toEqual([expect.stringMatching(/T12:1\d/), "03-10T13:00"]);
    }));

  it("keeps its time when its question is edited, follows a new time, and stops when removed", () =>
    withSchedule({}, async (world, ticks, { settings }) => {
      const changes = [
        () => Object.assign(settings, { question: `Briefly: ${settings.question}` }),
        () => Object.assign(settings, { cron: "0 15 * * *" }),
        () => world.deployment.tenants.acme.schedules.pop(),
      ];
      for (const change of changes) {
        change();
        await reapply(world);
        await world.skip(DAY);
      }
      expect(ticks()).toEqual(["03-10T12:00", "03-11T15:00"]);
      expect(world.bills()[0].input).toContain("Briefly");
      expect(await world.storage().getAlarm()).toBeNull();
    }));

  it.each([
    ["has become shared", { shared: true }, [expect.stringMatching(/shared with another/)]],
    ["the bot has left", { member: false }, []],
    ["is archived", { archived: true }, []],
  ])("spends nothing in a Slack channel that %s, until that is undone", (_, state, shown) =>
    withSchedule({ channel: "slack" }, async (world, ticks, tick) => {
      world.slack.setChannel(tick.room.id, state);
      await world.skip(DAY);
      expect([ticks(), world.shown(tick)]).toEqual([[], shown]);
      world.slack.setChannel(tick.room.id, { shared: false, member: true, archived: false });
      await world.skip(DAY);
      expect(ticks()).toEqual(["03-11T12:00"]);
    }),
  );

  it("runs in a shared Slack channel that has opted in", () =>
    withSchedule({ channel: "slack", allow: { "slack:C0": ["shared"] } }, async (world, ticks) => {
      world.slack.setChannel("C0", { shared: true });
      await world.skip(DAY);
      expect(ticks()).toEqual(["03-10T12:00"]);
    }));
});

describe("a confirmation", () => {
  const withNote = (story) =>
    simulate({ tenants: { acme: { store: "http" } }, start: "2027-03-10T23:58:00Z" }, async (world) => {
      const [room] = world.tenants.acme.desks;
      await world.converse("share", { room });
      const confirm = async () => (await world.converse("confirm", { room, note: world.requests[0] }))[0];
      await story(world, confirm);
    });

  it("keeps its date when it is retried, and made again, after midnight", () =>
    withNote(async (world, confirm) => {
      world.accounts.faults.next("append_activity", "store-then-hang-up", Number.POSITIVE_INFINITY);
      expect(await confirm()).toMatch(/could not tell/);
      expect(minuteOf(Date.now())).toMatch(/^03-11/);
      world.accounts.faults.clear();
      expect(await confirm()).toMatch(/^Added/);
      expect(world.notes()).toMatchObject([{ occurred_at: "2027-03-10" }]);
    }));

  it("never says that nothing was added when an unanswered attempt came before a refusal", () =>
    withNote(async (world, confirm) => {
      const { faults } = world.accounts;
      faults.next("append_activity", "plain-401");
      expect(await confirm()).toMatch(/nothing was added/);
      faults.next("append_activity", "store-then-hang-up");
      faults.next("append_activity", "plain-401", 2);
      expect([await confirm(), await confirm()]).toEqual(Array(2).fill(expect.stringMatching(/could not tell/)));
      expect(await confirm()).toMatch(/^Added/);
      expect(world.notes()).toHaveLength(1);
    }));

  it("is told to try later while the store is unverified, and still holds afterwards", () =>
    withNote(async (world, confirm) => {
      world.accounts.faults.decide = () => "plain-401";
      expect((await world.activate()).items).toMatchObject([{ active: false }]);
      expect(await confirm()).toMatch(/try again later/);
      expect(world.notes()).toEqual([]);
      world.accounts.faults.clear();
      await world.activate();
      expect(await confirm()).toMatch(/^Added/);
    }));

  it.each([
    [13, /^Added/],
    [15, /nothing to confirm/],
  ])("made %i days after the echo gets %s", (days, reply) =>
    withNote(async (world, confirm) => {
      await world.skip(days * DAY);
      expect(await confirm()).toMatch(reply);
    }),
  );
});

it.each([
  [59, /belongs to acme/, 1],
  [61, /not valid/, 0],
])("answers a /join code that is %i minutes old with %s", (minutes, reply, bills) =>
  simulate({}, async (world) => {
    const { code } = await world.admin("POST", "/tenants/acme/invitations");
    await world.run(minutes * MINUTE);
    const join = world.ask("unbound", { words: () => `/join ${code}` });
    await world.run(MINUTE);
    await world.converse("question", { room: join.room });
    expect(world.shown(join)).toEqual([expect.stringMatching(reply)]);
    expect(world.bills()).toHaveLength(bills);
  }),
);

it("answers a question that is waiting for room in its budget when the clock is set back", () =>
  simulate(
    {
      tenants: {
        acme: { runtime: "anthropic", channels: ["telegram", "telegram"], budget: { tokens: { day: 8000 } } },
      },
    },
    async (world) => {
      const { waiting } = transaction;
      // A loop that never waits would hang the test, and not fail it.
      const waits = vi.spyOn(transaction, "waiting").mockImplementation((...given) => {
        expect(waits.mock.calls.length).toBeLessThan(1000);
        return waiting(...given);
      });
      const requests = world.rooms.map((room) => world.ask("slow", { room }));
      await world.run(5 * SECOND);
      expect(world.bills()).toHaveLength(1);
      world.platform.jumpClock(-MINUTE);
      expect(await world.verdict()).toEqual([]);
      expect(requests.map((request) => world.shown(request)[0])).toEqual(
        requests.map(({ answer }) => expect.stringContaining(answer)),
      );
    },
  ));
