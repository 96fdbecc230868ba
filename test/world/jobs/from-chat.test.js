import { describe, expect, it } from "vitest";
import { restoreInPlace } from "../parking.js";
import { DAY, MINUTE, SECOND } from "../world.js";
import { atChatSite, COLLEAGUE, LISTED, UNLISTED } from "./chat-site.js";
import { CONDUCTS } from "./requests.js";

const like = (pattern) => expect.stringMatching(pattern);
const acme = (own, more = {}) => ({ tenants: { acme: own }, ...more });
const on = (channel, more = {}) => acme({ channels: [channel] }, more);
const SLOW = { turnMs: MINUTE };
const PULL = /Pull request.*\/acme\/shop\/pull\/\d/s;
const pullsOf = (site) => site.tenants.acme.repo.pulls;
const jobsOf = async ({ world }, tenant = "acme") =>
  (await world.entries(tenant)).filter(({ kind, flow }) => kind === "job" && flow);
const lastSaid = (site, room) => site.said(room).at(-1);

/** Orders a job, and lets it reach its first model call. */
async function underWay(site, request = site.expectJob()) {
  const before = site.bills.length;
  site.startRunner();
  site.order(request);
  await site.world.until(() => site.bills.length > before);
  return (await jobsOf(site)).at(-1).id;
}

describe.each(["telegram", "slack", "http"])("on %s", (channel) => {
  it("turns /job into one pull request and ends with its link, however often the message is delivered", () =>
    atChatSite(on(channel), async (site) => {
      site.startRunner();
      const request = site.expectJob();
      site.order(request, { sentTwice: true });
      await site.world.settle();
      const status = channel === "http" ? [] : [like(/Job 2.* on .*acme\/shop.* has ended/)];
      expect(site.said()).toEqual([...status, like(PULL)]);
      expect([site.runs.length, site.bills.length, site.world.bills()]).toEqual([1, 2, []]);
      expect(pullsOf(site)).toMatchObject([{ title: request.task, head: { branch: "pi/job-2" } }]);
      const { room } = request;
      const asker = `${room.channel}:${site.world.channels[channel].actor(LISTED)}`;
      const tokens = site.bills[0].tokens + site.bills[1].tokens;
      expect(lastSaid(site)).toContain(`2 model calls · ${tokens} tokens`);
      expect(await jobsOf(site)).toMatchObject([{ asker, repository: "acme/shop", outcome: "answered" }]);
    }));

  it("spends nothing for a person who is not listed, and names no repository to them", () =>
    atChatSite(on(channel), async (site) => {
      site.startRunner();
      const told = await site.reply("/job", { speaker: UNLISTED });
      site.order(site.expectJob(), { speaker: UNLISTED });
      await site.world.settle();
      expect(told).toMatch(/not one of those who may start/);
      expect([site.said().join().includes("shop"), await jobsOf(site), site.runs]).toEqual([false, [], []]);
      expect(await site.reply("/job")).toMatch(/You may use .?acme\/shop/);
    }));

  it("stops a job by its number for a listed person, and not for anybody else or by a bare /stop", () =>
    atChatSite(on(channel, SLOW), async (site) => {
      const id = await underWay(site);
      expect(await site.reply(`/stop ${id}`, { speaker: UNLISTED })).toMatch(/not one of those/);
      expect(await site.reply("/stop")).toContain(`/stop ${id}`);
      expect(await site.reply(`/stop ${id + 1}`)).toMatch(/No job with that number/);
      expect(await jobsOf(site)).toMatchObject([{ phase: "working" }]);
      site.type(`/stop ${id}`, { speaker: COLLEAGUE });
      await site.world.settle();
      expect(site.said()).toEqual(expect.arrayContaining([`Stopped job ${id}.`, like(/Cancelled\./)]));
      expect([site.bills.length, pullsOf(site)]).toEqual([1, []]);
    }));
});

it("tells a program which job it was, and where its pull request is", () =>
  atChatSite(on("http"), async (site) => {
    site.startRunner();
    const message = site.order(site.expectJob(), { collects: true });
    await site.world.settle();
    const answer = await site.world.finish(site.world.channels.http.collect(message).then((reply) => reply.json()));
    const job = { id: 2, repository: "acme/shop", pull_request: like(/acme\/shop\/pull\/1$/) };
    expect(answer).toMatchObject({ outcome: "answered", command: "job", job });
  }));

