// What a customer pays, and what it may see. Costs are taken from the simulators' bills, never from the journal.
import { describe, expect, it } from "vitest";
import * as z from "zod";
import { ADMIN_PATH } from "../../shared/api/route.ts";
import { ROUTES } from "../../shared/api/routes.ts";
import { addUpLines, totalOf } from "../../shared/domain/billing/statement-lines.ts";
import { mayCall, SCOPES, seesCosts } from "../../shared/domain/tenancy/access.ts";
import { sleep } from "../../shared/platform/timing.ts";
import { CUSTOMER_ADVICE, CUSTOMER_VIEWS } from "../../workers/admin/customer-view.ts";
import { callerOf, read } from "./api-caller.js";
import { withSite } from "./jobs/story.js";
import { restoreInPlace } from "./parking.js";
import { randomFrom } from "./random.js";
import { idIn } from "./requests.js";
import { atSite } from "./tools/site.js";
import { DAY, MINUTE, SECOND, simulate } from "./world.js";

const RATES = { input: 3, output: 15 };
const ACME = { tenant: "acme" };
const MARCH = { month: "2027-03" };
const MARKUP = { markup_percent: 30 };
const PREPAID = { ...MARKUP, prepaid: true };
const NO_CREDIT = /credit does not cover another question\. Please ask again when more/;

function selling(billing, { prices = { "test-model": RATES }, ...settings } = {}) {
  return {
    tenants: { acme: { runtime: "openai-compatible", billing, ...settings } },
    prepare: ({ deployment }) => Object.assign(deployment, { prices }),
    reuseStorage: true,
  };
}

const sellingJobs = (billing, settings = {}) => ({
  settings,
  arrange({ world: { deployment } }) {
    deployment.prices = { "test-model": RATES };
    deployment.tenants.acme.billing = billing;
  },
});

const modelOf = (world) => world.runtimes["openai-compatible"].simulator;
const stated = async (world) => (await world.call("listStatements", MARCH)).items[0];
const balance = (world) => world.call("getBalance", ACME);
const credit = (world, usd, reference = `paid-${usd}`) =>
  world.call("addCredit", { ...ACME, body: { usd, reference } });
const lines = async (world, by, period = MARCH) =>
  (await world.call("listStatementLines", { ...ACME, ...period, by })).items;
const alarms = async (world, cause) => (await world.status()).alarms.filter((alarm) => alarm.cause === cause);
const customerOf = async (world) =>
  (await world.call("createToken", { body: { name: "customer", scope: "tenant", ...ACME } })).token;
const about = (usd) => expect.closeTo(usd, 5);

/** What the provider billed. With no rates of their own, cached tokens cost what others do. */
function costOf(runs, { input, output } = RATES) {
  const costs = runs.map(({ usage: { outputTokens, ...prompt } }) =>
    Object.values(prompt).reduce((sum, tokens) => sum + tokens * input, outputTokens * output),
  );
  return costs.reduce((sum, cost) => sum + cost, 0) / 1e6;
}

async function reprice(world, billing) {
  world.deployment.tenants.acme.billing = billing;
  await world.apply();
  await world.activate();
}

describe("a markup", () => {
  it("is added to what the provider billed, and not to a call in doubt", () =>
    simulate(selling(MARKUP), async (world) => {
      await world.converse();
      modelOf(world).faults.next("create", "run-then-hang-up");
      await world.converse();
      const cost = costOf(modelOf(world).runs.slice(0, 1));
      const statement = await stated(world);
      expect(statement).toMatchObject({ usd: cost, price_usd: about(1.3 * cost), margin_usd: about(0.3 * cost) });
      expect([modelOf(world).runs.length, statement.unmetered_usd > 0]).toEqual([2, true]);
      expect((await world.entries()).map(({ price_usd }) => price_usd)).toEqual([statement.price_usd, 0]);
    }));

  it("is the one that stood when the turn began, and there is none before [billing]", () =>
    simulate(selling(undefined), async (world) => {
      await world.converse();
      expect(await stated(world)).toMatchObject({ price_usd: null, margin_usd: null });
      await reprice(world, MARKUP);
      world.ask("slow");
      await world.run(5 * SECOND);
      await reprice(world, { markup_percent: 100 });
      await world.converse();
      const [, second, third] = modelOf(world).runs.map((run) => costOf([run]));
      expect(await world.entries()).toMatchObject(
        [null, about(1.3 * second), about(2 * third)].map((price_usd) => ({ price_usd })),
      );
    }));

  it("follows a cost that `tollgate price` gives later", () =>
    simulate(selling(MARKUP, { prices: {} }), async (world) => {
      await world.converse();
      world.deployment.prices = { "test-model": RATES };
      await reprice(world, MARKUP);
      await world.call("priceUsage", { ...ACME, body: { since: "2027-03-01" } });
      expect((await stated(world)).price_usd).toEqual(about(1.3 * costOf(modelOf(world).runs)));
    }));
});

