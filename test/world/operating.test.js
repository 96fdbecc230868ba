import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { describe, expect, it, onTestFinished } from "vitest";
import { writeExport } from "../../cli/commands/export.ts";
import { totalTokens } from "../../shared/domain/billing/price.ts";
import { adopted } from "./members.js";
import { answersShown, askAndLose, entry, ON_A_MODEL, parkUndelivered, refusal, resolve, tenant } from "./parking.js";
import { HOUR, MINUTE, simulate } from "./world.js";

describe("an answer that could not be delivered", () => {
  it.each(["telegram", "slack", "http"])("is resent to %s once, with no second bill", (channel) =>
    simulate({ tenants: { acme: { channels: [channel] } } }, async (world) => {
      const request = await parkUndelivered(world);
      const { items } = await world.call("listParked", { tenant });
      expect(items).toMatchObject([{ id: 1, actions: ["resend", "mark-delivered", "abandon"] }]);
      expect(items[0].text.question).toContain(request.text);
      await expect(resolve(world, 1, "rerun", { accept_cost: true })).rejects.toMatchObject(refusal("allows only"));

      await resolve(world, 1, "resend");
      await world.settle();
      expect(await entry(world, 1)).toMatchObject({ outcome: "needs-operator" });
      expect(answersShown(world, request)).toBe(0);

      request.reopen();
      await resolve(world, 1, "resend");
      await expect(resolve(world, 1, "resend")).rejects.toMatchObject(refusal("no such entry"));
      world.platform.kill();
      await world.settle();
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
      expect(await entry(world, 1)).toMatchObject({ outcome: "answered", text: null });
      expect(await world.status()).toMatchObject({ needs_operator: 0, today: { turns: 1 } });
      expect(world.storage().countPayloads()).toBe(0);
      expect(await world.converse()).toHaveLength(1);
    }),
  );

  it("is resent where people may have read it only if the operator accepts that", () =>
    simulate({}, async (world) => {
      const { telegram, rooms } = world;
      const script = ["store-then-500", "429"];
      telegram.faults.decide = (method) => {
        if (method !== "editMessageText") return undefined;
        if (script.length === 1) telegram.deleteBotMessage(rooms[0].id, telegram.botMessages(rooms[0].id)[0]);
        return script.shift();
      };
      const request = world.ask();
      await world.settle();
      await expect(resolve(world, 1, "resend")).rejects.toMatchObject(refusal("accept the repeat"));
      await resolve(world, 1, "resend", { accept_repeat: true });
      await world.settle();
      expect([answersShown(world, request), world.bills().length]).toEqual([1, 1]);
    }));

  it.each(["mark-delivered", "abandon"])("is put to rest by %s, which sends nothing and erases its text", (action) =>
    simulate({}, async (world) => {
      const request = await parkUndelivered(world);
      request.reopen();
      await resolve(world, 1, action, { release_budget: true });
      await world.settle();
      expect(await entry(world, 1)).toMatchObject({ resolution: { action }, actions: [], billing: "metered" });
      expect([answersShown(world, request), world.storage().countPayloads()]).toEqual([0, 0]);
      expect(await world.status()).toMatchObject({ needs_operator: 0 });
    }),
  );

  it("is not sent to a room that has gone to another tenant", () =>
    simulate({ tenants: { acme: { channels: ["telegram", "telegram"] }, globex: {} } }, async (world) => {
      const request = await parkUndelivered(world);
      request.reopen();
      const { acme, globex } = world.deployment.tenants;
      globex.rooms.push(acme.rooms.shift());
      await world.apply();
      await world.activate();
      await expect(resolve(world, 1, "resend")).rejects.toMatchObject(refusal("no longer the tenant's"));
    }));
});

