import { createPrivateKey } from "node:crypto";
import { describe, expect, it, vi } from "vitest";
import { github } from "../../shared/forges/github/index.ts";
import { forgeKind } from "../../shared/forges/kind.ts";
import { until } from "../support/cli.js";
import { ok, refused, startBench } from "../support/forge-bench.js";
import { githubApp, githubWithToken } from "../support/forges/github.js";
import { WEBHOOK_SECRET } from "../support/hook-receiver.js";

/** Each test has a server to itself, since it changes the server or counts what reaches it. */
async function start(test, driver) {
  const server = await driver.start();
  test.onTestFinished(() => server.stop());
  const { model, simulator } = server;
  return { server, model, simulator, apps: simulator.apps, ...(await startBench(driver.wire, server)) };
}

/** So that no token is new any more. */
function aMinutePasses(test) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000, shouldAdvanceTime: true });
  test.onTestFinished(() => void vi.useRealTimers());
}

it("says that a room's name may be an old one, only when GitHub redirects it", async (test) => {
  const { server, simulator, repo } = await start(test, githubWithToken);
  simulator.formerNames.set("acme/old", repo.held);
  const identify = (room) =>
    forgeKind(github).identify(server.settings, test.signal, { rooms: [room], mentions: [], held: null });
  expect(await identify("acme/old")).toMatchObject({ kind: "refused", fix: expect.stringContaining("renamed") });
  expect(await identify("acme/none")).toMatchObject({
    kind: "refused",
    fix: expect.stringContaining("Check its name"),
  });
});