describe("a fixed price", () => {
  const FIXED = { usd_per_turn: 0.25, prepaid: true };

  it("is charged for each whole answer, however many calls it took, and for nothing else", () =>
    simulate(selling(FIXED, { store: "builtin" }), async (world) => {
      await credit(world, 10);
      await world.converse("analysis");
      await world.converse("new");
      for (const fault of ["run-then-hang-up", "bad-request", "unreadable-chunk"]) {
        modelOf(world).faults.next("create", fault);
        await world.converse();
      }
      expect(modelOf(world).runs).toHaveLength(5);
      expect((await world.entries()).map(({ price_usd }) => price_usd)).toEqual([0.25, null, 0, 0, 0]);
      expect(await balance(world)).toMatchObject({ balance_usd: 9.75, reserved_usd: 0 });
    }));

  it("spends a balance to its last cent, on a model whose cost is unknown", () =>
    simulate(selling(FIXED, { prices: {}, channels: Array(6).fill("telegram") }), async (world) => {
      await credit(world, 1);
      const requests = world.rooms.map((room) => world.ask("question", { room }));
      await world.settle();
      expect(requests.filter((request) => NO_CREDIT.test(world.shown(request)[0]))).toHaveLength(2);
      expect([world.bills().length, await balance(world)]).toMatchObject([4, { balance_usd: 0, state: "out" }]);
    }));

  it("is charged once for a question that waits for an approval", () =>
    atSite({ tenants: { acme: { billing: { usd_per_turn: 0.25 } } } }, async (site) => {
      await site.decided(await site.prompted(), "approve");
      expect([site.server.created.length, await stated(site.world)]).toMatchObject([1, { turns: 2, price_usd: 0.25 }]);
    }));
});

