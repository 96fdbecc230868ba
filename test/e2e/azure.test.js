import { afterAll, describe, expect, it } from "vitest";
import { isOurs, marked } from "../../shared/forges/marks.ts";
import { until } from "../support/cli.js";
import { ok, refused, startBench } from "../support/forge-bench.js";
import { azure, startAzure } from "../support/forges/azure.js";

const server = await startAzure();
const { simulator, model, accounts } = server;
const { connect, forge, repo, receiver, heard, events, nth } = await startBench(azure.wire, server, {
  under: "Web Shop",
  name: "café 2",
});
afterAll(() => server.stop());

/** A new account that goes by that name. */
async function person(login, displayName) {
  await server.createAccount(login);
  simulator.displayNames.set(server.account(login), displayName);
  return login;
}

/** The newest delivery, changed and then completed. */
async function redelivered(change) {
  await model.hooks.settled();
  const { headers, json } = receiver.deliveries.at(-1);
  const changed = structuredClone(json);
  change(changed);
  return (await forge.complete(repo, forge.receive(headers, Buffer.from(JSON.stringify(changed))).event)).value;
}

it("finds a repository with spaces and accents in its name, under its project's name or id", async () => {
  const found = ok({ id: repo.id, name: "Web Shop/café 2", ownerId: repo.ownerId, defaultBranch: "main" });
  expect(await forge.repositoryByName("web shop/café 2")).toEqual(found);
  expect(await forge.repositoryByName(`${repo.ownerId}/café 2`)).toEqual(found);
  expect(await forge.repositoryByName("acme/café 2")).toEqual(refused("not-found"));
  expect(await forge.repositoryByName(`${repo.ownerId}/..`)).toEqual(refused("rejected"));
  const { url, headers } = (await forge.gitRemote(repo, "fetch")).value;
  expect((await fetch(`${url}/info/refs?service=git-upload-pack`, { headers })).status).toBe(200);
});

describe("who acted [CONST-TRIGGER-AUTHOR-GATE]", () => {
  it("is the account at the end of `Name <address>`, whatever anybody calls themselves", async () => {
    const sly = await person("sly", "WRITER <writer@example.test>");
    await person("mimic", "writer@example.test");
    const number = await repo.openIssue("stranger");
    for (const as of [sly, "writer", "bot"]) await repo.comment(as, number, "@pi");
    await nth(number, "comment", 3);
    const actors = (await events(number, "comment")).map(({ actor }) => actor);
    expect(actors).toEqual([accounts.sly, accounts.writer, accounts.bot]);

    await person("squatter", "gone@example.test");
    await repo.grant("squatter", "write");
    const { actor } = await redelivered(({ resource }) => {
      resource.fields["System.ChangedBy"] = "Gone <gone@example.test>";
    });
    expect(await forge.mayWrite(repo, actor)).toEqual(ok(false));
  });

  it("may write only with Contribute allowed and not denied, as a person whose account is on", async () => {
    const mayWrite = async (role) => (await forge.mayWrite(repo, { ...accounts[role], isBot: false })).value;
    await server.createAccount("build", model.addAccount("build", true));
    const people = [await person("denied"), await person("disabled")];
    for (const role of [...people, "build"]) await repo.grant(role, "write");
    expect(await Promise.all([...people, "build"].map(mayWrite))).toEqual([true, true, false]);
    simulator.denials.set(repo.held, [server.account("denied")]);
    simulator.disabledAccounts.add(server.account("disabled"));
    expect(await Promise.all(people.map(mayWrite))).toEqual([false, false]);
  });

  it("is neither allowed nor denied while Azure cannot say", async () => {
    expect(await connect({ token: "expired" }).mayWrite(repo, accounts.writer)).toEqual(refused("credential"));
    model.faults.next("read", "down");
    expect(await forge.mayWrite(repo, accounts.writer)).toEqual({ kind: "unknown" });
    model.faults.next("read", "throttled");
    expect(await forge.mayWrite(repo, accounts.writer)).toEqual({ kind: "deferred", retryAfterMs: 1000 });
  });

  it("is nobody for a vote, even when the voter's name or the title holds the words for a push", async () => {
    const title = "x updated the source branch of pull request 1";
    const { number, branch } = await repo.openPull("writer", { title });
    const voter = await person("voter", `WRITER updated the source branch of pull request ${number} (`);
    await repo.review(voter, number, { state: "approved" });
    await model.hooks.settled();
    expect(await events(number, "pull")).toMatchObject([{ act: { action: "opened" } }]);

    await repo.commit("writer", { "more.txt": "more" }, { branch });
    await repo.review("stranger", number, { state: "approved" });
    await repo.review(voter, number, { state: "approved" });
    const later = new Date(Date.now() + 600_000).toISOString();
    expect(await redelivered((json) => Object.assign(json, { createdDate: later }))).toBeNull();
    const [, push, vote] = heard(number, "pull").slice(1);
    expect(await forge.complete(repo, vote)).toEqual(ok(null));
    expect((await forge.complete(repo, push)).value.actor).toEqual(accounts.writer);
  });

  it("is the pusher, with the pusher's own commit, when a delivery still shows the commit before", async () => {
    const { branch, sha } = await repo.openPull("writer");
    const headSha = await repo.commit("owner", { "more.txt": "more" }, { branch });
    expect(
      await redelivered(({ resource }) => Object.assign(resource.lastMergeSourceCommit, { commitId: sha })),
    ).toMatchObject({ actor: accounts.owner, subject: { pull: { headSha } } });
  });

  it("has not approved a fork's commit that came between the comment and its delivery", async () => {
    const { number, branch, sha } = await repo.openPull("stranger", { fork: true });
    const first = await repo.comment("writer", number, "@pi");
    const commitId = await repo.commit("stranger", { "later.txt": "later" }, { branch, fork: true });
    await model.hooks.settled();
    const [comment] = heard(number, "comment");
    const showing = (headSha) => ({
      ...comment,
      subject: { ...comment.subject, pull: { ...comment.subject.pull, headSha } },
    });
    expect((await forge.complete(repo, showing(sha))).value.act.id).toBe(first);
    expect(await forge.complete(repo, showing(commitId))).toEqual(ok("outdated"));
  });
});

