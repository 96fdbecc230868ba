// What a room with no tenant is told, and a Slack workspace that is bound whole.
import { describe, expect, it } from "vitest";
import { en } from "../../shared/domain/language/en.ts";
import { DAY, MINUTE, SECOND, simulate } from "./world.js";

const on = (...channels) => ({ tenants: { acme: { runtime: "openai", channels } }, reuseStorage: true });
const roomOf = (world, id, driver = "slack") => ({
  ...world.rooms[0],
  driver,
  id,
  name: `${driver}:${id}`,
  thread: undefined,
});
const told = (simulator) => simulator.botMessages().map(({ text }) => text);

describe.each(["telegram", "slack"])("a room with no tenant on %s", (channel) => {
  async function knock(world, changes) {
    const request = world.ask(changes?.room ? "question" : "unbound", changes);
    await world.run(15 * SECOND);
    return request;
  }

  it("is told so once a day, through restarts and redeliveries, and nothing is paid or kept", () =>
    simulate(on(channel), async (world) => {
      const first = await knock(world, { sentTwice: true });
      const { room } = first;
      world.platform.kill();
      await world.skip(DAY - MINUTE);
      const [second, third] = [
        await knock(world, { room }),
        await world.run(MINUTE).then(() => knock(world, { room })),
      ];
      expect([first, second, third].map((each) => world.shown(each))).toEqual([[en.unbound], [], [en.unbound]]);
      expect([world.bills(), await world.entries()]).toEqual([[], []]);
      expect(world.platform.object("Registry", "registry").storage.count("greetings")).toBe(1);
      expect(world.platform.logs.join()).toContain(`"reason":"unbound","room":"${room.name}"`);
    }));

  it("is one of ten a minute at most, and one that was passed over is told when it asks again", () =>
    simulate(on(channel), async (world) => {
      const crowd = [];
      for (let waves = 0; waves < 3; waves++) {
        crowd.push(...Array.from({ length: 8 }, () => world.ask("unbound")));
        await world.run(5 * SECOND);
        world.platform.kill();
      }
      expect(told(world[channel])).toEqual(Array(10).fill(en.unbound));
      expect(await world.converse()).toEqual([world.requests.at(-1).answer]);
      await world.run(MINUTE);
      const { room } = crowd.find((each) => world.shown(each).length === 0);
      expect(world.shown(await knock(world, { room }))).toEqual([en.unbound]);
    }));

  it("is not tried again if the service turns the sentence away", () =>
    simulate(on(channel), async (world) => {
      world[channel].faults.next({ telegram: "sendMessage", slack: "chat.postMessage" }[channel], "429");
      const { room } = await knock(world);
      await knock(world, { room });
      await world.run(10 * MINUTE);
      expect(told(world[channel])).toEqual([]);
      expect(world.shown(await knock(world))).toEqual([en.unbound]);
    }));
});

it("tells a direct message and a bare /start, and not a group's own talk or a forger", () =>
  simulate(on("telegram", "slack"), async (world) => {
    world.ask("forged", { elsewhere: true });
    world.ask("forged", { elsewhere: true, room: world.rooms[1] });
    world.slack.pointEventsAt(`${world.platform.url}/hooks/slack`);
    world.telegram.say({ chat: -7, text: "Lunch?" });
    world.slack.say({ channel: "C77", thread: world.slack.say({ channel: "C77", text: "Lunch?" }).ts, text: "Yes." });
    await world.run(MINUTE);
    expect([...told(world.telegram), ...told(world.slack)]).toEqual([]);

    world.telegram.say({ chat: 7, text: "Hello?" });
    world.telegram.say({ chat: 8, text: "/start" });
    world.slack.say({ channel: "D77", text: "Hello?" });
    await world.run(MINUTE);
    expect([...told(world.telegram), ...told(world.slack)]).toEqual(Array(3).fill(en.unbound));
  }));

