import { describe, expect, it } from "vitest";
import { signed, signingSecret } from "../support/channel-drivers.js";
import { signedBySlack } from "../support/slack.js";
import { HOUR, keyOf, MINUTE, SECOND, simulate } from "./world.js";

const ON_A_MODEL = { runtime: "openai", channels: ["telegram", "slack", "http"] };

const registryOf = (world) => world.platform.object("Registry", "registry").storage;

async function set(world, name, value, more) {
  const change = await world.admin("PUT", `/secrets/${name}`, JSON.stringify({ value, ...more }));
  await world.activate();
  return change;
}

async function apply(world) {
  const applied = await world.apply();
  await world.activate();
  return applied;
}

/** Moves a secret of the deployment behind a `stored:` reference. */
async function store(world, name, holder, key) {
  await set(world, name, holder[key]);
  holder[key] = `stored:${name}`;
  await apply(world);
}

/** Every room asks twice a second, before, between and after the steps. Nothing may be lost, doubled or paid twice. */
async function underLoad(world, ...steps) {
  let next;
  const ask = () => {
    for (const room of world.rooms) world.ask("question", { room });
    next = setTimeout(ask, SECOND / 2);
  };
  ask();
  for (const step of [...steps, () => {}]) {
    await world.run(1.3 * SECOND);
    await step();
  }
  clearTimeout(next);
  expect(await world.verdict({ interruptions: world.wasDeployed })).toEqual([]);
  expect(world.bills()).toHaveLength(world.requests.length);
  expect(world.requests.length).toBeGreaterThan(5 * world.rooms.length);
}

/** Changing a Worker's secret restarts everything, which may leave a stray placeholder. */
function deployWith(world, secrets) {
  Object.assign(world.platform.secrets, secrets);
  world.platform.kill();
  world.wasDeployed = true;
}

const PROOFS = {
  telegram: (secret) => ({ "x-telegram-bot-api-secret-token": secret }),
  slack: (secret) => signedBySlack(secret, "{}"),
  http: (secret) => signed(secret, "an-id", "{}", new Date(Date.now())),
};

async function takes(world, channel, secret) {
  const headers = PROOFS[channel.split("-")[0]](secret);
  const reply = await world.finish(
    fetch(`${world.platform.url}/hooks/${channel}`, { method: "POST", headers, body: "{}" }),
  );
  return reply.status !== 401;
}

const refusalOf = (attempt) => attempt.then(() => "accepted").catch(({ message }) => message);

