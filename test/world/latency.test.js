// What the gateway adds to a person's wait, with a queue that takes 2 s to deliver.
import { describe, expect, it } from "vitest";
import { crowd } from "./loads.js";
import { MINUTE, SECOND, simulate } from "./world.js";

const QUEUE_MS = 2 * SECOND;
const MOST_ADDED_MS = 100;
const PLENTY = { turns: { day: 1000 }, turns_per_speaker: { day: 1000 }, tokens: { day: 1e9 } };
const POLL_MS = SECOND;

/** The first turn of a tenant, which may measure its member, is over when the story begins. */
function withSlowQueue({ queueEveryStep = false, ...acme }, story) {
  return simulate({ tenants: { acme }, queueEveryStep, reuseStorage: true }, async (world) => {
    await world.converse();
    world.faults.queueDelays = () => [QUEUE_MS];
    const result = await story(world);
    expect(world.platform.breaches).toEqual([]);
    return result;
  });
}

async function msUntilAnswered(world, request) {
  const startMs = Date.now();
  await world.until(() => world.shown(request).includes(request.answer), 10 * MINUTE);
  return Date.now() - startMs;
}

async function addedMs(world, turnMs, kind = "question") {
  const added = (await msUntilAnswered(world, world.ask(kind, { turnMs }))) - turnMs;
  await world.settle();
  return added;
}

const messagesDuring = async ({ platform }, work) => {
  const before = platform.queue.sent.length;
  await work();
  return platform.queue.sent.slice(before);
};

describe.each(["ironclaw", "openai", "openai-resumable"])("on %s", (runtime) => {
  it("adds no queue hop to a turn, whenever it ends", () =>
    withSlowQueue({ runtime, budget: PLENTY }, async (world) => {
      const halfSeconds = Array.from({ length: 101 }, (_, index) => index * 500);
      // Around the end of a step's time for sending, and of its time for waiting.
      const edges = [10, 23].flatMap((second) =>
        Array.from({ length: 21 }, (_, index) => second * SECOND - 50 + 5 * index),
      );
      const slow = [];
      for (const turnMs of [...halfSeconds, ...edges, 200 * SECOND]) {
        const added = await addedMs(world, turnMs);
        if (added >= MOST_ADDED_MS) slow.push({ turnMs, added });
      }
      expect(slow).toEqual([]);
      expect(await world.verdict()).toEqual([]);
    }));

  it("adds one hop with TOLLGATE_QUEUE_EVERY_STEP, before the call", () =>
    withSlowQueue({ runtime, queueEveryStep: true }, async (world) => {
      for (const seconds of [1, 12]) {
        const added = await addedMs(world, seconds * SECOND);
        expect(added).toBeGreaterThan(QUEUE_MS);
        expect(added).toBeLessThan(QUEUE_MS + MOST_ADDED_MS);
      }
    }));

  it("sends the queue nothing for a quick turn, and writes no more rows than through the queue", async () => {
    const costs = (queueEveryStep) =>
      withSlowQueue({ runtime, queueEveryStep }, async (world) => {
        await world.run(MINUTE);
        const before = world.storage().rowsWritten;
        const { length: messages } = await messagesDuring(world, () => addedMs(world, SECOND));
        return { messages, rows: world.storage().rowsWritten - before };
      });
    const [direct, queued] = [await costs(false), await costs(true)];
    expect([direct.messages, queued.messages]).toEqual([0, 1]);
    expect(direct.rows).toBeLessThanOrEqual(queued.rows);
  });
});

describe("IronClaw's event stream", () => {
  it.each(["hang-up", "held-back", "silence"])("costs at most one poll's wait after a %s", (fault) =>
    withSlowQueue({ runtime: "ironclaw" }, async (world) => {
      world.ironclaw.faults.next("events", fault);
      const added = await addedMs(world, 30.5 * SECOND);
      expect(added).toBeGreaterThan(MOST_ADDED_MS);
      expect(added).toBeLessThan(POLL_MS + MOST_ADDED_MS);
      expect(await world.verdict()).toEqual([]);
    }),
  );

  it("is not misled by the endings of the thread's earlier runs", () =>
    withSlowQueue({ runtime: "ironclaw" }, async (world) => {
      for (let turn = 0; turn < 5; turn++) expect(await addedMs(world, 30.5 * SECOND)).toBeLessThan(MOST_ADDED_MS);
      expect(new Set(world.ironclaw.runs.map(({ threadId }) => threadId)).size).toBe(1);
    }));
});

it.each([
  ["slack", "question"],
  ["http", "question"],
  ["http", "collected"],
  ["telegram", "long"],
])("adds no hop on %s, for a request of the kind %s", (channel, kind) =>
  withSlowQueue({ runtime: "openai", channels: [channel] }, async (world) => {
    for (const turnMs of [SECOND, 12 * SECOND, 40 * SECOND]) {
      const request = world.ask(kind, { turnMs });
      const startMs = Date.now();
      await world.until(() =>
        world.shown(request).join().includes(request.answer.slice(-1300).trim().split("\n").at(-1)),
      );
      expect(Date.now() - startMs - turnMs).toBeLessThan(QUEUE_MS / 4);
      await world.settle();
    }
  }),
);

it.each([0, 1, 3, 4.9])("hides a queue that takes %d s", (seconds) =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    world.faults.queueDelays = () => [seconds * SECOND];
    for (let turnMs = 9 * SECOND; turnMs < 50 * SECOND; turnMs += 1100)
      expect(await addedMs(world, turnMs), `${turnMs} ms`).toBeLessThan(MOST_ADDED_MS);
  }),
);

