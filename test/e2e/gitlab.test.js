import { afterAll, afterEach, describe, expect, it, vi } from "vitest";
import { until } from "../support/cli.js";
import { ok, refused, startBench } from "../support/forge-bench.js";
import { gitlab } from "../support/forges/gitlab.js";

const server = await gitlab.start({ webhook_secret: "a-secret-token", firstPullNumber: 1 });
const { model, simulator, accounts } = server;
const bench = (options) => startBench(gitlab.wire, server, options);

afterAll(() => server.stop());
afterEach(() => {
  model.faults.clear();
  simulator.datesApprovals = true;
  vi.restoreAllMocks();
  model.now = () => Date.now();
});

/** Moves the forge's clock on, for what happens from here. */
const after = (ms) => {
  const { now } = model;
  model.now = () => now() + ms;
};

describe("GitLab's projects", () => {
  it("hears a hook that sends only a secret token, from a project in a subgroup", async () => {
    const { connect, forge, repo, nth } = await bench({ under: "acme/platform/web" });
    await repo.label("writer", await repo.openIssue("stranger"), "fix");
    expect((await nth(1, "labels")).act.added).toEqual(["fix"]);
    expect(repo.name).toMatch(gitlab.wire.repositoryName.pattern);
    expect(await forge.repositoryByName(repo.name)).toMatchObject(ok({ id: repo.id, ownerId: repo.ownerId }));
    expect(await forge.ownerByName("acme/platform/web")).toEqual(ok({ id: repo.ownerId }));
    expect(await forge.ownerByName(repo.ownerId)).toEqual(refused("not-found"));

    const { url, headers } = (await connect({ api_url: `${server.url}/api/v4/` }).gitRemote(repo, "push")).value;
    expect((await fetch(`${url}/info/refs?service=git-receive-pack`, { headers })).status).toBe(200);
  });

  it("lets in an active Developer, and no Guest, Reporter or blocked member [CONST-TRIGGER-AUTHOR-GATE]", async () => {
    const { forge, repo } = await bench({ isPrivate: true });
    const member = await server.createAccount("member");
    const verdicts = [];
    for (const permission of ["read", "triage", "write", "admin"]) {
      await repo.grant("member", permission);
      verdicts.push(await forge.mayWrite(repo, member));
    }
    expect(verdicts).toEqual([false, false, true, true].map(ok));
    simulator.blocked.add(server.account("member"));
    expect(await forge.mayWrite(repo, member)).toEqual(ok(false));

    model.faults.next("read", "down");
    expect(await forge.mayWrite(repo, accounts.writer)).toEqual({ kind: "unknown" });
    await repo.grant("bot", "none");
    expect(await forge.mayWrite(repo, accounts.writer)).toEqual(refused("not-found"));
  });

  it("keeps issue 1 and merge request 1 apart, and finds a note behind pages of others", async () => {
    const { forge, repo } = await bench();
    const [issue, pull] = [false, true].map((isPull) => ({ number: 1, isPull }));
    await repo.openIssue("writer");
    const { branch } = await repo.openPull("writer");
    await repo.commit("writer", { "more.txt": "more" }, { branch });
    await forge.postComment(repo, pull, "on the merge request");
    await forge.postComment(repo, issue, "on the issue");
    model.faults.next("deliver", "down", Infinity);
    for (let count = 0; count < 120; count++) await repo.comment("stranger", issue, "noise");
    const bodies = async (topic) => (await forge.comments(repo, topic, 0)).value.map(({ body }) => body);
    expect(await bodies(pull)).toEqual(["on the merge request"]);
    expect(await bodies(issue)).toEqual(["on the issue", ...Array(120).fill("noise")]);
  });

  it("reads a line comment that names only the old path", async () => {
    const { forge, repo } = await bench();
    const { number } = await repo.openPull("bot");
    await repo.review("writer", number, {
      state: "commented",
      comments: [{ path: "change.txt", line: 1, body: "Why?" }],
    });
    repo.topic(number).comments.find(({ place }) => place).place.line = null;
    expect(await forge.lineComments(repo, number)).toMatchObject(
      ok([{ path: "change.txt", line: null, body: "Why?" }]),
    );
  });

  it("counts the failed jobs of a merged results pipeline, but none that may fail", async () => {
    const { forge, repo } = await bench();
    const { number, branch, sha } = await repo.openPull("writer");
    const merged = "f".repeat(40);
    simulator.pipelineShas.set(repo.topic(number), merged);
    simulator.mayFail.add("flaky");
    for (const name of ["tests", "flaky"]) await repo.failCheck(merged, name, "");
    expect(await forge.failedChecks(repo, number, sha)).toEqual(
      ok([{ name: "tests", summary: "", source: expect.any(String) }]),
    );
    await repo.commit("writer", { "more.txt": "more" }, { branch });
    expect(await forge.failedChecks(repo, number, sha)).toEqual(ok([]));
  });
});