describe("under load", () => {
  it("rotates each chat's webhook secret, with the sender changing later, and then refuses the old", () =>
    simulate({ tenants: { acme: ON_A_MODEL } }, async (world) => {
      const { telegram, slack } = world.deployment.channels;
      const old = { telegram: telegram.webhook_secret, slack: slack.webhook_secret };
      await store(world, "hook", telegram, "webhook_secret");
      await underLoad(
        world,
        async () => {
          expect((await set(world, "hook", "new-for-telegram")).bots).toEqual(["telegram"]);
          slack.webhook_secret = "new-for-slack";
          expect((await apply(world)).warnings.join()).toContain("end-overlap channels.slack");
        },
        () => {
          world.telegram.pointWebhookAt(world.telegram.webhook.url, "new-for-telegram");
          world.slack.signingSecret = "new-for-slack";
        },
        async () => {
          expect(await takes(world, "slack", old.slack)).toBe(true);
          expect((await world.admin("DELETE", "/overlaps")).ended.sort()).toEqual([
            "channels.slack",
            "channels.telegram",
          ]);
          for (const [channel, secret] of Object.entries(old)) expect(await takes(world, channel, secret)).toBe(false);
        },
      );
    }));

  it("signs callbacks with both secrets until the overlap runs out", () =>
    simulate({ tenants: { acme: { runtime: "openai", channels: ["http"] } } }, async (world) => {
      const receiver = world.channels.http.receivers.get("http-acme");
      const [old, fresh] = [receiver.secret, signingSecret("new")];
      await store(world, "api", world.deployment.channels["http-acme"], "webhook_secret");
      await underLoad(
        world,
        () => set(world, "api", fresh, { overlap_minutes: 10 }),
        () => Object.assign(receiver, { secret: fresh }),
      );
      expect(receiver.unverified).toBe(0);
      expect(await takes(world, "http-acme", old)).toBe(true);

      await world.run(10 * MINUTE);
      expect([await takes(world, "http-acme", old), await takes(world, "http-acme", fresh)]).toEqual([false, true]);
      const body = JSON.stringify({ room: world.rooms[0].id, text: "/help" });
      const headers = signed(fresh, "later", body, new Date(Date.now()));
      await world.finish(fetch(`${world.platform.url}/hooks/http-acme`, { method: "POST", headers, body }));
      await world.settle();
      const { headers: sent, body: answer } = receiver.deliveries.at(-1);
      expect([answer.id, sent["webhook-signature"].split(" ").length]).toEqual(["later", 1]);
    }));

  it("rotates bot tokens that their services kill before the new ones are set", () =>
    simulate({ tenants: { acme: ON_A_MODEL } }, async (world) => {
      const tokens = { telegram: "7001:new-bot-token", slack: "xoxb-new-bot-token" };
      const forEach = (step) => async () => {
        for (const [name, token] of Object.entries(tokens)) await step(name, token);
      };
      await forEach((name) => store(world, name, world.deployment.channels[name], "token"))();
      await underLoad(
        world,
        forEach((name) => world.admin("POST", `/channels/${name}/expected-token`)),
        forEach((name, token) => Object.assign(world[name], { token })),
        () => {},
        forEach((name, token) => set(world, name, token)),
      );
    }));

  it("rotates a model key, also for a turn that was waiting out a rate limit with the old one", () =>
    simulate({ tenants: { acme: ON_A_MODEL } }, async (world) => {
      const { simulator } = world.runtimes.openai;
      const old = world.tenants.acme.credential;
      await store(world, "model", world.deployment.tenants.acme.chat, "credential");
      // The verdict knows a bill's tenant by the end of its key.
      const fresh = old.replace("secret", "second");
      simulator.retryAfterSeconds = 5;
      simulator.faults.next("create", "rate-limit");
      await underLoad(world, async () => {
        expect((await set(world, "model", fresh)).warnings).toEqual([]);
        simulator.key = fresh;
      });
      expect(new Set(simulator.runs.map(({ key }) => key))).toEqual(new Set([old, fresh]));
      expect(simulator.calls.create).toBe(simulator.runs.length + 1);
    }));

  it("rotates the admin token", () =>
    simulate({}, async (world) => {
      const old = world.platform.secrets.TOLLGATE_ADMIN_TOKEN;
      const next = "the-next-admin-token-of-the-world";
      const statusWith = async (token) => {
        const headers = { authorization: `Bearer ${token}` };
        return (await world.finish(fetch(`${world.platform.url}/admin/v1/secrets`, { headers }))).status;
      };
      const deploy = (list, statuses) => async () => {
        deployWith(world, { TOLLGATE_ADMIN_TOKEN: list });
        expect([await statusWith(old), await statusWith(next), await statusWith(",")]).toEqual(statuses);
      };
      await underLoad(world, deploy(`${next}, ${old},`, [200, 200, 401]), deploy(next, [401, 200, 401]));
    }));

  it("rotates TOLLGATE_KEY, and says to keep the old one while a turn from before is running", () =>
    simulate({ tenants: { acme: { channels: ["telegram", "http"] }, globex: {} } }, async (world) => {
      const deploy = (...keys) => deployWith(world, { TOLLGATE_KEY: keys.map(keyOf).join(",") });
      const waiting = async () => (await world.admin("POST", "/resealings")).items.map(({ waitingFor }) => waitingFor);
      await store(world, "bot", world.deployment.channels.telegram, "token");
      world.ask("slow");
      await world.run(2 * SECOND);
      deploy(2, 1);
      expect(await waiting()).toEqual([1, 0]);
      await world.settle();
      await underLoad(world, async () => {
        expect(await waiting()).toEqual([0, 0]);
        deploy(2);
      });
      expect((await apply(world)).changed).toEqual([]);
      deploy(1);
      await expect(world.status()).rejects.toThrow(/No key in TOLLGATE_KEY opens/);
    }));
});

/** A request to change a secret is audited whatever comes of it, with one write before and one after. */
async function rowsBesideTheAudit(world) {
  const { items } = await world.admin("GET", "/audit");
  return registryOf(world).rowsWritten - 2 * items.length;
}

