import { describe, expect, it, vi } from "vitest";
import { askAndLose, entry, refusal, resolve, restoreInPlace } from "./parking.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const SIGN = [expect.stringContaining("still trying")];
const OFFER = [expect.stringMatching(/was not run again.*\/retry/)];

/** `story` is given the world, and the simulators of the runtime and of the fallback. */
const on = (settings, story, runtimes) =>
  simulate({ tenants: { acme: { runtime: "openai", ...settings } }, runtimes, reuseStorage: true }, (world) => {
    const { runtime, fallback } = world.tenants.acme;
    return story(world, world.runtimes[runtime].simulator, world.runtimes[fallback]?.simulator);
  });
const always = (fault) => (api) => {
  api.faults.decide = () => fault;
};
const rooms = (count, driver = "telegram") => Array(count).fill(driver);
const spent = async (world) => (await world.admin("GET", "/tenants/acme/usage")).items;

describe("100 questions in a 60 s outage", () => {
  const OUTAGES = {
    "a server that is down": ["openai-compatible", (api) => Object.assign(api, { down: true })],
    429: ["openai", always("rate-limit")],
    503: ["openai-compatible", always("503-plain")],
    529: ["anthropic", always("overloaded")],
    "an opening overload event": ["anthropic", always("overload-event")],
  };
  const channels = [...rooms(34), ...rooms(33, "slack"), ...rooms(33, "http")];
  const through = (runtime, begin) =>
    on({ runtime, channels, budget: { turns: { day: 100 } } }, async (world, api) => {
      begin(api);
      for (const room of world.rooms) {
        world.ask("question", { room, speaker: 1 });
        await world.run(600);
      }
      const billsMeanwhile = world.bills().length;
      world.stopFaults();
      expect(await world.verdict()).toEqual([]);
      const answers = world.requests.filter((request) => world.shown(request)[0].startsWith(request.answer)).length;
      const { needs_operator } = await world.status();
      return { billsMeanwhile, answers, bills: world.bills().length, needs_operator, usage: await spent(world) };
    });

  it.each(Object.entries(OUTAGES))("are answered at a good day's cost: %s [E-6]", async (_name, [runtime, begin]) => {
    const { usage } = await through(runtime, () => {});
    expect(usage).toMatchObject([{ turns: 100, unmetered_turns: 0 }]);
    expect(await through(runtime, begin)).toEqual({
      billsMeanwhile: 0,
      answers: 100,
      bills: 100,
      needs_operator: 0,
      usage,
    });
  });
});

describe("a turn that is turned away", () => {
  it.each(["telegram", "slack"])("shows a sign on %s, which becomes its answer", (channel) =>
    on({ channels: [channel] }, async (world, api) => {
      always("503-plain")(api);
      const request = world.ask();
      await world.run(20 * SECOND);
      expect(world.shown(request)).toEqual(SIGN);
      expect(await entry(world, 1)).toMatchObject({ reason: "retrying", error: { status: 503 }, usd: null });
      world.stopFaults();
      expect(await world.verdict()).toEqual([]);
      expect(world.shown(request)).toEqual([request.answer]);
    }),
  );

  it.each([
    ["behind a proxy that answers 502", async () => new Response("Bad Gateway", { status: 502 }), () => {}],
    ["that hangs, through a restart", () => new Promise(() => {}), (world) => world.platform.kill()],
  ])("waits for a server %s", (_how, failing, meanwhile) =>
    on({ runtime: "openai-compatible" }, async (world, api) => {
      const broken = vi.spyOn(api, "fetch").mockImplementation(failing);
      const request = world.ask();
      await world.run(2 * SECOND);
      meanwhile(world);
      await world.run(MINUTE);
      expect(new Set(broken.mock.calls.map(([{ method }]) => method))).toEqual(new Set(["GET"]));
      broken.mockRestore();
      await world.settle();
      expect([world.shown(request), api.runs.length]).toEqual([[request.answer], 1]);
    }),
  );

  it("shows no sign for a blip", () =>
    on({}, async (world, api) => {
      api.faults.next("create", "503-plain");
      await world.converse();
      expect([api.calls.create, world.telegram.calls.editMessageText]).toEqual([2, 1]);
    }));

  it("ends at its deadline with Retry, having cost nothing", () =>
    on({ limits: { turn_seconds: 60 } }, async (world, api) => {
      always("overloaded")(api);
      const request = world.ask();
      await world.run(58 * SECOND);
      expect(world.shown(request)).toEqual(SIGN);
      await world.run(7 * SECOND);
      expect(world.shown(request)).toEqual([expect.stringMatching(/stayed busy.*\/retry/)]);
      expect(await entry(world, 1)).toMatchObject({ outcome: "failed", reason: "timed-out", billing: "released" });
    }));

  it("can be stopped while its sign stands", () =>
    on({}, async (world, api) => {
      always("503-plain")(api);
      const request = world.ask();
      await world.run(20 * SECOND);
      await world.converse("stop");
      expect([world.shown(request), world.bills()]).toEqual([[expect.stringContaining("was stopped")], []]);
    }));

  it.each([
    [2, "answered"],
    [3, "failed"],
  ])("by %i quick 500s is %s", (times, outcome) =>
    on({}, async (world, api) => {
      api.faults.next("create", "500", times);
      await world.converse();
      expect([(await entry(world, 1)).outcome, api.calls.create]).toEqual([outcome, 3]);
    }),
  );
});

