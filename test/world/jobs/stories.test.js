// What the seeded schedules found, or reach too seldom, each told as one story.
import { createHmac, KeyObject, sign } from "node:crypto";
import { expect, it, onTestFinished, vi } from "vitest";
import { DAY, HOUR, MINUTE, SECOND } from "../world.js";
import { claim, post, withSite } from "./story.js";

it.each([undefined, "no-usage"])("lets a drained deploy pass between two calls, with the fault %s", (fault) =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    const drain = async () => (await world.call("sweep", { sweep: "drain" })).items[0].busy;
    site.provider.faults.decide = () => fault;
    startRunner();
    const request = ask();
    await world.until(() => site.bills.length === 1);
    const busy = [];
    for (; busy.length < 10; await world.run(SECOND)) busy.push(await drain());
    expect([busy[0], busy.at(-1), site.bills.length]).toEqual([1, 0, 1]);
    world.platform.kill();
    await world.run(MINUTE);
    expect([site.bills.length, said(request)]).toEqual([2, [expect.stringContaining("Pull request")]]);
  }),
);

it.each(["github", "gitlab", "azure"])("cancels on %s what was asked first, whichever is delivered first", (forge) =>
  withSite(
    async ({ world, site, ask, cancel }) => {
      const lateBy = async (deed) => {
        const act = site.undelivered(deed);
        await world.run(1);
        return act;
      };
      const earlier = await lateBy(ask);
      const { topic } = earlier;
      const cancellation = await lateBy(() => cancel(topic));
      const later = ask({ topic });
      for (const act of [cancellation, earlier]) await world.run(10 * SECOND).then(() => site.redeliver(act));
      await world.run(10 * SECOND);
      const open = (await world.entries()).filter((entry) => entry.open);
      expect(open).toMatchObject([{ id: 1, phase: "offering" }]);

      cancel(later.topic);
      await world.run(10 * SECOND);
      expect((await world.entries()).filter((entry) => entry.open)).toEqual([]);
    },
    { forge },
  ),
);

it("cancels from a pull request a job that is still at the gate on its issue", () =>
  withSite(async ({ world, site, ask, cancel, startRunner }) => {
    startRunner();
    const { topic, repo } = ask();
    await world.run(MINUTE);
    site.model.faults.next("read", "throttled");
    ask({ topic });
    await world.run(100);
    cancel(repo.pulls[0]);
    await world.run(5 * MINUTE);
    expect(await world.call("getEntry", { tenant: "acme", id: 3 })).toMatchObject({ outcome: "cancelled" });
    expect(site.runs).toHaveLength(1);
  }));

it("leaves alone a branch with its number that an earlier tenant left", () =>
  withSite(async ({ world, site, startRunner, random }) => {
    const { repo } = site.tenants.acme;
    const left = site.model.commit(site.people.writer, repo, { "old.txt": "Old" }, "pi/job-1", "main");
    startRunner();
    for (const request_id of ["one", "two"]) {
      const { task } = site.expect("cron", site.tenants.acme, random);
      const body = JSON.stringify({ request_id, repository: "acme/shop", flow: "fix", task });
      await world.admin("POST", "/tenants/acme/jobs", body);
      await world.run(30 * SECOND);
    }
    expect(repo.git.tip("pi/job-1")).toBe(left);
    expect(repo.pulls.map(({ head }) => head.branch)).toEqual([expect.stringMatching(/^pi\/job-1-\w{6}$/), "pi/job-3"]);
  }));

it("looks at no body that comes with a dead token", () =>
  withSite(async ({ world, ask }) => {
    ask();
    await world.run(SECOND);
    const { token } = await (await world.finish(claim(world))).json();
    const statuses = async () => {
      const sent = ["/result", "/exit", "/model/v1/messages"].map((path) => post(world, token, `/job${path}`, "junk"));
      return (await world.finish(Promise.all(sent))).map(({ status }) => status);
    };
    expect(await statuses()).toEqual([400, 400, 400]);
    await world.admin("POST", "/tenants/acme/jobs/1/cancellation");
    expect(await statuses()).toEqual([401, 401, 401]);
  }));

