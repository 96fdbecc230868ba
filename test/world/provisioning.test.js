import { describe, expect, it } from "vitest";
import { DEPARTURE, STAGES } from "../../shared/domain/tenancy/stages.ts";
import { adopted, minted, unprovisioned } from "./members.js";
import { DAY, HOUR, MINUTE, SECOND } from "./world.js";

const GOOD = { active: true, stages: STAGES, finding: null };
const isAnswered = async (world) => (await world.converse())[0] === world.requests.at(-1).answer;
const userIds = (ledger) => ledger.map(({ user_id }) => user_id);

/** Every member that was ever minted, with its token. */
function recordMints({ ironclaw }) {
  const [mints, serve] = [[], ironclaw.fetch];
  ironclaw.fetch = async (request) => {
    const response = await serve(request);
    const body = request.method === "POST" && request.url.endsWith("/users") && (await response.clone().json());
    if (body?.api_token) mints.push({ id: body.user.user_id, token: body.api_token });
    return response;
  };
  return mints;
}

/** Plays `command` with everything killed at one boundary, for each in turn, and checks after playing it again. */
async function interruptEverywhere(begin, command, check) {
  const play = (crashAt) =>
    begin(async (world, operator) => {
      const labels = [];
      world.faults.atBoundary = (_actor, label) => {
        if (labels.push(label) - 1 === crashAt) world.platform.kill();
      };
      const first = await command(operator).catch(() => null);
      world.stopFaults();
      await world.run(SECOND);
      await check(world, operator, first ?? (await command(operator)), `at ${crashAt}, ${labels[crashAt]}`);
      expect(world.platform.breaches).toEqual([]);
      return labels;
    });
  // Fifty tools are switched off alike, and a death in reading a reply is one on having its headers.
  const isAlike = (label) => /^reads from|^calls |^leaves |(builtin|ironclaw)\.(?!echo|test)\w/.test(label);
  const labels = await play();
  for (const [index, label] of labels.entries()) if (!isAlike(label)) await play(index);
}

/** Each member that IronClaw made is the tenant's, or is deleted and in the ledger. */
async function expectOnly(world, operator, kept, where) {
  const ledger = await operator.ledger();
  expect(operator.members(), where).toEqual(kept);
  expect(ledger.length + kept.length, where).toBe(world.ironclaw.calls.mint);
  expect(
    ledger.filter(({ deleted_at, user_id }) => !deleted_at || kept.includes(user_id)),
    where,
  ).toEqual([]);
}

describe("run again after a crash at any boundary", { timeout: 120_000 }, () => {
  it("provision finishes, with exactly one member [F-1]", () =>
    interruptEverywhere(
      unprovisioned,
      (operator) => operator.provision(),
      async (world, operator, result, where) => {
        expect(result, where).toMatchObject(GOOD);
        await expectOnly(world, operator, [(await operator.view()).member.user_id], where);
        expect(await isAnswered(world), where).toBe(true);
      },
    ));

  it("deprovision finishes, with no member and one entry in the ledger", () =>
    interruptEverywhere(
      minted,
      (operator) => operator.deprovision(),
      async (world, operator, result, where) => {
        expect(result, where).toEqual({ reached: DEPARTURE, waiting_for: null, obstacle: null });
        await expectOnly(world, operator, [], where);
        expect(world.storage().count("_kv"), where).toBe(1);
      },
    ));
});