describe("a fallback", () => {
  const withFallback = (story, more) => on({ fallback: "anthropic", ...more }, story);

  it("answers after 10 s of retries, and the next question starts on the tenant's own runtime, with the history", () =>
    withFallback(async (world, own, spare) => {
      always("503-plain")(own);
      const first = world.ask();
      await world.run(9 * SECOND);
      expect(spare.calls.create).toBe(0);
      await world.run(4 * SECOND);
      expect(world.shown(first)).toEqual([first.answer]);
      world.stopFaults();
      await world.converse();
      expect(await world.entries()).toMatchObject([{ fallback: true }, { fallback: false }]);
      expect([spare.runs.length, own.runs.map(({ rawBody }) => rawBody.includes(first.answer))]).toEqual([1, [true]]);
      expect(await world.verdict()).toEqual([]);
    }));

  it("answers at once after a lasting refusal, and the operator is told", () =>
    withFallback(async (world, own) => {
      always("quota")(own);
      const request = world.ask();
      await world.run(2 * SECOND);
      expect(world.shown(request)).toEqual([request.answer]);
      expect((await world.status()).alarms).toMatchObject([{ cause: "runtime-quota" }]);
    }));

  it("is not tried after an attempt that may have run", () =>
    withFallback(async (world, _own, spare) => {
      const request = await askAndLose(world);
      expect([world.shown(request), spare.calls.create]).toEqual([OFFER, 0]);
    }));

  it("is still tried after a restart during an attempt that did not run", () =>
    withFallback(async (world, own, spare) => {
      always("overloaded")(own);
      const request = world.ask();
      world.faults.atBoundary = () => {
        if (own.calls.create !== 1) return;
        world.faults.atBoundary = () => {};
        world.platform.kill("queue");
      };
      await world.settle();
      expect([world.shown(request), spare.runs.length]).toEqual([[request.answer], 1]);
    }));

  it("answers for an IronClaw that has been down for so long that its member cannot be vouched for", () =>
    withFallback(
      async (world, own) => {
        vi.spyOn(own, "fetch").mockImplementation(async () => new Response("", { status: 503 }));
        await world.skip(2 * DAY);
        const request = world.ask();
        await world.run(20 * SECOND);
        expect(world.shown(request)).toEqual([request.answer]);
      },
      { runtime: "ironclaw" },
    ));

  it("keeps to its own rate", () =>
    on(
      { fallback: "anthropic", channels: rooms(6) },
      async (world, own, spare) => {
        always("quota")(own);
        for (const room of world.rooms) world.ask("question", { room });
        await world.run(30 * SECOND);
        expect(spare.calls.create).toBe(2);
        expect(await world.verdict()).toEqual([]);
      },
      { anthropic: { requests_per_minute: 2 } },
    ));

  it("hands the turn back when the thread is too long for it", () =>
    withFallback(async (world, own, spare) => {
      always("overloaded")(own);
      const error = { type: "invalid_request_error", message: "prompt is too long: 9000 tokens > 8000 maximum" };
      const tried = vi.spyOn(spare, "fetch").mockImplementation(async () => Response.json({ error }, { status: 400 }));
      const request = world.ask();
      await world.run(15 * SECOND);
      world.stopFaults();
      await world.settle();
      expect([world.shown(request), tried.mock.calls.length > 0]).toEqual([[request.answer], true]);
    }));

  it("hands the turn back when it is busy too", () =>
    withFallback(async (world, own, spare) => {
      for (const api of [own, spare]) always("overloaded")(api);
      const request = world.ask();
      await world.run(15 * SECOND);
      always(undefined)(own);
      await world.settle();
      expect([world.shown(request), own.runs.length, spare.calls.create > 0]).toEqual([[request.answer], 1, true]);
    }));
});

it("holds new turns unreserved after three doubts, while one at a time tries", () =>
  on({ channels: rooms(23) }, async (world, api) => {
    always("502-html")(api);
    for (const room of world.rooms.slice(0, 3)) await world.converse("question", { room });
    const waiting = world.rooms.slice(3).map((room) => world.ask("question", { room }));
    await world.run(MINUTE);
    const tried = world.bills().length - 3;
    expect(tried).toBeGreaterThan(0);
    expect(tried).toBeLessThan(6);
    expect(await spent(world)).toMatchObject([{ unmetered_turns: 3 + tried }]);
    world.stopFaults();
    await world.settle();
    const answered = waiting.filter((request) => world.shown(request)[0] === request.answer);
    expect([answered.length, world.bills().length]).toEqual([20 - tried, 23]);
  }));