it("counts a branch as protected only by a required policy that is on, and is that branch's", async () => {
  const other = await server.createRepo({ protect: false });
  const required = { branch: "main", isEnabled: true, isBlocking: true };
  const protects = async (change) => {
    simulator.policies.set(other.held, [{ ...required, ...change }]);
    return (await forge.branch(other, "main")).value.isProtected;
  };
  expect(await protects({})).toBe(true);
  for (const change of [{ isEnabled: false }, { isBlocking: false }, { branch: null }, { branch: "release" }])
    expect(await protects(change), JSON.stringify(change)).toBe(false);
});

it("tells apart comments that have one number in two threads", async () => {
  const { number } = await repo.openPull("writer");
  const ids = [await repo.comment("writer", number, "one"), await repo.comment("writer", number, "two")];
  const pull = repo.topic(number);
  simulator.reply(server.account("owner"), pull, pull.comments[0], "a reply");
  await nth(number, "comment", 3);
  const all = (await events(number, "comment")).map(({ act }) => act.id);
  expect(all).toEqual([...ids, ids[0].replace(/1$/, "2")]);
});

it("finds our marked comment on a work item behind a page of others, and a stranger's copy does not count", async () => {
  const topic = { number: await repo.openIssue("stranger"), isPull: false };
  const { id } = (await forge.postComment(repo, topic, marked("Under way", "job-7"))).value;
  const { comments } = repo.topic(topic);
  const copy = { ...comments[0], author: server.account("stranger") };
  comments.push(...Array.from({ length: 250 }, () => ({ ...copy, id: model.nextId() })));
  const { value } = await forge.comments(repo, topic, 0);
  expect(value).toHaveLength(251);
  expect(value.filter((posted) => isOurs(posted, accounts.bot.id, "job-7"))).toMatchObject([{ id }]);
});

