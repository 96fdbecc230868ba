// A chat service that is partly down, or that says no for good.
import { describe, expect, it } from "vitest";
import { randomFrom } from "./random.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const on = (channel, rooms = 1) => ({ tenants: { acme: { runtime: "openai", channels: Array(rooms).fill(channel) } } });
const strays = (world) => world.allShown().filter(({ text }) => text === null);

describe.each([
  ["telegram", "sendMessage", "webhook", "store-then-500"],
  ["slack", "chat.postMessage", "event", "store-then-internal-error"],
])("on %s", (channel, post, inbound, storeThenError) => {
  it("shows 200 of 200 paid answers once, while half of all calls fail", { timeout: 180_000 }, () =>
    simulate(on(channel, 200), async (world) => {
      const random = randomFrom(Number(process.env.OUTAGE_SEED ?? 1));
      const faults = ["502-nothing-stored", "502-nothing-stored", "store-then-hang-up", storeThenError];
      world[channel].faults.decide = (method) =>
        method !== inbound && random.chance(0.5) ? random.pick(faults) : undefined;
      const askedAtMs = Date.now();
      const tookMs = new Map();
      world[channel].onChange = ({ text }) =>
        text === "…" || tookMs.has(text) || tookMs.set(text, Date.now() - askedAtMs);
      const requests = world.rooms.map((room, speaker) => world.ask("question", { room, speaker: speaker + 1 }));

      expect(await world.verdict({ interruptions: true })).toEqual([]);
      expect(world.bills()).toHaveLength(200);
      expect(requests.map((request) => world.shown(request))).toEqual(requests.map(({ answer }) => [answer]));
      expect(await world.status()).toMatchObject({ needs_operator: 0, alarms: [] });
      const seconds = [...tookMs.values()].map((ms) => Math.round(ms / SECOND));
      const figures = {
        medianSeconds: seconds[99],
        p95Seconds: seconds[189],
        longestSeconds: seconds[199],
        strays: strays(world).length,
        mostStrays: Math.max(
          0,
          ...[...Map.groupBy(strays(world), ({ request }) => request).values()].map(({ length }) => length),
        ),
      };
      if (process.env.OUTAGE_SEED) process.stdout.write(`${channel} ${JSON.stringify(figures)}\n`);
      expect(figures.p95Seconds).toBeLessThan(30);
      expect(figures.strays).toBeLessThanOrEqual(channel === "slack" ? 0 : 150);
    }),
  );

  it.each([
    [2, "502-nothing-stored", 0],
    [20, "502-nothing-stored", 0],
    [2, storeThenError, 3],
    [20, storeThenError, 6],
  ])("answers soon after %i s in which every post meets %s", (seconds, fault, lostPosts) =>
    simulate(on(channel, 10), async (world) => {
      world[channel].faults.next(post, fault, Infinity);
      const requests = world.rooms.map((room) => world.ask("question", { room }));
      await world.until(() => world[channel].calls[post] > 0);
      await world.run(seconds * SECOND);
      world[channel].faults.clear();
      await world.run((seconds + 1) * SECOND);

      expect(requests.map((request) => world.shown(request))).toEqual(requests.map(({ answer }) => [answer]));
      expect(strays(world).length).toBeLessThanOrEqual(channel === "slack" ? 0 : 10 * lostPosts);
      expect(await world.verdict({ interruptions: true })).toEqual([]);
    }),
  );
});

it("leaves 19 placeholders and then the answer to the operator, when Telegram loses every post's reply for a day", () =>
  simulate({}, async (world) => {
    world.telegram.faults.next("sendMessage", "store-then-500", Infinity);
    world.ask();
    await world.skip(DAY - MINUTE);
    expect(await world.status()).toMatchObject({ open: 1, needs_operator: 0 });
    await world.run(2 * MINUTE);
    expect(await world.entries()).toMatchObject([{ outcome: "needs-operator", reason: "slots-lost" }]);
    expect(strays(world)).toHaveLength(19);
  }));

it.each([
  ["shows that none was posted", 0, true],
  ["may not be read", Infinity, false],
])("after three hours of lost posts, where Slack's history %s", (_how, refusals, isPrompt) =>
  simulate(on("slack"), async (world) => {
    world.slack.refusalError = "missing_scope";
    world.slack.faults.next("conversations.replies", "refuse", refusals);
    world.slack.faults.next("chat.postMessage", "502-nothing-stored", Infinity);
    const request = world.ask();
    await world.run(3 * HOUR);
    world.slack.faults.clear();
    await world.run(5 * MINUTE + SECOND);
    expect(world.shown(request)).toEqual(isPrompt ? [request.answer] : []);
    expect(await world.verdict()).toEqual([]);
  }),
);

describe.each([
  ["is_inactive", "room-closed"],
  ["access_denied", "room-closed"],
  ["accesslimited", "channel-credential"],
  ["app_access_restricted", "channel-credential"],
  ["team_not_found", "channel-credential"],
  ["user_not_visible", "send-refused"],
])("Slack's %s", (error, reason) => {
  it.each([
    ["chat.update", "needs-operator", 1],
    ["users.info", "refused", 0],
  ])("is final from %s", (method, outcome, bills) =>
    simulate(on("slack"), async (world) => {
      world.slack.refusalError = error;
      world.slack.faults.next(method, "refuse", Infinity);
      world.ask();
      expect(await world.settle(MINUTE)).toBe(true);
      expect(await world.entries()).toMatchObject([{ outcome, reason }]);
      expect(world.bills()).toHaveLength(bills);
    }),
  );
});

it("sends plain text, which Slack does not style, after block_mismatch", () =>
  simulate(on("slack"), async (world) => {
    world.slack.refusalError = "block_mismatch";
    world.slack.faults.next("chat.update", "refuse");
    const answer = "Match *.tar.* in __init__ & <T>";
    await world.converse("question", { answer });
    expect(world.slack.botMessages()).toMatchObject([{ carrier: "text", visible: answer }]);
  }));

it("answers a Telegram channel's direct messages, with a conversation for each person", () =>
  simulate({}, async (world) => {
    const [room] = world.rooms;
    const ask = async (directTopic, more) => {
      const request = world.expect("question", { room });
      const text = `/ask ${request.text}`;
      world.channels.telegram.track(
        request,
        world.telegram.say({ chat: room.id, from: directTopic, directTopic, text, ...more }),
      );
      await world.settle();
      return request;
    };
    const [first, second] = [await ask(71), await ask(72)];
    expect(world.telegram.botMessages()).toMatchObject([
      { topic: 71, text: first.answer },
      { topic: 72, text: second.answer },
    ]);
    expect(world.bills()[1].body).not.toContain(first.text);

    await ask(73, { extra: { direct_messages_topic: undefined } });
    expect(world.bills()).toHaveLength(2);

    // A room that was closed is probed by typing, which these chats do not have.
    world.telegram.setChatState(room.id, "muted");
    await ask(71);
    const bills = world.bills().length;
    await ask(71);
    expect(world.bills()).toHaveLength(bills);
    world.telegram.restore(room.id);
    const last = await ask(71);
    expect(world.shown(last)).toEqual([last.answer]);
  }));
