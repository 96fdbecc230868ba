import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { CallbackReceiver } from "../../simulators/callback-receiver.ts";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const ROUND = 21 * MINUTE;
const OPERATORS = -1009999;
const ONE_TURN = { runtime: "openai", budget: { turns: { day: 1 } } };

/** A world whose operators have a room, a webhook and a monitor. */
function watched(tenants, story) {
  const hook = new CallbackReceiver({ secret: `whsec_${btoa("the-operators-signing-key")}` });
  const beats = [];
  const monitor = { fetch: async () => Response.json(beats.push(Date.now())) };
  const prepare = ({ deployment, platform: { network } }) => {
    deployment.alarms = {
      room: `telegram:${OPERATORS}`,
      webhook_url: `${network.serve("pager.test", hook)}/secret-path`,
      webhook_secret: hook.secret,
      heartbeat_url: `${network.serve("monitor.test", monitor)}/secret-path`,
    };
  };
  return simulate({ tenants, prepare }, async (world) => {
    const posted = (cause) =>
      [...hook.byId.values()].flatMap(({ body }) => body.alarms).filter((alarm) => alarm.cause === cause);
    const shown = (cause) => world.telegram.botMessages(OPERATORS).filter(({ text }) => text.includes(cause));
    const heard = (cause) => [posted(cause).length, shown(cause).length];
    await story(world, { hook, beats, posted, shown, heard });
    expect(world.platform.breaches).toEqual([]);
  });
}

async function overspend(world) {
  await world.converse();
  await world.converse();
}

const metricsOf = (world, token) => world.call("metrics", {}, token);

it("tells of a cause once while it stands, and again when it has cleared and come back", () =>
  watched({ acme: ONE_TURN }, async (world, { heard, posted }) => {
    await world.run(ROUND);
    expect(heard("over-budget")).toEqual([0, 0]);
    await overspend(world);
    await world.run(ROUND);
    expect(posted("over-budget")).toMatchObject([{ about: "acme", fix: REMEDIES["over-budget"] }]);
    await world.run(3 * HOUR);
    await world.converse();
    await world.run(ROUND);
    expect(heard("over-budget")).toEqual([1, 1]);

    await world.skip(DAY);
    await world.converse();
    await world.run(ROUND);
    expect(await metricsOf(world)).not.toContain('cause="over-budget"');
    await world.converse();
    await world.run(ROUND);
    expect(heard("over-budget")).toEqual([2, 2]);
  }));

it("keeps an alarm for a webhook that is down, stops the heartbeat meanwhile, and still tells the room", () =>
  watched({ acme: ONE_TURN }, async (world, { hook, beats, heard }) => {
    hook.faults.decide = () => "500";
    await overspend(world);
    await world.run(2 * HOUR);
    expect(heard("over-budget")).toEqual([0, 1]);
    expect(Date.now() - beats.at(-1)).toBeGreaterThan(HOUR);
    const faults = ["store-then-hang-up"];
    hook.faults.decide = () => faults.shift();
    await world.run(HOUR);
    expect(heard("over-budget")).toEqual([1, 1]);
    expect(hook.deliveries.map(({ rawBody }) => rawBody)).toEqual(Array(2).fill(hook.deliveries[0].rawBody));
    expect(Date.now() - beats.at(-1)).toBeLessThanOrEqual(5 * MINUTE);
  }));

it.each([
  "leaves watch",
  "leaves alertStore",
  "has headers from pager.test",
  "has headers from telegram.test sendMessage",
  "has headers from telegram.test editMessageText",
])("neither loses nor doubles an alarm when the gateway dies where it %s", (boundary) =>
  watched({ acme: ONE_TURN }, async (world, { heard }) => {
    await overspend(world);
    let kills = 0;
    world.faults.atBoundary = (_, label) => label.startsWith(boundary) && kills++ < 2 && world.platform.kill();
    await world.run(2 * HOUR);
    expect(kills).toBeGreaterThan(0);
    expect(heard("over-budget")).toEqual([1, 1]);
  }),
);

it("gathers an outage of every tenant into a few messages, none in a tenant's room, and stops the heartbeat", () => {
  const names = Array.from({ length: 30 }, (_, index) => `team-${index}`);
  const tenants = Object.fromEntries(names.map((name) => [name, { runtime: "openai" }]));
  return watched(tenants, async (world, { posted, shown, beats }) => {
    await world.run(11 * MINUTE);
    expect(beats).toHaveLength(2);
    world.faults.queueDelays = () => [];
    for (const room of world.rooms) world.ask("slow", { room });
    await world.run(40 * MINUTE);
    expect(
      posted("stalled")
        .map(({ about }) => about)
        .sort(),
    ).toEqual(names.sort());
    expect(shown("stalled").length).toBeOneOf([3, 4]);
    expect(world.telegram.botMessages()).toEqual(shown("stalled"));
    expect(beats).toHaveLength(2);
    world.stopFaults();
    await world.run(HOUR);
    expect(beats.length).toBeGreaterThan(2);
  });
});

