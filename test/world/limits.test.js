// Each limit at its default: the last value that it allows, and the first that it refuses.
import { describe, expect, it } from "vitest";
import { importRefusal } from "../../shared/records/importing.ts";
import { withForge } from "./forge.js";
import { claimJob, crowd, packCounter, webhookOf } from "./loads.js";
import { MINUTE, SECOND, simulate } from "./world.js";

const MIB = 1024 * 1024;
const saying = (words) => [expect.stringContaining(words)];
const statusOf = (issue) => issue.comments.at(-1).body;

/** Rewrites what the tenant has spent today, which is quicker than spending it. */
function setSpent(world, tenant, table, column, value) {
  const storage = world.storage(tenant);
  // The first speakers of a day are counted in its row of `usage`. Moving one to the table shows that both are read.
  if (table === "speakers") {
    storage.rows("REPLACE INTO speakers SELECT key, day, value FROM usage, json_each(speaker_counts)");
    storage.rows("UPDATE usage SET speaker_counts = '{}'");
  }
  storage.rows(`UPDATE ${table} SET ${column} = ?`, value);
  world.platform.object("Tenant", tenant).restart();
}

describe("a webhook's body", () => {
  it.each([
    ["telegram", 1, (story) => simulate({}, story)],
    ["hub", 5, (story) => withForge({}, story)],
  ])("on %s may have %i MiB, and more is refused while it is read", (channel, limit, inWorld) =>
    inWorld(async (world) => {
      const send = (bytes) => webhookOf(world, channel, bytes)();
      expect(await send(limit * MIB)).toMatchObject({ status: expect.toBeOneOf([200, 204]), read: limit * MIB });
      expect(await send(limit * MIB + 1)).toMatchObject({ status: 413, text: expect.stringContaining(`${limit} MiB`) });
      expect(await send(3 * limit * MIB)).toMatchObject({ status: 413, read: limit * MIB + 64 * 1024 });
    }),
  );
});

describe("open entries", () => {
  it("may be 20 in a lane, and then one notice comes at once and no more", () =>
    simulate({}, async (world) => {
      const requests = Array.from({ length: 23 }, () => world.ask("question", { turnMs: 10 * SECOND }));
      await world.run(5 * SECOND);
      expect(requests.flatMap((request) => world.shown(request))).toEqual(saying("limit of 20 waiting messages"));
      await world.settle();
      expect(world.bills().map(({ request }) => request)).toEqual(requests.slice(0, 20));
      expect(requests.slice(19).map((request) => world.shown(request).length)).toEqual([1, 1, 0, 0]);
    }));

  it("may be 10,000 in a tenant", () =>
    simulate({}, async (world) => {
      world.faults.queueDelays = ({ entry }) => (entry < 10_000 ? [] : [1]);
      await crowd(world, 1);
      // Copies are quicker to make than admissions.
      world.storage().rows(`
        WITH RECURSIVE copies(id) AS (SELECT 2 UNION ALL SELECT id + 1 FROM copies WHERE id < 9999)
        INSERT INTO entries (id, lane, state) SELECT copies.id, copies.id, state FROM copies, entries`);
      world.platform.object("Tenant", "acme").restart();
      const [last, past] = [world.ask(), world.ask()];
      await world.run(4 * SECOND);
      expect([world.shown(last), world.shown(past)]).toEqual([
        [last.answer],
        saying("limit of 10000 waiting messages"),
      ]);
    }));

  it("go into the shared queue 32 at a time, so that another tenant's is never far back, and all are answered", () =>
    simulate({ tenants: { acme: { runtime: "openai" }, globex: {} }, queueEveryStep: true }, async (world) => {
      world.faults.queueDelays = () => [SECOND];
      await crowd(world, 100);
      const asked = world.ask("question", { room: world.tenants.globex.rooms[0] });
      await world.run(SECOND / 2);
      expect(world.platform.queue.sent.map(({ tenant }) => tenant)).toEqual([...Array(32).fill("acme"), "globex"]);
      await world.run(10 * SECOND);
      expect(world.shown(asked)).toEqual([asked.answer]);
      expect(world.storage().count("entries", "outcome = 'answered'")).toBe(100);
    }));

  it("do not keep a refusal waiting behind them", () =>
    simulate({ tenants: { acme: { limits: { open_per_tenant: 100 } } } }, async (world) => {
      world.faults.queueDelays = ({ entry }) => (entry <= 100 ? [] : [1]);
      await crowd(world, 100);
      const past = world.ask();
      await world.run(SECOND);
      expect(world.shown(past)).toEqual(saying("limit of 100 waiting messages"));
    }));

  it("are read by few alarms, though each falls due at its own time", () =>
    simulate({}, async (world) => {
      world.faults.queueDelays = () => [];
      await crowd(world, 500, 1);
      await world.run(31 * SECOND);
      expect(world.storage().count("entries", "state ->> '$.schedule.wakes' = 1")).toBe(500);
      expect(world.platform.trace.filter((line) => line.endsWith("Tenant acme enters alarm")).length).toBeLessThan(15);
    }));
});

