// What a tenant keeps of its turns, who may read that, and what is left of a speaker who has been forgotten.
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { openVault } from "../../durable-objects/storage.ts";
import { accounts, calling, SUM, stock, withBook } from "./analyst.js";
import { parkUndelivered, restoreInPlace, tenant } from "./parking.js";
import { MARKS, questionOf } from "./requests.js";
import { atSite, creating } from "./tools/site.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const KEPT = { history: { keep: "30d" } };
const on = (settings = KEPT) => ({ tenants: { acme: { runtime: "anthropic", ...settings } } });
const saying = (text, more) => ({ words: (id) => `${questionOf(id)} ${text}`, ...more });
const search = async (world, body = {}, token) => (await world.call("searchHistory", { tenant, body }, token)).items;
const found = async (world, body) => (await search(world, body)).map(({ entry }) => entry);
const nameOf = (world, speaker, { channel, driver } = world.rooms[0]) =>
  `${channel}:${world.channels[driver].actor(speaker)}`;
const forget = (world, speaker) => world.call("forgetSpeaker", { tenant, body: { speaker: nameOf(world, speaker) } });
const requestsIn = (text) => [...new Set([...text.matchAll(MARKS)].map(([, id]) => Number(id)))].sort();

async function change(world, settings) {
  Object.assign(world.deployment.tenants.acme, settings);
  await world.apply();
  await world.activate();
}

function opened(world) {
  const { storage, name } = world.platform.object("Tenant", tenant);
  return { storage, vault: openVault(/** @type {any} */ ({ storage, id: name }), world.platform.secrets) };
}

const inClear = ({ platform }) =>
  [...platform.objects.values().map(({ storage }) => storage.dump()), ...platform.logs].join();

/** All the text that somebody with the disk and the key could read. */
function decrypted(world) {
  const { storage, vault } = opened(world);
  const places = {
    exchanges: "'exchange ' || entry",
    spool: "'spool ' || (id / 64)",
    "(SELECT id, payload AS sealed FROM entries WHERE payload IS NOT NULL)": "'spool ' || id",
    ...Object.fromEntries(
      ["threads", "mailbox", "retries", "proposals", "gatherings", "speaker_names"].map((table) => [
        table,
        `'${table} ' || name`,
      ]),
    ),
  };
  const values = Object.entries(places).flatMap(([table, place]) =>
    storage
      .rows(`SELECT ${place} AS place, sealed FROM ${table}`)
      .map(({ place, sealed }) => vault.decrypt(place, new Uint8Array(sealed))),
  );
  return JSON.stringify(values) + storage.dump();
}

describe("with no history", () => {
  it("holds no text once its threads have expired, and says nothing of one", () =>
    simulate(on({}), async (world) => {
      await world.converse("document");
      expect((await world.converse("new", { words: () => "/help" })).join()).not.toContain("kept for");
      expect(await world.call("searchHistory", { tenant, body: {} })).toEqual({
        items: [],
        next: null,
        keep_seconds: null,
      });
      expect(requestsIn(decrypted(world))).toEqual([0]);
      await world.skip(14 * DAY + 2 * HOUR);
      expect(requestsIn(decrypted(world))).toEqual([]);
      expect(world.storage().count("file_chunks")).toBe(0);
    }));
});