describe("a prepaid balance", () => {
  /** Each makes a function that asks a question, which gives a function for what the asker was told. */
  const WAYS = {
    "an HTTP channel": (world) => (changes) => {
      const request = world.ask("question", changes);
      return () => world.shown(request)[0];
    },
    async "/v1/chat/completions"(world) {
      const { post } = await callerOf(world);
      return ({ speaker, ...changes }) => {
        const messages = [{ role: "user", content: world.expect("question", changes).text }];
        const body = { model: "acme", messages, user: `user-${speaker}`, stream: speaker % 2 === 0 };
        let told;
        // As an SDK does, with no key.
        const call = async () => {
          for (let tries = 0; !told; tries++) {
            const reply = await post(body, { "x-stainless-retry-count": String(tries) })
              .then(read)
              .catch(() => null);
            if (reply && reply.error?.code !== "gateway_unavailable") told = reply.error?.message ?? reply.content;
            else await sleep(SECOND);
          }
        };
        world.errand(call());
        return () => told;
      };
    },
  };

  describe.each(Object.entries(WAYS))("over %s", (_way, connect) => {
    it.each([1, 2, 3])("is never overdrawn by 200 requests at once, through kills (seed %i)", (seed) => {
      // The balance pays for about a quarter of them.
      const rates = { input: 100, output: 15 };
      const room = { channels: Array(200).fill("http"), prices: { "test-model": rates } };
      return simulate(selling(PREPAID, room), async (world) => {
        const random = randomFrom(seed);
        await credit(world, 1);
        const ask = await connect(world);
        const told = world.rooms.map((room, speaker) => ask({ room, speaker, turnMs: 1000 + random.below(4000) }));
        const { runs } = modelOf(world);
        const wasAnswered = ({ input }) => told[idIn(input)]()?.startsWith("answer-");
        for (const target of [3, 14, 25]) {
          await world.until(() => runs.length >= target);
          await world.run(random.below(2500));
          const { balance_usd, reserved_usd } = await balance(world);
          expect(balance_usd).toBeGreaterThanOrEqual(reserved_usd);
          world.platform.kill();
        }
        expect(await world.settle()).toBe(true);

        const [answered, lost] = [runs.filter(wasAnswered), runs.filter((run) => !wasAnswered(run))];
        const refused = told.filter((text) => /credit does not cover/.test(text()));
        expect(new Set(runs.map(({ input }) => idIn(input))).size).toBe(runs.length);
        expect(Math.min(answered.length, lost.length, refused.length)).toBeGreaterThan(0);
        const owed = 1.3 * costOf(answered, rates);
        expect([owed > 0.7, owed <= 1]).toEqual([true, true]);
        expect((await stated(world)).price_usd).toBeCloseTo(owed, 4);
        expect(await balance(world)).toMatchObject({ balance_usd: expect.closeTo(1 - owed, 4), reserved_usd: 0 });
      });
    });
  });

  it("refuses before any call until there is credit, and says so to the asker and the operator", () =>
    simulate(selling(PREPAID), async (world) => {
      expect((await balance(world)).state).toBe("out");
      await credit(world, 0.01);
      expect(await world.converse()).toEqual([expect.stringMatching(NO_CREDIT)]);
      expect([world.bills(), await alarms(world, "no-credit")]).toMatchObject([[], [{ count: 1 }]]);
      expect(await world.entries()).toMatchObject([{ outcome: "refused", reason: "no-credit" }]);
      expect((await world.status()).balance).toMatchObject({ state: "out", balance_usd: 0.01 });

      await credit(world, 5);
      expect((await balance(world)).state).toBe("ok");
      expect(await world.converse()).toEqual([world.requests[1].answer]);
    }));

  it.each([
    ["a fifth of what the last credit left", {}, 8],
    ["low_balance_usd", { low_balance_usd: 7 }, 3],
  ])("warns once for each credit, at %s", (_when, more, turns) =>
    simulate(selling({ usd_per_turn: 1, prepaid: true, ...more }), async (world) => {
      const warned = [];
      for (const [index, usd] of [10, turns + 1].entries()) {
        await credit(world, usd, `payment-${index}`);
        for (let turn = 1; turn <= turns + 1; turn++)
          if (/running low/.test((await world.converse())[0])) warned.push(turn);
      }
      expect([warned, (await alarms(world, "low-credit")).length]).toEqual([[turns, turns], 2]);
      expect((await balance(world)).state).toBe("low");
    }),
  );

  it("is in the metrics for as long as the tenant is prepaid", () =>
    simulate(selling({ usd_per_turn: 1, prepaid: true }), async (world) => {
      const gauges = async () => {
        await world.run(16 * MINUTE);
        const { token } = await world.call("createToken", { body: { name: "scraper", scope: "read-only" } });
        const scrape = fetch(`${world.platform.url}${ADMIN_PATH}/metrics`, {
          headers: { authorization: `Bearer ${token}` },
        });
        return (await world.finish(scrape.then((response) => response.text()))).match(
          /^tollgate_(balance_usd|open_entries).*/gm,
        );
      };
      const open = 'tollgate_open_entries{tenant="acme"} 0';
      await credit(world, 2.5);
      await world.converse();
      expect(await gauges()).toEqual([open, 'tollgate_balance_usd{tenant="acme"} 1.5']);
      await reprice(world, MARKUP);
      expect(await gauges()).toEqual([open]);
    }));

  it("stops at zero when usage is more than was reserved", () =>
    simulate({ ...selling(PREPAID), runtimes: { "openai-compatible": { max_output_tokens: 16 } } }, async (world) => {
      await credit(world, 0.05);
      world.platform.network.serve("openai-compatible.test", {
        async fetch(request) {
          const reply = await modelOf(world).fetch(request);
          const text = (await reply.text()).replace(/"prompt_tokens":\d+/, '"prompt_tokens":100000');
          return new Response(text, reply);
        },
      });
      await world.converse();
      const statement = await stated(world);
      expect([statement.usd > 0.3, statement.price_usd, statement.margin_usd < 0]).toEqual([true, 0.05, true]);
      expect((await balance(world)).balance_usd).toBe(0);
    }));

  it("takes a credit once under its reference, and gives back only what is free", () =>
    simulate(selling(PREPAID), async (world) => {
      const first = await credit(world, 2.5, "inv 1");
      world.platform.kill();
      expect([first.repeated, await credit(world, 2.5, "inv 1")]).toEqual([false, { ...first, repeated: true }]);
      await expect(credit(world, 25, "inv 1")).rejects.toThrow("used for another amount, $2.50.");
      for (const usd of [0, 1e-7, 2e6]) await expect(credit(world, usd)).rejects.toThrow("Give an amount");

      world.ask("slow");
      await world.run(SECOND);
      await expect(credit(world, -2.5)).rejects.toThrow(/Only \$\d\.\d\d+ is neither spent nor reserved/);
      expect((await credit(world, -1)).balance.balance_usd).toBe(1.5);
      expect((await world.call("listCredits", ACME)).items.map(({ usd }) => usd)).toEqual([-1, 2.5]);
      const { items } = await world.call("listAudit");
      expect(items[0]).toMatchObject({ action: "addCredit", tenant: "acme", detail: { usd: -1 }, status: 200 });

      const asCustomer = world.call(
        "addCredit",
        { ...ACME, body: { usd: 9, reference: "x" } },
        await customerOf(world),
      );
      await expect(asCustomer).rejects.toThrow("does not allow that");
    }));

  it("is not drawn on by what was used before it was prepaid, and outlasts its entries and a restore", () =>
    simulate(selling({ usd_per_turn: 1 }), async (world) => {
      await credit(world, 10);
      await world.converse();
      await reprice(world, { usd_per_turn: 1, prepaid: true });
      await world.converse();
      await world.converse("new");
      await world.skip(100 * DAY);
      expect(await world.entries()).toHaveLength(1);
      await restoreInPlace(world, "acme");
      expect([(await balance(world)).balance_usd, (await stated(world)).price_usd]).toEqual([9, 2]);
      expect((await credit(world, 10)).repeated).toBe(true);
      await expect(lines(world, "model")).rejects.toThrow("kept for 90 days");
      expect(world.storage().count("speaker_names", "1")).toBe(0);
    }));
});