it.each([1, 12, 40])("starts the next question of a lane at once, after one of %i s", (seconds) =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const first = world.ask("question", { turnMs: seconds * SECOND });
    await world.run(100);
    const second = world.ask("question", { turnMs: SECOND });
    await msUntilAnswered(world, first);
    expect((await msUntilAnswered(world, second)) - SECOND).toBeLessThan(MOST_ADDED_MS);
  }),
);

it("runs a Retry at once", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const request = world.ask();
    await world.run(500);
    world.platform.kill("Call");
    await world.settle();
    expect(world.channels.telegram.press(request)).toBe(true);
    expect((await msUntilAnswered(world, request)) - request.turnMs).toBeLessThan(MOST_ADDED_MS);
  }));

it("starts a question when it is delivered again, if the first webhook died before claiming it", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const killed = [];
    world.faults.atBoundary = (actor, label) => {
      if (/^hears from .*admit$/.test(label) && killed.push(actor) === 1) actor.kill();
    };
    expect(await addedMs(world, SECOND)).toBeLessThan(10 * SECOND);
    expect(killed).toHaveLength(2);
  }));

it("leaves a turn to the queue if the webhook's invocation dies in it", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const request = world.ask();
    await world.run(500);
    world.platform.kill("fetch");
    const messages = await messagesDuring(world, () => msUntilAnswered(world, request));
    expect(messages).toHaveLength(1);
  }));

it("claims again at once when the tenant's object restarts under a claim", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    let claims = 0;
    world.faults.atBoundary = (actor, label) => label === "enters claim" && ++claims === 1 && actor.kill();
    expect(await addedMs(world, SECOND)).toBeLessThan(MOST_ADDED_MS);
    expect(claims).toBe(2);
  }));

it("starts nothing during a drain", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    await world.call("sweep", { sweep: "drain" });
    const before = world.bills().length;
    world.ask();
    await world.run(2 * SECOND);
    expect(world.bills()).toHaveLength(before);
    await world.call("sweep", { sweep: "resume" });
    await world.settle();
    expect(world.bills()).toHaveLength(before + 1);
  }));

it("does not let a new question pass the tenant's backlog", () =>
  withSlowQueue({ runtime: "openai", channels: ["http"] }, async (world) => {
    await crowd(world, 40);
    const before = world.bills().length;
    const request = world.ask("instant");
    await world.run(QUEUE_MS - 500);
    expect(world.bills()).toHaveLength(before);
    await msUntilAnswered(world, request);
  }));

it.each(["ironclaw", "openai"])("lets the tenant's object sleep while a standby waits for %s", (runtime) =>
  withSlowQueue({ runtime }, async (world) => {
    const request = world.ask("question", { turnMs: 20 * SECOND });
    await world.run(16.5 * SECOND);
    expect(world.platform.queue.sent.at(-1)).toHaveProperty("standby");
    expect(world.platform.object("Tenant", "acme").evict()).toBe(true);
    expect(await msUntilAnswered(world, request)).toBeLessThan(3.5 * SECOND + MOST_ADDED_MS);
  }),
);

it("queues nothing but standbys for a long turn, and the entry itself if its standby has died unseen", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const wakeUpsOfLongTurn = async () =>
      (await messagesDuring(world, () => addedMs(world, 12 * SECOND))).filter(({ standby }) => !standby);
    expect(await wakeUpsOfLongTurn()).toEqual([]);
    let claims = 0;
    world.faults.latencyMs = (route) => (route === "to Tenant acme.claim" && ++claims === 2 ? 10 * SECOND : 1);
    expect(await wakeUpsOfLongTurn()).toHaveLength(1);
  }));

it("queues no standby for a schedule's turn", () => {
  const prepare = (world) => Object.assign(world.schedule(world.rooms[0], MINUTE), { turnMs: 20 * SECOND });
  return simulate({ tenants: { acme: { runtime: "openai" } }, prepare, queueEveryStep: false }, async (world) => {
    const standbysUntil = async (request) =>
      (await messagesDuring(world, () => msUntilAnswered(world, request))).filter(({ standby }) => standby);
    expect(await standbysUntil(world.requests[0])).toEqual([]);
    expect(await standbysUntil(world.ask("question", { turnMs: 20 * SECOND }))).not.toEqual([]);
  });
});

it("has a standby listen again when the tenant's object restarts", () =>
  withSlowQueue({ runtime: "openai" }, async (world) => {
    const request = world.ask("question", { turnMs: 20 * SECOND });
    await world.run(17 * SECOND);
    world.platform.kill("Tenant");
    expect(await msUntilAnswered(world, request)).toBeLessThan(3 * SECOND + MOST_ADDED_MS);
  }));

it("stores no second copy of an answer when the objects are 200 ms from the step", async () => {
  const rowsOfCall = (latencyMs) =>
    withSlowQueue({ runtime: "openai" }, async (world) => {
      const { storage } = [...world.platform.objects.values()].find(({ kind }) => kind === "Call");
      const before = storage.rowsWritten;
      world.faults.latencyMs = () => latencyMs;
      await addedMs(world, SECOND);
      return storage.rowsWritten - before;
    });
  expect(await rowsOfCall(200)).toBe(await rowsOfCall(1));
  expect(await rowsOfCall(1000)).toBeGreaterThan(await rowsOfCall(1));
});
