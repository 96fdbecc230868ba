import { describe, expect, it } from "vitest";
import { adopted, minted, operatorOf } from "./members.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

const LOCKED = /operator_config/;
const confine = (operator) => operator.provision("acme", { aim: "confine" });

/** The tenant is given a member that is wide open, after `shape` has had its tools. */
function withFreshMember(story, { shape, capabilities } = {}) {
  return adopted(async (world, operator) => {
    const { token } = world.ironclaw.addMember({ confined: false });
    world.tenants.acme.credential = world.deployment.tenants.acme.chat.credential = token;
    const { assistant } = world.deployment.services;
    world.deployment.services.assistant = {
      ...assistant,
      capabilities: { ...assistant.capabilities, ...capabilities },
    };
    shape?.(operator.tools());
    await world.apply();
    return story(world, operator, await operator.provision());
  });
}

const statesOf = (tools) =>
  Object.groupBy(
    tools
      .entries()
      .slice(1)
      .map(({ value }) => value),
    ({ state }) => state,
  );
const withShell = (tools) => tools.open.push("builtin.shell");

describe("confinement", () => {
  it("takes the network away from a fresh member before it serves [A-5]", () =>
    withFreshMember(async (world, operator) => {
      const seen = [];
      world.ironclaw.onRun = () => seen.push(operator.tools().overrides.get("builtin.http"));
      await world.converse();
      expect(seen).toEqual(["disabled"]);
    }));

  it("refuses a catalogue that does not list builtin.http", () =>
    withFreshMember(
      (_world, _operator, result) =>
        expect(result).toMatchObject({ active: false, finding: { problem: expect.stringContaining("builtin.http") } }),
      { shape: (tools) => tools.open.splice(tools.open.indexOf("builtin.http"), 1) },
    ));

  it("allows a service that reads records no tool, not even one that it has never heard of [L-2]", () =>
    withFreshMember((_world, operator) => expect(operator.tools().isConfined).toBe(true), {
      shape: (tools) => tools.open.push("builtin.shell", "vendor.novelty"),
      capabilities: { egress: "read-only" },
    }));

  it("switches approval off first, and then the rows that change authority [L-3]", () =>
    withFreshMember((_world, operator) => {
      const [first, ...rest] = operator.tools().writes;
      const early = `admin_configuration_replace extension_activate extension_install extension_register_hosted_mcp
        extension_remove ironhub_install notification_channels_set skill_auto_activate_learned_set skill_auto_activate_set
        skill_install skill_remove skill_update spawn_subagent trace_commons.account_login_link trace_commons.onboard
        trace_commons.profile_token`.split(/\s+/);
      expect([first, ...rest.slice(0, 16)]).toEqual(["auto-approve", ...early.map((name) => `builtin.${name}`)]);
    }));

  it("writes to no row that is locked [L-4]", () =>
    withFreshMember((_world, operator, result) => {
      expect(result.active).toBe(true);
      expect(operator.tools().writes).toHaveLength(51);
      expect(operator.tools().writes.join()).not.toMatch(LOCKED);
    }));

  it("goes from drifted to verified at the floor, and back when one row is enabled [L-8]", () =>
    withFreshMember(async (_world, operator) => {
      expect((await operator.view()).history.slice(-6).map(({ event }) => event)).toEqual([
        "member_minted",
        "found_drifted",
        "member_confined",
        "staged",
        "smoke_passed",
        "activated",
      ]);
      expect(statesOf(operator.tools())).toMatchObject({ disabled: { length: 50 }, ask_each_time: { length: 2 } });
      expect(await operator.attest()).toMatchObject({ verdict: "verified" });
      operator.tools().setTool("builtin.echo", "always_allow");
      expect(await operator.attest()).toMatchObject({
        verdict: "drifted",
        problem: expect.stringContaining("builtin.echo"),
      });
    }));

  it("says that a member needs replacing once approval has gone off, on and off [L-9]", () =>
    withFreshMember(async (world, operator) => {
      operator.tools().setAutoApprove(true);
      expect(await operator.attest()).toMatchObject({ verdict: "drifted" });
      expect((await confine(operator)).finding.problem).toMatch(/needs a new IronClaw account/);
      world.ask();
      await world.run(MINUTE);
      expect(world.bills()).toEqual([]);

      delete world.deployment.tenants.acme.chat.credential;
      await world.apply();
      expect(await operator.provision()).toMatchObject({ active: true, finding: null });
      await world.settle();
      expect(await world.entries()).toMatchObject([{ outcome: "answered" }]);
    }));

  it("leaves a sandboxed service the shell and nothing else, until its service gives that up [L-10]", () =>
    withFreshMember(
      async (world, operator, result) => {
        expect(result.active).toBe(true);
        expect(statesOf(operator.tools()).always_allow).toMatchObject([{ name: "builtin.shell" }]);
        expect(operator.tools().autoApprove).toBe(false);
        world.deployment.services.assistant.capabilities.runtime_tools = "none";
        await world.apply();
        await world.activate();
        expect(operator.tools().isConfined).toBe(true);
      },
      { shape: withShell, capabilities: { runtime_tools: "sandbox", egress: "read-only" } },
    ));

  it("keeps a certificate as history, and reports drift beside it [L-11]", () =>
    adopted(async (_world, operator) => {
      const before = await operator.view();
      operator.tools().setTool("builtin.http", "always_allow");
      expect(await operator.attest()).toMatchObject({ verdict: "drifted" });
      expect(await operator.view()).toEqual(before);
      expect(before).toMatchObject({
        stages: expect.arrayContaining(["member_confined"]),
        certificate: { policy: expect.any(String) },
      });
    }));
});

