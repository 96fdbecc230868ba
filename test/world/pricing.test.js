// What a turn costs when its usage or its price is missing, and how that is put right afterwards.
import { expect, it } from "vitest";
import { withSite } from "./jobs/story.js";
import { MINUTE, simulate } from "./world.js";

const PRICE = { input: 3, output: 15 };
const onModel = (prices) => ({
  tenants: { acme: { runtime: "openai-compatible" } },
  prepare: ({ deployment }) => Object.assign(deployment, { prices }),
});
const modelOf = (world) => world.runtimes["openai-compatible"].simulator;
const stated = async (world) => (await world.call("listStatements", { month: "2027-03" })).items[0];
const today = async (world) => (await world.call("listUsage", { tenant: "acme" })).items.at(-1);
const priceSince = async (world, since) => (await world.call("priceUsage", { tenant: "acme", body: { since } })).items;
const usdOf = ({ input, output }) => (input * PRICE.input + output * PRICE.output) / 1e6;

async function applyPrices(world, prices) {
  world.deployment.prices = prices;
  const { warnings } = await world.apply();
  await world.activate();
  return warnings.filter((warning) => warning.includes("price"));
}

it("books an estimate for an answer with no usage, and marks it, but leaves a call in doubt off the statement", () =>
  simulate(onModel({ "test-model": PRICE }), async (world) => {
    for (const fault of ["no-usage", "run-then-hang-up"]) {
      modelOf(world).faults.next("create", fault);
      await world.converse();
    }
    const [answered, lost] = await world.entries();
    expect([answered.billing, lost.billing, answered.usd]).toEqual([
      "estimated",
      "unmetered",
      usdOf(answered.estimated_usage),
    ]);
    const tokens = answered.estimated_usage.input + answered.estimated_usage.output;
    const { inputTokens, outputTokens } = modelOf(world).runs[0].usage;
    expect(Math.abs(tokens / (inputTokens + outputTokens) - 1)).toBeLessThan(0.5);

    const marked = { estimated_turns: 1, estimated_tokens: tokens, estimated_usd: answered.usd, unmetered_turns: 1 };
    expect(await stated(world)).toMatchObject({ ...marked, turns: 1, tokens, usd: answered.usd });
    expect(await today(world)).toMatchObject({ ...marked, turns: 2 });
  }));

it("prices earlier usage once, from the date given, in the entries, the day and the statement", () =>
  simulate(onModel({}), async (world) => {
    await world.converse();
    await world.run(MINUTE);
    const since = new Date(Date.now()).toISOString();
    await world.converse();
    modelOf(world).faults.next("create", "no-usage");
    await world.converse();
    expect(await applyPrices(world, {})).toEqual([expect.stringMatching(/"test-model" is unknown, so no dollar cap/)]);
    expect(await priceSince(world, since)).toEqual(
      [2, 3].map((entry) => ({ entry, added_usd: 0, unpriced_models: ["test-model"] })),
    );

    expect(await applyPrices(world, { "test-model": PRICE })).toEqual([]);
    const priced = await priceSince(world, since);
    const [early, ...later] = await world.entries();
    expect(priced).toEqual(
      later.map(({ id, usage, estimated_usage }) => ({
        entry: id,
        added_usd: usdOf(usage ?? estimated_usage),
        unpriced_models: [],
      })),
    );
    expect([early.usd, ...later.map(({ usd }) => usd)]).toEqual([null, ...priced.map(({ added_usd }) => added_usd)]);

    await applyPrices(world, { "test-model": { input: 30, output: 150 } });
    expect(await priceSince(world, since)).toEqual([]);
    const totals = {
      turns: 3,
      usd: expect.closeTo(later[0].usd + later[1].usd, 7),
      estimated_usd: later[1].usd,
      unpriced_tokens: early.usage.input + early.usage.output,
    };
    expect([await stated(world), await today(world)]).toMatchObject([totals, totals]);
    const audited = (await world.admin("GET", "/audit")).items.filter((row) => JSON.stringify(row).includes(since));
    expect(audited).toHaveLength(3);
  }));

it("does not price a call at the price of the model that replaced its own", () =>
  simulate(onModel({}), async (world) => {
    await world.converse();
    world.deployment.tenants.acme.chat.model = "next-model";
    await applyPrices(world, { "next-model": PRICE });
    expect(await priceSince(world, "2027-03-01")).toEqual([
      { entry: 1, added_usd: 0, unpriced_models: ["test-model"] },
    ]);
  }));

it("prices a job's calls", () =>
  withSite(async ({ world, ask, startRunner }) => {
    startRunner();
    ask({ conduct: { calls: 2, pushes: true } });
    await world.run(2 * MINUTE);
    expect(await stated(world)).toMatchObject({ jobs: 1, usd: 0 });
    await applyPrices(world, { "test-model": PRICE });
    const [{ added_usd }] = await priceSince(world, "2027-03-01");
    expect(added_usd).toBeGreaterThan(0);
    expect(await stated(world)).toMatchObject({ jobs: 1, usd: added_usd, unpriced_tokens: 0 });
  }));