describe("a history", () => {
  it("has the question, the answer, the speaker, the model, the instructions, the records and the tools", () =>
    withBook(KEPT, async (world) => {
      await stock(world, accounts(1));
      await world.converse("document", calling([SUM]));
      world.deployment.tenants.acme.guidance += " Answer in French.";
      await change(world, {});
      await world.converse("question");
      const [second, first] = await search(world);
      expect(first).toMatchObject({
        room: world.rooms[0].name,
        speaker: nameOf(world, 1),
        question: "question-0.",
        files: ["question-0.txt"],
        answer: "answer-0-0.",
        outcome: "answered",
        model: (await world.call("getEntry", { tenant, id: first.entry })).model,
        instructions: expect.stringMatching(/^[0-9a-f]{16}$/),
        records: [{ id: "AC-0", name: "Firm 0 Ltd" }],
        tools: [{ tool: "query_records", arguments: JSON.stringify(SUM.arguments), outcome: "result" }],
      });
      expect(second).toMatchObject({ question: "question-1.", tools: [], records: [{ id: "AC-0" }] });
      expect(second.instructions).not.toBe(first.instructions);
      expect(requestsIn(world.storage().dump())).toEqual([]);
      expect(await world.verdict()).toEqual([]);
    }));

  it("has a refusal with its notice, has no command, and is named in /help", () =>
    simulate(on({ ...KEPT, budget: { turns: { day: 0 } } }), async (world) => {
      const [notice] = await world.converse("question");
      expect((await world.converse("new", { words: () => "/help" })).join()).toContain("are kept for 30 days");
      expect(await search(world)).toMatchObject([{ reason: "over-budget", answer: notice, instructions: null }]);
    }));

  it("is searched by words, phrases, speaker, room, entry and time, a page at a time", () =>
    simulate(on(), async (world) => {
      await world.converse("instant", saying("A hotel in Zürich"));
      await world.run(HOUR);
      const between = new Date(Date.now()).toISOString();
      await world.converse("instant", saying("Zurich has a\nhotel", { speaker: 2 }));
      await world.converse("instant", saying("Trains"));
      expect(await found(world, { text: "ZURICH hotel" })).toEqual([2, 1]);
      expect(await found(world, { text: '"has a hotel"' })).toEqual([2]);
      expect(await found(world, { text: "answer-2" })).toEqual([3]);
      expect(await found(world, { text: "hotel trains" })).toEqual([]);
      expect(await found(world, { speaker: nameOf(world, 1) })).toEqual([3, 1]);
      expect(await found(world, { room: world.rooms[0].name, entry: 2 })).toEqual([2]);
      expect(await found(world, { room: "telegram:0" })).toEqual([]);
      expect([await found(world, { since: between }), await found(world, { before: between })]).toEqual([[3, 2], [1]]);
      const page = (after) => world.call("searchHistory", { tenant, after, body: { limit: 2 } });
      expect(await page(0)).toMatchObject({ items: [{ entry: 3 }, { entry: 2 }], next: 2 });
      expect(await page(2)).toMatchObject({ items: [{ entry: 1 }], next: null });
    }));

  it("is searched in short calls to its tenant, several to a page, and none is passed over", () =>
    simulate(on(), async (world) => {
      await world.converse("instant");
      const { storage, vault } = opened(world);
      const [{ at_ms, sealed }] = storage.rows("SELECT * FROM exchanges");
      const exchange = vault.decrypt("exchange 1", new Uint8Array(sealed));
      for (let entry = 2; entry <= 4100; entry++) {
        const copy = vault.encrypt(`exchange ${entry}`, { ...exchange, answer: entry % 5 ? "hay" : "needle" });
        storage.sql.exec("INSERT INTO exchanges (entry, at_ms, sealed) VALUES (?, ?, ?)", entry, at_ms, copy);
      }
      const page = (after, body) => world.call("searchHistory", { tenant, after, body });
      expect(await page(0, { text: "zeppelin" })).toMatchObject({ items: [], next: 101 });
      expect(await page(101, { text: "zeppelin" })).toMatchObject({ items: [], next: null });
      const fifths = Array.from({ length: 120 }, (_, index) => 4100 - 5 * index);
      expect(await found(world, { text: "needle", limit: 120 })).toEqual(fifths);
    }));

  it("is read only with its own right, and each reading is audited without its words", () =>
    simulate({ tenants: { ...on().tenants, bolt: KEPT } }, async (world) => {
      await world.converse("question");
      const tokenOf = async (scope, tenant) =>
        (await world.call("createToken", { body: { name: scope, scope, tenant } })).token;
      for (const token of [
        await tokenOf("read-only"),
        await tokenOf("tenant", tenant),
        await tokenOf("history", "bolt"),
      ])
        await expect(search(world, {}, token)).rejects.toMatchObject({ status: 403 });
      const reader = await tokenOf("history", tenant);
      const speaker = nameOf(world, 1);
      expect(await search(world, { text: "question-0.", speaker }, reader)).toHaveLength(1);
      await expect(world.call("forgetSpeaker", { tenant, body: { speaker } }, reader)).rejects.toMatchObject({
        status: 403,
      });
      const [row] = (await world.call("listAudit", { tenant })).items;
      expect([row.actor, row.action, row.detail]).toEqual(["history#4", "searchHistory", { speaker }]);
    }));

  it("is erased when its time is up, with no watchdog, and at once when it is turned off", () =>
    simulate(on({ history: { keep: "2h" } }), async (world) => {
      world.faults.dropsCron = () => true;
      const stored = () => world.storage().count("exchanges");
      await world.converse("question");
      await world.run(HOUR);
      await world.converse("question");
      await world.run(55 * MINUTE);
      expect(stored()).toBe(2);
      await world.run(5 * MINUTE);
      expect([stored(), await found(world)]).toEqual([1, [2]]);
      await change(world, { history: undefined });
      await world.run(SECOND);
      expect(stored()).toBe(0);
    }));

  it("gives way when the journal is short of room", () =>
    simulate(on(), async (world) => {
      await world.converse("question");
      world.storage().sql.databaseSize = 6 * 1024 ** 3;
      await world.converse("question");
      expect(await found(world)).toEqual([2]);
    }));

  it.each(["30", "0d", "1y", "3651d"])("cannot be kept for %j", (keep) =>
    simulate(on(), (world) => expect(change(world, { history: { keep } })).rejects.toThrow(/Write it as/)),
  );
});