describe("Retry", () => {
  const answersTo = (world, { answer }) => world.allShown().filter(({ text }) => text === answer).length;
  const outcome = (world, request) => ({ answers: answersTo(world, request), bills: world.bills().length });
  const [RAN_AGAIN, DID_NOT] = [
    { answers: 1, bills: 2 },
    { answers: 0, bills: 1 },
  ];
  const press = async (world, request, speaker) => {
    expect(world.channels[request.room.driver].press(request, speaker)).toBe(true);
    await world.settle();
  };

  describe.each(["telegram", "slack", "http"])("on %s", (channel) => {
    const lost = (story, more) =>
      on({ channels: [channel], ...more }, async (world) => story(world, await askAndLose(world)));

    it("counts once, however often it is pressed", () =>
      lost(async (world, request) => {
        expect(await entry(world, 1)).toMatchObject({ outcome: "failed", reason: "call-lost", billing: "unmetered" });
        for (let times = 0; times < 3; times++) world.channels[channel].press(request);
        await world.settle();
        expect(outcome(world, request)).toEqual(RAN_AGAIN);
        await expect(resolve(world, 1, "rerun", { accept_cost: true })).rejects.toMatchObject(refusal("no such entry"));
      }));

    it("is only the asker's", () =>
      lost(async (world, request) => {
        await press(world, request, 2);
        expect(outcome(world, request)).toEqual(DID_NOT);
        await press(world, request);
        expect(outcome(world, request)).toEqual(RAN_AGAIN);
      }));

    it("does nothing after an operator's rerun", () =>
      lost(async (world, request) => {
        await resolve(world, 1, "rerun", { accept_cost: true });
        await press(world, request);
        expect(outcome(world, request)).toEqual(RAN_AGAIN);
      }));

    it.each([
      [DAY - 2 * HOUR, RAN_AGAIN],
      [DAY + HOUR, DID_NOT],
    ])("is good for 24 hours, and the question is then erased: %i ms on", (ms, expected) =>
      lost(async (world, request) => {
        await world.skip(ms);
        expect(world.storage().count("retries")).toBe(expected.answers);
        await press(world, request);
        expect(outcome(world, request)).toEqual(expected);
      }),
    );

    it("passes the budget again", () =>
      lost(
        async (world, request) => {
          await press(world, request);
          expect([outcome(world, request), (await entry(world, 2)).reason]).toEqual([DID_NOT, "over-budget"]);
        },
        { budget: { turns: { day: 1 } } },
      ));
  });

  it("can be typed, and a second does not reach back to an older question", () =>
    on({}, async (world) => {
      await askAndLose(world);
      const request = await askAndLose(world);
      const retry = () => world.converse("stop", { words: () => "/retry" });
      expect(await retry()).toEqual([request.answer]);
      expect(await retry()).toEqual([expect.stringContaining("retried already")]);
      expect(outcome(world, request)).toEqual({ answers: 1, bills: 3 });
    }));

  it("is offered under an answer that broke off", () =>
    on({ runtime: "anthropic" }, async (world, api) => {
      api.faults.next("create", "abnormal-finish");
      const request = world.ask();
      await world.settle();
      expect(world.shown(request)).toEqual([expect.stringMatching(/cut short.*\/retry/s)]);
      await press(world, request);
      expect(outcome(world, request)).toEqual(RAN_AGAIN);
    }));

  it("is offered again when the budget refuses it", () =>
    on({ budget: { turns: { day: 1 } } }, async (world) => {
      const request = await askAndLose(world);
      await world.converse();
      await press(world, request);
      await world.call("releaseReservations", { tenant: "acme", body: { since: "2027-01-01" } });
      await press(world, request);
      expect(world.shown(request).at(-1)).toContain(request.answer);
    }));

  it("outlasts an operator's abandoning all that is parked", () =>
    on({}, async (world) => {
      const request = await askAndLose(world);
      await world.call("resolveEntries", { tenant: "acme", body: { action: "abandon", since: "2027-01-01" } });
      await press(world, request);
      expect(outcome(world, request)).toEqual(RAN_AGAIN);
    }));

  it("is withdrawn by a restore, since the old gateway may have run it", () =>
    on({}, async (world) => {
      const request = await askAndLose(world);
      await restoreInPlace(world);
      await world.run(MINUTE);
      await press(world, request);
      expect([outcome(world, request), (await entry(world, 1)).actions]).toEqual([DID_NOT, []]);
    }));
});

it.each([
  [100_000, 16_000],
  [12_000, 4096],
])("asks for a plain answer where a cap has no room for reasoning: %i tokens a day", (day, limit) =>
  on(
    { budget: { tokens: { day } } },
    async (world, api) => {
      await world.converse();
      expect(api.runs.map(({ rawBody }) => JSON.parse(rawBody).max_output_tokens)).toEqual([limit]);
    },
    { openai: { max_output_tokens: undefined } },
  ),
);