describe("an App", () => {
  it("mints each token for one repository and one purpose, and uses it again", async (test) => {
    const { server, apps, connect, forge, repo } = await start(test, githubApp);
    const { number, sha, branch } = await repo.openPull("writer");
    const issue = { number: await repo.openIssue("writer"), isPull: false };
    const mintedBy = async (call) => {
      const before = apps.grants.length;
      expect((await call()).kind).toBe("ok");
      const grants = apps.grants.slice(before);
      for (const { repos } of grants) expect(repos.map(({ id }) => String(id))).toEqual([repo.id]);
      return grants.map(({ permissions }) => permissions);
    };
    const pull = { head: branch, base: "release", title: "T", body: "", draft: false };
    await repo.commit("owner", { a: "" }, { branch: "release", from: "main" });
    for (const [call, ...permissions] of [
      [(fresh) => fresh.repositoryByName(repo.name), { metadata: "read" }],
      [(fresh) => fresh.mayWrite(repo, server.accounts.writer), { metadata: "read" }],
      [(fresh) => fresh.readFile(repo, sha, "README.md"), { contents: "read" }],
      [(fresh) => fresh.gitRemote(repo, "fetch")],
      [(fresh) => fresh.gitRemote(repo, "push"), { contents: "write" }],
      [(fresh) => fresh.postComment(repo, issue, "Hello"), { issues: "write" }],
      [(fresh) => fresh.postComment(repo, { number, isPull: true }, "Hello"), { pull_requests: "write" }],
      [(fresh) => fresh.openPullRequest(repo, pull), { pull_requests: "write", contents: "read" }],
      [(fresh) => fresh.failedChecks(repo, number, sha), { checks: "read" }, { statuses: "read" }],
    ])
      expect(await mintedBy(() => call(connect())), String(call)).toEqual(permissions);

    expect(await mintedBy(() => forge.branch(repo, branch))).toEqual([]);
  });

  it("replaces a kept token that GitHub has ended, and gives none to a channel with another key", async (test) => {
    const { apps, connect, repo } = await start(test, githubApp);
    const topic = { number: await repo.openIssue("writer"), isPull: false };
    const post = (changes) => connect(changes).postComment(repo, topic, "Hello");
    expect((await post()).kind).toBe("ok");
    expect(await post({ private_key: apps.create("Another", {}).pem })).toEqual(refused("credential"));
    apps.grants[0].isRevoked = true;
    aMinutePasses(test);
    expect((await post()).kind).toBe("ok");
    expect([apps.grants.length, (await repo.comments(topic.number)).length]).toEqual([2, 2]);
  });

  it("gives git a new token only once git's server takes it", async (test) => {
    const { apps, forge, repo } = await start(test, githubApp);
    apps.tokenLagMs = 1500;
    const { url, headers } = (await forge.gitRemote(repo, "push")).value;
    const { status } = await fetch(`${url}/info/refs?service=git-receive-pack`, { headers });
    expect([status, apps.grants.length]).toEqual([200, 1]);
  });

  it("gets a token for git that opens no other repository, and one for fetching that cannot push", async (test) => {
    const { server, forge, repo } = await start(test, githubApp);
    const other = await server.createRepo({ isPrivate: true });
    const status = async (purpose, { name }, service) => {
      const { headers } = (await forge.gitRemote(repo, purpose)).value;
      return (await fetch(`${server.url}/${name}.git/info/refs?service=git-${service}-pack`, { headers })).status;
    };
    expect(await status("push", repo, "receive")).toBe(200);
    expect(await status("fetch", repo, "receive")).toBe(403);
    expect(await status("push", other, "upload")).toBe(403);
  });

  it("reaches only where it is installed, and says when it lacks a right", async (test) => {
    const { server, apps, model, connect, repo } = await start(test, githubApp);
    const personal = await server.createRepo({ under: "owner" });
    expect(await connect().repositoryById(personal.id)).toEqual(refused("not-found"));
    expect(await connect().ownerByName("owner")).toEqual(refused("not-found"));
    const installation = apps.install(server.app, model.owner("owner"), [personal.held]);
    expect(await connect().repositoryById(personal.id)).toMatchObject(ok({ name: personal.name }));
    expect(await connect().ownerByName("owner")).toEqual(ok({ id: personal.ownerId }));
    installation.isSuspended = true;
    expect(await connect().branch(personal, "main")).toEqual(refused("credential"));
    server.app.permissions.contents = "read";
    expect(await connect().gitRemote(repo, "push")).toEqual(refused("credential"));
  });

  it("takes its key as PKCS#8 too, and learns who it is on a private server with a token that it revokes", async (test) => {
    const { server, simulator, apps, connect } = await start(test, githubApp);
    const private_key = createPrivateKey(server.app.pem).export({ type: "pkcs8", format: "pem" });
    expect([await connect({ private_key }).whoAmI(), apps.grants]).toEqual([ok(server.accounts.bot), []]);
    simulator.isPrivate = true;
    expect(await connect().whoAmI()).toEqual(ok(server.accounts.bot));
    expect(apps.grants.map(({ permissions, isRevoked }) => [permissions, isRevoked])).toEqual([
      [{ metadata: "read" }, true],
    ]);
  });

  it("knows that nothing was posted when only the minting went unanswered", async (test) => {
    const { model, forge, repo } = await start(test, githubApp);
    const topic = { number: await repo.openIssue("writer"), isPull: false };
    const post = () => forge.postComment(repo, topic, "Hello");
    model.faults.next("write", "lost");
    expect([await post(), await repo.comments(topic.number)]).toEqual([{ kind: "deferred" }, []]);
    expect((await post()).kind).toBe("ok");
    model.faults.next("write", "throttled");
    expect(await post()).toEqual({ kind: "deferred", retryAfterMs: 1000 });
    model.faults.next("write", "lost");
    expect(await post()).toEqual({ kind: "unknown" });
    expect(await repo.comments(topic.number)).toHaveLength(2);
  });

  it("reports failed runs and statuses, and never that none failed when it can see only one kind", async (test) => {
    const { server, connect, repo } = await start(test, githubApp);
    const { number, sha } = await repo.openPull("writer");
    const failed = () => connect().failedChecks(repo, number, sha);
    const checks = ["tests", "ci/build"].map((name) => ({ name, summary: "Broken" }));
    for (const { name, summary } of checks) await repo.failCheck(sha, name, summary);
    expect(await failed()).toMatchObject(ok(checks));
    delete server.app.permissions.checks;
    aMinutePasses(test);
    expect(await failed()).toMatchObject(ok([checks[1]]));
    await repo.passCheck(sha, "ci/build");
    expect(await failed()).toEqual(refused("credential"));
  });
});