describe("a call that was lost", () => {
  it.each(["telegram", "slack", "http"])("is rerun for %s once, and only when the cost is accepted", (channel) =>
    simulate({ tenants: { acme: { runtime: "openai", channels: [channel] } } }, async (world) => {
      const request = await askAndLose(world);
      await expect(resolve(world, 1, "rerun")).rejects.toMatchObject(refusal("costs money"));
      await world.settle();
      expect(world.bills()).toHaveLength(1);

      expect(await resolve(world, 1, "rerun", { accept_cost: true })).toMatchObject({ entry: 2 });
      await expect(resolve(world, 1, "rerun", { accept_cost: true })).rejects.toMatchObject(refusal("no such entry"));
      await world.settle();
      const answers = world.allShown().filter(({ text }) => text === request.answer);
      expect([answers.length, world.bills().length]).toEqual([1, 2]);
      expect(await world.entries()).toMatchObject([{ resolution: { entry: 2 } }, { outcome: "answered" }]);
      if (channel !== "http") return;
      const collected = await world.finish(world.channels.http.collect(request));
      expect(await collected.json()).toMatchObject({ text: request.answer });
    }),
  );

  it("is not rerun past the budget, until an abandoned one gives its reservation back", () =>
    simulate({ tenants: { acme: { runtime: "openai", budget: { turns: { day: 2 } } } } }, async (world) => {
      for (let turn = 0; turn < 2; turn++) await askAndLose(world);
      await resolve(world, 1, "rerun", { accept_cost: true });
      await world.settle();
      expect([(await entry(world, 3)).outcome, world.bills().length]).toEqual(["refused", 2]);

      await resolve(world, 2, "abandon", { release_budget: true });
      const request = world.ask();
      await world.settle();
      expect(world.shown(request)).toEqual([expect.stringContaining(request.answer)]);
    }));

  it("is resolved with all those since a date, and each that the action does not suit says why", () =>
    simulate(ON_A_MODEL, async (world) => {
      await askAndLose(world);
      await world.run(HOUR);
      const since = new Date(Date.now()).toISOString();
      await askAndLose(world);
      (await parkUndelivered(world)).reopen();
      const body = { action: "rerun", accept_cost: true, since };
      expect((await world.call("resolveEntries", { tenant, body })).items).toEqual([
        { id: 2, entry: 4, refusal: null },
        { id: 3, entry: null, refusal: expect.stringMatching("allows only") },
      ]);
      await world.call("resolveEntries", { tenant, body });
      await world.settle();
      expect(world.bills()).toHaveLength(4);
      expect((await world.call("listParked", { tenant })).items.map(({ id }) => id)).toEqual([3]);
      expect((await entry(world, 1)).actions).toEqual(["rerun", "abandon"]);
    }));
});

it("shows each attempt of an entry in its timeline", () =>
  simulate(ON_A_MODEL, async (world) => {
    world.runtimes.openai.simulator.faults.next("create", "rate-limit");
    world.telegram.faults.next("editMessageText", "429");
    await world.converse();
    const { timeline } = await entry(world, 1);
    expect(timeline.map(({ task, result }) => `${task} ${result}`)).toEqual([
      "running deferred 429 rate_limit_exceeded",
      "running answered",
      "showing opened",
      "showing deferred",
      "showing done",
    ]);
  }));

it("pages and filters a journal in either order", () =>
  simulate({ tenants: { acme: { runtime: "openai", channels: ["telegram", "http", "telegram"] } } }, async (world) => {
    await world.converse();
    await askAndLose(world);
    await world.run(MINUTE);
    const since = new Date(Date.now()).toISOString();
    await world.converse("question", { room: world.rooms[1] });
    await world.converse("new");
    await parkUndelivered(world, world.rooms[2]);
    world.ask("slow");
    await world.run(5000);
    const idsOf = async (filter) => {
      const ids = [];
      for (let after = 0; after !== null; ) {
        const { items, next } = await world.call("listEntries", { tenant, limit: 2, after, ...filter });
        ids.push(...items.map(({ id }) => id));
        after = next;
      }
      return ids;
    };
    for (const [filter, ids] of [
      [{}, [1, 2, 3, 4, 5, 6]],
      [{ since }, [3, 4, 5, 6]],
      [{ since: "2027-03-11" }, []],
      [{ state: "open" }, [6]],
      [{ state: "needs-operator" }, [5]],
      [{ state: "failed" }, [2]],
      [{ state: "answered", kind: "turn" }, [1, 3]],
      [{ kind: "command" }, [4]],
      [{ room: world.rooms[1].name }, [3]],
      [{ room: "' OR 1=1 --" }, []],
      [{ reason: "call-lost" }, [2]],
    ]) {
      expect(await idsOf(filter), JSON.stringify(filter)).toEqual(ids);
      expect(await idsOf({ ...filter, order: "newest" })).toEqual(ids.toReversed());
    }
    await expect(idsOf({ sate: "open" })).rejects.toMatchObject({
      status: 400,
      message: expect.stringMatching("sate"),
    });
  }));