describe("a speaker who is forgotten", () => {
  it.each(["telegram", "slack", "http"])("leaves nothing on %s, and the others' questions stay", (channel) =>
    simulate(on({ ...KEPT, channels: [channel] }), async (world) => {
      await world.converse("picture");
      await world.converse("picture", { speaker: 2 });
      await world.converse("question");
      expect(requestsIn(decrypted(world))).toEqual([0, 1, 2]);
      expect(await forget(world, 1)).toEqual({ entries: 2, exchanges: 2, threads: 1, files: 1, open: 0, next: null });
      expect(requestsIn(decrypted(world))).toEqual([1]);
      expect(decrypted(world)).not.toContain(`"${nameOf(world, 1)}"`);
      expect(world.storage().count("files")).toBe(1);
      expect(await forget(world, 1)).toMatchObject({ exchanges: 0, threads: 0, files: 0 });

      expect(await world.converse("question", { speaker: 2 })).toEqual(["answer-3-0."]);
      expect(requestsIn(world.bills().at(-1).body)).toEqual([1, 3]);
      expect(world.bills().at(-1).body).not.toContain('"speaker"');
    }),
  );

  it("is not carried into the next thread on a runtime that keeps its own", () =>
    simulate(on({ runtime: "ironclaw" }), async (world) => {
      await world.converse("question");
      await forget(world, 1);
      expect(requestsIn(decrypted(world))).toEqual([]);
      await world.converse("question");
      expect(world.bills().at(-1).body).not.toMatch(/question-0|previous_response_id/);
    }));

  it("has their running question stopped, which is gone once it has settled", () =>
    simulate(on(), async (world) => {
      world.ask("slow");
      world.ask("question");
      await world.run(5 * SECOND);
      expect((await forget(world, 1)).open).toBe(2);
      await world.settle();
      expect((await forget(world, 1)).open).toBe(0);
      expect(requestsIn(decrypted(world))).toEqual([]);
      expect(world.bills()).toHaveLength(1);
    }));

  it("is not put back by somebody else's turn that was running", () =>
    simulate(on({ runtime: "ironclaw" }), async (world) => {
      await world.converse("question");
      const other = world.ask("slow", { speaker: 2 });
      await world.run(5 * SECOND);
      expect((await forget(world, 1)).open).toBe(0);
      await world.settle();
      expect(world.shown(other)).toEqual([other.answer]);
      await world.converse("question", { speaker: 2 });
      expect(world.bills().at(-1).body).not.toContain("previous_response_id");
    }));

  it("loses an answer that waited for an operator", () =>
    simulate(on(), async (world) => {
      await parkUndelivered(world);
      expect(world.storage().countPayloads()).toBe(1);
      await forget(world, 1);
      expect(requestsIn(decrypted(world))).toEqual([]);
    }));

  it("is found in a thread that has outlived their entries", () =>
    simulate(on({}), async (world) => {
      await world.converse("instant");
      for (let weeks = 0; weeks < 14; weeks += 1.75) {
        await world.skip(12.25 * DAY);
        await world.converse("instant", { speaker: 2 });
      }
      expect(requestsIn(decrypted(world))).toContain(0);
      expect(await forget(world, 1)).toMatchObject({ entries: 0, threads: 1 });
      expect(requestsIn(decrypted(world))).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    }));

  it("must be named with a channel", () =>
    simulate(on(), (world) =>
      expect(world.call("forgetSpeaker", { tenant, body: { speaker: "1" } })).rejects.toThrow(/CHANNEL:ID/),
    ));
});