describe("the log of deliveries", () => {
  it.for([
    ["an App's hook", githubApp, "channel"],
    ["a repository's hook", githubWithToken, "repository"],
    ["an organisation's hook", githubWithToken, "owner"],
  ])("finds and resends what %s failed to deliver, pages back", async ([, driver, kind], test) => {
    const { server, apps, model, connect, repo } = await start(test, driver);
    const receiver = await server.startReceiver();
    const url = `${receiver.url}/hooks/github`;
    if (kind === "channel") apps.setHook(server.app, url, WEBHOOK_SECRET);
    else await repo.addHook(url, { on: kind });
    const log = connect(kind === "channel" ? {} : { token: await server.createToken("owner") }).deliveryLog;
    const owner = { kind, id: kind === "owner" ? repo.ownerId : repo.id };
    const attempts = async (path = "/hooks/github", sinceMs = 0) => {
      await model.hooks.settled();
      return (await log.attempts(owner, path, sinceMs)).value;
    };
    expect(log.isChannelWide).toBe(kind === "channel");

    model.faults.decide = (operation) => (operation === "deliver" ? "down" : undefined);
    const number = await repo.openIssue("writer", { title: "The missed one" });
    model.faults.clear();
    for (let count = 0; count < 105; count++) await repo.comment("writer", number, "More");
    const all = await attempts();
    const missed = all.filter(({ status }) => status !== 200);
    expect([all.length, missed]).toMatchObject([106, [{ status: null }]]);
    expect(await attempts("/hooks/another")).toEqual([]);
    expect(await attempts(undefined, Date.now() + 60_000)).toEqual([]);

    expect(await log.resend(owner, missed[0].handle)).toEqual(ok(null));
    expect((await attempts())[0]).toMatchObject({ delivery: missed[0].delivery, status: 200 });
    expect(receiver.deliveries.at(-1).json).toMatchObject({ action: "opened", issue: { title: "The missed one" } });
  });

  it("gives the newest part of a log that is too long, and says which stretch it did not read", async (test) => {
    const { server, apps, model, forge } = await start(test, githubApp);
    apps.setHook(server.app, "https://gateway.example.test/hooks/github", WEBHOOK_SECRET);
    const hook = model.hooks.on("server").at(-1);
    const printed = vi.spyOn(console, "log").mockImplementation(() => {});
    test.onTestFinished(() => printed.mockRestore());
    const attempts = async (sinceMs) =>
      (await forge.deliveryLog.attempts({ kind: "channel" }, "/hooks/github", sinceMs)).value;
    for (let id = 1; id <= 2060; id++)
      hook.attempts.push({ id, delivery: { id: `missed-${id}` }, status: 503, atMs: id * 1000 });

    expect([(await attempts(62_000)).length, printed.mock.calls]).toEqual([1999, []]);
    expect(await attempts(0)).toHaveLength(2000);
    expect(printed.mock.calls.map(([line]) => JSON.parse(line))).toEqual([
      {
        event: "redelivery-incomplete",
        hook: "/app/hook",
        from: "1970-01-01T00:00:00.000Z",
        to: "1970-01-01T00:01:01.000Z",
      },
    ]);
  });

  it("is closed to a token that only writes, and empty for a person", async (test) => {
    const { server, forge, repo } = await start(test, githubWithToken);
    const attempts = (kind, id) => forge.deliveryLog.attempts({ kind, id }, "/hooks/forge", 0);
    expect(await attempts("repository", repo.id)).toEqual(refused("credential"));
    expect(await attempts("owner", server.accounts.owner.id)).toEqual(ok([]));
  });
});