describe("a tenant that has slack:*", () => {
  const SETTING = { tenants: { acme: { runtime: "openai", channels: ["slack"] }, beta: { runtime: "openai" } } };
  async function bind(world, rooms, more = {}) {
    for (const [name, own] of Object.entries(rooms)) world.deployment.tenants[name].rooms = own;
    Object.assign(world.deployment.tenants.acme, more);
    await world.apply();
    await world.activate();
  }
  const whole = (story) => simulate(SETTING, (world) => bind(world, { acme: ["slack:*"] }).then(() => story(world)));
  const heard = async (world, id, kind = "question") => (await world.converse(kind, { room: roomOf(world, id) }))[0];

  it("answers in every channel and direct message, each as a conversation of its own", () =>
    whole(async (world) => {
      for (const id of ["C50", "D51", "D52", "D51"]) expect(await heard(world, id)).toBe(world.requests.at(-1).answer);
      const [, first, other, again] = world.bills().map(({ body }) => body.includes("question-1."));
      expect([first, other, again]).toEqual([true, false, true]);
      expect((await world.entries()).map(({ room }) => room)).toContain("slack:D52");
    }));

  it("lets guests in only where it says so", () =>
    whole(async (world) => {
      for (const kind of ["guest", "outsider"]) expect(await heard(world, "D51", kind)).toBe(en.speaker_outside);
      await bind(world, {}, { allow: { "slack:C50": ["guests"] } });
      expect([await heard(world, "C50", "guest"), await heard(world, "C51", "guest")]).toEqual([
        expect.stringContaining("answer-"),
        en.speaker_outside,
      ]);
      await bind(world, {}, { allow: { "slack:*": ["guests"], "slack:C52": [] } });
      expect([await heard(world, "C53", "guest"), await heard(world, "C52", "guest")]).toEqual([
        expect.stringContaining("answer-"),
        en.speaker_outside,
      ]);
      expect(world.bills()).toHaveLength(2);
    }));

  it("runs a schedule in a room that it does not list", () =>
    whole(async (world) => {
      const tick = world.schedule(world.rooms[0], MINUTE);
      await bind(world, {});
      await world.run(3 * MINUTE);
      expect(world.shown(tick)).toEqual([tick.answer]);
    }));

  it("keeps a room that another tenant's code is sent in", () =>
    whole(async (world) => {
      const { code } = await world.admin("POST", "/tenants/beta/invitations");
      const shown = await world.converse("new", { room: roomOf(world, "C50"), words: () => `/join ${code}` });
      expect(shown).toEqual([expect.stringContaining("belongs to `acme`")]);
    }));

  it("is refused while another tenant has joined a room there", () =>
    simulate(SETTING, async (world) => {
      const { code } = await world.admin("POST", "/tenants/beta/invitations");
      await world.converse("new", { room: roomOf(world, "C50"), words: () => `/join ${code}` });
      await expect(bind(world, { acme: ["slack:*"] })).rejects.toThrow("tollgate tenant unbind beta slack:C50");
      await world.call("unbindRoom", { tenant: "beta", room: "slack:C50" });
      await bind(world, { acme: ["slack:*"] });
      expect(await heard(world, "C50")).toBe(world.requests.at(-1).answer);
    }));

  it.each([
    [{ acme: ["slack:*"] }, { acme: [], beta: ["slack:C50"] }],
    [{ acme: ["slack:C50"] }, { acme: [], beta: ["slack:*"] }],
    [{ acme: ["slack:*"] }, { acme: [], beta: ["slack:*"] }],
  ])("pays once for a message that is redelivered after %j has become %j", (before, after) =>
    simulate(SETTING, async (world) => {
      await bind(world, before);
      world.slack.pointEventsAt(`${world.platform.url}/hooks/slack`);
      const message = world.slack.say({ channel: "C50", text: `<@${world.slack.botUserId}> Hello?` });
      await world.run(MINUTE);
      await bind(world, after);
      world.slack.redeliver(message);
      await world.run(MINUTE);
      await heard(world, "C50");
      expect(world.bills().map(({ tenant }) => tenant)).toEqual(["acme", "beta"]);
    }),
  );

  it("passes a room on only once it has been told", () =>
    whole(async (world) => {
      world.faults.atBoundary = (actor, label) => {
        if (actor.name === "Tenant acme" && label === "enters configure") actor.kill();
      };
      await bind(world, { acme: [], beta: ["slack:C50"] });
      const request = world.ask("question", { room: roomOf(world, "C50") });
      await world.run(30 * SECOND);
      expect(world.bills()).toEqual([]);
      world.stopFaults();
      await world.activate();
      await world.settle();
      expect([world.shown(request), world.bills()]).toMatchObject([[request.answer], [{ tenant: "beta" }]]);
    }));

  const tick = { name: "tick", cron: "0 9 * * *", time_zone: "UTC", question: "Well?" };
  it.each([
    [({ tenants }) => tenants.beta.rooms.push("slack:C50"), "Give this tenant a channel of its own"],
    [({ tenants }) => tenants.beta.rooms.push("slack:*"), "a room has one tenant"],
    [({ tenants }) => tenants.beta.rooms.push("telegram:*"), "Anybody can reach the bot"],
    [({ tenants }) => tenants.acme.schedules.push({ ...tick, room: "slack:*" }), "It stands for many rooms"],
    [({ tenants }) => tenants.acme.schedules.push({ ...tick, room: "slack:general" }), "not the id of a room"],
    [(deployment) => Object.assign(deployment, { alarms: { room: "slack:C50" } }), "would see other tenants' alerts"],
  ])("cannot be applied beside what contradicts it (%#)", (change, fault) =>
    whole(async (world) => {
      change(world.deployment);
      await expect(world.apply()).rejects.toThrow(fault);
    }),
  );
});