describe("provision", () => {
  it("reaches the stages in order, resumes at the first not reached, and serves only after the last [F-2]", () =>
    unprovisioned(async (world, operator) => {
      world.ironclaw.writesPerMinute = 20;
      const stopped = await operator.provision();
      expect(stopped).toMatchObject({ active: false, stages: STAGES.slice(0, 4), finding: { kind: "unreachable" } });
      expect(await isAnswered(world)).toBe(false);
      expect(world.bills()).toEqual([]);

      world.ironclaw.writesPerMinute = 60;
      await world.run(MINUTE);
      expect(await operator.provision()).toMatchObject(GOOD);
      const events = (await operator.view()).history.map(({ event }) => event);
      expect(events.filter((event) => event !== "found_drifted")).toEqual([...STAGES, "activated"]);
      expect(world.ironclaw.calls.mint).toBe(1);
      expect(await isAnswered(world)).toBe(true);
    }));

  it("mints nothing without the token of that very server's operator", () =>
    unprovisioned(async (world, operator) => {
      const { url, token } = operator.pass();
      const member = world.tenants.acme.credential;
      for (const pass of [null, { url, token: "wrong" }, { url, token: member }, { url: "https://other.test", token }])
        expect(await operator.provision("acme", { operator: pass })).toMatchObject({
          active: false,
          stages: [],
          finding: { kind: "refused" },
        });
      expect(world.ironclaw.calls.mint).toBe(0);
      expect(await operator.provision()).toMatchObject(GOOD);
    }));

  it("leaves no orphan when the mint's reply is lost", () =>
    unprovisioned(async (world, operator) => {
      world.ironclaw.faults.next("mint", "lost-reply");
      expect(await operator.provision()).toMatchObject({ active: false, finding: { kind: "unreachable" } });
      expect(operator.members()).toEqual([]);
      expect(await operator.provision()).toMatchObject(GOOD);
      await expectOnly(world, operator, [(await operator.view()).member.user_id]);
      expect(await operator.ledger()).toMatchObject([{ why: "orphaned", classification: "ACTIVE_RISK" }]);
    }));

  it("says how long the operator's rate limit lasts, and mints the rest after that", { timeout: 60_000 }, () => {
    const tenants = Object.fromEntries(Array.from({ length: 64 }, (_, index) => [`firm${index}`, {}]));
    return unprovisioned(async (world, operator) => {
      const unfinished = async () => {
        const all = [];
        for (let after = 0; after !== null; ) {
          const page = await operator.call("POST", `/activations?after=${after}`, { operator: operator.pass() });
          all.push(...page.items.filter(({ active, finding }) => !active || finding));
          after = page.next;
        }
        return all;
      };
      const waits = (await unfinished()).map(({ finding }) => finding.retry_after_seconds);
      expect(waits.length).toBeGreaterThanOrEqual(4);
      expect(waits.filter((seconds) => !(seconds > 0 && seconds <= 60))).toEqual([]);
      await world.run(Math.max(...waits) * SECOND);
      expect(await unfinished()).toEqual([]);
      expect([operator.members().length, await operator.ledger()]).toEqual([64, []]);
    }, tenants);
  });

  it.each([0, 3, 6, 9, 12, 15, 40, 70])("keeps one member when a second run starts %i ms after the first", (ms) =>
    unprovisioned(async (world, operator) => {
      const body = JSON.stringify({ operator: operator.pass() });
      const headers = { authorization: `Bearer ${world.platform.secrets.TOLLGATE_ADMIN_TOKEN}` };
      const first = fetch(`${world.platform.url}/admin/v1/lifecycles/acme/provisioning`, {
        method: "POST",
        headers,
        body,
      });
      await world.run(ms);
      await operator.provision();
      await world.finish(first);
      // Together they may have used up the member's writes for the minute.
      await world.run(MINUTE);
      expect(await operator.provision()).toMatchObject(GOOD);
      await expectOnly(world, operator, [(await operator.view()).member.user_id]);
    }),
  );

  it("starts over when the operator's token changed under a member that was not yet serving", () =>
    unprovisioned(async (world, operator) => {
      world.ironclaw.writesPerMinute = 20;
      await operator.provision();
      Object.assign(world.ironclaw, { writesPerMinute: 60, operatorToken: "the-next-operator-token" });
      expect(await operator.provision()).toMatchObject(GOOD);
      await expectOnly(world, operator, [(await operator.view()).member.user_id]);
    }));

  it("records who made each member, and deletes only its own when it must undo [F-3a]", () =>
    unprovisioned(
      async (world, operator) => {
        const { credential } = world.tenants.given;
        world.deployment.tenants.given.chat.credential = credential;
        // This server has no sandbox, so neither member can ever be confined.
        const { assistant } = world.deployment.services;
        const capabilities = { ...assistant.capabilities, runtime_tools: "sandbox", egress: "read-only" };
        world.deployment.services.assistant = { ...assistant, capabilities };
        await world.apply();
        const before = [...world.ironclaw.users.keys()];
        for (const name of ["made", "given"])
          expect((await operator.provision(name)).finding.problem).toMatch(/sandbox/);
        expect([...world.ironclaw.users.keys()]).toEqual(before);
        expect(await operator.ledger()).toMatchObject([{ tenant: "made", why: "compensated", provenance: "created" }]);
        expect((await operator.view("given")).member).toMatchObject({
          provenance: "adopted",
          runtime_tenant: "simulated",
          user_id: before[1],
        });
      },
      { made: {}, given: {} },
    ));

  it("keeps the operator's token nowhere, and a member's only sealed [F-3]", () =>
    unprovisioned(async (world, operator) => {
      const mints = recordMints(world);
      await operator.provision();
      await operator.provision("acme", { aim: "replace" });
      const disks = [...world.platform.objects.values()].map(({ storage }) => storage.dump());
      const all = JSON.stringify([disks, world.platform.logs, await operator.view(), await operator.ledger()]);
      expect(mints).toHaveLength(2);
      for (const { id } of mints) expect(all).toContain(id);
      for (const token of [operator.pass().token, ...mints.map(({ token }) => token)]) expect(all).not.toContain(token);

      // Sealed or not, a token that was kept would let this go through.
      const refused = await operator.provision("acme", { aim: "replace", operator: null });
      expect(refused).toMatchObject({
        active: true,
        finding: { fix: expect.stringContaining("IRONCLAW_OPERATOR_TOKEN") },
      });
    }));

  it("writes nothing when an apply changes nothing", () =>
    minted(
      async (world, operator) => {
        await world.converse();
        const written = () => [...world.platform.objects.values()].map(({ storage }) => storage.rowsWritten);
        const before = [written(), world.ironclaw.calls.setTool];
        expect(await world.apply()).toMatchObject({ changed: [] });
        const { items } = await operator.call("POST", "/activations", { operator: operator.pass() });
        expect(items).toMatchObject([GOOD, GOOD]);
        expect([written(), world.ironclaw.calls.setTool]).toEqual(before);
      },
      { acme: {}, bolt: {} },
    ));

  it("goes on serving a model-API tenant whose key changes", () =>
    adopted(
      async (world) => {
        world.deployment.tenants.acme.chat.credential = "secret-key-of-the-next-year";
        await world.apply();
        expect((await world.activate()).items).toMatchObject([GOOD]);
        expect(await isAnswered(world)).toBe(true);
      },
      { tenants: { acme: { runtime: "openai" } } },
    ));
});

