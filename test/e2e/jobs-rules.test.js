import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { githubWithToken } from "../support/forges/github.js";
import { eventually, JobSites } from "../support/job-sites.js";

const github = await githubWithToken.start();
const world = new JobSites(github, "site");

const ON_COMMENT = { type: "comment", phrase: "@pi" };
const rule = (run, on = ON_COMMENT) => ({ on, run: { kind: "github", flow: "fix", ...run } });
const skill = (frontMatter) =>
  `---\nname: tidy\ndescription: Tidies\n${frontMatter}\n---\nTidy up.\nai-trigger: allow\n`;
const clock = (offsetMs) => new Date(Date.now() + offsetMs).toISOString().slice(11, 16);

function scenario(title, options, test) {
  const site = world.add({ rules: [rule()], ...options });
  it(title, () => test(site, site.repo), 90_000);
}

const session = (text) =>
  JSON.stringify({
    agent: "pi",
    version: "1.0.0",
    turns: [{ role: "user", content: [{ type: "text", text }], system: "PLANTED" }],
  });

/** Claims the next job, and gives the transcript that it found after leaving another. */
async function resume(site, left, result) {
  const job = await site.claim();
  const found = await (await job.request("GET", "/transcript")).text();
  const { status } = await job.request("PUT", "/transcript", left);
  await job.finish(result);
  await site.endings();
  return { found, status, isArmed: job.spec.resume };
}

