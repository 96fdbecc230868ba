// What the asker is pointing at reaches the model: a thread, a table, a shared message, a name, a forward, the date.
import { describe, expect, it } from "vitest";
import { DAY, MINUTE, SECOND, simulate } from "./world.js";

const KIB = 1024;
const on = (channel, settings) => ({ tenants: { acme: { runtime: "openai", channels: [channel], ...settings } } });
const inputs = (world) => world.bills().map(({ input }) => input);
const valuesOf = (input, label) =>
  input
    .split("\n")
    .flatMap((line) => (line.startsWith(`${label}: `) ? [JSON.parse(line.slice(label.length + 2))] : []));

describe("on Slack", () => {
  const threadIn = (input) => valuesOf(input, "EARLIER IN THE THREAD");

  function say(world, text, more) {
    world.slack.pointEventsAt(`${world.platform.url}/hooks/slack`);
    return world.slack.say({ channel: world.rooms[0].id, text, ...more });
  }

  /** Gives what the model was sent, if the mention was paid for. */
  async function mention(world, text, more) {
    const before = world.bills().length;
    say(world, `<@${world.slack.botUserId}> ${text}`, more);
    await world.finish(world.slack.delivered());
    await world.settle();
    return inputs(world)[before];
  }

  it("a first mention deep in a thread brings the earlier messages, with their authors", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "The launch slips to <https://example.com/plan|May> &amp; costs more", { user: "U2" });
      say(world, "<@U2> can you confirm?", { thread, user: "U3" });
      say(world, "has joined", { thread, user: "U5", subtype: "channel_join" });
      say(world, "Build 7 failed", { thread, user: world.slack.addUser({ kind: "bot" }), extra: { username: "CI" } });
      const input = await mention(world, "summarise this", { thread });
      expect(threadIn(input)).toEqual([
        { author: "Member 2", text: "The launch slips to May (https://example.com/plan) & costs more" },
        { author: "Member 3", text: "@Member 2 can you confirm?" },
        { author: "CI (app)", text: "Build 7 failed" },
      ]);
      expect(input).toMatch(/\nUSER MESSAGE: "summarise this"$/);
    }));

  it.each([
    ["the same tenant, which has forgotten the thread", false],
    ["another tenant", true],
  ])("a thread's questions and answers are quoted only to whoever had them, when the room is with %s", (_, isMoved) =>
    simulate(
      { tenants: { ...on("slack").tenants, bolt: { runtime: "openai", channels: ["slack"] } } },
      async (world) => {
        const thread = say(world, "The launch slips", { user: "U2" });
        await mention(world, "what did it cost?", { thread });
        const { acme, bolt } = world.deployment.tenants;
        if (isMoved) bolt.rooms.push(acme.rooms.shift());
        await world.apply();
        await world.skip(14 * DAY).then(() => world.run(DAY));
        const quoted = threadIn(await mention(world, "summarise this", { thread }));
        expect(world.bills().at(-1).tenant).toBe(isMoved ? "bolt" : "acme");
        const exchange = [{ text: expect.stringContaining("what did it cost?") }, { author: "you, the assistant" }];
        expect(quoted).toMatchObject([{ text: "The launch slips" }, ...(isMoved ? [] : exchange)]);
      },
    ),
  );

  it("a bare mention is a turn on its thread, and costs nothing where it points at nothing", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "Why is the build red?", { user: "U2" });
      const input = await mention(world, "", { thread });
      expect(threadIn(input)).toMatchObject([{ text: "Why is the build red?" }]);
      expect(input).toContain("added no words");
      expect([await mention(world, "", { thread }), await mention(world, "")]).toEqual([undefined, undefined]);
    }));

  it("a later turn brings only what the model has not had, and /new forgets the rest for good", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "one", { user: "U2" });
      await mention(world, "first", { thread });
      say(world, "<@U1> two", { thread, user: "U2" });
      expect(threadIn(await mention(world, "second", { thread }))).toMatchObject([{ text: "@Member 1 two" }]);
      expect(threadIn(await mention(world, "third", { thread }))).toEqual([]);
      await mention(world, "/new", { thread });
      await mention(world, "fourth", { thread });
      expect(world.bills().at(-1).body).not.toMatch(/two|third|EARLIER/);
    }));

  it("a mention that starts a thread reads nothing, and is not quoted back in the next turn", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, `<@${world.slack.botUserId}> hello`);
      await world.run(MINUTE);
      expect(world.slack.calls["conversations.replies"]).toBe(0);
      expect(threadIn(await mention(world, "go on", { thread }))).toEqual([]);
    }));

  it.each([
    [[], ["member"], "2, because their authors may not ask"],
    [["guests"], ["member", "guest"], "1, because their authors may not ask"],
    [["guests", "outsiders"], ["member", "guest", "outsider"], undefined],
  ])("a room that allows %j quotes %j, and counts the rest", (allowed, quoted, count) =>
    simulate(on("slack", { allow: { "slack:C0": allowed } }), async (world) => {
      const thread = say(world, "member");
      for (const kind of ["guest", "outsider"]) say(world, kind, { thread, user: `U${kind.toUpperCase()}` });
      const input = await mention(world, "and?", { thread });
      expect(threadIn(input).map(({ text }) => text)).toEqual(quoted);
      expect(/LEFT OUT: (.*) in this room/.exec(input)?.[1]).toBe(count);
    }),
  );

  it("the files of the thread and of a shared message come too, five at most, and none of a guest's", () =>
    simulate(on("slack"), async (world) => {
      const fileOf = (name) => ({ name: `${name}.txt`, type: "text/plain", bytes: Buffer.from(`words of ${name}`) });
      const thread = say(world, "", { files: [fileOf("root")] });
      for (const name of "abcde") say(world, "", { thread, files: [fileOf(name)] });
      say(world, "", { thread, user: "UGUEST", files: [fileOf("guest")] });
      const { files } = say(world, "", { files: [fileOf("shared")] });
      const extra = { attachments: [{ is_share: true, text: "see", files }] };
      const input = await mention(world, "what do they say?", { thread, extra });
      expect(valuesOf(input, "FILE").map(({ text }) => text.slice(9))).toEqual(["shared", "root", "e", "d", "c"]);
      expect([input.includes("[file: a.txt]"), input.includes("guest")]).toEqual([true, false]);
    }));

  it("the file of a question that failed is named in the next turn, and not opened again", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "root");
      world.runtimes.openai.simulator.faults.next("create", "502-html");
      await mention(world, "read this", {
        thread,
        files: [{ name: "a.txt", type: "text/plain", bytes: Buffer.from("a") }],
      });
      expect(await mention(world, "hello?", { thread })).toContain("[file: a.txt]");
      expect(world.slack.files.downloads).toBe(1);
    }));

  it("a refused asker has nothing fetched", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "root");
      expect(await mention(world, "summarise this", { thread, user: "UGUEST" })).toBeUndefined();
      expect(world.slack.calls["conversations.replies"]).toBe(0);
    }));

  it.each(["openai", "ironclaw"])(
    "on %s a long thread keeps its first message and its newest, within 32 KiB",
    (runtime) =>
      simulate(on("slack", { runtime }), async (world) => {
        const thread = say(world, "the subject");
        for (let number = 1; number <= 450; number++) say(world, `${number} ${"word ".repeat(60)}`, { thread });
        await world.run(MINUTE);
        await mention(world, "summarise this", { thread });
        const { body } = world.bills()[0];
        const { input } = JSON.parse(body);
        const text = typeof input === "string" ? input : inputs(world)[0];
        const quoted = threadIn(text);
        expect([quoted[0].text, quoted.at(-1).text.split(" ")[0]]).toEqual(["the subject", "450"]);
        expect(JSON.stringify(quoted).length).toBeGreaterThan(28 * KIB);
        expect(JSON.stringify(quoted).length).toBeLessThan(32 * KIB);
        expect(text).toContain(`MESSAGES LEFT OUT: ${451 - quoted.length}, because there was no room`);
      }),
  );

  it("a thread of many authors uses up no more than the tenant's share of look-ups", () =>
    simulate(on("slack"), async (world) => {
      const thread = say(world, "root", { user: "U100" });
      for (let author = 101; author < 170; author++) say(world, "yes", { thread, user: `U${author}` });
      await world.run(MINUTE);
      expect(await mention(world, "who agrees?", { thread })).toContain(
        "20, because their authors could not be checked",
      );
      await mention(world, "and <@U200>?");
      expect(world.slack.calls["users.info"]).toBe(50 + 2);
      await world.run(MINUTE);
      expect(await mention(world, "and <@U1>?")).toContain("@Member 1");
    }));

  it("a passing fault is waited out, and after a lasting one the model is told and the next turn reads the thread", () =>
    simulate(on("slack"), async (world) => {
      const [first, second] = [say(world, "one"), say(world, "two")];
      world.slack.faults.next("conversations.replies", "429");
      expect(threadIn(await mention(world, "this?", { thread: first }))).toMatchObject([{ text: "one" }]);

      world.slack.faults.next("conversations.replies", "502-nothing-stored", Infinity);
      expect(await mention(world, "this?", { thread: second })).toContain("in this thread could not be read");
      world.slack.faults.clear();
      expect(threadIn(await mention(world, "now?", { thread: second }))[0].text).toBe("two");
    }));

  it("pasted cells and a shared message come with their content, and a link's preview does not", () =>
    simulate(on("slack"), async (world) => {
      const raw = (text) => ({ type: "raw_text", text });
      const bold = (text) => ({
        type: "rich_text",
        elements: [{ type: "rich_text_section", elements: [{ type: "text", text, style: { bold: true } }] }],
      });
      const rows = [["Region", "Sales"].map(bold), [raw("North"), { type: "raw_number", value: 42 }], [null, raw("7")]];
      const attachments = [
        { blocks: [{ type: "table", rows }] },
        { is_share: true, author_name: "Member 9", text: "Ask <@U1> &lt;now&gt;" },
        { from_url: "https://example.com", title: "A stranger's page" },
      ];
      const input = await mention(world, "explain", { extra: { attachments } });
      expect(valuesOf(input, "ATTACHED")).toEqual([{ text: "Region\tSales\nNorth\t42\n\t7" }]);
      expect(valuesOf(input, "FORWARDED MESSAGE")).toEqual([{ author: "Member 9", text: "Ask @Member 1 <now>" }]);
      expect(input).not.toContain("stranger");
    }));

  it("a shared message may be the whole question, and costs nothing if its author may not ask", () =>
    simulate(on("slack"), async (world) => {
      const share = (author_id) =>
        mention(world, "", { extra: { attachments: [{ is_share: true, author_id, text: "hi" }] } });
      expect(await share("UGUEST")).toBeUndefined();
      expect(await world.entries()).toMatchObject([{ reason: "no-text" }]);
      expect(valuesOf(await share("U1"), "FORWARDED MESSAGE")).toEqual([{ text: "hi" }]);
    }));

  it("a person in a question is named, and an id that Slack does not know stays", () =>
    simulate(on("slack"), async (world) => {
      world.slack.addUser({ id: "U77" });
      const input = await mention(world, "does <@U77> know <@U78>?");
      expect(valuesOf(input, "USER MESSAGE")).toEqual(["does @Member 77 know @U78?"]);
    }));
});