it("gives no job to the wait that a stopped runner left behind", () =>
  withSite(async ({ world, ask }) => {
    const abandoned = claim(world);
    await world.run(SECOND);
    ask();
    await world.run(SECOND);
    expect([(await abandoned).status, await world.entries()]).toMatchObject([307, [{ phase: "offering" }]]);
    expect((await world.finish(claim(world))).status).toBe(200);
  }));

it("resends no comment to a repository that another tenant has taken out of owner/*", () => {
  // Web Crypto signs on another thread, which virtual time does not wait for.
  const signing = vi.spyOn(crypto.subtle, "sign");
  signing.mockImplementation(async (_, key, data) => sign("sha256", data, KeyObject.from(key)));
  onTestFinished(() => signing.mockRestore());
  function arrange({ simulator: { apps }, model, tenants: { acme }, world, forgeUrl }) {
    const rights = { metadata: "read", contents: "write", issues: "write", pull_requests: "write" };
    const app = apps.create("Tollgate", rights);
    apps.install(app, acme.repo.owner);
    const { webhook_secret } = world.deployment.channels["forge-acme"];
    model.hooks.all.length = 0;
    apps.setHook(app, acme.hook.url, webhook_secret);
    const identity = { app_id: app.id, private_key: app.pem };
    world.deployment.channels["forge-acme"] = { kind: "github", api_url: forgeUrl, webhook_secret, ...identity };
    Object.assign(world.deployment.tenants.acme, { rooms: ["forge-acme:acme/*"] }).jobs.folders = {};
  }
  async function story({ world, site, ask }) {
    for (const _ of [1, 2]) ask();
    await world.run(MINUTE);
    site.model.faults.decide = () => "down";
    for (const id of [1, 2]) await world.admin("POST", `/tenants/acme/jobs/${id}/cancellation`);
    await world.skip(DAY + 2 * HOUR);
    site.model.faults.clear();
    const resend = (id) => world.call("resolveEntry", { tenant: "acme", id, body: { action: "resend" } });
    await resend(1);

    const { tenants } = world.deployment;
    tenants.globex = { ...tenants.acme, rooms: ["forge-acme:acme/shop"] };
    await world.apply();
    await world.activate();
    await expect(resend(2)).rejects.toThrow(/no longer the tenant's/);
  }
  return withSite(story, { arrange });
});

it("lets a refused commit be asked for again once its entry is compacted, unless it has been paid for since", () =>
  withSite(async ({ world, site, startRunner, random }) => {
    const { acme } = site.tenants;
    const open = () => {
      const request = site.expect("pull", acme, random);
      request.make(site, request);
      return request;
    };
    /** The same commit in a webhook with other bytes. */
    const askAgain = ({ deliveries: [{ delivery }] }, padding) => {
      const body = delivery.body + padding;
      const signature = `sha256=${createHmac("sha256", acme.hook.secret).update(body).digest("hex")}`;
      const headers = () => ({ ...delivery.headers(), "x-hub-signature-256": signature });
      site.model.hooks.send(acme.hook, { ...delivery, body, headers });
    };
    const paidFor = async () => {
      await world.run(MINUTE);
      return [...new Set(site.bills.splice(0).map(({ request }) => request.id))];
    };
    startRunner();
    acme.repo.protectedBranches.delete("main");
    const [forgotten, mended] = [open(), open()];
    expect(await paidFor()).toEqual([]);
    acme.repo.protectedBranches.add("main");
    askAgain(mended, " ");
    expect(await paidFor()).toEqual([mended.id]);

    world.platform.jumpClock(91 * DAY);
    await world.run(HOUR + MINUTE);
    expect(await world.entries()).toHaveLength(1);
    for (const request of [forgotten, mended]) askAgain(request, "  ");
    expect(await paidFor()).toEqual([forgotten.id]);
  }));