describe("a question that waits for an approval", () => {
  it.each(["telegram", "http"])("is kept on %s with the request, and again with what came of it", (channel) =>
    atSite(on({ ...KEPT, channels: [channel] }), async (site) => {
      const prompt = await site.prompted();
      await site.decided(prompt);
      expect(await search(site.world)).toMatchObject([
        {
          question: "question-0.",
          answer: prompt.request.answer,
          notes: [expect.stringContaining("was carried out")],
          tools: [{ tool: "tickets__create_ticket", outcome: "result" }],
        },
        { question: "question-0.", answer: expect.stringContaining(prompt.title) },
      ]);
    }),
  );

  it.each(["telegram", "http"])(
    "goes on %s when its asker is forgotten, and somebody else's can be approved",
    (channel) =>
      atSite(on({ ...KEPT, channels: [channel] }), async (site) => {
        const { world } = site;
        const [own, other] = [await site.prompted(), await site.prompted(undefined, { speaker: 2 })];
        expect(requestsIn(decrypted(world))).toEqual([0, 1]);
        expect(await forget(world, 1)).toMatchObject({ exchanges: 1, open: 0 });
        expect(requestsIn(decrypted(world))).toEqual([1]);
        await site.decided(own, "approve", 1, { typed: true });
        expect([site.server.runs, site.lastSaid()]).toEqual([[], expect.stringMatching(/no longer waiting/)]);
        await site.decided(other, "approve", 2);
        expect(site.server.created).toEqual([{ title: other.title }]);
        expect(site.runs.at(-1).rawBody + decrypted(world)).not.toContain("question-0");
      }),
  );
});