describe("on Telegram", () => {
  const PRIVATE = 5000;
  const setting = {
    ...on("telegram"),
    prepare: (world) => world.deployment.tenants.acme.rooms.push(`telegram:${PRIVATE}`),
  };
  const inPrivate = (world, text, more) => world.telegram.say({ chat: PRIVATE, text, ...more });
  const forward = (world, text, more) => inPrivate(world, text, { forwarded: true, ...more });
  const forwardsIn = (input) => valuesOf(input, "FORWARDED MESSAGE").map(({ text }) => text);

  it("a reply says who wrote the original", () =>
    simulate(setting, async (world) => {
      const chat = world.rooms[0].id;
      const originals = [{ from: 2 }, { from: 2, forwarded: true }, { senderChat: "channel" }];
      for (const original of originals) {
        const replyTo = world.telegram.say({ chat, text: "We have 32 days", ...original });
        world.telegram.say({ chat, text: "@toll_bot true?", replyTo });
        await world.settle();
      }
      world.telegram.say({ chat, text: "sure?", replyTo: world.telegram.botMessages().at(-1) });
      await world.settle();
      const authors = inputs(world).flatMap((input) => valuesOf(input, "IN REPLY TO A MESSAGE FROM"));
      expect(authors).toEqual(["Member 2", "Member 99", "Channel 1", "you, the assistant"]);
      expect(valuesOf(inputs(world)[0], "IN REPLY TO")).toEqual(["We have 32 days"]);
    }));

  it.each([
    [{ type: "user", sender_user: { id: 9, first_name: "Member", last_name: "9" } }, "Member 9"],
    [{ type: "hidden_user", sender_user_name: "Hidden 1" }, "Hidden 1"],
    [{ type: "chat", sender_chat: { id: -5, title: "Group 5" } }, "Group 5"],
    [{ type: "channel", chat: { id: -6, title: "News" }, author_signature: "Desk" }, "Desk, News"],
  ])("a forward says who wrote it: %j", (forward_origin, author) =>
    simulate(setting, async (world) => {
      inPrivate(world, "Prices rise", { extra: { forward_origin } });
      await world.settle();
      expect(valuesOf(inputs(world)[0], "FORWARDED FROM")).toEqual([author]);
    }),
  );

  it.each([false, true])("a comment and its forwards are one turn (every step queued: %s)", (queueEveryStep) =>
    simulate({ ...setting, queueEveryStep }, async (world) => {
      const sent = [inPrivate(world, "is this true?")];
      for (const text of ["one", "x".repeat(4096), "three"]) {
        await world.run(200);
        sent.push(forward(world, text));
      }
      await world.settle();
      for (const message of sent) world.telegram.redeliver(message);
      await world.settle();
      const [input, ...others] = inputs(world);
      expect([forwardsIn(input), others]).toEqual([["one", "x".repeat(4096), "three"], []]);
      expect(input).toContain('{"author":"Member 99","text":"one"}');
      expect(input).toMatch(/USER MESSAGE: "is this true\?"$/);
      expect(world.telegram.botMessages()).toMatchObject([{ replyTo: sent[0].message_id }]);
    }),
  );

  it("so are they when the forward arrives first, and a second question is its own turn", () =>
    simulate(setting, async (world) => {
      forward(world, "one");
      for (const text of ["true?", "next"]) {
        await world.run(20);
        inPrivate(world, text);
      }
      await world.settle();
      expect(inputs(world).map((input) => [forwardsIn(input), ...valuesOf(input, "USER MESSAGE")])).toEqual([
        [["one"], "true?"],
        [[], "next"],
      ]);
    }));

  it("a forwarded album joins its comment, with every file", () =>
    simulate(setting, async (world) => {
      inPrivate(world, "compare");
      for (const name of ["a", "b"]) {
        await world.run(20);
        const file = { name: `${name}.txt`, type: "text/plain", bytes: Buffer.from(name) };
        forward(world, undefined, { file, mediaGroup: "1" });
      }
      await world.settle();
      expect(inputs(world).map((input) => valuesOf(input, "FILE").map(({ text }) => text))).toEqual([["a", "b"]]);
      expect(world.telegram.botMessages()).toHaveLength(1);
    }));

  it("a forward that comes too late, or was sent long after, is its own turn", () =>
    simulate(setting, async (world) => {
      inPrivate(world, "first");
      await world.run(SECOND);
      forward(world, "late");
      await world.settle();
      inPrivate(world, "backlog", { extra: { date: Math.floor(Date.now() / SECOND) - 60 } });
      await world.run(20);
      forward(world, "unrelated");
      await world.settle();
      expect(inputs(world).flatMap((input) => valuesOf(input, "USER MESSAGE"))).toEqual([
        "first",
        "late",
        "backlog",
        "unrelated",
      ]);
    }));

  it("a private question waits 300 ms, and a group's does not wait", () =>
    simulate(setting, async (world) => {
      async function msToCall(chat) {
        const [startMs, before] = [Date.now(), world.bills().length];
        world.telegram.say({ chat, text: "@toll_bot hello" });
        await world.until(() => world.bills().length > before);
        const tookMs = Date.now() - startMs;
        await world.settle();
        return tookMs;
      }
      await msToCall(world.rooms[0].id);
      const inGroupMs = await msToCall(world.rooms[0].id);
      expect(inGroupMs).toBeLessThan(100);
      expect((await msToCall(PRIVATE)) - inGroupMs).toBeCloseTo(300, -2);
    }));

  it("a rich message is read as text, with its mention", () =>
    simulate(setting, async (world) => {
      const blocks = [
        {
          type: "paragraph",
          text: [
            { type: "mention", text: "@toll_bot", username: "toll_bot" },
            " check ",
            { type: "bold", text: "this" },
          ],
        },
        { type: "list", items: [{ label: "1.", blocks: [{ type: "paragraph", text: "first" }] }] },
        { type: "table", cells: [[{ text: "a" }, { text: "b" }]] },
      ];
      world.telegram.say({ chat: world.rooms[0].id, extra: { rich_message: { blocks } } });
      await world.settle();
      expect(valuesOf(inputs(world)[0], "USER MESSAGE")).toEqual(["check this\n1. first\na\tb"]);
      expect(inputs(world)[0]).not.toContain("attachments");
    }));
});

