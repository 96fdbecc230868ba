// What takes minutes or months to happen to a forge's jobs.
import { expect, it } from "vitest";
import { withForge } from "./forge.js";
import { operatorOf } from "./members.js";
import { refusal, restoreInPlace } from "./parking.js";
import { DAY, HOUR, MINUTE, SECOND } from "./world.js";

it.each(["repo", "owner"])("has the cron trigger, and nothing else, redeliver what a hook on the %s missed", (on) =>
  withForge({ hookOn: on }, async (world, ask, { faults }) => {
    world.faults.dropsCron = () => true;
    faults.next("deliver", "down", Number.POSITIVE_INFINITY);
    ask();
    faults.clear();
    await world.run(HOUR);
    expect(await world.entries("shop")).toEqual([]);

    world.stopFaults();
    await world.run(2 * MINUTE);
    expect(await world.entries("shop")).toMatchObject([{ kind: "job", phase: "offering" }]);
    await world.run(HOUR);
    expect(await world.entries("shop")).toHaveLength(1);
  }),
);

it("raises no alert for a token that may never read the hooks, and one when a token loses that right", () =>
  withForge({}, async (world, _, model) => {
    const causes = async () => (await world.call("listAlarms")).items.map(({ cause }) => cause);
    const { hub } = world.deployment.channels;
    const [repo] = model.repos.values();
    const bot = model.addAccount("least");
    repo.grants.set(bot, "write");
    world.deployment.channels.least = { ...hub, token: model.addToken(bot), webhook_secret: "secret-of-the-least" };
    world.deployment.tenants.shop.rooms = ["least:acme/shop"];
    await world.apply();
    await world.run(HOUR);
    expect(await causes()).toEqual([]);

    for (const role of ["admin", "write"]) {
      repo.grants.set(bot, role);
      await world.run(HOUR);
    }
    expect(await causes()).toEqual(["redelivery-refused"]);
  }));

it("audits a redelivery before the forge is asked for it, and not one that finds nothing", () =>
  withForge("repo", async (world, ask, { faults }) => {
    world.faults.dropsCron = () => true;
    const audited = async () => (await world.call("listAudit")).items.filter(({ action }) => action === "redeliver");
    await world.call("redeliver");
    expect(await audited()).toEqual([]);

    faults.next("deliver", "down", Number.POSITIVE_INFINITY);
    ask();
    faults.clear();
    await world.run(HOUR);
    world.faults.atBoundary = (actor, label) => label.endsWith("registry.markRedelivery") && actor.kill();
    await expect(world.call("redeliver")).rejects.toThrow();
    await world.run(MINUTE);
    expect([await audited(), await world.entries("shop")]).toMatchObject([[{ status: null }], [{ kind: "job" }]]);
  }));

it("leaves a repeated comment to the next step when the look before it was slow", () =>
  withForge({}, async (world, ask) => {
    const delaysMs = [15 * SECOND];
    const postedAtAgesMs = [];
    const isPost = () => world.platform.network.requests.at(-1).method === "POST";
    world.faults.atBoundary = (actor, label) => {
      const isPosting = label === "fetches github.test comments" && isPost();
      if (isPosting && postedAtAgesMs.push(actor.backgroundMs) === 1) actor.kill();
    };
    world.faults.replyDelayMs = (label) => (label === "github.test comments" && !isPost() && delaysMs.pop()) || 0;
    const { issue } = ask();
    await world.run(2 * MINUTE);
    expect([delaysMs, postedAtAgesMs.map((ageMs) => ageMs < SECOND)]).toEqual([[], [true, true]]);
    expect(issue.comments.map(({ author }) => author.login)).toEqual(["writer", "bot"]);
  }));

it("lets held jobs go in order, also after a restart, without reading the backlog for each", () =>
  withForge({}, async (world, ask) => {
    for (let job = 0; job < 12; job++) {
      ask();
      await world.run(SECOND);
    }
    world.platform.kill();
    let scans = 0;
    world.storage("shop").onStatement = (query) => {
      if (/INDEXED BY open_entries .*->>/.test(query)) scans++;
    };
    const started = async () =>
      (await world.entries("shop")).flatMap(({ id, phase }) => (phase === "offering" ? [id] : []));
    const scansSoFar = [];
    for (let id = 1; id <= 6; id++) {
      expect(await started()).toEqual([id, id + 1, id + 2]);
      await world.admin("POST", `/tenants/shop/jobs/${id}/cancellation`);
      await world.run(SECOND);
      scansSoFar.push(scans);
    }
    // One for each thing that is kept in memory: held jobs, started jobs, open bills by day, and by speaker.
    expect(scansSoFar).toEqual([4, 4, 4, 4, 4, 4]);
  }));