describe("a statement's lines", () => {
  it("name each model and each speaker, and add up to the statement", () => {
    const prices = { "test-model": RATES, "next-model": { input: 1, output: 2 } };
    return simulate(selling(MARKUP, { prices, channels: ["http"] }), async (world) => {
      for (const speaker of [1, 2]) await world.converse("question", { speaker });
      world.deployment.tenants.acme.chat.model = "next-model";
      await reprice(world, MARKUP);
      await world.converse("question", { speaker: 1 });
      modelOf(world).faults.next("create", "run-then-hang-up");
      await world.converse("question", { speaker: 2 });

      const { runs } = modelOf(world);
      const [one, two, three] = [costOf([runs[0]]), costOf([runs[1]]), costOf([runs[2]], prices["next-model"])];
      const line = (name, turns, usd) => ({ name, turns, usd: about(usd), price_usd: about(1.3 * usd) });
      const { channel } = world.rooms[0];
      expect(await lines(world, "model")).toMatchObject([
        line("test-model", 2, one + two),
        line("next-model", 1, three),
      ]);
      expect(await lines(world, "speaker")).toMatchObject([
        line(`${channel}:member-1`, 2, one + three),
        line(`${channel}:member-2`, 1, two),
      ]);
      for (const by of ["model", "speaker", "repository"]) {
        const { name, display_name, ...total } = totalOf(addUpLines(await lines(world, by)));
        expect(await stated(world)).toMatchObject(total);
      }
      expect(world.storage().dump()).not.toContain("member-");
    });
  });

  it("are cut where the statement is, in any time zone, however long a question waited", () =>
    simulate({ ...selling(MARKUP), start: "2027-03-31T21:00:00Z" }, async (world) => {
      await world.converse();
      await world.call("suspend", { ...ACME, body: { suspension: "paused" } });
      world.ask();
      await world.run(90 * MINUTE);
      await world.call("suspend", { ...ACME, body: { suspension: null } });
      await world.settle();
      const turnsIn = async (month, time_zone) => (await lines(world, "model", { month, time_zone }))[0]?.turns;
      expect([await turnsIn("2027-03", "UTC"), await turnsIn("2027-04", "UTC")]).toEqual([2, undefined]);
      for (const month of ["2027-03", "2027-04"]) expect(await turnsIn(month, "Europe/Berlin")).toBe(1);
    }));
});