it.each([
  ["ironclaw", undefined, "Saturday 2027-01-02 23:30 UTC"],
  ["anthropic", "Europe/Berlin", "Sunday 2027-01-03 00:30 Europe/Berlin"],
  ["openai", "Asia/Kathmandu", "Sunday 2027-01-03 05:15 Asia/Kathmandu"],
])("%s is told the time in %s, and the next day's request still starts with this one", (runtime, time_zone, now) =>
  simulate({ ...on("telegram", { runtime, time_zone }), start: "2027-01-02T23:30:01Z" }, async (world) => {
    await world.converse();
    await world.run(40 * MINUTE);
    await world.converse();
    expect(inputs(world).map((input) => input.includes(`NOW: "${now}"`))).toEqual([true, false]);
    const [first, second] = world.bills().map(({ body }) => JSON.parse(body));
    expect([second.instructions, second.system]).toEqual([first.instructions, first.system]);
    const messagesOf = (body) => body.messages ?? body.input;
    if (runtime !== "ironclaw") expect(messagesOf(second)[0]).toEqual(messagesOf(first)[0]);
  }),
);

const PLACE = { latitude: 52.5, longitude: 13.4 };

it.each([
  ["Why is the build red?", { text: "Why is the build red?" }],
  [
    "[poll] Lunch?\n- Yes (votes: 2)\n- No",
    { poll: { question: "Lunch?", options: [{ text: "Yes", voter_count: 2 }, { text: "No" }] } },
  ],
  ["[location] latitude 52.5, longitude 13.4", { location: PLACE }],
  [
    "[venue] Hall, Main St (latitude 52.5, longitude 13.4)",
    { location: PLACE, venue: { title: "Hall", address: "Main St", location: PLACE } },
  ],
  ["[story] (its content is not shown)", { story: { id: 1 } }],
])("a bare mention in reply to a Telegram message gives the model %j", (quoted, extra) =>
  simulate(on("telegram"), async (world) => {
    const chat = world.rooms[0].id;
    const replyTo = world.telegram.say({ chat, extra });
    world.telegram.say({ chat, replyTo, text: `@${world.telegram.bot.username}` });
    await world.run(MINUTE);
    expect(inputs(world).map((input) => valuesOf(input, "IN REPLY TO"))).toEqual([[quoted]]);
  }),
);