describe.concurrent("a tenant's rules", () => {
  beforeAll(() => world.start(), 120_000);
  afterAll(() => Promise.all([world.close(), github.stop()]));

  scenario(
    "keep a transcript for a branch, however its job ends, and never for a fork",
    { rules: [rule({ resume: true })] },
    async (site, repo) => {
      const number = await site.ask();
      const long = "é😀".repeat(500_000);
      const first = await resume(site, session(`first ${long}`));
      expect(first).toEqual({ found: "", status: 204, isArmed: true });
      await repo.comment("writer", number, "@pi");
      const { found } = await resume(site, session("unfinished"), { status: "failed" });
      expect([found.includes(`first ${long}`), found.includes("PLANTED")]).toEqual([true, false]);

      const branch = `pi/issue-${number}`;
      await repo.comment("writer", (await repo.openPull("writer", { branch })).number, "@pi");
      expect((await resume(site, session("third"))).found).toContain("unfinished");
      const fork = await repo.openPull("stranger", { branch, fork: true });
      await sleep(2100);
      await repo.comment("writer", fork.number, "@pi");
      expect(await resume(site, session("forked"))).toEqual({ found: "", status: 409, isArmed: false });
      await site.ask();
      expect(await resume(site, "not a session")).toMatchObject({ found: "", status: 400 });
      await repo.comment("writer", number, "@pi");
      expect((await resume(site, "")).found).toContain("third");
    },
  );

  scenario("keep no transcript unless they ask to", {}, async (site) => {
    await site.ask();
    expect(await resume(site, session("first"))).toEqual({ found: "", status: 409, isArmed: false });
  });

  scenario(
    "run replicas side by side, each on its branch and its share of the budget",
    { rules: [rule({ replicas: 3 })], budget: { jobs: { day: 5 }, jobs_per_issue: { day: 9 } } },
    async (site, repo) => {
      const number = await site.ask();
      const jobs = [await site.claim(), await site.claim(), await site.claim()];
      for (const job of jobs) await job.push().then(() => job.finish({ pushed: true }));
      expect(await site.endings(3)).toEqual(["answered", "answered", "answered"]);
      expect((await repo.pulls()).map(({ head }) => head.ref).sort()).toEqual(
        [1, 2, 3].map((n) => `pi/issue-${number}-r${n}`),
      );

      await repo.comment("writer", number, "@pi again");
      const again = [await site.claim(), await site.claim()];
      await eventually(async () => (await site.entries()).some(({ reason }) => reason === "over-budget"));
      await repo.comment("writer", number, "@pi cancel");
      expect((await site.endings(4)).sort()).toEqual(["answered", "over-budget", "stopped", "stopped"]);
      expect(await Promise.all(again.map((job) => job.isDead()))).toEqual([true, true]);
    },
  );

  const twoRepos = (settings) => ({
    async configure(site) {
      const under = `owner-of-${site.name}`;
      [site.repo, site.other] = [await github.createRepo({ under }), await github.createRepo({ under })];
      return { rooms: [`${under}/*`], hook: { on: "owner" }, ...settings(site) };
    },
  });

  scenario(
    "hold a job in a pause window, with nothing reserved, until the window is gone",
    twoRepos(({ repo }) => ({ windows: [{ scope: repo.name, from: clock(-600_000), to: clock(3_600_000) }] })),
    async (site, repo) => {
      await repo.rename("renamed");
      const [number, cancelled] = [await site.ask(), await site.ask()];
      await Promise.all([site.reaches(1, "held"), site.reaches(2, "held")]);
      expect(await site.said(number)).toEqual([expect.stringContaining(`${site.options.windows[0].to} UTC`)]);
      expect((await site.gateway.status(site.name)).today.jobs).toBe(0);
      await repo.comment("writer", cancelled, "@pi cancel");
      await site.ask({}, site.other);
      expect((await site.work()).spec.repository).toBe(site.other.name);
      expect((await site.entries())[0]).toMatchObject({ phase: "held", reason: "paused" });

      await site.reconfigure({ windows: [{ scope: "*", from: clock(600_000), to: clock(3_600_000) }] });
      await site.work();
      expect(await site.endings(4)).toEqual(["answered", "stopped", "answered", "answered"]);
      expect(await site.said(number)).toEqual([expect.stringContaining("No change needed")]);
      expect(await site.said(cancelled)).toEqual([expect.stringContaining("Cancelled")]);
    },
  );

  scenario("hold a job that found no runner before a pause began", {}, async (site) => {
    const number = await site.ask();
    await site.reaches(1, "offering");
    await site.reconfigure({ windows: [{ scope: "*", from: clock(-600_000), to: clock(3_600_000) }] });
    const claim = site.claim();
    expect(await Promise.race([claim, site.reaches(1, "held")])).toMatchObject({ reason: "paused" });
    const jobsToday = async () => (await site.gateway.status(site.name)).today.jobs;
    expect(await jobsToday()).toBe(0);

    await site.reconfigure({ windows: [] });
    await (await claim).finish();
    expect([await site.endings(), await jobsToday()]).toEqual([["answered"], 1]);
    expect(await site.said(number)).toEqual([expect.stringContaining("No change needed")]);
  });

  scenario(
    "start one job for labels that are added together, unless they are different rules'",
    { rules: [rule({}, { type: "label", all: ["a", "b"] }), rule({ flow: "review" }, { type: "label", any: ["c"] })] },
    async (site, repo) => {
      await repo.label("writer", await repo.openIssue("stranger"), "a", "b");
      await site.work();
      expect(await site.reaches(2, "settled")).toMatchObject({ reason: "duplicate-act" });
      await site.endings(2);

      const number = await repo.openIssue("stranger", { labels: ["a"] });
      await repo.label("writer", number, "b", "c");
      await Promise.all([site.work(), site.work()]);
      expect(await site.endings(2)).toEqual(["answered", "answered"]);
    },
  );

  scenario("let one writer cancel a job for which another is still being looked up", {}, async (site, repo) => {
    const [number, other] = [await repo.openIssue("stranger"), await repo.openIssue("stranger")];
    const lookUp = site.proxy.fail("down", /writer\/permission$/);
    for (const issue of [number, other]) await repo.comment("writer", issue, "@pi");
    await repo.comment("owner", number, "@pi cancel");
    expect(await site.reaches(3, "settled")).toMatchObject({ outcome: "answered" });
    lookUp.end();
    expect((await site.work()).spec.event.subject.number).toBe(other);
    expect(await site.endings(3)).toEqual(["stopped", "answered", "answered"]);
  });

  scenario("publish nothing in a repository that has been removed", {}, async (site, repo) => {
    await site.ask();
    const job = await site.claim();
    await job.push();
    const outage = site.proxy.fail("down", /pulls$/);
    await job.finish({ pushed: true });
    await site.reconfigure({ rooms: [(await github.createRepo()).name] });
    outage.end();
    expect([await site.endings(), await repo.pulls()]).toEqual([["not-ready"], []]);
  });

  /** A comment on the newest pull request, which must wait for the job that has that branch. */
  async function expectTakesTurns(site, running) {
    const [pull] = await site.repo.pulls();
    await site.repo.comment("writer", pull.number, "@pi");
    await eventually(async () => (await site.entries()).find(({ id, phase }) => id === 3 && phase !== "gating"));
    await sleep(1500);
    expect((await site.entries())[2]).toMatchObject({ phase: "surveying" });
    await running.finish();
    expect([running.spec.branch, (await site.work()).spec.branch]).toEqual([pull.head.ref, pull.head.ref]);
  }

  scenario(
    "keep a follow-up and a comment on its pull request off one branch",
    { repo: { files: { ".pi/skills/tidy/SKILL.md": skill("ai-trigger: allow") } } },
    async (site, repo) => {
      await site.cli("run", "--repo", repo.name, "--task", "Do it");
      const parent = await site.claim();
      await parent.push();
      await parent.finish({ pushed: true, followUps: [{ flow: "tidy", task: "Tidy" }] });
      await expectTakesTurns(site, await site.claim());
    },
  );

  scenario("keep a pull request's job and one on the pull request it led to off one branch", {}, async (site, repo) => {
    const { number } = await repo.openPull("writer");
    await repo.comment("writer", number, "@pi");
    const first = await site.claim();
    await first.push();
    await first.finish({ pushed: true });
    await repo.comment("writer", number, "@pi more");
    await expectTakesTurns(site, await site.claim());
  });

  scenario(
    "run no more jobs at once than the tenant or the repository allows",
    twoRepos(({ name, repo }) => ({
      jobs: { concurrency: 2, repos: { [`${name}:${repo.name}`]: { concurrency: 1 } } },
    })),
    async (site, repo) => {
      const ask = async (where, id, phase) => site.ask({}, where).then(() => site.reaches(id, phase));
      await ask(repo, 1, "offering");
      await ask(repo, 2, "held");
      await ask(site.other, 3, "offering");
      await ask(site.other, 4, "held");
      const jobs = [await site.claim(), await site.claim()];
      await jobs.find(({ spec }) => spec.repository !== repo.name).finish();
      expect((await site.work()).spec.repository).toBe(site.other.name);
      expect((await site.entries())[1]).toMatchObject({ phase: "held", reason: "busy" });
      await jobs.find(({ spec }) => spec.repository === repo.name).finish();
      await site.work();
      expect(await site.endings(4)).toEqual(Array(4).fill("answered"));
    },
  );

  scenario(
    "serve an owner's repositories, each under its own rules, settings and caps",
    twoRepos(({ name, repo }) => ({
      rules: [rule({ flow: "review" }, { ...ON_COMMENT, repos: [repo.name] }), rule()],
      jobs: {
        repos: { [`${name}:${repo.name}`]: { model: "other-model", setup: "make", budget: { jobs: { week: 1 } } } },
      },
    })),
    async (site, repo) => {
      const [, oldName] = repo.name.split("/");
      await repo.rename("renamed");
      await site.ask();
      expect((await site.work()).spec).toMatchObject({
        work: { flow: "review" },
        model: { id: "other-model" },
        setup: "make",
      });
      const number = await site.ask();
      expect(await site.endings(2)).toEqual(["answered", "over-budget"]);
      expect(await site.said(number)).toEqual([expect.stringMatching(/This repository's weekly/)]);

      const [born, foreign] = [await github.createRepo({ under: `owner-of-${site.name}` }), await github.createRepo()];
      await site.listenTo(foreign);
      await site.ask({}, foreign);
      await site.ask({}, born);
      expect((await site.work()).spec).toMatchObject({ repository: born.name, work: { flow: "fix" }, setup: null });
      await github.model.hooks.settled();
      expect(await site.endings()).toEqual(["answered"]);

      expect((await site.cli("run", "--repo", foreign.name, "--task", "Do it")).stderr).toContain(
        "not one of the tenant's rooms",
      );
      await site.cli("run", "--repo", `owner-of-${site.name}/missing`, "--task", "Do it");
      expect(await site.endings()).toEqual(["no-such-repository"]);
      await site.cli("run", "--repo", born.name, "--task", "Do it");
      expect((await site.work()).spec.repository).toBe(born.name);

      await born.rename(oldName);
      await site.ask({}, born);
      expect((await site.work()).spec).toMatchObject({ work: { flow: "fix" }, setup: null });
    },
  );

  scenario(
    "keep an owner's settings for a room after the owner is renamed",
    twoRepos(({ name, repo }) => ({
      rooms: [repo.name],
      jobs: { repos: { [`${name}:owner-of-${name}/*`]: { setup: "make" } } },
    })),
    async (site, repo) => {
      repo.held.owner.name = `once-${site.name}`;
      await site.ask();
      expect((await site.work()).spec.setup).toBe("make");
    },
  );

  scenario(
    "stop a job's calls at its repository's cap",
    {
      configure: ({ name, repo }) => ({
        jobs: { repos: { [`${name}:${repo.name}`]: { budget: { tokens: { day: 20_000 } } } } },
      }),
    },
    async (site) => {
      await site.ask();
      const job = await site.claim();
      expect([await job.callModel(), await job.callModel("x".repeat(20_000))]).toEqual([200, 402]);
      expect(site.runs).toHaveLength(1);
      await job.finish();
    },
  );

  scenario(
    "keep the last of the budget for an operator",
    { budget: { jobs: { month: 2 }, soft_hold_percent: 60 } },
    async (site) => {
      await site.ask();
      await site.work();
      const number = await site.ask();
      expect(await site.endings(2)).toEqual(["answered", "soft-hold"]);
      expect(await site.said(number)).toEqual([expect.stringContaining("held for an operator")]);
      await site.cli("rerun", 2);
      await site.work();
      await site.cli("rerun", 2);
      expect(await site.endings(2)).toEqual(["answered", "over-budget"]);
    },
  );

  scenario(
    "start follow-ups within their count and depth, for flows that allow it",
    {
      repo: {
        files: {
          ".pi/skills/tidy/SKILL.md": skill("ai-trigger: allow"),
          ".pi/skills/ship/SKILL.md": skill("other: key"),
        },
      },
    },
    async (site, repo) => {
      const followUps = ["tidy", "ship", "tidy"].map((flow) => ({ flow, task: `Now ${flow}` }));
      await site.cli("run", "--repo", repo.name, "--task", "Do it");
      const parent = await site.claim();
      await parent.push();
      await parent.finish({ pushed: true, followUps });
      const { spec } = await site.work({ followUps });
      expect([parent.spec.maxFollowUps, spec.maxFollowUps]).toEqual([2, 0]);
      expect(spec).toMatchObject({
        instructions: "Now tidy",
        checkout: { ref: "refs/heads/pi/job-1" },
        eventFile: { source: "chain" },
      });
      expect(await site.endings(3)).toEqual(["answered", "answered", "not-chainable"]);
      expect((await site.cli("logs", 1)).stdout).toMatch(/Follow-up 1 is job 2.*Follow-ups refused: 1/s);

      await site.ask();
      expect((await site.work({ followUps })).spec.maxFollowUps).toBe(0);
      expect(await site.endings()).toEqual(["answered"]);
      await site.cli("run", "--repo", repo.name, "--task", "Do it");
      await site.work({ status: "failed", followUps });
      expect(await site.endings()).toEqual(["job-failed"]);
    },
  );

  const ticking = ({ name, repo }) => ({
    jobs: { folders: { "/srv/shop": `${name}:${repo.name}` } },
    rules: [
      {
        on: { type: "cron", id: "deps", pattern: "* * * * * *" },
        run: { kind: "local", folder: "/srv/shop", flow: "fix", task: "Update", maxTurns: 1 },
      },
    ],
  });
  scenario("run one tick at a time, and pause a schedule that keeps failing", { configure: ticking }, async (site) => {
    const first = await site.claim();
    expect(first.spec.eventFile).toMatchObject({
      source: "cron",
      folder: "shop",
      trigger: { id: "deps" },
      previousRunAt: null,
    });
    expect([await first.callModel(), await first.callModel()]).toEqual([200, 402]);
    await sleep(2500);
    expect(await site.entries()).toHaveLength(1);
    await first.finish();
    await site.work();
    for (let failure = 0; failure < 3; failure++) await site.work({ status: "failed" });
    await sleep(2500);
    expect(await site.endings(5)).toEqual(["over-cap", "answered", "job-failed", "job-failed", "job-failed"]);
    expect((await site.cli("status")).stdout).toMatch(/Schedule deps: paused after 3 failures.*schedule-paused/s);
    expect((await site.cli("logs", 5)).stdout).toContain(`tollgate schedule resume ${site.name} deps`);

    expect((await site.gateway.run(["schedule", "resume", site.name, "other"])).code).toBe(1);
    await site.gateway.run(["schedule", "resume", site.name, "deps"]);
    expect((await site.claim()).spec.eventFile.previousRunAt).toMatch(/^20/);
  });

  scenario(
    "give a job its rule's image, skills and packages",
    {
      configure: ({ name }) => ({
        files: { [`tenants/${name}/all/tidy/SKILL.md`]: "For all", [`tenants/${name}/own/ship/SKILL.md`]: "For one" },
        jobs: { skills: "all", packages: ["pi-tools@1.2.3"], repo_context: "none" },
        rules: [
          rule({ flow: "ship", skillsDir: "own", image: "rust:1", packages: false }, { type: "label", any: ["ship"] }),
          rule({ flow: "tidy" }),
        ],
      }),
    },
    async (site, repo) => {
      const paths = ({ spec }) => spec.skills.map(([{ path }]) => path);
      const number = await repo.openIssue("writer", { labels: ["ship"] });
      const own = await site.work();
      expect([own.image, own.spec.packages, paths(own)]).toEqual(["rust:1", [], ["ship/SKILL.md", "tidy/SKILL.md"]]);
      expect(own.spec.eventFile).toMatchObject({
        event: "issues",
        action: "labeled",
        issue: { number },
        matched: { index: 0, label: "ship" },
      });
      await site.ask();
      const plain = await site.work();
      expect([plain.image, plain.spec.packages, paths(plain)]).toEqual([null, ["pi-tools@1.2.3"], ["tidy/SKILL.md"]]);
      await repo.comment("writer", number, "@pi ship");
      expect(await site.endings(3)).toEqual(["answered", "answered", "unknown-flow"]);
    },
  );

  scenario("tell a writer when a fork has moved since they asked", {}, async (site, repo) => {
    const { number, branch } = await repo.openPull("stranger", { fork: true });
    await sleep(2100);
    const outage = site.proxy.fail("late", /permission/);
    await repo.comment("writer", number, "@pi");
    const sha = await repo.commit("stranger", { "later.txt": "Unseen" }, { branch, fork: true });
    outage.end();
    expect(await site.endings()).toEqual(["outdated"]);
    expect(await site.said(number)).toEqual([expect.stringContaining("new commits")]);
    await sleep(2100);
    await repo.comment("writer", number, "@pi");
    expect((await site.work()).spec.checkout.sha).toBe(sha);
  });

  scenario("cancel a fork's job though the fork keeps moving", {}, async (site, repo) => {
    const { number, branch } = await repo.openPull("stranger", { fork: true });
    await sleep(2100);
    await repo.comment("writer", number, "@pi");
    await site.claim();
    const outage = site.proxy.fail("late", /permission/);
    await repo.comment("writer", number, "@pi cancel");
    await repo.commit("stranger", { "later.txt": "Unseen" }, { branch, fork: true });
    outage.end();
    expect(await site.reaches(2, "settled")).toMatchObject({ outcome: "answered" });
    expect(await site.endings(2)).toEqual(["stopped", "answered"]);
  });

  scenario("answer what cannot be read with a 204, and count it", {}, async (site) => {
    const cut = { action: "created", issue: { number: 1 }, comment: {}, repository: { id: 1 } };
    expect([await site.deliver({ zen: "Hello" }), await site.deliver(cut), await site.deliver("[")]).toEqual([
      204, 204, 204,
    ]);
    const { ignored_deliveries } = await site.gateway.status(site.name);
    expect(Object.keys(ignored_deliveries).sort()).toEqual([`${site.name} malformed`, `${site.name} unknown-event`]);
    expect(await site.entries()).toEqual([]);
  });
});