describe("an approval on GitLab", () => {
  it("is dated by when it was given, and comes to nothing once it is taken back", async () => {
    const { forge, repo, heard } = await bench();
    const { number } = await repo.openPull("bot");
    await repo.review("writer", number, { state: "approved" });
    const approval = await until(() => heard(number, "review")[0]);
    const early = { ...approval, act: { ...approval.act, atMs: 0 } };
    expect((await forge.complete(repo, early)).value.act.atMs).toBe(repo.topic(number).reviews[0].atMs);
    await repo.review("writer", number, { state: "changes_requested" });
    expect(await forge.complete(repo, approval)).toEqual(ok(null));
  });

  it.for(["review", "comment"])("is outdated, as a %s, if its delivery names a later push to a fork", async (type) => {
    const { forge, repo, heard } = await bench();
    const { number, branch } = await repo.openPull("stranger", { fork: true });
    await repo.review("writer", number, { state: "approved", body: "Go" });
    const timely = await until(() => heard(number, type)[0]);
    after(2000);
    const headSha = await repo.commit("stranger", { "later.txt": "later" }, { branch, fork: true });
    const late = { ...timely, subject: { ...timely.subject, pull: { ...timely.subject.pull, headSha } } };
    expect(await forge.complete(repo, timely)).toMatchObject(ok({ subject: timely.subject }));
    expect(await forge.complete(repo, late)).toEqual(ok("outdated"));
    late.subject.pull.headSha = "f".repeat(40);
    expect(await forge.complete(repo, late)).toEqual(ok("outdated"));
  });

  it("counts on a fork only where the server says when it was given", async () => {
    const { forge, repo, heard } = await bench();
    simulator.datesApprovals = false;
    const approve = async ({ number }) => {
      await repo.review("writer", number, { state: "approved" });
      return forge.complete(repo, await until(() => heard(number, "review")[0]));
    };
    expect(await approve(await repo.openPull("stranger", { fork: true }))).toEqual(ok("outdated"));
    expect(await approve(await repo.openPull("bot"))).toMatchObject(ok({ act: { state: "approved" } }));
  });
});

