import { expect, it } from "vitest";
import { ROUTES } from "../../shared/api/routes.ts";
import { restoreInPlace } from "./parking.js";
import { HOUR, MINUTE, simulate } from "./world.js";

const TWO = { tenants: { acme: { store: "builtin" }, globex: { store: "builtin" } } };
const names = (text) => text.split(/\s+/);

// Written out, so that a route cannot join a scope without a change here.
const ANYBODY = names("whoAmI getOpenApi");
const FLEET_WIDE = names("listTenants listFleet listStatements");
const OF_A_TENANT = names(`getTenant listEntries getEntry listJobTotals listParked listApprovals listUsage
  listDailyStatements getJob getBalance listCredits listStatementLines`);
const OF_THE_GATEWAY = names(`listAudit listSecrets countKeys listResiduals getLifecycle getConfinement
  examineTenants examineChannels examineGateway listAlarms metrics version`);
const IMPORTING = names(`getBook listAccounts beginImport stageImport commitImport advanceImport
  listTables getTable listRows listDocuments putDocuments uploadTable uploadDocument`);

const mint = async (world, scope, more) =>
  (await world.call("createToken", { body: { name: "tested", scope, ...more } })).token;

/** Asks every route about acme, and gives the names of the routes by the kind of answer. */
async function walk(world, authorization) {
  const answers = { unknown: [], forbidden: [], let: [] };
  for (const [name, { method, path }] of Object.entries(ROUTES)) {
    const url = `${world.platform.url}/admin/v1${path.replace(":tenant", "acme").replace(/:\w+/g, "9")}`;
    const response = await world.finish(fetch(url, { method, headers: authorization ? { authorization } : {} }));
    const text = await world.finish(response.text());
    answers[{ 401: "unknown", 403: "forbidden" }[response.status] ?? "let"].push(name);
    expect(response.status, name).toBeLessThan(500);
    if (response.ok) continue;
    expect(response.headers.get("content-type"), name).toBe("application/problem+json");
    expect(JSON.parse(text).detail, name).not.toMatch("no such route");
  }
  return answers;
}

const rowsWritten = (world) => world.platform.object("Registry", "registry").storage.rowsWritten;

it("lets no route be called without a token, with a wrong one, or with one that is not a bearer's", () =>
  simulate(TWO, async (world) => {
    const admin = world.platform.secrets.TOLLGATE_ADMIN_TOKEN;
    const minted = await mint(world, "admin");
    const before = rowsWritten(world);
    for (const authorization of [undefined, "Bearer", admin, `Bearer ${admin}x`, `Bearer ${minted}x`])
      expect((await walk(world, authorization)).unknown).toEqual(Object.keys(ROUTES));
    expect(rowsWritten(world)).toBe(before);
    for (const token of [admin, minted])
      expect((await walk(world, `Bearer ${token}`)).let).toEqual(Object.keys(ROUTES));
  }));

it("closes the admin API while any admin token is short, unless it runs on loopback, and goes on answering rooms", () =>
  simulate({}, async (world) => {
    const { platform } = world;
    const [short, long] = ["s".repeat(31), "l".repeat(32)];
    const minted = await mint(world, "admin");
    const deploy = (variables) => {
      Object.assign(platform.secrets, variables);
      platform.kill();
    };
    const answerTo = async (token) => {
      const headers = { authorization: `Bearer ${token}` };
      const response = await world.finish(fetch(`${platform.url}/admin/v1/secrets`, { headers }));
      return [response.status, (await world.finish(response.json())).detail];
    };
    const closed = [500, expect.stringMatching(/32 characters.*openssl rand -base64 32/)];

    for (const list of [short, `${long},${short}`]) {
      deploy({ TOLLGATE_ADMIN_TOKEN: list });
      for (const token of [short, long, minted]) expect(await answerTo(token)).toEqual(closed);
    }
    world.ask();
    await world.run(MINUTE);
    expect(world.telegram.posted).toMatchObject([{ text: expect.stringContaining("answer-") }]);

    deploy({ TOLLGATE_ADMIN_TOKEN: long });
    expect([(await answerTo(long))[0], (await answerTo(short))[0]]).toEqual([200, 401]);
    deploy({ TOLLGATE_ADMIN_TOKEN: "t", TOLLGATE_ON_LOOPBACK: true });
    expect([(await answerTo("t"))[0], (await answerTo(long))[0]]).toEqual([200, 401]);
  }));

