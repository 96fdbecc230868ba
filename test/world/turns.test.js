import { expect, it, vi } from "vitest";
import { PlatformError } from "./fake/actor.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const creates = ({ platform }) => platform.network.requests.filter(({ pathname }) => pathname === "/v1/responses");

it("keeps the response id and the thread pointer together, when the write of either fails [E-1]", async () => {
  for (const table of ["threads", "entries"]) {
    await simulate({}, async (world) => {
      const storage = world.storage();
      const stored = () => [storage.count("threads"), storage.count("entries", "state GLOB '*resp_*'")];
      const seen = new Set();
      let failures = 0;
      world.faults.atBoundary = () => seen.add(stored().join());
      storage.onStatement = (query) => {
        const isWrite = new RegExp(`^(insert into|update) "${table}"`).test(query);
        if (isWrite && world.ironclaw.runs[0]?.status === "completed" && failures++ === 0) throw new PlatformError();
      };
      const first = world.ask();
      await world.settle();
      expect(failures).toBeGreaterThan(1);
      expect([...seen]).toEqual(["0,0", "1,1"]);

      await world.converse();
      const [{ response_id }] = await world.entries();
      expect(JSON.parse(world.ironclaw.runs[1].rawBody).previous_response_id).toBe(response_id);
      expect(world.shown(first)).toEqual([first.answer]);
      expect(await world.verdict()).toEqual([]);
    });
  }
});

it("replays the same key and bytes after a crash, though the guidance and the day have changed [E-5a]", () =>
  simulate({ start: "2027-03-10T23:59:50Z" }, async (world) => {
    world.ask();
    await world.until(() => world.ironclaw.runs.length === 1);
    world.platform.kill();
    world.deployment.tenants.acme.guidance += " Something new.";
    await world.apply();
    await world.activate();
    await world.settle();
    await world.converse();

    const [first, replay, next] = creates(world).map(({ headers, body }) => [headers["idempotency-key"], body]);
    expect(replay).toEqual(first);
    expect(next[1]).toContain("Something new.");
    expect(world.ironclaw.runs).toHaveLength(2);
    expect(await world.verdict()).toEqual([]);
  }));

it.each(["ironclaw", "openai"])("answers a turn of eight minutes on %s, and shows typing all the while", (runtime) =>
  simulate({ tenants: { acme: { runtime } } }, async (world) => {
    const request = world.ask("slow", { turnMs: 8 * MINUTE });
    expect(await world.verdict()).toEqual([]);
    expect(world.shown(request)).toEqual([request.answer]);
    expect(world.telegram.calls.sendChatAction).toBeGreaterThan((8 * MINUTE) / (6 * SECOND));
  }),
);

it("keeps the id and the bill of a turn that outlasts its polling, and never sends it again [E-7]", () =>
  simulate({}, async (world) => {
    world.ironclaw.faults.next("create", "gate-stuck");
    expect(await world.converse()).toEqual([expect.stringMatching(/No answer came in time/)]);
    expect(await world.entries()).toMatchObject([
      { reason: "timed-out", response_id: world.ironclaw.runs[0].threadId },
    ]);
    expect(await world.status()).toMatchObject({ today: { turns: 1 }, alarms: [{ cause: "timed-out" }] });

    await world.converse();
    expect(world.ironclaw.runs.map(({ status }) => status)).toEqual(["cancelled", "completed"]);
    expect(await world.verdict({ failures: true })).toEqual([]);
  }));

it("parks a turn whose key the runtime has for other content, and sends it under no other [E-23]", () =>
  simulate({}, async (world) => {
    const { ironclaw } = world;
    const serve = ironclaw.fetch.bind(ironclaw);
    vi.spyOn(ironclaw, "fetch").mockImplementationOnce(async (request) => {
      await serve(new Request(request.clone(), { body: JSON.stringify({ model: "test/model", input: "Other." }) }));
      return serve(request);
    });
    expect(await world.converse()).toEqual([expect.stringMatching(/was not run again/)]);
    await world.run(HOUR);
    expect(await world.entries()).toMatchObject([{ outcome: "needs-operator", reason: "key-conflict" }]);
    expect(await world.status()).toMatchObject({ alarms: [{ cause: "key-conflict" }] });
    expect([ironclaw.calls.create, world.bills().map(({ input }) => input)]).toEqual([2, ["Other."]]);
  }));