describe("rotating members", () => {
  const rooms = { channels: ["telegram", "telegram", "slack"] };
  const askEverywhere = (world, kind) => world.rooms.map((room) => world.ask(kind, { room }));
  function expectEachAnsweredOnce(world) {
    expect(world.requests.map((request) => world.shown(request))).toEqual(world.requests.map(({ answer }) => [answer]));
    expect(
      world
        .bills()
        .map(({ request }) => request.id)
        .sort(),
    ).toEqual(world.requests.map(({ id }) => id).sort());
    expect(world.platform.breaches).toEqual([]);
  }

  it("replaces one under load, and deletes the old one only when its turns have ended", () =>
    minted(
      async (world, operator) => {
        const [old] = operator.members();
        askEverywhere(world, "slow");
        await world.run(5 * SECOND);
        askEverywhere(world, "question");
        expect(await operator.provision("acme", { aim: "replace" })).toMatchObject({ ...GOOD, old_members_in_use: 1 });
        const [, next] = operator.members();
        await world.settle();
        expectEachAnsweredOnce(world);
        expect(world.ironclaw.runs.map(({ member }) => member)).toEqual([old, old, old, next, next, next]);
        expect(await operator.provision()).toMatchObject({ old_members_in_use: 0 });
        await expectOnly(world, operator, [next]);
      },
      { acme: rooms },
    ));

  it("replaces all under load once the operator's token has changed, and the old tokens then fail", () =>
    minted(
      async (world, operator) => {
        const old = operator.members();
        askEverywhere(world, "slow");
        await world.run(5 * SECOND);
        await operator.call("POST", "/suspensions", { suspension: "paused" });
        askEverywhere(world, "question");
        await world.run(2 * MINUTE);
        await operator.provision("acme", { aim: "replace-rejected" });
        expect(operator.members()).toEqual(old);

        world.ironclaw.operatorToken = "the-next-operator-token";
        for (const name of ["acme", "bolt"]) await operator.provision(name, { aim: "replace-rejected" });
        await operator.call("POST", "/suspensions", { suspension: null });
        await world.settle();
        expectEachAnsweredOnce(world);
        await operator.probe();
        expect(await operator.ledger()).toMatchObject(old.map((user_id) => ({ user_id, classification: "REVOKED" })));
        expect(operator.members()).toHaveLength(2);
      },
      { acme: rooms, bolt: rooms },
    ));

  it("keeps a question that got a 401 without running, for the next member", () =>
    minted(async (world, operator) => {
      world.ironclaw.operatorToken = "the-next-operator-token";
      world.ask();
      await world.run(MINUTE);
      expect(world.ironclaw.calls.create).toBe(1);
      expect(await world.entries()).toMatchObject([{ open: true, reason: "unattested" }]);
      expect(await operator.alarms()).toEqual(["member-rejected"]);
      await operator.provision("acme", { aim: "replace-rejected" });
      await world.settle();
      expectEachAnsweredOnce(world);
    }));

  it.each([
    ["still works", "simulated-operator-token", "answered"],
    ["has been ended", "the-next-operator-token", expect.stringMatching(/needs-operator|failed/)],
  ])("never replays a turn in doubt under the new member, when the old token %s", (_, operatorToken, outcome) =>
    minted(async (world, operator) => {
      const [old] = operator.members();
      world.ask("slow");
      await world.until(() => world.ironclaw.runs.length === 1);
      world.platform.kill();
      world.ironclaw.operatorToken = operatorToken;
      expect(await operator.provision("acme", { aim: "replace" })).toMatchObject(GOOD);
      await world.settle();
      expect(world.ironclaw.runs).toMatchObject([{ member: old }]);
      expect(await world.entries()).toMatchObject([{ outcome }]);
    }),
  );

  it("takes an adopted member's successor from the directory, and deletes neither", () =>
    adopted(async (world, operator) => {
      const refused = await operator.provision("acme", { aim: "replace" });
      expect(refused).toMatchObject({
        active: true,
        finding: { problem: "The directory names this tenant's IronClaw account." },
      });
      const { token, userId } = world.ironclaw.addMember({ confined: false });
      world.deployment.tenants.acme.chat.credential = token;
      await world.apply();
      world.ask();
      expect(await operator.provision()).toMatchObject(GOOD);
      await world.settle();
      await world.converse();
      expectEachAnsweredOnce(world);
      expect(world.ironclaw.runs.at(-1).member).toBe(userId);
      expect(await operator.ledger()).toMatchObject([{ why: "replaced", provenance: "adopted", deleted_at: null }]);
    }));
});