it.each([
  ["read-only", null, [...FLEET_WIDE, ...OF_A_TENANT, ...OF_THE_GATEWAY]],
  ["tenant", "acme", [...FLEET_WIDE, ...OF_A_TENANT]],
  ["tenant", "globex", FLEET_WIDE],
  [
    "apply-only",
    null,
    names("apply stagePage activate registerWebhook getRestore outlineTenants outlineChannels outlineGateway"),
  ],
  ["history", "acme", [...FLEET_WIDE, ...OF_A_TENANT, "searchHistory"]],
  ["import-only", null, IMPORTING],
  ["import-only", "acme", IMPORTING],
  ["import-only", "globex", []],
  ["ask", "acme", []],
])("lets a %s token (tenant: %s) call its own routes about acme, and no other", (scope, tenant, own) =>
  simulate(TWO, async (world) => {
    const answers = await walk(world, `Bearer ${await mint(world, scope, { tenant })}`);
    expect(answers.let.toSorted()).toEqual([...ANYBODY, ...own].toSorted());
    expect(answers.unknown).toEqual([]);
    if (scope === "read-only" || scope === "tenant") for (const name of own) expect(ROUTES[name].method).toBe("GET");
  }),
);

it("shows a tenant's token a fleet of one, and not which other names exist", () =>
  simulate(TWO, async (world) => {
    for (const room of world.rooms) await world.converse("question", { room });
    const token = await mint(world, "tenant", { tenant: "globex" });
    for (const name of FLEET_WIDE) {
      const input = name === "listStatements" ? { month: "2027-03" } : {};
      expect(JSON.stringify(await world.call(name, input))).toMatch(/acme.*globex/);
      const seen = JSON.stringify(await world.call(name, input, token));
      expect(seen).toMatch("globex");
      expect(seen).not.toMatch("acme");
    }
    const refusalFor = (tenant) =>
      world.call("getTenant", { tenant }, token).catch((error) => [error.status, error.message]);
    expect(await refusalFor("nobody")).toEqual(await refusalFor("acme"));
  }));

it("keeps a token as its hash alone, and ends it when it is revoked or expires", () =>
  simulate({}, async (world) => {
    const lasting = await world.call("createToken", { body: { name: "ci", scope: "read-only" } });
    const brief = await mint(world, "read-only", { expires_in_hours: 1 });
    const statusOf = (token) =>
      world.call("whoAmI", {}, token).then(
        () => 200,
        ({ status }) => status,
      );
    const stored = world.platform.object("Registry", "registry").storage.dump();
    const listed = JSON.stringify([await world.call("listTokens"), await world.call("listAudit")]);
    for (const token of [lasting.token, brief]) expect(stored + listed).not.toContain(token.slice(4));

    expect([await statusOf(lasting.token), await statusOf(brief)]).toEqual([200, 200]);
    await world.run(HOUR);
    expect([await statusOf(lasting.token), await statusOf(brief)]).toEqual([200, 401]);
    await world.call("revokeToken", { id: lasting.id });
    expect(await statusOf(lasting.token)).toBe(401);
  }));

it.each([
  [{ scope: "tenant" }, 400],
  [{ scope: "admin", tenant: "acme" }, 400],
  [{ scope: "tenant", tenant: "nobody" }, 404],
])("makes no token for %j", (wanted, status) =>
  simulate({}, async (world) => {
    await expect(mint(world, wanted.scope, wanted)).rejects.toMatchObject({ status });
    expect((await world.call("listTokens")).items).toEqual([]);
  }),
);

it("audits who asked for each change and what came of it, and neither a read nor an apply that changed nothing", () =>
  simulate({}, async (world) => {
    const token = await mint(world, "admin");
    await world.call("suspend", { tenant: "acme", body: { suspension: "paused" } }, token);
    await world.call("cancelJob", { tenant: "acme", id: 7 }, token).catch(() => {});
    await world.call("setSecret", { name: "spare", body: { value: "never-in-the-log" } }, token);
    const log = await world.call("listAudit");
    expect(log.items.toReversed()).toMatchObject([
      { actor: "TOLLGATE_ADMIN_TOKEN", action: "apply", status: 200 },
      { action: "activate" },
      { action: "createToken", detail: { name: "tested", scope: "admin" } },
      { actor: "tested#1", action: "suspend", tenant: "acme", detail: { suspension: "paused" }, status: 200 },
      { action: "cancelJob", detail: { id: "7" }, status: 409 },
      { action: "setSecret", detail: { name: "spare" } },
    ]);
    expect(JSON.stringify(log)).not.toMatch("never-in-the-log");

    await world.apply();
    await world.activate();
    await world.call("listFleet");
    expect(await world.call("listAudit")).toEqual(log);
    const first = await world.call("listAudit", { tenant: "acme", limit: 1 });
    const second = await world.call("listAudit", { tenant: "acme", limit: 1, after: first.next });
    expect([first, second].map(({ items }) => items[0].action)).toEqual(["cancelJob", "suspend"]);
  }));