it("takes /job in the playground from a token that is listed", () =>
  atChatSite({}, async (site) => {
    const { world } = site;
    async function ask(id) {
      const body = { request_id: id, thread: "main", text: `/job shop ${site.expectJob().task}` };
      await world.call("askInPlayground", { tenant: "acme", body });
      await world.settle();
      return site.runs.length;
    }
    site.startRunner();
    expect(await ask("first")).toBe(0);
    await site.change(({ acme }) => acme.jobs.from_chat.push("token:TOLLGATE_ADMIN_TOKEN"));
    expect([await ask("second"), pullsOf(site).length]).toEqual([1, 1]);
  }));

it("shows each stage in one message, while the thread's questions and commands are answered", () =>
  atChatSite(SLOW, async (site) => {
    const { world } = site;
    site.order();
    await world.run(2 * SECOND);
    expect(site.said()).toEqual([like(/^Job 2 on acme\/shop: it is starting.*\/stop 2 stops it/s)]);
    await world.run(MINUTE);
    expect(site.said()).toEqual([like(/waits for a runner/)]);
    site.startRunner();
    await world.until(() => /agent is working.*So far: 1 model call/s.test(site.said()[0]));
    const question = world.ask();
    await world.run(5 * SECOND);
    expect([world.shown(question), await site.reply("/help")]).toEqual([[question.answer], like(/\/job REPOSITORY/)]);
    expect(await site.reply("/help", { speaker: UNLISTED })).not.toContain("/job");
    await world.settle();
    expect([site.said()[0], lastSaid(site)]).toEqual([like(/has ended/), like(PULL)]);
  }));

it("says what a job waits for, in the tenant's language", () =>
  atChatSite(
    acme({ language: "de", jobs: { concurrency: 1, pause: { from: "08:00", to: "09:05" } } }, SLOW),
    async (site) => {
      site.startRunner();
      for (const _ of [1, 2]) site.order();
      await site.world.run(MINUTE);
      expect([site.said(), site.runs]).toEqual([Array(2).fill(like(/Pause.*09:05/)), []]);
      await site.world.run(5 * MINUTE);
      expect(site.said()).toEqual(expect.arrayContaining([like(/Agent arbeitet/), like(/früherer Job/)]));
      await site.world.settle();
      expect(pullsOf(site)).toHaveLength(2);
    },
  ));

it("forgets a person's jobs with them: the one under way is stopped, and each loses its asker, task and log", () =>
  atChatSite({}, async (site) => {
    const { world } = site;
    site.order(site.expectJob(), { speaker: COLLEAGUE });
    await world.run(5 * SECOND);
    await underWay(site);
    await world.settle();
    await underWay(site);
    for (const _ of [1, 2]) {
      await world.call("forgetSpeaker", { tenant: "acme", body: { speaker: `telegram:${LISTED}` } });
      await world.settle();
    }
    const jobs = await jobsOf(site);
    expect(jobs).toMatchObject([
      { asker: "telegram:2", speaker: { id: "telegram:2" } },
      { asker: null, speaker: null, outcome: "answered" },
      { asker: null, speaker: null, outcome: "cancelled" },
    ]);
    const left = [];
    for (const { id } of jobs) {
      const { log } = await world.call("getJob", { tenant: "acme", id });
      const rerun = world.call("rerunJob", { tenant: "acme", id, body: { request_id: `again-${id}` } });
      left.push([log !== "", await rerun.then(Boolean, () => false)]);
    }
    expect(left).toEqual([
      [true, true],
      [false, false],
      [false, false],
    ]);
  }));