describe("a pull request", () => {
  it("has its head read for a comment, unless a fork was pushed to since, or in the same second", async (test) => {
    const { model, forge, repo, heard } = await start(test, githubWithToken);
    let nowMs = Date.now();
    model.now = () => nowMs;
    const ask = async (number) => {
      const count = heard(number, "comment").length;
      await repo.comment("writer", number, "go");
      const comment = await until(() => heard(number, "comment")[count]);
      return async () => {
        const { value } = await forge.complete(repo, comment);
        return value?.subject?.pull.headSha ?? value;
      };
    };
    const fork = await repo.openPull("stranger", { fork: true });
    const own = await repo.openPull("writer");
    expect(await (await ask(fork.number))()).toBe("outdated");
    nowMs += 1000;
    const [onFork, onOwn] = [await ask(fork.number), await ask(own.number)];
    expect(await onFork()).toBe(fork.sha);

    nowMs += 1000;
    await repo.commit("stranger", { later: "" }, { branch: fork.branch, fork: true });
    const pushed = await repo.commit("writer", { later: "" }, { branch: own.branch });
    expect([await onFork(), await onOwn()]).toEqual(["outdated", pushed]);
    await repo.edit("writer", own.number, { state: "closed" });
    expect(await onOwn()).toBeNull();
  });

  it("lets a review of a fork, and its line comments, approve only the commit that was reviewed", async (test) => {
    const { forge, repo, heard } = await start(test, githubWithToken);
    const { number, branch, sha } = await repo.openPull("stranger", { fork: true });
    const later = await repo.commit("stranger", { later: "" }, { branch, fork: true });
    const comments = [{ path: "change.txt", line: 1, body: "@pi fix" }];
    for (const seen of [sha, later]) await repo.review("writer", number, { state: "approved", sha: seen, comments });
    await until(() => heard(number, "comment").length === 2);
    for (const type of ["review", "comment"])
      expect(await Promise.all(heard(number, type).map((event) => forge.complete(repo, event)))).toMatchObject([
        ok("outdated"),
        ok({ subject: { pull: { headSha: later } } }),
      ]);
  });

  it("has its resolved threads marked over many pages, and left open if GraphQL is down", async (test) => {
    const { model, forge, repo } = await start(test, githubWithToken);
    const { number } = await repo.openPull("bot");
    const comments = Array.from({ length: 101 }, (_, index) => ({ path: "change.txt", line: 1, body: `${index}` }));
    await repo.review("writer", number, { state: "commented", comments });
    for (const index of [1, 100]) repo.topic(number).comments[index].isResolved = true;
    const resolved = async () => {
      const { value } = await forge.lineComments(repo, number);
      expect(value).toHaveLength(101);
      return value.filter(({ isResolved }) => isResolved).map(({ body }) => body);
    };
    expect(await resolved()).toEqual(["1", "100"]);
    model.faults.next("write", "down");
    expect(await resolved()).toEqual([]);
  });

  it("says in its title that it is a draft, where the plan has no drafts", async (test) => {
    const { simulator, forge, repo } = await start(test, githubWithToken);
    simulator.hasDrafts = false;
    await repo.commit("bot", { a: "" }, { branch: "pi/issue-1", from: "main" });
    await forge.openPullRequest(repo, { head: "pi/issue-1", base: "main", title: "Fix", body: "", draft: true });
    expect(await repo.pulls()).toMatchObject([{ title: "Draft: Fix", draft: false }]);
  });
});

it.for(["without-a-wait", "as-invalid"])("waits a minute when a burst is turned down %s", async (how, test) => {
  const { simulator, model, forge, repo } = await start(test, githubWithToken);
  const topic = { number: await repo.openIssue("writer"), isPull: false };
  simulator.throttling = how;
  model.faults.next("write", "throttled");
  expect(await forge.postComment(repo, topic, "Hello")).toEqual({ kind: "deferred", retryAfterMs: 60_000 });
  expect(await forge.postComment(repo, topic, "")).toEqual(refused("rejected"));
});

it("finds a branch's name free once the branch is renamed, but not for just any redirect", async (test) => {
  const { simulator, forge, repo } = await start(test, githubWithToken);
  simulator.renamedBranches.set("pi/issue-1", "kept/pi/issue-1").set("pi/issue-2", "pi%2Fissue-2");
  expect(await forge.branch(repo, "pi/issue-1")).toEqual(ok(null));
  expect(await forge.branch(repo, "pi/issue-2")).toEqual(refused("rejected"));
});

it("does not count a triager as a writer, or a file too large to read as an empty one", async (test) => {
  const { server, forge, repo } = await start(test, githubWithToken);
  await repo.grant("stranger", "triage");
  expect(await forge.mayWrite(repo, server.accounts.stranger)).toEqual(ok(false));
  const sha = await repo.commit("owner", { empty: "", large: "x".repeat(2 ** 20 + 1) });
  expect(await forge.readFile(repo, sha, "empty")).toEqual(ok(""));
  expect(await forge.readFile(repo, sha, "large")).toEqual(refused("rejected"));
});