it("cuts a month at midnight in the time zone asked for, with unmetered turns apart", () =>
  simulate({ ...ON_A_MODEL, start: "2027-03-31T18:05:00Z" }, async (world) => {
    await world.converse();
    await world.run(15 * MINUTE);
    await world.converse();
    await world.run(6 * HOUR);
    await world.converse();
    await askAndLose(world);
    const stated = async (month, time_zone) => (await world.call("listStatements", { month, time_zone })).items[0];
    for (const [zone, march, april] of [
      ["UTC", [2, 0], [1, 1]],
      ["Asia/Kathmandu", [1, 0], [2, 1]],
      ["America/New_York", [3, 1], [0, 0]],
    ]) {
      const months = [await stated("2027-03", zone), await stated("2027-04", zone)];
      expect(
        months.map(({ turns, unmetered_turns }) => [turns, unmetered_turns]),
        zone,
      ).toEqual([march, april]);
    }
    const metered = (await world.entries()).flatMap(({ usage }) => Object.values(usage ?? {}));
    expect((await stated("2027-03", "America/New_York")).tokens).toBe(metered.reduce((sum, each) => sum + each));
    await expect(stated("2027-03", "Mars/Olympus")).rejects.toMatchObject({ status: 400 });
  }));

it("exports the figures of the statement, with neither a lost call nor a reservation among what was spent", () =>
  simulate(ON_A_MODEL, async (world) => {
    await world.converse();
    await askAndLose(world);
    world.ask("question", { turnMs: MINUTE });
    await world.run(5000);
    const folder = mkdtempSync(join(tmpdir(), "export-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const all = async (name, input) => (await world.call(name, input)).items;
    await writeExport({ call: (...args) => world.call(...args), all, pages: () => [] }, "acme", folder);

    const [{ date, ...exported }] = parse(readFileSync(join(folder, "usage.csv")), { columns: true, cast: true });
    const [{ tenant, deprovisioned_at, ...stated }] = await all("listStatements", { month: date.slice(0, 7) });
    expect(exported).toEqual({ ...stated, price_usd: "", margin_usd: "" });
    expect(exported).toMatchObject({ turns: 1, unmetered_turns: 1 });
  }));

it("counts apart the tokens that have no price, in a total that mixes them with priced ones", () =>
  simulate(ON_A_MODEL, async (world) => {
    await world.converse();
    world.deployment.prices = { [world.deployment.runtimes.openai.model]: { input: 1, output: 1 } };
    await world.apply();
    await world.activate();
    await world.converse();
    const [unpriced, priced] = (await world.entries()).map(({ usage }) => totalTokens(usage));
    const total = { tokens: unpriced + priced, usd: priced / 1e6, unpriced_tokens: unpriced };
    expect((await world.call("listStatements", { month: "2027-03" })).items).toMatchObject([total]);
    expect((await world.call("listUsage", { tenant: "acme" })).items).toMatchObject([total]);
    expect((await world.status()).today).toMatchObject({ microUsd: priced, unpricedTokens: unpriced });
  }));

it("states a tenant's month once at every step of its leaving, and apart from the next holder of its name", () =>
  adopted(async (world, operator) => {
    const stated = async (month, token) =>
      (await world.call("listStatements", { month }, token)).items.map((row) => [
        row.turns,
        row.deprovisioned_at !== null,
      ]);
    for (let turn = 0; turn < 2; turn++) await world.converse();
    for (const dying of ["Book acme.erase", "Tenant acme.erase"]) {
      world.faults.atBoundary = (actor, label) => label.includes(dying) && actor.kill();
      await expect(operator.deprovision()).rejects.toThrow();
      world.stopFaults();
      expect(await stated("2027-03")).toEqual([[2, true]]);
    }
    await operator.deprovision();
    expect([await stated("2027-03"), await stated("2027-02")]).toEqual([[[2, true]], []]);

    await world.call("reopen", { tenant });
    await world.apply();
    await world.activate();
    await world.converse();
    const { token } = await world.call("createToken", { body: { name: "next", scope: "tenant", tenant } });
    expect(await stated("2027-03", token)).toEqual([[1, false]]);
    expect(await stated("2027-03")).toEqual([
      [1, false],
      [2, true],
    ]);
  }, ON_A_MODEL));

it("answers in the playground, once for a request id, and within the budget", () =>
  simulate({ tenants: { acme: { budget: { turns: { day: 1 } } } } }, async (world) => {
    const ask = (request_id, text) =>
      world.call("askInPlayground", { tenant, body: { request_id, thread: "t", text } });
    const replyTo = async (request_id) => (await world.call("getPlaygroundReply", { tenant, request_id })).reply;
    const { text, answer } = world.expect("question", { room: world.rooms[0] });
    expect([await ask("one", text), await ask("one", text)]).toEqual([{ entry: 1 }, { entry: 1 }]);
    await expect(ask("one", "Another")).rejects.toMatchObject(refusal("already used"));
    expect(await replyTo("one")).toMatchObject({ outcome: "answered", text: answer });
    await ask("two", text);
    expect(await replyTo("two")).toMatchObject({ outcome: "refused" });
    await expect(replyTo("three")).rejects.toMatchObject({ status: 404 });
    expect([world.bills().length, world.allShown()]).toEqual([1, []]);
  }));