it.each(["ironclaw", "openai"])("gives a turn on %s 10 minutes", (runtime) =>
  simulate({ tenants: { acme: { runtime, channels: ["telegram", "telegram"] } } }, async (world) => {
    const [last, past] = [595, 605].map((seconds, at) =>
      world.ask("slow", { room: world.rooms[at], turnMs: seconds * SECOND }),
    );
    await world.run(604 * SECOND);
    expect([world.shown(last), world.shown(past)]).toEqual([[last.answer], saying("the limit is 10 minutes")]);
  }),
);

describe("a job", () => {
  const working = (options, story) =>
    withForge(options, async (world, ask) => {
      const { issue } = ask();
      await world.run(SECOND);
      return story(world, await claimJob(world), issue);
    });

  it("may work for 30 minutes", () =>
    working({}, async (world, job, issue) => {
      await job.workUntil(Date.now() + 30 * MINUTE - SECOND);
      expect((await job.callModel()).status).toBe(200);
      await world.run(2 * SECOND);
      expect((await job.callModel()).status).toBe(401);
      expect(statusOf(issue)).toContain("The limit is 30 minutes");
    }));

  it.each([
    ["30 model turns", 30, {}],
    ["$10", 10, { price: { input: 0, output: 1000 } }],
  ])("may use %s", (limit, calls, options) =>
    working(options, async (world, job, issue) => {
      world.runtimes.anthropic.simulator.answer = () => "All that it may say. ".repeat(500);
      const statuses = [];
      while (statuses.length <= calls) statuses.push((await job.callModel()).status);
      expect(statuses).toEqual([...Array(calls).fill(200), 402]);
      expect(world.bills()).toHaveLength(calls);
      await job.finish();
      await world.run(SECOND);
      expect(statusOf(issue)).toContain(`its limit of ${limit}`);
    }),
  );

  it("may push 95 MB", () => {
    const { sizes, receivePack } = packCounter();
    return working({ receivePack }, async (_world, job) => {
      await job.push(95e6);
      expect((await job.push(95e6 + 1)).text).toContain("a push may be 95 MB at most");
      expect(sizes).toEqual([95e6]);
    });
  });
});

describe("a day's budget", () => {
  const priced = ({ deployment }) => Object.assign(deployment, { prices: { "test-model": { input: 1, output: 5 } } });

  it.each([
    ["1,000 turns", "usage", "turns", 1000, "daily question budget"],
    ["100 turns for a speaker", "speakers", "count", 100, "Your daily question allowance"],
    ["10 million tokens", "usage", "tokens", 10e6, "daily token budget"],
    ["$50", "usage", "micro_usd", 50e6, "daily spending budget", priced],
  ])("covers %s", (_, table, column, limit, words, prepare) =>
    simulate(
      { tenants: { acme: { runtime: "openai", channels: Array(3).fill("telegram") } }, prepare },
      async (world) => {
        // Each room's first turn reserves the same.
        const [first, second, third] = world.rooms;
        world.ask("question", { room: first });
        await world.run(SECOND / 2);
        const { spend } = JSON.parse(world.storage().rows("SELECT state FROM entries")[0].state).bill;
        const reserved = { ...spend, count: spend.turns, micro_usd: spend.microUsd }[column];
        await world.settle();

        setSpent(world, "acme", table, column, limit - reserved + 1);
        const past = world.ask("question", { room: second });
        await world.run(SECOND / 2);
        expect([world.shown(past), world.bills().length]).toEqual([saying(words), 1]);
        setSpent(world, "acme", table, column, limit - reserved);
        expect(await world.converse("question", { room: third })).toEqual(saying("answer-2"));
      },
    ),
  );

  it.each([
    ["25 jobs", "usage", "jobs", 25, "daily job budget"],
    ["5 jobs on an issue", "speakers", "count", 5, "daily allowance of jobs for one issue"],
  ])("covers %s", (_, table, column, limit, words) =>
    withForge({}, async (world, ask) => {
      const finish = async () => {
        await (await claimJob(world)).finish();
        await world.run(SECOND);
      };
      const { issue } = ask();
      await finish();
      setSpent(world, "shop", table, column, limit - 1);
      ask(issue);
      await finish();
      expect(statusOf(issue)).toContain("No change needed");
      ask(issue);
      await world.run(SECOND);
      expect(statusOf(issue)).toContain(words);
    }),
  );
});

it("lets a book hold 100,000 accounts", () => {
  expect(importRefusal("accounts", { before: 0, after: 100_000, removed: 0 }, false)).toBeNull();
  expect(importRefusal("accounts", { before: 0, after: 100_001, removed: 0 }, true)).toContain("100,000 accounts");
});

it("serves 10,000 tenants, counting those that a directory leaves out", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    const { acme } = world.deployment.tenants;
    const applyWith = (count, first) => {
      const tenantOf = (name, index) => [
        name,
        { ...acme, rooms: [`telegram:${index + 1}`], guidance: acme.guidance.replace("acme", name) },
      ];
      world.deployment.tenants = Object.fromEntries(
        Array.from({ length: count }, (_, index) => tenantOf(`team-${index}`, index)),
      );
      Object.assign(world.deployment.tenants, first);
      return world.apply();
    };
    await expect(applyWith(10_000, { acme })).rejects.toThrow("The limit is 10000 tenants");
    await expect(applyWith(10_000)).rejects.toThrow("its limit of 10000 tenants");
    await expect(applyWith(9999, { acme })).resolves.toBeDefined();
  }));