describe("deprovision", () => {
  it("turns new questions away, waits for open ones and for the export, and only then erases", () =>
    adopted(
      async (world, operator) => {
        const slow = world.ask("slow");
        await world.run(5 * SECOND);
        expect(await operator.leave()).toMatchObject({ reached: ["admission_stopped"], waiting_for: "entries" });
        world.ask();
        await world.settle();
        expect(world.shown(slow)).toEqual([slow.answer]);
        expect(world.bills()).toHaveLength(1);
        await expect(operator.provision()).rejects.toThrow(/^409/);
        expect(await operator.leave()).toMatchObject({ waiting_for: "export" });
        const book = world.platform.object("Book", "acme").storage;
        expect(book.dump()).toContain("Larkspur");

        await operator.leave("acme", { exported: true });
        await world.run(HOUR);
        expect(book.dump()).toBe("");
        expect(world.storage().rows("SELECT name FROM sqlite_master WHERE type = 'table'")).toEqual([{ name: "_kv" }]);
        expect(world.storage().rows("SELECT key FROM _kv")).toEqual([{ key: "erased" }]);
        expect(world.platform.object("Registry", "registry").storage.count("members")).toBe(0);
        expect(world.ironclaw.users.size).toBe(1);
        expect(await operator.ledger()).toMatchObject([{ provenance: "adopted", deleted_at: null }]);
        expect(world.platform.breaches).toEqual([]);
      },
      { tenants: { acme: { store: "builtin" } } },
    ));

  it("changes nothing without the operator's token, and with force cancels and leaves the member to the ledger", () =>
    minted(async (world, operator) => {
      world.ask("slow", { turnMs: 5 * MINUTE });
      await world.run(5 * SECOND);
      expect(await operator.leave("acme", { operator: null })).toMatchObject({
        reached: [],
        obstacle: { kind: "refused" },
      });
      expect(await operator.deprovision("acme", { operator: null, force: true })).toMatchObject({ reached: DEPARTURE });
      expect(world.ironclaw.runs).toMatchObject([{ status: "cancelled" }]);
      expect(await operator.ledger()).toMatchObject([{ user_id: operator.members()[0], deleted_at: null }]);
    }));

  it("is not undone by a push that comes between the erasure and the removal", () =>
    adopted(async (world, operator) => {
      world.faults.atBoundary = (actor, label) => label === "hears from Tenant acme.erase" && actor.kill();
      await expect(operator.deprovision()).rejects.toThrow(/killed/);
      world.stopFaults();
      await operator.set("paused");
      expect(world.storage().rows("SELECT key FROM _kv")).toEqual([{ key: "erased" }]);
    }));

  it("leaves nothing of an import that comes between the erasure and the removal", () =>
    adopted(
      async (world, operator) => {
        const book = () => world.platform.object("Book", "acme").storage.dump();
        let isErased = false;
        world.faults.atBoundary = (actor, label) => {
          isErased ||= label === "hears from Tenant acme.erase";
          if (isErased && /^hears from Registry .*saveProgress$/.test(label)) actor.kill();
        };
        await expect(operator.deprovision()).rejects.toThrow(/killed/);
        world.stopFaults();
        await operator.call("POST", "/tenants/acme/records/imports");
        expect(book()).not.toBe("");
        await operator.deprovision();
        expect(book()).toBe("");
      },
      { tenants: { acme: { store: "builtin" } } },
    ));

  it.each(["ironclaw", "openai"])(
    "passes over a stale apply, and gives the name a fresh start on %s when asked",
    (runtime) =>
      adopted(
        async (world, operator) => {
          await world.converse();
          await world.converse();
          await operator.deprovision();
          expect(await world.apply()).toMatchObject({ changed: [], removed: ["acme"] });
          await world.activate();
          expect(await operator.view()).toMatchObject({ state: "removed" });
          expect(await isAnswered(world)).toBe(false);

          await operator.call("POST", "/lifecycles/acme/reopening");
          await world.apply();
          expect(await operator.provision()).toMatchObject(GOOD);
          await world.run(2 * MINUTE);
          expect(await isAnswered(world)).toBe(true);
          expect(await world.entries()).toMatchObject([{ id: 1, outcome: "answered" }]);
          expect(world.bills().at(-1).body).not.toMatch(/question-[01]\.|previous_response_id/);
        },
        { tenants: { acme: { runtime } } },
      ),
  );
});

