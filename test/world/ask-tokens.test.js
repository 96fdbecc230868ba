import { expect, it } from "vitest";
import { ACCOUNT } from "./requests.js";
import { atSite, searching } from "./tools/site.js";
import { DAY, HOUR, SECOND, simulate } from "./world.js";

const SITE = "https://app.example.com";
const ANN = { speaker: "ann", origin: SITE };
const ACME = { runtime: "openai", channels: [] };
const PRICED = {
  tenants: { acme: ACME },
  runtimes: { openai: { max_output_tokens: 1000 } },
  prepare: ({ deployment }) => Object.assign(deployment, { prices: { "test-model": { input: 10, output: 10 } } }),
};

const makeKey = (world, more) =>
  world.call("createToken", { body: { name: "app", scope: "ask", tenant: "acme", ...more } });
const headersOf = ({ token, origin }) => ({ authorization: `Bearer ${token}`, ...(origin && { origin }) });

/** "allowed", or the code of the refusal. */
async function verify(world, bearer) {
  const response = await world.finish(fetch(`${world.platform.url}/v1/models`, { headers: headersOf(bearer) }));
  return (await world.finish(response.json())).error?.code ?? "allowed";
}

async function forBrowser(world, key, wanted = {}) {
  const request = { method: "POST", headers: headersOf(key), body: JSON.stringify({ ...ANN, ...wanted }) };
  const response = await world.finish(fetch(`${world.platform.url}/v1/browser_tokens`, request));
  return { status: response.status, headers: response.headers, ...(await world.finish(response.json())) };
}

/** "answered", or the refusal. */
async function ask(world, bearer, changes) {
  const { text, user } = world.expect("question", { room: { tenant: "acme" }, ...changes });
  const body = JSON.stringify({ model: "acme", user, messages: [{ role: "user", content: text }] });
  const request = { method: "POST", headers: headersOf(bearer), body };
  const response = await fetch(`${world.platform.url}/v1/chat/completions`, request);
  return response.ok ? "answered" : `${response.status} ${(await response.json()).error.message}`;
}