describe("attestation", () => {
  it("finds by the cron trigger what the token's holder undid, and holds the next question until it is mended [L-6]", () =>
    adopted(async (world, operator) => {
      operator.tools().setTool("builtin.http", "always_allow");
      await world.run(16 * MINUTE);
      expect(await operator.alarms()).toEqual(["member-drifted"]);
      world.ask();
      await world.run(MINUTE);
      expect(await world.entries()).toMatchObject([{ open: true, reason: "unattested", billing: null }]);
      expect((await world.activate()).items).toMatchObject([{ finding: { kind: "held" } }]);

      await confine(operator);
      await world.run(5 * SECOND);
      expect(await world.entries()).toMatchObject([{ outcome: "answered" }]);
      expect(world.bills()).toHaveLength(1);
    }));

  it("takes a changed catalogue for drift, even with every tool off", () =>
    adopted(async (_world, operator) => {
      operator.tools().open.push("vendor.novelty");
      operator.tools().setTool("vendor.novelty", "disabled");
      expect(await operator.attest()).toMatchObject({ verdict: "drifted" });
      await confine(operator);
      expect(await operator.attest()).toMatchObject({ verdict: "verified" });
    }));

  it("records on a turn what it started on, and measures once for all when that is stale", () =>
    adopted(
      async (world, operator) => {
        world.faults.dropsCron = () => true;
        const { listTools } = world.ironclaw.calls;
        await world.converse();
        expect(world.ironclaw.calls.listTools).toBe(listTools);
        await world.run(HOUR);
        const staleAt = new Date(Date.now()).toISOString();
        for (const room of world.rooms) world.ask("question", { room });
        expect(await world.verdict()).toEqual([]);
        expect(world.ironclaw.calls.listTools).toBe(listTools + 1);
        const { certificate } = await operator.view();
        const attestations = (await world.entries()).map(({ attestation }) => attestation);
        expect(attestations).toMatchObject(Array(4).fill(certificate));
        expect(attestations.map(({ observed_at }) => observed_at >= staleAt)).toEqual([false, true, true, true]);
      },
      { tenants: { acme: { channels: ["telegram", "telegram", "telegram"] } } },
    ));

  it("lets a turn that is under way finish, through drift and a crash", () =>
    adopted(async (world, operator) => {
      const slow = world.ask("slow");
      await world.run(5 * SECOND);
      operator.tools().setTool("builtin.http", "always_allow");
      await operator.attest();
      world.platform.kill();
      await world.settle();
      expect(world.shown(slow)).toEqual([slow.answer]);
      expect(world.bills()).toHaveLength(1);
    }));

  it("holds a question no longer than a turn may take when nothing can be measured, and then says so", () =>
    adopted(async (world, operator) => {
      world.ironclaw.booting = true;
      await world.run(HOUR);
      const request = world.ask();
      await world.run(9 * MINUTE);
      expect(await world.entries()).toMatchObject([{ open: true, reason: "unattested" }]);
      await world.run(3 * MINUTE);
      expect(await world.entries()).toMatchObject([{ outcome: "refused", reason: "not-ready", billing: null }]);
      expect(world.shown(request)).toEqual([expect.stringContaining("unavailable")]);
      expect(await operator.alarms()).toContain("member-unreachable");
      expect(world.ironclaw.calls.create).toBe(0);
    }));

  it("warns once, 45 days before a member's token expires", () =>
    minted(async (world, operator) => {
      const alarmsAfter = async (ms) => {
        world.platform.clock.jump(ms);
        await world.run(HOUR);
        return (await world.status()).alarms;
      };
      expect(await alarmsAfter(319 * DAY)).toEqual([]);
      const alarms = await alarmsAfter(DAY);
      expect(alarms).toMatchObject([
        { cause: "member-expiring", subject: (await operator.view()).member.expires_at.slice(0, 10) },
      ]);
      expect(await alarmsAfter(DAY)).toEqual(alarms);
    }));
});