describe("the ledger", () => {
  const gone = (story) =>
    unprovisioned(async (world, operator) => {
      const mints = recordMints(world);
      await operator.provision();
      await world.skip(2 * DAY);
      await operator.deprovision();
      const waive = (reason) => operator.call("PUT", "/residuals/1/waiver", { reason });
      const entry = async () => (await operator.ledger())[0];
      return story(world, { ...operator, waive, entry, mint: mints[0] });
    });

  it("counts a deleted member's token as live, because it is [F-4]", () =>
    gone(async (world, { members, mint, probe, entry }) => {
      expect(members()).toEqual([]);
      expect(world.ironclaw.toolsOf(mint.token).isConfined).toBe(true);
      await probe();
      expect(await entry()).toMatchObject({ classification: "ACTIVE_RISK" });
    }));

  it("names the tenant, the member, the deletion and the expiry, and shows no token [F-5]", () =>
    gone(async (_world, { entry, mint }) => {
      const found = await entry();
      expect(found).toMatchObject({
        tenant: "acme",
        user_id: mint.id,
        deleted_at: expect.stringMatching(/^2027-03-12/),
      });
      expect(found.expires_at).toMatch(/^2028-03-09/);
      expect(JSON.stringify(found)).not.toContain(mint.token);
    }));

  it("takes EXPIRED from the clock, and then destroys its copy of the token [F-6]", () =>
    gone(async (world, { entry }) => {
      const copies = () => world.platform.object("Registry", "registry").storage.count("residual_tokens");
      world.platform.clock.jump(362 * DAY);
      expect([(await entry()).classification, copies()]).toEqual(["ACTIVE_RISK", 1]);
      world.platform.clock.jump(DAY);
      await world.run(HOUR + MINUTE);
      expect([(await entry()).classification, copies()]).toEqual(["EXPIRED", 0]);
    }));

  it("says REVOKED only when a probe has seen IronClaw reject the token [F-7]", () =>
    gone(async (world, { entry, probe, call }) => {
      await expect(call("PUT", "/residuals/1/waiver", { reason: "r", classification: "REVOKED" })).rejects.toThrow(
        /^400/,
      );
      Object.assign(world.ironclaw, { operatorToken: "the-next-operator-token", booting: true });
      expect((await probe()).items).toEqual([1]);
      expect(await entry()).toMatchObject({ classification: "ACTIVE_RISK" });
      world.ironclaw.booting = false;
      await probe();
      expect(await entry()).toMatchObject({ classification: "REVOKED" });
    }));

  it("takes no waiver without a reason [F-8]", () =>
    gone(async (_world, { waive }) => {
      await expect(waive(" \n")).rejects.toThrow(/^422/);
      expect(await waive("A test server")).toMatchObject({ classification: "TEST_RESIDUAL", waiver: "A test server" });
    }));

  it("goes on listing a waived token, with its real expiry [F-9]", () =>
    gone(async (_world, { waive, entry }) => {
      const before = await entry();
      await waive("A test server");
      expect(await entry()).toEqual({ ...before, classification: "TEST_RESIDUAL", waiver: "A test server" });
    }));

  /** An adopted member's expiry is reckoned from its adoption, so a second life would reckon a later one. */
  const recordedTwice = (check) =>
    adopted(async (world, operator) => {
      await operator.deprovision();
      const first = await operator.call("PUT", "/residuals/1/waiver", { reason: "A test server" });
      world.platform.clock.jump(10 * DAY);
      await operator.call("POST", "/lifecycles/acme/reopening");
      await world.apply();
      await world.activate();
      expect((await operator.view()).member.expires_at > first.expires_at).toBe(true);
      await operator.deprovision();
      const ledger = await operator.ledger();
      expect(userIds(ledger)).toEqual([first.user_id]);
      check(first, ledger[0]);
    });

  it("keeps the first expiry of a token that is recorded again [F-10]", () =>
    recordedTwice((first, again) => expect(again.expires_at).toBe(first.expires_at)));

  it("keeps the waiver of a token that is recorded again [F-11]", () =>
    recordedTwice((_, again) => expect(again.classification).toBe("TEST_RESIDUAL")));
});