it("asks again with the new model key when the old one is revoked under a call, and pays once", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    const { simulator } = world.runtimes.openai;
    const fresh = world.tenants.acme.credential.replace("secret", "second");
    const [answer, gate] = [simulator.fetch, Promise.withResolvers()];
    let isHeld = false;
    simulator.fetch = (request) => {
      isHeld = true;
      return gate.promise.then(() => answer(request));
    };
    world.ask();
    await world.until(() => isHeld);
    world.deployment.tenants.acme.chat.credential = fresh;
    await apply(world);
    simulator.key = fresh;
    gate.resolve();
    expect(await world.verdict()).toEqual([]);
    expect([simulator.calls.create, simulator.runs.length]).toEqual([2, 1]);
  }));

it("asks the runtime that the tenant has moved to under its own key, when the old one turned the turn away", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    const { simulator } = world.runtimes.openai;
    simulator.retryAfterSeconds = 20;
    simulator.faults.next("create", "rate-limit");
    world.ask();
    await world.until(() => simulator.calls.create === 1);
    const credential = world.enrol("acme", "anthropic");
    Object.assign(world.deployment.tenants.acme.chat, { runtime: "anthropic", credential });
    await apply(world);
    expect(await world.verdict()).toEqual([]);
    expect([simulator.runs, world.runtimes.anthropic.simulator.runs]).toMatchObject([[], [{ key: credential }]]);
  }));

it("never sends a turn's key, or its bytes, to the runtime that the tenant has moved to", () =>
  simulate({}, async (world) => {
    world.ironclaw.faults.next("create", "hang-up-before-run", 4);
    world.ask();
    await world.until(() => world.ironclaw.calls.create > 0);
    const credential = world.enrol("acme", "anthropic");
    Object.assign(world.deployment.tenants.acme.chat, { runtime: "anthropic", credential });
    await apply(world);
    expect(await world.verdict()).toEqual([]);
    expect([world.ironclaw.runs.length, world.runtimes.anthropic.simulator.calls.create]).toEqual([1, 0]);
  }));

describe("a stale apply", () => {
  it.each([
    ["webhook secret", ({ channels }) => [channels.telegram, "webhook_secret"], () => "another"],
    [
      "member token",
      ({ tenants }) => [tenants.acme.chat, "credential"],
      (world) => world.runtimes.ironclaw.enrol("acme"),
    ],
  ])("cannot bring back a %s that an apply or `secret set` replaced, until it is reinstated", (_, find, mint) =>
    simulate({}, async (world) => {
      const [holder, key] = find(world.deployment);
      const applying = (value) => refusalOf(Object.assign(holder, { [key]: value }) && apply(world));
      const [first, second] = [holder[key], mint(world)];
      expect(await applying(second)).toBe("accepted");
      const refusal = await applying(first);
      expect(refusal).toMatch(/is retired/);
      expect(refusal).not.toContain(first);
      expect(await refusalOf(set(world, "back-door", first))).toMatch(/is retired/);

      await world.admin("DELETE", `/retired-secrets/${/reinstate (\w+)/.exec(refusal)[1]}`);
      expect(await applying(first)).toBe("accepted");
      await store(world, "kept", holder, key);
      await set(world, "kept", key === "credential" ? mint(world) : "a-third");
      for (const stale of [first, second]) expect(await applying(stale)).toMatch(/is retired/);
      expect(await applying("stored:kept")).toBe("accepted");
    }),
  );

  it("cannot bring back a member token that was left out to have a member minted", () =>
    simulate({}, async (world) => {
      const { chat } = world.deployment.tenants.acme;
      const applying = (credential) => refusalOf(Object.assign(chat, { credential }) && world.apply());
      for (const credential of [undefined, "another-member", undefined])
        expect(await applying(credential)).toBe("accepted");
      expect(await applying(world.tenants.acme.credential)).toMatch(/is retired/);
    }));

  it("may bring back a channel that was left out, unless it has come back with another secret since", () =>
    simulate({ tenants: { acme: { channels: ["telegram", "slack"] } } }, async (world) => {
      const { slack } = world.deployment.channels;
      const { rooms } = world.deployment.tenants.acme;
      const applying = (settings) => {
        world.deployment.channels.slack = settings;
        world.deployment.tenants.acme.rooms = settings ? rooms : rooms.slice(0, 1);
        return refusalOf(apply(world));
      };
      for (const settings of [undefined, slack, undefined, { ...slack, webhook_secret: "another" }])
        expect(await applying(settings)).toBe("accepted");
      expect(await applying(slack)).toMatch(/channels.slack.webhook_secret.*is retired/);
    }));

  it("may return a tenant to a model key that its runtime never gave up", () =>
    simulate({ tenants: { acme: { runtime: "openai" } }, runtimes: { openai: { key: "shared" } } }, async (world) => {
      const applying = (credential) =>
        refusalOf(Object.assign(world.deployment.tenants.acme.chat, { credential }) && apply(world));
      for (const credential of [undefined, "its-own", undefined]) expect(await applying(credential)).toBe("accepted");
      expect(await applying("its-own")).toMatch(/is retired/);
    }));
});