describe("pause and suspension", () => {
  it("a pause lets a turn finish, and keeps new questions for as long as it lasts", () =>
    adopted(async (world, operator) => {
      world.ask("slow");
      await world.run(5 * SECOND);
      await operator.set("paused");
      world.ask();
      await world.run(3 * HOUR);
      expect(await world.entries()).toMatchObject([{ outcome: "answered" }, { open: true, reason: "paused" }]);
      expect(await world.status()).toMatchObject({ alarms: [] });
      await operator.set(null);
      await world.run(10 * SECOND);
      expect(await world.entries()).toMatchObject([{ outcome: "answered" }, { outcome: "answered" }]);
      expect(await world.verdict()).toEqual([]);
    }));

  it("a suspension turns questions away, and outlasts an apply and a resume of all", () =>
    adopted(async (world, operator) => {
      await operator.set("suspended");
      await world.apply();
      await world.activate();
      await operator.call("POST", "/suspensions", { suspension: null });
      expect(await world.converse()).toEqual([expect.stringContaining("switched off")]);
      expect(world.bills()).toEqual([]);
      await operator.set(null);
      await world.converse();
      expect(world.bills()).toHaveLength(1);
    }));

  it.each([
    ["paused", 1],
    ["suspended", 0],
  ])("ticks that fall while it is %s make %i turns afterwards", (state, turns) => {
    const prepare = (world) => world.schedule(world.rooms[0], MINUTE, { cron: "0 30 * * * *" });
    return simulate({ prepare }, async (world) => {
      const operator = operatorOf(world);
      await operator.set(state);
      await world.run(3 * HOUR);
      expect(world.bills()).toEqual([]);
      await operator.set(null);
      await world.run(MINUTE);
      expect(world.bills()).toHaveLength(turns);
      await world.run(HOUR);
      expect(world.bills()).toHaveLength(turns + 1);
    });
  });

  it("a tenant that leaves the directory is suspended only by --prune", () =>
    adopted(
      async (world, operator) => {
        delete world.deployment.tenants.acme;
        expect(await world.apply()).toMatchObject({ missing: ["acme"] });
        await world.converse();
        await operator.call("PUT", "/deployment?prune=true", world.deployment);
        await world.activate();
        await world.converse();
        expect(await world.entries()).toMatchObject([{ outcome: "answered" }, { reason: "suspended" }]);
        expect([(await operator.view()).state, (await operator.view("bolt")).state]).toEqual(["suspended", "active"]);
      },
      { tenants: { acme: {}, bolt: {} } },
    ));
});
