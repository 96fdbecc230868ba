// A wrong key or model is found at activation and by doctor, and neither stands in the way of what works.
import { expect, it } from "vitest";
import { SECOND, simulate } from "./world.js";

const ON_OPENAI = { tenants: { acme: { runtime: "openai" } } };
const modelOf = (world, runtime = "openai") => world.runtimes[runtime].simulator;

async function reapply(world) {
  await world.apply();
  return (await world.activate()).items;
}

/** Each on the first tenant's model, and on its key unless `chatOf` says otherwise. */
function addTenants(world, count, chatOf = () => ({})) {
  const { tenants } = world.deployment;
  for (let index = 0; index < count; index++) {
    const name = `new-${index}`;
    const guidance = tenants.acme.guidance.replace("slug: acme", `slug: ${name}`);
    tenants[name] = { rooms: [], guidance, chat: { ...tenants.acme.chat, ...chatOf(index) } };
  }
}

async function examined(world, wanted) {
  const { items } = await world.call("examineTenants", { tenant: "acme" });
  return items[0].results.filter(({ check }) => check === wanted).map(({ status, problem }) => [status, problem]);
}

it("refuses a new tenant whose key is wrong, at no cost, and activates it once that is mended", () =>
  simulate(ON_OPENAI, async (world) => {
    modelOf(world).key = world.tenants.acme.credential;
    addTenants(world, 1, () => ({ credential: "a-mistyped-key" }));
    const finding = { kind: "refused", key: "chat", problem: "openai.test does not accept the key." };
    expect(await reapply(world)).toMatchObject([{ active: true }, { active: false, finding }]);
    addTenants(world, 1);
    expect(await reapply(world)).toMatchObject([{ active: true }, { active: true, finding: null }]);
    expect(modelOf(world).calls.create).toBe(0);
  }));

it("only warns of a serving tenant's wrong key, and doctor fails it", () =>
  simulate(ON_OPENAI, async (world) => {
    expect(await examined(world, "models")).toEqual([["PASS", undefined]]);
    modelOf(world).key = "another-key";
    expect(await reapply(world)).toMatchObject([{ active: true, finding: null, warnings: [{ key: "chat" }] }]);
    expect(await examined(world, "models")).toEqual([["FAIL", "chat: openai.test does not accept the key."]]);
  }));

it("tries the fallback too, whose fault stops nobody, and tells of a coming shutdown", () =>
  simulate(ON_OPENAI, async (world) => {
    modelOf(world).models.listed = [{ id: "test-model", shutdown_date: "2027-06-01" }];
    modelOf(world, "anthropic").models.listed = [];
    world.deployment.runtimes.anthropic.key = "key-of-the-fallback";
    world.deployment.tenants.acme.chat.fallback = "anthropic";
    addTenants(world, 1);
    const warnings = [
      { key: "chat", problem: 'openai.test will shut the model "test-model" down on 2027-06-01.' },
      { key: "chat.fallback", problem: 'anthropic.test has no model "test-model" for this key.' },
    ];
    expect(await reapply(world)).toMatchObject(Array(2).fill({ active: true, warnings }));
    expect((await examined(world, "models")).map(([status]) => status)).toEqual(["WARN", "FAIL"]);
  }));

it("tries a stored key of the fallback before it takes it, and then uses it", () =>
  simulate(ON_OPENAI, async (world) => {
    const set = (value) => world.call("setSecret", { name: "spare", body: { value } });
    await set("first-key-of-the-fallback");
    world.deployment.runtimes.anthropic.key = "stored:spare";
    world.deployment.tenants.acme.chat.fallback = "anthropic";
    await reapply(world);
    modelOf(world, "anthropic").key = "second-key-of-the-fallback";
    await expect(set("mistyped-key-of-the-fallback")).rejects.toMatchObject({ status: 422 });
    expect((await set("second-key-of-the-fallback")).changed).toEqual(["acme"]);
    expect((await examined(world, "models")).map(([status]) => status)).toEqual(["PASS", "PASS"]);
  }));

it("asks once for all the tenants that share a key and a model", () =>
  simulate(ON_OPENAI, async (world) => {
    addTenants(world, 20);
    const { models } = modelOf(world);
    models.requests = 0;
    await reapply(world);
    await world.call("examineTenants", {});
    expect(models.requests).toBe(2);
  }));

it("activates every tenant while their provider hangs, and waits for it only once", () =>
  simulate(ON_OPENAI, async (world) => {
    world.platform.network.serve("openai.test", { fetch: () => new Promise(() => {}) });
    addTenants(world, 30, (index) => ({ credential: `key-number-${index}` }));
    const startedMs = Date.now();
    const warnings = [{ problem: expect.stringContaining("did not answer") }];
    expect(await reapply(world)).toMatchObject(Array(31).fill({ active: true, finding: null, warnings }));
    expect(Date.now() - startedMs).toBeLessThan(10 * SECOND);
    expect((await examined(world, "models"))[0][0]).toBe("BLOCKED");
  }));

it("has doctor warn of a model until it has a price", () =>
  simulate({ ...ON_OPENAI, prepare: ({ deployment }) => Object.assign(deployment, { prices: {} }) }, async (world) => {
    expect(await examined(world, "prices")).toEqual([["WARN", expect.stringContaining('"test-model" is unknown')]]);
    world.deployment.prices = { "test-model": { input: 0, output: 0 } };
    await reapply(world);
    expect(await examined(world, "prices")).toEqual([["PASS", undefined]]);
  }));