describe("the repository", () => {
  it.each(["shop", "ACME/Shop", "`acme/shop`", "forge-acme:acme/shop", "acme/shop:"])("may be written as %s", (name) =>
    atChatSite({}, async (site) => {
      site.order(site.expectJob(undefined, { name }));
      await site.world.run(5 * SECOND);
      expect(await jobsOf(site)).toMatchObject([{ repository: "acme/shop", phase: "offering" }]);
    }),
  );

  it("must be the tenant's own, and each mistake is answered", () =>
    atChatSite({ tenants: { acme: {}, globex: {} } }, async (site) => {
      for (const name of ["globex/shop", "globex/shop", "forge-globex:globex/shop", "acme/*", "acme/spare", "spare"])
        expect(await site.reply(`/job ${name} do it`)).toMatch(/is not one of your repositories.*use acme\/shop\.$/);
      expect(await site.reply("/job acme/shop")).toMatch(/^Write \/job REPOSITORY your task/);
      expect([await jobsOf(site), await jobsOf(site, "globex")]).toEqual([[], []]);
    }));

  const underOwner = (site) => {
    Object.assign(site.settings, { rooms: [site.world.rooms[0].name, "forge-acme:acme/*"] });
    site.settings.jobs.repos = { "forge-acme:acme/shop": { from_chat: ["telegram:2"] } };
  };

  it("has its own list, which a new name does not get around", () =>
    atChatSite({ arrange: underOwner }, async (site) => {
      site.startRunner();
      expect(await site.reply("/job acme/shop do it")).toMatch(/not one of your repositories/);
      site.tenants.acme.repo.name = "store";
      expect(await site.reply("/job acme/store do it")).toMatch(/not listed in this repository's from_chat/);
      expect(site.runs).toEqual([]);
      site.order(site.expectJob(), { speaker: COLLEAGUE });
      await site.world.settle();
      expect(pullsOf(site)).toHaveLength(1);
    }));

  it("is looked for on the forge only under a name that one could have", () =>
    atChatSite({ arrange: underOwner }, async (site) => {
      expect(await site.reply("/job acme/shop?x=1 do it")).toMatch(/not one of your repositories/);
      expect(await site.reply("/job acme/missing do it")).toMatch(/Refused\. The forge has no such repository/);
    }));
});

it("starts no job where nobody is listed", () =>
  atChatSite(acme({ jobs: { from_chat: undefined } }), async (site) => {
    expect(await site.reply("/job acme/shop do it")).toBe("Jobs cannot be started from this chat.");
    await site.world.converse();
    expect(site.world.runtimes.anthropic.simulator.runs[0].tools.offered).toEqual([]);
  }));

it("refuses a list that names no chat, or everybody in one", () =>
  atChatSite({}, async (site) => {
    for (const [entry, problem] of [
      ["asker", /CHANNEL:ID/],
      ["telegram:*", /anybody who is ever in a room/],
      ["forge-acme:7", /no chat channel/],
      ["telegrm:7", /no chat channel(?!.*forge-acme).*telegram/s],
    ]) {
      site.settings.jobs.repos = { "forge-acme:acme/shop": { from_chat: [entry] } };
      await expect(site.world.apply()).rejects.toThrow(problem);
    }
  }));

describe("on a bad day", () => {
  it("says in place why a job was refused, having spent nothing", () =>
    atChatSite({}, async (site) => {
      site.startRunner();
      site.tenants.acme.repo.protectedBranches.clear();
      site.order();
      await site.world.settle();
      expect([site.said(), site.runs]).toEqual([[like(/^Refused\. The default branch is not protected/)], []]);
    }));

  it("shares the budget with the forge's jobs, and tells every asker that it is spent", () =>
    atChatSite(acme({ jobs: { budget: { jobs: { day: 1 } } } }), async (site) => {
      site.startRunner();
      const labelled = site.expect("label", site.tenants.acme, site.random);
      labelled.make(site, labelled);
      await site.world.settle();
      for (const _ of [1, 2]) site.order();
      await site.world.settle();
      expect([site.said(), site.runs.length]).toEqual([Array(2).fill(like(/daily job budget does not cover/)), 1]);
    }));

  it("links the draft of a job that its cap stopped", () =>
    atChatSite(acme({ jobs: { max_turns: 1 } }), async (site) => {
      await underWay(site);
      await site.world.settle();
      expect([lastSaid(site), site.bills.length]).toEqual([like(/Over its cap.*draft pull request.*\/pull\/1/s), 1]);
    }));

  it("does not offer to carry on under a cap that let no call through", () =>
    atChatSite(acme({ jobs: { budget: { tokens: { job: 1 } } } }), async (site) => {
      site.startRunner();
      site.order();
      await site.world.settle();
      expect([lastSaid(site), site.bills.length]).toEqual([like(/Over its cap.*Once it is raised, /s), 0]);
    }));

  it("says that a job's runner died, and does not run it again", () =>
    atChatSite({}, async (site) => {
      site.startRunner();
      site.order(site.expectJob(undefined, { conduct: { ...CONDUCTS.dies, fateAfterSteps: 3 } }));
      await site.world.settle();
      expect([lastSaid(site), site.runs.length, site.bills.length]).toEqual([like(/runner stopped answering/), 1, 2]);
    }));

  it("says that no runner came, or that an operator cancelled", () =>
    atChatSite({}, async (site) => {
      site.order();
      await site.world.run(5 * SECOND);
      await site.world.call("cancelJob", { tenant: "acme", id: 2 });
      await site.world.settle();
      expect(site.said()).toEqual([like(/^Cancelled\./)]);
      site.order();
      await site.world.run(5 * SECOND);
      site.world.platform.jumpClock(DAY);
      await site.world.settle();
      expect(lastSaid(site)).toMatch(/No runner took the job/);
    }));

  it("says so when a job is left to an operator", () =>
    atChatSite({}, async (site) => {
      const { world } = site;
      site.order();
      await world.run(5 * SECOND);
      world.storage().rows("UPDATE entries SET payload = NULL WHERE id = 2");
      world.platform.kill();
      await world.settle();
      expect(lastSaid(site)).toMatch(/cannot tell how job 2 ended/);
      expect((await world.status()).alarms).toMatchObject([{ cause: "wedged" }]);
    }));

  it("pays for no job in a room that will not take its message", () =>
    atChatSite({}, async (site) => {
      const { world } = site;
      site.startRunner();
      site.order();
      world.telegram.setChatState(world.rooms[0].id, "kicked");
      await world.settle();
      expect(await world.entries()).toMatchObject([{ outcome: "refused", reason: "room-closed" }]);
      expect(site.runs).toEqual([]);
    }));

  it("finishes a job while its chat is down, and keeps the report for when an operator resends it", () =>
    atChatSite({}, async (site) => {
      const { world } = site;
      await underWay(site);
      world.telegram.setChatState(world.rooms[0].id, "kicked");
      await world.settle();
      expect((await world.entries()).slice(0, 2)).toMatchObject([
        { outcome: "needs-operator", actions: ["resend", "mark-delivered", "abandon"] },
        { outcome: "answered" },
      ]);
      world.telegram.restore(world.rooms[0].id);
      await world.call("resolveEntry", { tenant: "acme", id: 1, body: { action: "resend" } });
      await world.settle();
      expect([lastSaid(site), site.runs.length]).toEqual([like(PULL), 1]);
    }));

  it("posts only the report if somebody has deleted the status", () =>
    atChatSite(SLOW, async (site) => {
      await underWay(site);
      site.world.telegram.deleteBotMessage(site.world.rooms[0].id, site.world.telegram.botMessages()[0]);
      await site.world.settle();
      expect(site.said()).toEqual([like(PULL)]);
    }));

  it("follows a group that becomes a supergroup, and can be stopped there", () =>
    atChatSite(SLOW, async (site) => {
      const [room] = site.world.rooms;
      const moved = { ...room, id: -1009999 };
      const id = await underWay(site);
      site.world.telegram.migrate(room.id, moved.id);
      await site.world.run(5 * SECOND);
      site.type(`/stop ${id}`, { room: moved });
      await site.world.settle();
      expect(site.said(moved)).toEqual(expect.arrayContaining([`Stopped job ${id}.`, like(/^Cancelled\./)]));
    }));

  it("posts no report in a Slack channel once the job's thread has been deleted", () =>
    atChatSite(on("slack"), async (site) => {
      const [{ id, thread }] = site.world.rooms;
      await underWay(site);
      site.world.slack.deleteMessage({ channel: id, ts: thread });
      await site.world.settle();
      const inChannel = site.world.slack.botMessages().filter((message) => message.thread === undefined);
      expect([inChannel, pullsOf(site).length]).toEqual([[], 1]);
    }));

  it("shows nothing of a job in a room that has gone to another tenant, where its message starts no second one", () =>
    atChatSite({ ...SLOW, tenants: { acme: {}, globex: {} } }, async (site) => {
      const { world } = site;
      const [room] = world.rooms;
      const request = site.expectJob();
      site.startRunner();
      const message = world.telegram.say({ chat: room.id, from: LISTED, text: `/job shop ${request.task}` });
      await world.until(() => site.bills.length === 1);
      await site.change(({ acme, globex }) => globex.rooms.push(acme.rooms.shift()));
      world.telegram.redeliver(message);
      await world.run(MINUTE);
      expect(await site.reply("/stop 2")).toMatch(/No job with that number/);
      await world.settle();
      expect(site.said()).toEqual([like(/^This room's assistant was changed, so the job/), like(/^No job/)]);
      expect([pullsOf(site).length, await jobsOf(site, "globex")]).toEqual([1, []]);
    }));

  it("ends a job whose repository has left the tenant", () =>
    atChatSite(SLOW, async (site) => {
      await underWay(site);
      await site.change(({ acme }) => {
        acme.rooms[1] = "forge-acme:acme/spare";
        acme.jobs.folders = {};
      });
      await site.world.settle();
      expect([lastSaid(site), pullsOf(site)]).toEqual([like(/no longer, one of this team's/), []]);
    }));

  it("does not start a waiting job whose asker has been taken off the list", () =>
    atChatSite(acme({ jobs: { pause: { from: "08:00", to: "09:05" } } }), async (site) => {
      site.startRunner();
      site.order();
      site.order(site.expectJob(), { speaker: COLLEAGUE });
      await site.world.run(MINUTE);
      await site.change(({ acme }) => acme.jobs.from_chat.shift());
      await site.world.settle();
      expect(site.said()).toEqual(expect.arrayContaining([like(/Refused\..*not listed/), like(PULL)]));
      expect(site.runs.map(({ request }) => request.id)).toEqual([1]);
    }));

  it("keeps a report out of a Slack channel that was shared while the job ran", () =>
    atChatSite(on("slack"), async (site) => {
      await underWay(site);
      site.world.slack.setChannel(site.world.rooms[0].id, { shared: true });
      await site.world.settle();
      expect([site.said().join().includes("/pull/"), pullsOf(site).length]).toEqual([false, 1]);
      expect((await site.world.entries())[0]).toMatchObject({ outcome: "needs-operator", reason: "room-shared" });
    }));

  it("refuses at once past the room's limit of open jobs", () =>
    atChatSite(acme({ limits: { open_per_lane: 2 } }), async (site) => {
      const told = [];
      for (const _ of [1, 2, 3]) told.push(await site.reply("/job shop do it"));
      expect(told).toEqual([like(/starting/), like(/starting/), like(/limit of 2 open jobs/)]);
    }));

  it.each(["queued", "following"])("runs nothing again from a backup that has a /job %s", (phase) =>
    atChatSite({ queueEveryStep: true }, async (site) => {
      const { world } = site;
      if (phase === "queued") world.faults.queueDelays = () => [];
      site.order();
      await world.run(5 * SECOND);
      expect((await world.entries())[0]).toMatchObject({ phase });
      await restoreInPlace(world, "acme", async () => {
        world.stopFaults();
        site.startRunner();
        await world.settle();
      });
      const said = site.said();
      await world.settle();
      expect([site.runs.length, site.said(), said.at(-1)]).toEqual([1, said, like(PULL)]);
    }),
  );
});

describe("a job that the assistant proposes", () => {
  const modelRuns = ({ world }) => world.runtimes.anthropic.simulator.runs;
  const resultsOf = (site) =>
    modelRuns(site)
      .at(-1)
      .tools.rounds.flatMap((round) => round.map(({ result }) => result));
  async function proposed(site, orders = [site.expectJob()]) {
    site.startRunner();
    site.propose(orders, { speaker: UNLISTED });
    await site.world.settle();
    return site.prompts().at(-1);
  }

  it.each(["telegram", "slack"])("runs once on %s, when a listed person approves and not before", (channel) =>
    atChatSite(on(channel), async (site) => {
      const request = site.expectJob();
      const id = await proposed(site, [request]);
      expect(lastSaid(site)).toContain(JSON.stringify({ repository: "acme/shop", task: request.task }, null, 2));
      expect(await site.reply(`/approve ${id}`, { speaker: UNLISTED })).toMatch(/not one of those/);
      expect(await jobsOf(site)).toEqual([]);

      site.world.channels[channel].press(site.world.requests[0], COLLEAGUE);
      await site.world.run(SECOND);
      site.type(`/approve ${id}`, { sentTwice: true });
      await site.world.settle();
      expect(site.said()).toContainEqual(like(/approved the job/));
      expect([lastSaid(site), site.runs.length, pullsOf(site).length]).toEqual([like(PULL), 1, 1]);
      expect([modelRuns(site).length, resultsOf(site)]).toEqual([2, [like(/not yet done/)]]);
      expect(await jobsOf(site)).toMatchObject([{ asker: like(/^\w+:U?2$/) }]);
    }),
  );

  it("asks about each of two, and starts only the one that is approved", () =>
    atChatSite({}, async (site) => {
      await site.reply(`/deny ${await proposed(site, [site.expectJob(), site.expectJob()])}`);
      site.type(`/approve ${site.prompts().at(-1)}`);
      await site.world.settle();
      expect(site.runs.map(({ request }) => request.id)).toEqual([1]);
      expect(resultsOf(site)).toEqual([like(/denied/), like(/Approved/)]);
    }));

  it.each([
    [{ name: "globex/shop" }, /No job can be started in that repository/],
    [{ task: " " }, /Give a repository and a task/],
    [{ extra: { dry_run: true } }, /and nothing else/],
  ])("is put to nobody if it has %o", (changes, told) =>
    atChatSite({ tenants: { acme: {}, globex: {} } }, async (site) => {
      expect(await proposed(site, [site.expectJob(undefined, changes)])).toBeUndefined();
      expect(resultsOf(site)).toEqual([like(told)]);
    }),
  );

  it("cannot be approved by somebody who has left the list, or for a repository that has left the tenant", () =>
    atChatSite({}, async (site) => {
      const id = await proposed(site);
      await site.change(({ acme }) => acme.jobs.from_chat.shift());
      expect(await site.reply(`/approve ${id}`)).toMatch(/not one of those/);
      await site.change(({ acme }) => (Object.assign(acme, { rooms: acme.rooms.slice(0, 1) }).jobs.folders = {}));
      expect(await site.reply(`/approve ${id}`, { speaker: COLLEAGUE })).toMatch(/changed or removed/);
      expect(await jobsOf(site)).toEqual([]);
    }));

  it("may be approved by a token that is listed", () =>
    atChatSite({}, async (site) => {
      const id = Number(await proposed(site));
      const approve = () => site.world.call("decideApproval", { tenant: "acme", id, body: { decision: "approve" } });
      await expect(approve()).rejects.toThrow(/jobs\.from_chat/);
      await site.change(({ acme }) => acme.jobs.from_chat.push("token:TOLLGATE_ADMIN_TOKEN"));
      await approve();
      await site.world.settle();
      expect(lastSaid(site)).toMatch(PULL);
    }));

  it("is not started again by a Retry of the answer that follows it", () =>
    atChatSite({}, async (site) => {
      const id = await proposed(site);
      site.world.runtimes.anthropic.simulator.faults.next("create", "cut-stream");
      await site.reply(`/approve ${id}`);
      await site.reply("/retry", { speaker: UNLISTED });
      await site.world.settle();
      expect([resultsOf(site), site.prompts(), site.runs.length]).toEqual([[like(/was not repeated/)], [id], 1]);
    }));

  it("is offered only where the service allows writes, and not to a program", () =>
    atChatSite(acme({ channels: ["telegram", "http"] }), async (site) => {
      const { world } = site;
      for (const room of world.rooms) await world.converse("question", { room });
      await site.change(() => Object.assign(world.deployment.services.assistant.capabilities, { tools: "read" }));
      await world.converse();
      expect(modelRuns(site).map(({ tools }) => tools.offered)).toEqual([["start_job"], [], []]);
    }));
});