describe("a customer's token", () => {
  const INPUT = { ...ACME, id: 1 };
  const QUERIES = {
    listStatements: MARCH,
    listStatementLines: { ...MARCH, by: "model" },
    listJobTotals: { by: "flow" },
  };

  /** Every number in every reply that has money in it. */
  async function numbersSeen(world, token) {
    const numbers = new Set();
    for (const name of Object.keys(CUSTOMER_VIEWS)) {
      const inPath = Object.entries(INPUT).filter(([key]) => ROUTES[name].path.includes(`:${key}`));
      const reply = await world
        .call(name, { ...Object.fromEntries(inPath), ...QUERIES[name] }, token)
        .catch((error) => (error.status === 404 ? {} : Promise.reject(error)));
      for (const [number] of JSON.stringify(reply).matchAll(/\d+(\.\d+)?/g)) numbers.add(Number(number));
    }
    return numbers;
  }

  /** The routes that a customer may call, and whose reply has such a field. */
  function routesWith(field) {
    const customers = SCOPES.map((scope) => ({ name: "", scope, ...ACME })).filter((caller) => !seesCosts(caller));
    const found = Object.entries(ROUTES).filter(
      ([, { access, reply }]) =>
        customers.some((caller) => mayCall(caller, access, "acme")) &&
        field.test(JSON.stringify(z.toJSONSchema(reply, { unrepresentable: "any" }))),
    );
    return found.map(([name]) => name).sort();
  }

  it("has a view of every reply with money or advice in it that it can ask for", () => {
    expect(routesWith(/"\w*(usd|cost|margin)\w*":/i)).toEqual(Object.keys(CUSTOMER_VIEWS).sort());
    expect(routesWith(/"explanation":/)).toEqual(Object.keys(CUSTOMER_ADVICE).sort());
  });

  it("is told whom to ask where the operator is told what to change, even with no prices", () =>
    simulate(selling(undefined, { budget: { turns: { day: 1 } } }), async (world) => {
      await world.converse();
      await world.converse();
      const adviceTo = async (token) => (await world.call("listEntries", ACME, token)).items[1].explanation;
      expect(await adviceTo(undefined)).toContain("tollgate release");
      expect(await adviceTo(await customerOf(world))).toBe(
        "The budget did not cover it. Wait for the budget's next period, or ask the operator to raise it.",
      );
    }));

  it("sees prices, and no cost, margin, markup or cap on cost, even once [billing] is gone", () =>
    simulate(selling({ markup_percent: 37.5 }, { budget: { usd: { day: 43.21 } } }), async (world) => {
      for (const fault of [null, "no-usage", "run-then-hang-up"]) {
        if (fault) modelOf(world).faults.next("create", fault);
        await world.converse();
      }
      const { usd, margin_usd, price_usd, unmetered_usd, estimated_usd } = await stated(world);
      const { today } = await world.status();
      const costs = [usd, margin_usd, unmetered_usd, estimated_usd, today.microUsd, today.microUsd / 1e6, 37.5, 43.21];
      costs.push(costOf(modelOf(world).runs.slice(0, 1)));
      const token = await customerOf(world);
      const seenBy = async (who) => [...(await numbersSeen(world, who)).intersection(new Set(costs))].sort();
      expect([await seenBy(undefined), await seenBy(token)]).toEqual([costs.toSorted(), []]);
      const { items } = await world.call("listStatements", MARCH, token);
      expect(items).toMatchObject([{ usd: price_usd, price_usd, margin_usd: null }]);

      await reprice(world, undefined);
      expect(await seenBy(token)).toEqual([]);
    }));

  it("sees the cost of a tenant that has never had prices, since that is its invoice", () =>
    simulate(selling(undefined), async (world) => {
      await world.converse();
      const { items } = await world.call("listStatements", MARCH, await customerOf(world));
      expect(items).toMatchObject([{ usd: costOf(modelOf(world).runs) }]);
    }));

  it("finds a job's price, and not its cost, in its comments, its pull request and its log", () =>
    withSite(
      async ({ world, site, ask, said, startRunner }) => {
        startRunner();
        const request = ask();
        await world.run(2 * MINUTE);
        const cost = costOf(site.provider.runs);
        const token = await customerOf(world);
        const { log } = await world.call("getJob", INPUT, token);
        const written = [...said(request), log, ...site.tenants.acme.repo.pulls.map(({ body }) => body)];
        expect(written.map((text) => text.match(/\$[\d.]+/g))).toEqual(Array(3).fill([`$${(3 * cost).toFixed(4)}`]));
        expect([(await numbersSeen(world)).has(cost), (await numbersSeen(world, token)).has(cost)]).toEqual([
          true,
          false,
        ]);
        expect(await lines(world, "repository")).toMatchObject([
          { name: "acme/shop", jobs: 1, price_usd: about(3 * cost) },
        ]);
        expect(await lines(world, "speaker")).toMatchObject([{ name: "forge-acme:writer", jobs: 1 }]);
      },
      sellingJobs({ markup_percent: 200 }),
    ));

  it("is not told what a job that met its cap had cost", () =>
    withSite(
      async ({ world, ask, said, startRunner }) => {
        startRunner();
        const request = ask({ conduct: { calls: 30, pushes: true, filler: " and so on".repeat(1400) } });
        await world.run(10 * MINUTE);
        expect(said(request)).toEqual([expect.stringContaining("pass its spending limit")]);
        expect(said(request)[0]).not.toContain("$");
        expect(await stated(world)).toMatchObject({ jobs: 1, price_usd: 0 });
      },
      sellingJobs({ usd_per_job: 2 }, { budget: { usd: { job: 0.12 } } }),
    ));
});