it("forgets a repository's spending once no cap counts it", () =>
  withForge({}, async (world, ask) => {
    ask();
    await world.run(MINUTE);
    await world.admin("POST", "/tenants/shop/jobs/1/cancellation");
    const rowsAfter = (ms) => world.skip(ms).then(() => world.storage("shop").count("shares"));
    expect([await rowsAfter(20 * DAY), await rowsAfter(20 * DAY)]).toEqual([1, 0]);
  }));

it("holds a paused tenant's jobs, and takes no event or job for a suspended one", () =>
  withForge({}, async (world, ask) => {
    const { set, call } = operatorOf(world);
    const entriesAfterAsking = async () => {
      ask();
      await world.run(MINUTE);
      return world.entries("shop");
    };
    const byHand = { request_id: "one", repository: "acme/shop", flow: "fix", task: "Mend it" };
    await set("suspended", "shop");
    expect(await entriesAfterAsking()).toEqual([]);
    await expect(call("POST", "/tenants/shop/jobs", byHand)).rejects.toThrow(/suspended/);
    await set("paused", "shop");
    expect(await entriesAfterAsking()).toMatchObject([{ phase: "held", billing: null }]);
    await set(null, "shop");
    await world.run(MINUTE);
    expect(await world.entries("shop")).toMatchObject([{ phase: "offering" }]);
  }));

it("deprovisions a tenant whose job no runner takes, only by force", () =>
  withForge({}, async (world, ask) => {
    const { leave, deprovision } = operatorOf(world);
    ask();
    await world.run(MINUTE);
    expect(await leave("shop")).toMatchObject({ waiting_for: "entries" });
    expect((await deprovision("shop", { force: true })).reached).toContain("removed");
    await world.run(HOUR);
    expect(world.platform.breaches).toEqual([]);
  }));

const resolveJob = (world, action) =>
  world.call("resolveEntry", { tenant: "shop", id: 1, body: { action, accept_cost: true } });
const rerunJob = (world, request_id) => world.call("rerunJob", { tenant: "shop", id: 1, body: { request_id } });
const openPhases = async (world) => {
  await world.run(MINUTE);
  return (await world.entries("shop")).filter(({ open }) => open).map(({ phase }) => phase);
};

it.each(["rerunJob", "resolveEntry"])("reruns a parked job once, when %s comes first", (first) =>
  withForge({}, async (world, ask) => {
    ask();
    await world.run(MINUTE);
    await restoreInPlace(world, "shop");
    if (first === "rerunJob") {
      expect(await rerunJob(world, "one")).toEqual(await rerunJob(world, "one"));
      await expect(resolveJob(world, "rerun")).rejects.toMatchObject(refusal("no such entry"));
    } else {
      await resolveJob(world, "rerun");
    }
    await expect(rerunJob(world, "two")).rejects.toMatchObject(refusal("run again already"));
    expect(await openPhases(world)).toEqual(["offering"]);
  }),
);

it.each([
  ["write", ["offering"]],
  ["read", []],
])("takes an event that was parked at the gate through it again, where its actor may now %s", (right, phases) =>
  withForge({}, async (world, ask, model) => {
    model.faults.decide = (operation) => (operation === "deliver" ? undefined : "down");
    ask();
    await world.skip(DAY + 2 * HOUR);
    expect(await world.entries("shop")).toMatchObject([{ outcome: "needs-operator", actions: ["rerun", "abandon"] }]);
    model.faults.decide = () => undefined;
    model.repo("acme/shop").grants.set(model.account("writer"), right);
    await resolveJob(world, "rerun");
    expect(await openPhases(world)).toEqual(phases);
  }),
);

it("resends a job's last word into the comment that announced it", () =>
  withForge({}, async (world, ask, model) => {
    const { id } = ask();
    await world.run(MINUTE);
    const { topic } = model.findComment(model.repo("acme/shop"), id);
    const announced = topic.comments[1].body;
    model.faults.decide = () => "down";
    await world.admin("POST", "/tenants/shop/jobs/1/cancellation");
    await world.skip(DAY + 2 * HOUR);
    model.faults.decide = () => undefined;
    await expect(resolveJob(world, "rerun")).rejects.toMatchObject(refusal("allows only"));
    await resolveJob(world, "resend");
    expect(await openPhases(world)).toEqual([]);
    expect(await world.entries("shop")).toMatchObject([{ outcome: "cancelled" }]);
    expect([topic.comments.length, topic.comments[1].body === announced]).toEqual([2, false]);
  }));