describe("the OpenAI-compatible API", () => {
  const ORIGIN = "https://app.example.com";
  const PICTURE = readFileSync(new URL("../fixtures/files/screenshot.png", import.meta.url)).toString("base64");
  const EARLIER = [
    { role: "user", content: "An earlier remark" },
    { role: "assistant", content: "Noted." },
  ];
  const overApi = (settings) => on({ channels: [], ...settings });
  const forgetUser = (world, user) => world.call("forgetSpeaker", { tenant, body: { speaker: `_api:${user}` } });

  async function post(world, path, headers, body) {
    const request = { method: "POST", headers, body: JSON.stringify(body) };
    const response = await world.finish(fetch(`${world.platform.url}/v1/${path}`, request));
    return { status: response.status, ...(await world.finish(response.json())) };
  }

  /** Gives a function that asks as this user. Given the same request again, it repeats it under the same key. */
  async function caller(world, from, user) {
    const key = await world.call("createToken", { body: { name: "app", scope: "ask", tenant } });
    let headers = { authorization: `Bearer ${key.token}` };
    if (from === "browser") {
      const { token } = await post(world, "browser_tokens", headers, {
        speaker: user,
        origin: ORIGIN,
        grants: ["tools"],
      });
      headers = { authorization: `Bearer ${token}`, origin: ORIGIN };
    }
    return async (request = question(world), { isKeyed = true } = {}) => {
      const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PICTURE}` } };
      const messages = [...EARLIER, { role: "user", content: [{ type: "text", text: request.text }, image] }];
      const body = { model: tenant, messages, user: from === "browser" ? "somebody-else" : user };
      const keyed = isKeyed && { "idempotency-key": `key-${request.id}` };
      const reply = await post(world, "chat/completions", { ...headers, ...keyed }, body);
      await world.settle();
      return reply;
    };
  }
  const question = (world, changes) => world.expect("question", { room: { tenant }, ...changes });

  it.each([true, false])("keeps only the answer with no history, and that for a day (with a key: %s)", (isKeyed) =>
    simulate(overApi({}), async (world) => {
      const [ask, request] = [await caller(world, "server", "visitor-1"), question(world)];
      await ask(request, { isKeyed });
      expect(decrypted(world)).toContain(request.answer);
      expect(decrypted(world)).not.toMatch(/question-0|earlier remark/);
      expect([requestsIn(inClear(world)), world.storage().count("file_chunks")]).toEqual([[], 0]);
      await world.skip(DAY + 2 * HOUR);
      expect([requestsIn(decrypted(world)), world.storage().count("mailbox")]).toEqual([[], 0]);
    }),
  );

  it.each(["server", "browser"])("keeps a question from a %s under its user, not in clear, and until `keep`", (from) =>
    simulate(overApi({ history: { keep: "2d" } }), async (world) => {
      const [ask, request] = [await caller(world, from, "visitor-1"), question(world)];
      await ask(request);
      await ask(request);
      expect(await search(world, { speaker: "_api:visitor-1" })).toMatchObject([
        { room: "_api:completions", speaker: "_api:visitor-1", question: request.text, answer: request.answer },
      ]);
      expect(inClear(world)).not.toMatch(/question-0|answer-0|somebody-else/);
      expect(world.storage().dump()).not.toContain("visitor-1");
      expect(decrypted(world)).not.toContain("earlier remark");
      await world.skip(2 * DAY + MINUTE);
      expect(requestsIn(decrypted(world))).toEqual([]);
    }),
  );

  it.each(["server", "browser"])("forgets a user of a %s, whose repeat is then neither answered nor paid for", (from) =>
    simulate(overApi(KEPT), async (world) => {
      const [own, other] = [await caller(world, from, "visitor:\n1"), await caller(world, from, "visitor-2")];
      const [first, second] = [question(world), question(world)];
      await own(first);
      await other(second);
      world.runtimes.anthropic.simulator.faults.next("create", "cut-stream");
      await own();
      const stated = async () => {
        const month = new Date(Date.now()).toISOString().slice(0, 7);
        return JSON.stringify(await world.call("listStatementLines", { tenant, month, by: "speaker" }));
      };
      expect([requestsIn(decrypted(world)), await stated()]).toEqual([[0, 1, 2], expect.stringContaining("visitor:")]);

      expect(await forgetUser(world, "visitor:\n1")).toMatchObject({ entries: 2, exchanges: 2, files: 1, open: 0 });
      expect([requestsIn(decrypted(world)), world.storage().count("file_chunks")]).toEqual([[1], 0]);
      expect([world.storage().count("speaker_names"), await stated()]).toEqual([
        1,
        expect.not.stringContaining("visitor:"),
      ]);
      expect(await own(first)).toMatchObject({ status: 410 });
      expect(await other(second)).toMatchObject({ choices: [{ message: { content: second.answer } }] });
      expect(world.bills()).toHaveLength(3);
    }),
  );

  it("forgets a browser's request for approval, and leaves another's to be approved", () =>
    atSite({ ...overApi(KEPT), server: { approvers: ["token:desk#1"] } }, async (site) => {
      const { world } = site;
      const { token } = await world.call("createToken", { body: { name: "desk", scope: "admin" } });
      for (const [id, user] of ["visitor-1", "visitor-2"].entries()) {
        const ask = await caller(world, "browser", user);
        await ask(question(world, { rounds: [[creating(`for question-${id}.`)]] }));
      }
      const pending = async () => (await world.call("listApprovals", { tenant })).items;
      expect(await pending()).toHaveLength(2);
      await forgetUser(world, "visitor-1");
      const left = await pending();
      expect([left, requestsIn(decrypted(world))]).toMatchObject([[{ asker: "visitor-2" }], [1]]);
      await world.call("decideApproval", { tenant, id: left[0].id, body: { decision: "approve" } }, token);
      await world.settle();
      expect(site.server.created).toEqual([{ title: "for question-1." }]);
      expect(site.runs.at(-1).rawBody).toContain("earlier remark");
    }));

  describe("for a customer who prepays", () => {
    const CUSTOMER = {
      ...overApi({ history: { keep: "2d" }, billing: { markup_percent: 30, prepaid: true } }),
      prepare: ({ deployment }) => Object.assign(deployment, { prices: { "test-model": { input: 1, output: 5 } } }),
    };
    const held = async (world) => ({
      history: await search(world),
      credits: (await world.call("listCredits", { tenant })).items,
      balance: await world.call("getBalance", { tenant }),
    });

    async function served(world) {
      await world.call("addCredit", { tenant, body: { usd: 5, reference: "payment-1" } });
      const callers = [await caller(world, "server", "visitor-1"), await caller(world, "browser", "visitor-2")];
      for (const ask of callers) expect(await ask()).toMatchObject({ status: 200 });
      return callers;
    }

    it("has its history and credit after a restore, and no key. Forgetting and `keep` still reach what was restored", () =>
      simulate(CUSTOMER, async (world) => {
        const callers = await served(world);
        const before = await held(world);
        await restoreInPlace(world);
        expect(await held(world)).toEqual(before);
        for (const ask of callers) expect(await ask()).toMatchObject({ status: 401 });
        expect(await forgetUser(world, "visitor-1")).toMatchObject({ entries: 1, exchanges: 1 });
        expect([requestsIn(decrypted(world)), world.storage().count("speaker_names")]).toEqual([[1], 1]);
        world.faults.dropsCron = () => true;
        await world.skip(2 * DAY + MINUTE);
        expect(world.storage().count("exchanges")).toBe(0);
      }));

    it("leaves no history, credit, name or key to the next owner of its name", () =>
      simulate(CUSTOMER, async (world) => {
        const callers = await served(world);
        const leave = () => world.call("deprovision", { tenant, body: { exported: true } });
        while ((await leave()).waiting_for !== null) await world.run(SECOND);
        await world.call("reopen", { tenant });
        await world.apply();
        await world.call("provision", { tenant, body: {} });
        await world.run(2 * SECOND);
        for (const ask of callers) expect(await ask()).toMatchObject({ status: 401 });
        for (const table of ["exchanges", "credits", "speaker_names", "mailbox", "usage"])
          expect(world.storage().count(table), table).toBe(0);
        expect(await held(world)).toMatchObject({ history: [], credits: [], balance: { balance_usd: 0 } });
      }));
  });
});

it("tells a caller that is waiting when its speaker is forgotten that the reply is gone", () =>
  simulate(on({ channels: ["http"] }), async (world) => {
    world.ask("slow", { speaker: 2 });
    await world.run(SECOND);
    const queued = world.ask("question", { speaker: 1 });
    await world.run(SECOND);
    const waiting = world.channels.http.collect(queued, 25);
    await world.run(SECOND);
    await forget(world, 1);
    expect([(await world.finish(waiting)).status, world.platform.breaches]).toEqual([410, []]);
  }));