it("writes nothing for an unchanged apply or value: after a rotation, and after its overlap", () =>
  simulate({ tenants: { acme: ON_A_MODEL }, runtimes: { openai: { key: "shared" } } }, async (world) => {
    const { channels, runtimes, tenants } = world.deployment;
    tenants.acme.chat.credential = undefined;
    world.deployment.venues = { box: { kind: "runner", token: "for-the-runner" } };
    await store(world, "model", runtimes.openai, "key");
    await store(world, "hook", channels.slack, "webhook_secret");
    await store(world, "runner", world.deployment.venues.box, "token");
    for (const name of ["model", "hook", "runner"]) await set(world, name, `new-${name}`);
    for (const waitMs of [SECOND, 2 * HOUR]) {
      await world.run(waitMs);
      const before = await rowsBesideTheAudit(world);
      expect([(await world.apply()).changed, (await set(world, "hook", "new-hook")).changed]).toEqual([[], []]);
      expect(await rowsBesideTheAudit(world)).toBe(before);
    }
    expect(registryOf(world).dump()).not.toMatch(/new-(model|hook|runner)|for-the-runner/);
  }));

it("changes nothing for a value that its schema, a clash check or its service refuses", () =>
  simulate({ tenants: { acme: ON_A_MODEL, globex: { store: "http" } } }, async (world) => {
    const { channels, tenants } = world.deployment;
    await store(world, "bot", channels.telegram, "token");
    await store(world, "model", tenants.acme.chat, "credential");
    await store(world, "member", tenants.globex.chat, "credential");
    await store(world, "records", tenants.globex.records, "credential");
    world.runtimes.openai.simulator.key = world.tenants.acme.credential;
    const before = await rowsBesideTheAudit(world);
    for (const [name, value, why] of [
      ["bot", "not-a-bot-token", /channels.telegram.token.*not valid here.*BotFather/],
      ["bot", "7001:mistyped", /Telegram refused/],
      ["model", "two words", /no spaces/],
      ["model", "mistyped", /does not accept the key/],
      ["member", channels.slack.webhook_secret, /same as the secret of channels.slack/],
      ["member", "mistyped", /IronClaw does not accept/],
      ["records", "mistyped", /account service does not accept/],
      ["model", world.platform.secrets.TOLLGATE_ADMIN_TOKEN, /gateway's own/],
      ["model", "stored:bot", /cannot begin with/],
    ])
      expect(await refusalOf(world.admin("PUT", `/secrets/${name}`, JSON.stringify({ value })))).toMatch(why);
    expect(await rowsBesideTheAudit(world)).toBe(before);
    for (const room of world.rooms) world.ask("question", { room });
    expect(await world.verdict()).toEqual([]);
  }));

it("gives no overlap to the old secret of a channel that changes tenant, or that another channel takes over", () =>
  simulate({ tenants: { acme: { channels: ["http", "slack", "telegram"] }, globex: {} } }, async (world) => {
    const { channels, tenants } = world.deployment;
    const old = Object.fromEntries(
      Object.entries(channels).map(([name, { webhook_secret }]) => [name, webhook_secret]),
    );
    tenants.globex.rooms.push(tenants.acme.rooms.shift());
    channels["http-acme"].webhook_secret = signingSecret("globex");
    channels.telegram.webhook_secret = old.slack;
    channels.slack.webhook_secret = "another";
    await apply(world);
    const taken = [];
    for (const name of ["http-acme", "slack", "telegram"]) taken.push(await takes(world, name, old[name]));
    expect(taken).toEqual([false, false, true]);
  }));

it("leaves text that only reads like a reference as it is", () =>
  simulate({ tenants: { acme: { runtime: "openai" } } }, async (world) => {
    await set(world, "private", "never-for-a-model");
    world.deployment.tenants.acme.chat.model = "stored:private";
    await apply(world);
    await world.converse();
    expect(world.runtimes.openai.simulator.runs[0].model).toBe("stored:private");
  }));