/** Asks all at once, and gives how many model calls that came to. Every other question was told of its budget. */
async function callsFor(world, ...bearers) {
  const before = world.bills().length;
  const endings = await world.finish(Promise.all(bearers.map((bearer) => ask(world, bearer))));
  const calls = world.bills().length - before;
  const refusals = endings.filter((ending) => ending !== "answered");
  expect(refusals).toEqual(Array(bearers.length - calls).fill(expect.stringMatching(/^429 This app's .* It resets/)));
  return calls;
}

it("makes a browser token that lasts an hour at most, and no longer than its key", () =>
  simulate(PRICED, async (world) => {
    const key = await makeKey(world, { expires_in_hours: 2 });
    const made = await forBrowser(world, key);
    expect(made).toMatchObject({ status: 200, model: "acme", grants: [], ...ANN });
    expect(made.expires_at - Date.now() / SECOND).toBeCloseTo(3600, -1);
    expect(await verify(world, made)).toBe("allowed");
    await world.run(1.5 * HOUR);
    expect(await verify(world, made)).toBe("expired_api_key");
    expect((await forBrowser(world, key)).expires_at).toBe(Math.floor(Date.parse(key.expires_at) / SECOND));
  }));

it("ends a key and its browser tokens within a second of its revocation, in every isolate", () =>
  simulate(PRICED, async (world) => {
    const key = await makeKey(world);
    const bearers = [key, await forBrowser(world, key)].flatMap((bearer) => Array(8).fill(bearer));
    const codes = async () => {
      const all = new Set();
      for (const bearer of bearers) all.add(await verify(world, bearer));
      return [...all];
    };
    expect(await codes()).toEqual(["allowed"]);
    await world.call("revokeToken", { id: key.id });
    await world.run(SECOND);
    expect(await codes()).toEqual(["invalid_api_key"]);
  }));

it("holds a browser to its own speaker's allowance, whoever it claims to be", () =>
  simulate({ ...PRICED, tenants: { acme: { ...ACME, budget: { turns_per_speaker: { day: 1 } } } } }, async (world) => {
    const key = await makeKey(world);
    const [ann, bob] = [await forBrowser(world, key), await forBrowser(world, key, { speaker: "bob" })];
    expect(await callsFor(world, ann)).toBe(1);
    expect(await world.finish(ask(world, ann, { user: "bob" }))).toMatch(/^429 Your daily question allowance/);
    expect(await callsFor(world, bob)).toBe(1);
  }));

it("makes browser tokens only for a key on a server, and says what is wrong with a request", () =>
  simulate(PRICED, async (world) => {
    const key = await makeKey(world);
    const made = await forBrowser(world, key);
    const refusalOf = async (bearer, wanted) => {
      const { status, error } = await forBrowser(world, bearer, wanted);
      return `${status} ${error?.message}`;
    };
    expect(await refusalOf(made)).toMatch(/403 .*cannot make another/);
    expect(await refusalOf({ ...key, origin: SITE })).toMatch(/403 .*stay on a server/);
    const others = [
      await makeKey(world, { scope: "tenant" }),
      { token: world.platform.secrets.TOLLGATE_ADMIN_TOKEN },
      { ...made, token: made.token.slice(0, -4) },
      { token: "tgb_" },
    ];
    for (const other of others) expect(await refusalOf(other)).toMatch(/401 .*operator can make one.*--scope ask/);
    for (const origin of ["*", "null", `${SITE}/`, "https://*.example.com"])
      expect(await refusalOf(key, { origin })).toMatch(/400 .*one site/);
    expect(await refusalOf(key, { expires_in_seconds: 3601 })).toMatch(/^400 expires_in_seconds: .*3600/);
    expect(await refusalOf(key, { grants: ["all"] })).toMatch(/^400 grants.0: .*records/);
    expect(await refusalOf(key, { speaker: "x".repeat(5000) })).toMatch(/413 .*4 KiB/);
    await expect(world.call("whoAmI", {}, made.token)).rejects.toMatchObject({ status: 401 });
  }));

it("lets a page send an SDK's headers and read a refusal, and opens no other route to it", () =>
  simulate(PRICED, async (world) => {
    const wanted = "authorization,content-type,x-stainless-retry-count";
    const headers = { origin: SITE, "access-control-request-method": "POST", "access-control-request-headers": wanted };
    const preflight = (path) => world.finish(fetch(world.platform.url + path, { method: "OPTIONS", headers }));
    expect(Object.fromEntries((await preflight("/v1/chat/completions")).headers)).toMatchObject({
      "access-control-allow-origin": "*",
      "access-control-allow-headers": wanted,
    });
    expect((await preflight("/admin/v1/whoami")).headers.has("access-control-allow-origin")).toBe(false);
    const refused = await forBrowser(world, { token: "wrong", origin: SITE });
    expect([refused.status, refused.headers.get("access-control-allow-origin")]).toEqual([401, "*"]);
  }));

it("counts a key's turns with its browser tokens', apart from other keys', through a restart and until the period ends", () =>
  simulate(PRICED, async (world) => {
    const budget = { turns: 3, per: "day" };
    const [key, other] = [await makeKey(world, { budget }), await makeKey(world, { budget })];
    const [ann, bob] = [await forBrowser(world, key), await forBrowser(world, key, { speaker: "bob" })];
    expect(await callsFor(world, key, ann, bob, ann, bob)).toBe(3);
    world.platform.kill();
    expect([await callsFor(world, key), await callsFor(world, other)]).toEqual([0, 1]);
    expect((await world.entries()).filter(({ reason }) => reason === "over-budget")).toHaveLength(3);
    expect((await world.status()).alarms).toMatchObject([
      { cause: "over-budget", subject: expect.stringMatching(`^turns.day from .* of token ${key.id}$`) },
    ]);
    await makeKey(world);
    const turns = async () => (await world.call("listTokens")).items.map(({ spent }) => spent?.turns);
    expect(await turns()).toEqual([3, 1, undefined]);
    await world.skip(DAY);
    expect([await callsFor(world, key), await turns()]).toEqual([1, [1, 0, undefined]]);
  }));

it("has questions wait for each other's reservations, and never spends past a key's dollars", () =>
  simulate(PRICED, async (world) => {
    const key = await makeKey(world, { budget: { usd: 0.05 } });
    const calls = await callsFor(world, ...Array(60).fill(key));
    const { runs } = world.runtimes.openai.simulator;
    const usd = (runs.flatMap(({ usage }) => Object.values(usage)).reduce((sum, tokens) => sum + tokens) * 10) / 1e6;
    // Under five worst cases fit at once.
    expect(calls).toBeGreaterThan(5);
    expect(calls).toBeLessThan(60);
    expect(usd).toBeLessThanOrEqual(0.05);
    expect((await world.call("listTokens")).items[0].spent).toEqual({ usd: expect.closeTo(usd, 6), turns: calls });
  }));

it("keeps no budget in dollars on a model with no price", () =>
  simulate(PRICED, async (world) => {
    const [dollars, turns] = [{ budget: { usd: 5 } }, { budget: { turns: 5 } }];
    const key = await makeKey(world, dollars);
    expect(await callsFor(world, key)).toBe(1);
    delete world.deployment.prices;
    await world.apply();
    await world.activate();
    expect([await callsFor(world, key), await callsFor(world, await makeKey(world, turns))]).toEqual([0, 1]);
    await expect(makeKey(world, dollars)).rejects.toThrow("no known price");
    await expect(makeKey(world, { ...turns, scope: "tenant" })).rejects.toThrow("Only a token of scope ask");
    await expect(makeKey(world, { tenant: null })).rejects.toThrow("names its tenant");
  }));

it.each([[[]], [["records"]], [["documents"]], [["tools"]], [null]])("gives the model only what %j grants", (grants) =>
  atSite({ tenants: { acme: { channels: [], store: "builtin" } } }, async (site) => {
    const { world } = site;
    const passages = [{ page: 1, text: "Staff get 27 vacation days." }];
    const parts = [{ name: "rules.pdf", version: "1", total: 1, passages }];
    await world.call("putDocuments", { tenant: "acme", body: { parts } });
    const key = await makeKey(world);
    // The model calls every tool, whether or not it was offered.
    const rounds = [
      [
        searching("printer"),
        { name: "query_records", arguments: {} },
        { name: "search_documents", arguments: { query: "vacation" } },
      ],
    ];
    const words = (id) => `How many vacation days has ${ACCOUNT}? question-${id}.`;
    const bearer = grants ? await forBrowser(world, key, { grants }) : key;
    expect(await world.finish(ask(world, bearer, { words, rounds }))).toBe("answered");

    const sent = site.runs.map(({ rawBody }) => rawBody).join();
    const reached = {
      records: /Larkspur/.test(sent),
      documents: /get 27/.test(sent),
      tools: site.server.runs.length > 0,
    };
    expect(Object.keys(reached).filter((each) => reached[each])).toEqual(grants ?? Object.keys(reached));
  }),
);

it("lets one visitor have no more open than a thread may, and goes on answering the others", () =>
  simulate({ ...PRICED, tenants: { acme: { ...ACME, limits: { open_per_tenant: 25 } } } }, async (world) => {
    const key = await makeKey(world);
    const [ann, bob] = [await forBrowser(world, key), await forBrowser(world, key, { speaker: "bob" })];
    const flood = Promise.all(Array.from({ length: 30 }, () => ask(world, ann, { turnMs: 20 * SECOND })));
    await world.run(5 * SECOND);
    expect(await world.finish(ask(world, bob))).toBe("answered");
    const refusals = (await world.finish(flood)).filter((ending) => ending !== "answered");
    expect(refusals).toEqual(Array(10).fill(expect.stringMatching(/^429 The limit of 20 waiting/)));
    expect(world.bills()).toHaveLength(21);
    expect(await world.finish(ask(world, ann))).toBe("answered");
  }));