it("posts a review once through faults, on the reviewed commit, with no vote and no thread left active", async () => {
  const { number, branch, sha } = await repo.openPull("writer");
  await repo.commit("writer", { "more.txt": "more" }, { branch });
  const comments = ["First", "Second"].map((body) => ({ path: "change.txt", line: 1, body }));
  const post = () => forge.postReview(repo, number, sha, { body: marked("Overall", "r1"), comments });
  const isPosted = async () =>
    (await forge.reviews(repo, number)).value.some((one) => isOurs(one, accounts.bot.id, "r1"));
  const failWrite = (count, fault) => {
    let writes = 0;
    model.faults.decide = (operation) => (operation === "write" && ++writes === count ? fault : undefined);
  };

  failWrite(2, "throttled");
  expect([(await post()).kind, await isPosted()]).toEqual(["deferred", false]);
  failWrite(2, "lost");
  expect([(await post()).kind, await isPosted()]).toEqual(["unknown", true]);
  model.faults.clear();
  const pull = repo.topic(number);
  expect(simulator.threads(pull)).toMatchObject([
    { status: "closed", comments: [{ body: "First", place: { sha } }] },
    { status: "closed", comments: [{ body: "Second", place: { sha } }] },
    { status: "closed", comments: [{ place: null }] },
  ]);
  expect(pull.reviews).toEqual([]);
  expect(await forge.postReview(repo, number, "0".repeat(40), { body: "B", comments })).toEqual(refused("rejected"));
});

it("ties each remark to its file's change, and posts none if one is on a file that did not change", async () => {
  const { number, sha } = await repo.openPull("writer", { files: { "a.txt": "a", "b.txt": "b" } });
  const post = (...paths) =>
    forge.postReview(repo, number, sha, { body: "B", comments: paths.map((path) => ({ path, line: 1, body: path })) });
  expect([await post("b.txt", "README.md"), repo.topic(number).comments]).toEqual([refused("rejected"), []]);
  expect(await post("b.txt", "a.txt")).toEqual(ok(null));
  expect(repo.topic(number).comments.map(({ place }) => place?.path)).toEqual(["b.txt", "a.txt", undefined]);
});

it("marks a resolved line comment, and leaves out a deleted one", async () => {
  const { number } = await repo.openPull("bot");
  const comments = ["Open", "Resolved", "Deleted"].map((body) => ({ path: "change.txt", line: 1, body }));
  await repo.review("writer", number, { state: "commented", comments });
  const [, resolved, deleted] = repo.topic(number).comments;
  resolved.isResolved = true;
  simulator.deletedComments.add(deleted);
  expect((await forge.lineComments(repo, number)).value).toMatchObject([
    { body: "Open", isResolved: false },
    { body: "Resolved", isResolved: true },
  ]);
});

it("reads failed builds and pull request statuses, for one commit only", async () => {
  const { number, branch, sha: before } = await repo.openPull("bot");
  const sha = await repo.commit("bot", { "more.txt": "more" }, { branch });
  simulator.builds.set(repo.topic(number), [
    { name: "CI", sha, errors: ["2 failed", "Exit 1"] },
    { name: "Docs", sha, errors: [] },
    { name: "Stale", sha: before, errors: ["Old"] },
  ]);
  simulator.pullStatuses.set(repo.topic(number), [
    { name: "coverage", state: "failed", description: "Old", iterationId: 1 },
    { name: "licence", state: "failed", description: "Retried" },
    { name: "licence", state: "succeeded", description: "" },
    { name: "scan", state: "error", description: "A finding", iterationId: 2 },
  ]);
  expect((await forge.failedChecks(repo, number, sha)).value).toEqual([
    { name: "scan", summary: "A finding" },
    { name: "CI", summary: "2 failed\nExit 1" },
  ]);
});

it("is sent a delivery again after a 503, and nothing more after a 410", async () => {
  const other = await server.createRepo();
  const listener = Object.assign(await server.startReceiver(), { status: 503 });
  await other.addHook(listener.url, { header: "x-hook-secret" });
  await other.openIssue("writer");
  await model.hooks.settled();
  listener.status = 410;
  await until(() => simulator.serviceHooks.disabled.size === 1);
  await other.openIssue("writer");
  await model.hooks.settled();
  const [first, ...rest] = listener.deliveries;
  expect(rest.map(({ json }) => json)).toEqual([first.json]);
  expect(connect({ webhook_header: "x-hook-secret" }).receive(first.headers, first.body).kind).toBe("ignored");
});