it("refuses a tenant's room, an unsigned webhook and an unsafe URL, stored or not", () =>
  watched({ acme: ONE_TURN }, async (world, { heard }) => {
    const good = world.deployment.alarms;
    const applyWith = (changes) => {
      world.deployment.alarms = { ...good, ...changes };
      return world.apply();
    };
    const store = (value) => world.admin("PUT", "/secrets/pager", JSON.stringify({ value }));
    await expect(applyWith({ room: world.rooms[0].name })).rejects.toThrow(/other tenants' alerts/);
    await expect(applyWith({ room: "nowhere:1" })).rejects.toThrow(/Telegram or Slack/);
    await expect(applyWith({ webhook_secret: undefined })).rejects.toThrow(/together/);
    await expect(applyWith({ heartbeat_url: "http://monitor.test/" })).rejects.toThrow(/https/);
    await store(`${good.webhook_url}-2`);
    await applyWith({ webhook_url: "stored:pager" });
    await expect(store("http://pager.test/")).rejects.toThrow(/https/);
    await store(`${good.webhook_url}-3`);
    await overspend(world);
    await world.run(ROUND);
    expect(heard("over-budget")).toEqual([1, 1]);
    expect(world.platform.network.requests.find(({ host }) => host === "pager.test").pathname).toBe("/secret-path-3");
  }));

it("holds alarms back from the operators' room once an invitation has given it to a tenant", () =>
  watched({ acme: ONE_TURN, globex: ONE_TURN }, async (world, { heard }) => {
    const { code } = await world.admin("POST", "/tenants/globex/invitations", "{}");
    world.telegram.paste({ chat: OPERATORS, from: 1, text: `/join ${code}` });
    await world.run(MINUTE);
    expect((await world.status("globex")).rooms).toContain(`telegram:${OPERATORS}`);
    await overspend(world);
    await world.run(ROUND);
    expect(heard("over-budget")).toEqual([1, 0]);
  }));

it("tells of a channel's own trouble once, and again after a day without it", () =>
  watched({ acme: { runtime: "openai", channels: ["telegram", "slack"] } }, async (world, { heard, posted }) => {
    world.slack.pointEventsAt(`${world.platform.url}/hooks/slack`);
    const uninstall = () => {
      world.slack.uninstall();
      return world.run(ROUND);
    };
    await uninstall();
    await uninstall();
    expect(posted("channel-uninstalled")).toMatchObject([{ about: "channels.slack" }]);
    const listed = async () => (await world.call("listAlarms")).items;
    expect(await listed()).toMatchObject([{ about: "channels.slack", fix: REMEDIES["channel-uninstalled"] }]);
    await world.skip(DAY + HOUR);
    expect(await listed()).toEqual([]);
    await uninstall();
    expect(heard("channel-uninstalled")).toEqual([2, 2]);
  }));

it("writes nothing anywhere for an idle tenant whose alarm stands", () =>
  watched({ acme: ONE_TURN }, async (world) => {
    await overspend(world);
    await world.run(ROUND);
    const written = () => [...world.platform.objects.values()].map(({ storage }) => storage.rowsWritten);
    const before = written();
    await world.run(2 * HOUR);
    expect(written()).toEqual(before);
  }));

it("gives a read-only token counters that survive compaction, without waking a tenant", () =>
  watched({ acme: { runtime: "openai" } }, async (world) => {
    for (let turn = 0; turn < 3; turn++) await world.converse();
    await world.run(ROUND);
    const { token } = await world.admin("POST", "/tokens", JSON.stringify({ name: "scraper", scope: "read-only" }));
    const crossed = world.platform.trace.length;
    const before = await metricsOf(world, token);
    expect(world.platform.trace.slice(crossed).join()).not.toContain("Tenant");
    expect(before).toContain('tollgate_entries_total{tenant="acme"} 3\n');
    expect(before).toMatch(/^tollgate_metered_tokens_total\{tenant="acme"\} [1-9]/m);
    await world.skip(92 * DAY);
    expect(await world.entries()).toHaveLength(1);
    expect(await metricsOf(world)).toBe(before);
  }));

it("logs each entry from admission to settlement, and refusals, with no text and no secret", () =>
  watched({ acme: ONE_TURN }, async (world, { hook }) => {
    await overspend(world);
    world.channels.telegram.forge({ id: 99, room: world.rooms[0], text: "forged words" });
    await world.run(ROUND + SECOND);
    const lines = world.platform.logs.map((line) => JSON.parse(line));
    expect(lines.filter(({ entry }) => entry === 1)).toMatchObject([
      { event: "entry-admitted", tenant: "acme", kind: "turn" },
      { event: "entry-settled", outcome: "answered", bill: "metered" },
    ]);
    expect(lines).toContainEqual(expect.objectContaining({ entry: 2, outcome: "refused", reason: "over-budget" }));
    expect(lines).toContainEqual({ event: "message-refused", channel: "telegram", reason: "forged" });

    const stored = [...world.platform.objects.values()].map(({ storage }) => storage.dump());
    const everything = [...world.platform.logs, ...stored, ...hook.deliveries.map(({ rawBody }) => rawBody)].join();
    const texts = world.requests.flatMap(({ text, answer }) => [text, answer]);
    for (const hidden of [...texts, ...world.secrets, "forged words", "secret-path", hook.secret])
      expect(everything).not.toContain(hidden);
  }));

it("documents every cause with its remedy, and no other", () => {
  const page = readFileSync(new URL("../../docs/guides/operations.md", import.meta.url), "utf8");
  const rows = page.slice(page.indexOf("## Causes")).matchAll(/^\| (`.*?) \|.*\| (.*) \|$/gm);
  const documented = [...rows].flatMap(([, causes, fix]) => causes.match(/[\w-]+/g).map((cause) => [cause, fix]));
  expect(Object.fromEntries(documented)).toEqual(REMEDIES);
});

it("reports and audits an apply that changes only where alarms go", () =>
  watched({ acme: {} }, async (world) => {
    const audited = async () => (await world.call("listAudit")).items.length;
    const before = await audited();
    world.deployment.alarms.heartbeat_url += "-2";
    expect(await world.apply()).toMatchObject({ changed: [], changed_settings: ["alarms"] });
    expect(await world.apply()).toMatchObject({ changed: [], changed_settings: [] });
    expect(await audited()).toBe(before + 1);
  }));