it("ends a turn at its one deadline, however its retries, polls and fresh thread add up [D-18]", async () => {
  const troubles = [
    ({ faults }) => faults.next("create", "gate-stuck"),
    ({ faults }) => faults.next("create", "boot-503", Infinity),
    ({ faults }) => faults.next("create", "hang-up-before-run", Infinity),
    ({ faults }) => faults.next("retrieve", "503", Infinity),
    (ironclaw) => {
      ironclaw.faults.next("create", "boot-503", 8);
      ironclaw.forgetThreads();
    },
  ];
  for (const trouble of troubles) {
    await simulate({ tenants: { acme: { limits: { turn_seconds: 180 } } } }, async (world) => {
      await world.converse();
      trouble(world.ironclaw);
      const request = world.ask("slow", { turnMs: 200 * SECOND });
      await world.run(140 * SECOND);
      expect(world.shown(request).filter((text) => !text.includes("still trying"))).toEqual([]);
      await world.run(45 * SECOND);
      expect(world.shown(request), String(trouble)).toEqual([expect.stringMatching(/No answer came in time/)]);
    });
  }
});

it("holds a member to its rate, without holding up another member", () =>
  simulate(
    {
      tenants: { acme: { channels: Array(12).fill("telegram") }, globex: {} },
      runtimes: { ironclaw: { requests_per_minute: 5 } },
    },
    async (world) => {
      const starts = [];
      world.ironclaw.onRun = () => starts.push(Date.now());
      for (const room of world.tenants.acme.rooms) world.ask("question", { room });
      await world.run(10 * SECOND);
      const other = world.ask("question", { room: world.tenants.globex.rooms[0] });
      await world.run(2 * SECOND);
      expect(world.shown(other)).toEqual([other.answer]);
      starts.pop();

      expect(await world.verdict()).toEqual([]);
      expect(starts.map((atMs) => Math.floor((atMs - starts[0]) / MINUTE)).join("")).toBe("000001111122");
    },
  ));

it.each([
  // From a Wednesday, to the last minutes of the period and then past its end.
  ["day", "2027-03-11"],
  ["week", "2027-03-15"],
  ["month", "2027-04-01"],
])("refuses past the budget for a %s until %s begins", (period, date) =>
  simulate({ tenants: { acme: { budget: { turns: { [period]: 1 } } } } }, async (world) => {
    const refusal = [expect.stringMatching(/does not cover another question/)];
    await world.converse();
    await world.skip(Date.parse(date) - Date.now() - MINUTE);
    expect(await world.converse()).toEqual(refusal);
    await world.run(MINUTE);
    expect(await world.converse()).toEqual([expect.stringMatching(/^answer-2/)]);
    expect(await world.converse()).toEqual(refusal);
    expect(world.bills().map(({ request }) => request.id)).toEqual([0, 2]);
  }),
);

it.each(["ironclaw", "openai"])("on %s, continues a thread for 14 days and then keeps nothing of it", (runtime) =>
  simulate({ tenants: { acme: { runtime } } }, async (world) => {
    const continues = () => /previous_response_id|answer-/.test(world.bills().at(-1).body);
    await world.converse();
    await world.skip(14 * DAY - HOUR);
    await world.converse();
    expect(continues()).toBe(true);

    await world.skip(14 * DAY + 2 * HOUR);
    expect(world.storage().count("threads")).toBe(0);
    const calls = [...world.platform.objects.values()].filter(({ kind }) => kind === "Call");
    expect(calls.map(({ storage }) => storage.dump())).toEqual(runtime === "ironclaw" ? [] : [""]);
    await world.converse();
    expect(continues()).toBe(false);
  }),
);

it("replays a request that is too large for one row", () =>
  simulate(
    {
      tenants: { acme: { runtime: "openai", channels: ["http"], limits: { question_bytes: 128 * 1024 } } },
      runtimes: { openai: { max_output_tokens: 40_000 } },
      prepare: (world) => Object.assign(world.deployment.tenants.acme.chat, { memory_tokens: 150_000 }),
    },
    async (world) => {
      // A quotation mark doubles in size each time that it is put into JSON.
      const quotes = (count) => '"'.repeat(count);
      for (let turn = 0; turn < 3; turn++) await world.converse("question", { answer: quotes(120_000) });
      world.runtimes.openai.simulator.faults.next("create", "rate-limit");
      const request = world.ask("question", { words: (id) => `question-${id}. ${quotes(90_000)}` });
      await world.until(() => creates(world).length === 4);
      expect(world.storage().rows("SELECT sum(length(sealed)) AS n FROM spool")[0].n).toBeGreaterThan(2.2e6);
      world.platform.kill("Tenant");

      await world.settle();
      expect(world.shown(request)).toEqual([request.answer]);
      expect(world.bills()[3].body === creates(world)[3].body).toBe(true);
      expect(world.storage().countPayloads()).toBe(0);
    },
  ));