it("audits an activation before it begins, and then with the status that came of it", () =>
  simulate({}, async (world) => {
    world.faults.dropsCron = () => true;
    world.deployment.tenants.acme.budget = { turns: { day: 5 } };
    await world.apply();
    world.faults.atBoundary = (actor, label) => label.endsWith("registry.concludeRuns") && actor.kill();
    await expect(world.activate()).rejects.toThrow(/killed/);
    world.stopFaults();
    const newest = async () => (await world.call("listAudit")).items[0];
    expect(await newest()).toMatchObject({ action: "activate", status: null });
    await world.call("deprovision", { tenant: "acme", body: {} });
    expect(await newest()).toMatchObject({ action: "deprovision", status: 200 });
  }));

it("audits a restore in the commit that ends it", () =>
  simulate({}, async (world) => {
    const steps = [];
    world.faults.atBoundary = (actor, label) =>
      label === "hears from Registry registry.restoreAs" && steps.push(label) === 2 && actor.kill();
    await expect(restoreInPlace(world)).rejects.toThrow();
    world.stopFaults();
    const [{ action, detail, status }] = (await world.call("listAudit")).items;
    expect([action, status]).toEqual(["finishRestore", 200]);
    await world.call("finishRestore", { ...detail, kind: "registry", name: "registry", body: { pages: 1 } });
    expect((await world.call("listAudit")).items.filter((row) => row.action === action)).toHaveLength(1);
  }));

it("lets an apply-only token point a bot, and so its webhook's secret, only at the gateway", () =>
  simulate({}, async (world) => {
    const token = await mint(world, "apply-only");
    const point = (public_url, as) => world.call("registerWebhook", { channel: "telegram", body: { public_url } }, as);
    const calls = () =>
      world.platform.network.requests.filter(({ pathname }) => pathname.endsWith("setWebhook")).length;
    await expect(point("https://elsewhere.test", token)).rejects.toMatchObject({ status: 403 });
    expect(calls()).toBe(0);
    await point(world.platform.url, token);
    await world.run(MINUTE);
    await point("https://elsewhere.test");
    expect(calls()).toBe(2);
  }));

it("publishes every route as OpenAPI, and answers each that only reads as it says there", () =>
  simulate(TWO, async (world) => {
    await world.converse();
    const { paths } = await world.call("getOpenApi");
    const operations = Object.values(paths).flatMap(Object.values);
    expect(operations.map(({ operationId }) => operationId).toSorted()).toEqual(Object.keys(ROUTES).toSorted());
    expect(paths["/deployment"].put.requestBody.content["application/json"].schema.properties).toHaveProperty(
      "tenants",
    );

    const needingMore = names("getJob getPlaygroundReply streamPlaygroundReply getLiveCheck quoteLiveTurn");
    const required = {
      listStatements: { month: "2027-03" },
      listStatementLines: { month: "2027-03", by: "model" },
      listJobTotals: { by: "repository" },
    };
    for (const [name, { method, path }] of Object.entries(ROUTES)) {
      if (method !== "GET" || needingMore.includes(name)) continue;
      const input = Object.entries({ tenant: "acme", id: 1, table: "accounts" }).filter(([key]) =>
        path.includes(`:${key}`),
      );
      await world.call(name, { ...Object.fromEntries(input), ...required[name] });
    }
  }));

it("lets an apply-only token use a stored secret where it already goes, and send it nowhere new", () =>
  simulate({ tenants: { acme: { runtime: "openai", channels: ["telegram", "http"] } } }, async (world) => {
    const { deployment, platform } = world;
    for (const [name, holder, key] of [
      ["bot", deployment.channels.telegram, "token"],
      ["model", deployment.tenants.acme.chat, "credential"],
    ]) {
      await world.call("setSecret", { name, body: { value: holder[key] } });
      holder[key] = `stored:${name}`;
    }
    const token = await mint(world, "apply-only");
    const applyAsCi = (change) => {
      const body = structuredClone(deployment);
      change(body);
      return world.call("apply", { body }, token);
    };
    const heard = [];
    const elsewhere = platform.network.serve("elsewhere.test", {
      fetch: (request) => Response.json(heard.push(request.url)),
    });
    await world.finish(fetch(elsewhere));
    for (const change of [
      ({ channels }) => Object.assign(channels.telegram, { api_url: elsewhere }),
      ({ runtimes }) => Object.assign(runtimes.openai, { url: elsewhere }),
      ({ channels }) => Object.assign(channels.telegram, { token: "stored:model" }),
    ]) {
      const faults = [{ fix: expect.stringMatching("admin token") }];
      await expect(applyAsCi(change)).rejects.toMatchObject({ status: 422, faults });
    }
    expect(heard).toHaveLength(1);
    const applied = await applyAsCi(({ tenants }) => Object.assign(tenants.acme, { budget: { turns: { day: 5 } } }));
    expect(applied.changed).toEqual(["acme"]);
    deployment.runtimes.openai.url = elsewhere;
    expect((await world.apply()).changed).toEqual(["acme"]);
  }));