describe("our review on GitLab", () => {
  const lines = (...words) => `${words.join("\n")}\n`;
  const REVIEW = {
    body: "Overall",
    comments: [
      { path: "a.txt", line: 1, body: "On an added line" },
      { path: "a.txt", line: 4, body: "On an unchanged line" },
    ],
  };
  const WHOLE = ["Overall", "On an added line", "On an unchanged line"];

  async function reviewed() {
    const { forge, repo } = await bench({ files: { "a.txt": lines(..."abcdefghij") } });
    const { number, sha } = await repo.openPull("writer", { files: { "a.txt": lines(..."xybcdefghij") } });
    return {
      post: (review = REVIEW) => forge.postReview(repo, number, sha, review),
      found: async () => (await forge.reviews(repo, number)).value.map(({ body }) => body),
      shown: () => repo.topic(number).comments.map(({ body }) => body),
    };
  }
  const failWrite = (nth, fault) => {
    let writes = 0;
    model.faults.decide = (operation) => (operation === "write" && ++writes === nth ? fault : undefined);
  };

  it.for([1, 2, 3])("shows nothing when draft %i goes unanswered, and all once at the next try", async (nth) => {
    const { post, shown } = await reviewed();
    failWrite(nth, "lost");
    expect([await post(), shown()]).toEqual([{ kind: "deferred" }, []]);
    expect([await post(), shown()]).toEqual([ok(null), WHOLE]);
  });

  it("can be found whole when the answer to its publishing is lost", async () => {
    const { post, found, shown } = await reviewed();
    failWrite(4, "lost");
    expect([await post(), await found(), shown()]).toEqual([{ kind: "unknown" }, ["Overall"], WHOLE]);
  });

  it("leaves no drafts behind for a later review to publish", async () => {
    const { post, found, shown } = await reviewed();
    failWrite(4, "down");
    expect([await post(), await found()]).toEqual([{ kind: "unknown" }, []]);
    expect([await post({ body: "Later", comments: [] }), shown()]).toEqual([ok(null), ["Later"]]);
  });

  it("is not called posted when its drafts were cleared away just before", async () => {
    const { post, shown } = await reviewed();
    model.faults.decide = () => void (model.calls.at(-1).path.endsWith("/bulk_publish") && simulator.drafts.clear());
    expect([await post(), shown()]).toEqual([{ kind: "unknown" }, []]);
  });

  it.for([
    ["a.txt", 11],
    ["README.md", 1],
  ])("is refused whole for a remark on %s:%i, outside the diff", async ([path, line]) => {
    const { post, shown } = await reviewed();
    const review = { ...REVIEW, comments: [...REVIEW.comments, { path, line, body: "Elsewhere" }] };
    expect([await post(review), shown()]).toEqual([refused("rejected"), []]);
  });
});

describe("GitLab's log of deliveries", () => {
  it("gives its newest part when it is too long, and says which stretch was not read", async () => {
    const { forge, repo } = await bench();
    const [hook] = model.hooks.on(repo.held);
    for (let id = 1; id <= 830; id++)
      hook.attempts.push({ id, delivery: { id: `missed-${id}`, body: "{}" }, status: 503, atMs: id * 1000 });
    const printed = vi.spyOn(console, "log").mockImplementation(() => {});
    const { value } = await forge.deliveryLog.attempts({ kind: "repository", id: repo.id }, "/hooks/forge", 0);
    expect([value.length, value[0].delivery]).toEqual([800, "missed-830"]);
    expect(printed.mock.calls.map(([line]) => JSON.parse(line))).toMatchObject([
      { event: "redelivery-incomplete", to: "1970-01-01T00:00:31.000Z" },
    ]);
  });

  it.for(["repository", "owner"])("shows what our hook on the %s missed, and resends it", async (kind) => {
    const { connect, forge, repo } = await bench({ under: `logged-${kind}` });
    const receiver = await server.startReceiver();
    await repo.addHook(`${receiver.url}/hooks/gitlab`, { on: kind });
    const owner = { kind, id: kind === "owner" ? repo.ownerId : repo.id };
    const attempts = async (sinceMs = 0, { deliveryLog } = forge) => {
      await model.hooks.settled();
      return deliveryLog.attempts(owner, "/hooks/gitlab", sinceMs);
    };
    model.faults.next("deliver", "down", 2);
    const number = await repo.openIssue("writer", { labels: ["fix"] });
    for (let count = 0; count < 25; count++) await repo.comment("writer", number, "later");

    const logged = (await attempts()).value;
    expect(logged.map(({ status }) => status)).toEqual([...Array(25).fill(200), null]);
    const missed = logged.at(-1);
    expect(await forge.deliveryLog.resend(owner, missed.handle)).toEqual(ok(null));
    expect((await attempts()).value[0]).toMatchObject({ delivery: missed.delivery, status: 200 });
    const { headers, body } = receiver.deliveries.at(-1);
    expect(forge.receive(headers, body).event.act.added).toEqual(["fix"]);

    for (let count = 0; count < 4; count++) await forge.deliveryLog.resend(owner, missed.handle);
    expect(await forge.deliveryLog.resend(owner, missed.handle)).toMatchObject({ kind: "deferred" });
    expect(await attempts(Date.now() + 1000)).toEqual(ok([]));
    expect(await attempts(0, connect({ hook_token: undefined }))).toEqual(refused("credential"));
  });
});