describe("a prepaid job", () => {
  it("is refused with no credit, and of two that race for one job's price only one is paid for", () =>
    withSite(
      async ({ world, site, ask, said, startRunner }) => {
        startRunner();
        const early = ask();
        await world.run(MINUTE);
        expect([said(early), site.bills]).toEqual([[expect.stringContaining("credit does not cover another job")], []]);

        await credit(world, 3);
        const racing = [ask(), ask()];
        await world.run(10 * MINUTE);
        const endings = racing.map((request) => said(request)[0]);
        expect(endings.filter((text) => /Pull request.*\$2\.0000/s.test(text))).toHaveLength(1);
        expect(endings.filter((text) => /credit does not cover/.test(text))).toHaveLength(1);
        expect([site.bills.length, (await balance(world)).balance_usd]).toEqual([2, 1]);
      },
      sellingJobs({ usd_per_job: 2, prepaid: true }),
    ));

  it("stops when its markup has used the credit up, and is charged for the calls that it made", () =>
    withSite(async ({ world, site, ask, said, startRunner }) => {
      await credit(world, 0.2);
      startRunner();
      const request = ask({ conduct: { calls: 30, pushes: true, filler: " and so on".repeat(1400) } });
      await world.run(10 * MINUTE);
      expect(said(request)).toEqual([expect.stringContaining("credit does not cover the job's next model call")]);
      expect(site.bills.length).toBeGreaterThan(1);
      const left = 0.2 - 1.3 * costOf(site.provider.runs);
      expect([left > 0, await balance(world)]).toMatchObject([true, { balance_usd: about(left), state: "out" }]);
    }, sellingJobs(PREPAID)));
});
