import { expect, it } from "vitest";
import { sleep } from "../../../shared/platform/timing.ts";
import { Platform } from "./index.js";

const call = (path = "") => fetch(`https://service.test/${path}`);
const calls = (count) => Promise.all(Array.from({ length: count }, () => call()));

/** Runs `step` as a queue consumer's background work. It is given a stub of a small tenant object. */
async function platformAfter(step, prepare) {
  class Tenant {
    constructor({ storage }) {
      this.sql = storage.sql;
    }
    bind = (count) => void this.sql.exec(`SELECT ${Array(count).fill("?")}`, ...Array(count).fill(1));
    store = (bytes) => void this.sql.exec("SELECT length(?)", new Uint8Array(bytes));
    calls = async (count) => void (await calls(count));
  }
  const queue = (_batch, env, ctx) => ctx.waitUntil(step(env.TENANT.getByName("acme")));
  const platform = new Platform({ Tenant, default: { queue } }, {}, 0);
  const service = { fetch: ({ url }) => sleep(Number(url.split("/").at(-1))).then(() => new Response()) };
  platform.network.serve("service.test", service, (path) => path === "/send");
  prepare?.(platform);
  platform.consume([]);
  await platform.clock.run(59_000).finally(() => platform.close());
  return platform;
}

it.each([
  ["a step's time", /^long step/, (seconds) => sleep(seconds * 1000), 25],
  ["a request left waiting", /^long step/, (seconds) => Promise.race([call(seconds * 1000), sleep(24_500)]), 24],
  ["the start of a send", /^late send/, (ms) => sleep(ms).then(() => call("send")), 11_000],
  ["connections", /^connections/, calls, 6],
  ["a tenant's outside calls", /^outside call/, (count, tenant) => tenant.calls(count), 0],
  ["bound parameters", /too many SQL variables/, (count, tenant) => tenant.bind(count), 100],
  ["a row's size", /TOOBIG/, (bytes, tenant) => tenant.store(bytes), 2_000_000],
])("reports a breach of the limit on %s, and none at the limit", async (_, breach, step, limit) => {
  expect((await platformAfter((tenant) => step(limit, tenant))).breaches).toEqual([]);
  expect((await platformAfter((tenant) => step(limit + 1, tenant))).breaches[0]).toMatch(breach);
});

it.each([
  [30_000 - 1, ["went on"]],
  [30_000 + 1, []],
])("cancels background work after 30 s: one that sleeps %i ms does %j", async (ms, expected) => {
  const done = [];
  await platformAfter(() => sleep(ms).then(() => done.push("went on")));
  expect(done).toEqual(expected);
});

it.each([
  ["nobody", ["answered", "went on"]],
  ["Tenant", ["PlatformError", "went on"]],
  ["queue", []],
])("when %s is killed during a call to an object, its caller does %j", async (victim, expected) => {
  const done = [];
  const step = async (tenant) => {
    done.push(
      await tenant.bind(1).then(
        () => "answered",
        ({ name }) => name,
      ),
    );
    done.push("went on");
  };
  await platformAfter(step, (platform) => {
    platform.faults.atBoundary = (_actor, label) => label === "leaves bind" && platform.kill(victim);
  });
  expect(done).toEqual(expected);
});
