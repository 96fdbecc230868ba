import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { forgejo } from "../../shared/channels/forgejo/index.ts";
import { until } from "../support/cli.js";
import { startGitea } from "../support/gitea.js";

/**
 * A forge joins with its wire and a server that has the accounts and acts of test/support/gitea.js.
 * `blurMs` is how far apart two acts must be for the forge to tell them apart.
 */
const DRIVERS = [
  {
    name: "Gitea",
    wire: forgejo,
    server: await startGitea(),
    blurMs: 2000,
    isDraft: (pull) => pull.draft,
    // Gitea refuses until it has checked for conflicts.
    scheduleMerge: (repo, number) =>
      until(() =>
        repo.api("owner", "POST", `/pulls/${number}/merge`, { Do: "merge", merge_when_checks_succeed: true }).then(
          () => true,
          ({ status }) => status !== 405,
        ),
      ),
    cancelMerge: (repo, number) => repo.api("owner", "DELETE", `/pulls/${number}/merge`),
    requireCheck: (repo) =>
      repo.api("owner", "PATCH", "/branch_protections/main", {
        enable_status_check: true,
        status_check_contexts: ["ci"],
      }),
    extras: giteaExtras,
  },
];

const ok = (value) => ({ kind: "ok", value });
const refused = (cause) => ({ kind: "refused", cause });

for (const driver of DRIVERS) {
  const { name, wire, server, blurMs } = driver;
  describe.skipIf(server.skip).concurrent(server.skip ? `${name} (${server.skip})` : name, () => {
    const connect = (changes, signal = new AbortController().signal) =>
      wire.connect({ ...server.settings, ...changes }, signal);
    let forge, repo, receiver, hook;

    beforeAll(async () => {
      forge = connect();
      repo = await server.createRepo({ files: { "docs/a b#.md": "text" } });
      receiver = await server.startReceiver();
      hook = await repo.addHook(receiver.url);
    });
    afterAll(() => server.stop());

    const events = (number, type) =>
      receiver.deliveries
        .map(({ headers, body }) => forge.receive(headers, body).event)
        .filter((event) => event?.subject.number === number && event.act.type === type);
    const nth = (number, type, count = 1) => until(() => events(number, type)[count - 1]);
    /** Does one act, and resolves to its delivery. */
    const relabel = async (number, act) => {
      const count = events(number, "labels").length + 1;
      await act();
      return nth(number, "labels", count);
    };
    const additions = async (event) => (await forge.labelsAdded(repo.name, event)).value;
    const added = async (event) => (await additions(event)).map(({ label, actor }) => `${actor.login} ${label}`).sort();
    const clockPasses = ({ act }) => until(() => Date.now() >= act.atMs + blurMs);

    it("knows its own account and the repository", async () => {
      const found = ok({ id: repo.id, name: repo.name, defaultBranch: "main" });
      expect(await forge.whoAmI()).toEqual(ok(server.accounts.bot));
      expect(await forge.repositoryByName(repo.name)).toEqual(found);
      expect(await forge.repositoryById(repo.id)).toEqual(found);
      expect(await forge.repositoryByName("acme/missing")).toEqual(refused("not-found"));
      expect(await connect({ token: "wrong" }).whoAmI()).toEqual(refused("credential"));
      expect(await connect({}, AbortSignal.abort()).whoAmI()).toEqual({ kind: "unknown" });
    });

    it("accepts a real delivery, but not with a byte added or under another secret", async () => {
      const number = await repo.openIssue("stranger", { title: "Title", body: "Body" });
      const id = await repo.comment("writer", number, "<b>& café 🚀");
      expect(await nth(number, "comment")).toEqual({
        repository: { id: repo.id, name: repo.name },
        actor: server.accounts.writer,
        subject: { number, title: "Title", body: "Body", labels: [], pull: null },
        act: { type: "comment", id, body: "<b>& café 🚀" },
      });
      const [{ headers, body }] = receiver.deliveries;
      expect(forge.receive(headers, Buffer.concat([body, Buffer.from("\n")]))).toEqual({ kind: "forged" });
      expect(connect({ webhook_secret: "another" }).receive(headers, body)).toEqual({ kind: "forged" });
    });

    it("ignores an edited comment, and one on a closed issue", async () => {
      const number = await repo.openIssue("writer");
      await repo.editComment("owner", await repo.comment("writer", number, "first"), "said-in-an-edit");
      await repo.edit("writer", number, { state: "closed" });
      await repo.comment("writer", number, "said-when-closed");
      for (const text of ["said-in-an-edit", "said-when-closed"]) {
        const { headers, body } = await until(() => receiver.deliveries.find(({ body }) => body.includes(text)));
        expect(forge.receive(headers, body)).toEqual({ kind: "ignored" });
      }
      expect((await nth(number, "comment")).act.body).toBe("first");
    });

    it("says who may write, and never takes a login for the account", async () => {
      const { owner, writer, stranger } = server.accounts;
      const actors = [owner, writer, stranger, { ...stranger, login: "writer" }, { ...writer, login: "gone" }];
      expect(await Promise.all(actors.map((actor) => forge.mayWrite(repo.name, actor)))).toEqual(
        [true, true, false, false, false].map(ok),
      );
      expect(await forge.mayWrite("acme/missing", writer)).toEqual(refused("not-found"));
    });

    it("misses neither of two quick additions, and gives each one id however late it is asked", async () => {
      const number = await repo.openIssue("stranger");
      await repo.label("writer", number, "fix");
      await repo.label("writer", number, "bug");
      await nth(number, "labels", 2);
      const [first, second] = events(number, "labels").sort(
        (a, b) => a.subject.labels.length - b.subject.labels.length,
      );
      const atOnce = await additions(first);
      expect(await added(first)).toEqual(["writer fix"]);
      expect(await added(second)).toContain("writer bug");

      await clockPasses(second);
      await relabel(number, () => repo.unlabel("writer", number, "fix"));
      const again = await additions(await relabel(number, () => repo.label("writer", number, "fix")));
      expect(await additions(first)).toEqual(atOnce);
      expect(again).toMatchObject([{ label: "fix" }]);
      expect(again[0].id).not.toBe(atOnce[0].id);
    });

    it("does not let a writer's other label approve the one from a stranger's template", async () => {
      const number = await repo.openIssueFromTemplate("stranger", { labels: ["fix"] });
      expect(await added(await nth(number, "labels"))).toEqual(["stranger fix"]);
      expect(await added(await relabel(number, () => repo.label("writer", number, "bug")))).toEqual(["writer bug"]);
    });

    it("does not let an old label approve text that was edited since", async () => {
      const number = await repo.openIssue("stranger", { body: "harmless" });
      const approval = await relabel(number, () => repo.labelInBrowser("writer", number, "fix"));
      await clockPasses(approval);
      await repo.edit("stranger", number, { body: "edited" });
      const later = await relabel(number, () => repo.label("writer", number, "bug"));
      expect([approval.subject.body, await added(approval)]).toEqual(["harmless", ["writer fix"]]);
      expect([later.subject.body, await added(later)]).toEqual(["edited", ["writer bug"]]);
      expect(await added(await relabel(number, () => repo.unlabel("writer", number, "bug")))).toEqual([]);
    });

    it("finds labels given at creation, and only the new ones of a replaced set", async () => {
      const number = await repo.openIssue("writer", { labels: ["kept", "dropped"] });
      const created = await nth(number, "labels");
      expect(await added(created)).toEqual(["writer dropped", "writer kept"]);
      await clockPasses(created);
      const replaced = await relabel(number, () => repo.replaceLabels("writer", number, "kept", "fix"));
      expect(await added(replaced)).toEqual(["writer fix"]);
    });

    it("finds an addition at the end of a long timeline", async () => {
      const number = await repo.openIssue("stranger");
      const many = Array.from({ length: 60 }, (_, index) => `area-${index}`);
      expect(await added(await relabel(number, () => repo.label("owner", number, ...many)))).toHaveLength(60);
      expect(await added(await relabel(number, () => repo.label("writer", number, "fix")))).toEqual(["writer fix"]);
    });

    it("reports a pull request's opening, label, push, comment and reopening, each with its sha", async () => {
      const { number, branch, sha } = await repo.openPull("writer", { labels: ["review"] });
      const pull = { headSha: sha, headRef: branch, baseRef: "main", fromFork: false };
      expect(await nth(number, "pull")).toMatchObject({ subject: { pull }, act: { action: "opened" } });
      expect(await added(await nth(number, "labels"))).toEqual(["writer review"]);

      const headSha = await repo.commit("owner", { "more.txt": "more" }, { branch });
      const subject = { pull: { ...pull, headSha } };
      const pushed = { actor: server.accounts.owner, subject, act: { action: "pushed" } };
      expect(await nth(number, "pull", 2)).toMatchObject(pushed);
      await repo.comment("writer", number, "look");
      expect(await nth(number, "comment")).toMatchObject({ subject });
      for (const state of ["closed", "open"]) await repo.edit("writer", number, { state });
      expect(await nth(number, "pull", 3)).toMatchObject({ subject, act: { action: "reopened" } });
    });

    it("never takes a fork's branch for one of the repository's own", async () => {
      const { number, branch } = await repo.openPull("stranger", { fork: true });
      expect((await nth(number, "pull")).subject.pull).toMatchObject({ headRef: branch, fromFork: true });
      expect(await forge.findPullRequest(repo.name, branch, "main")).toEqual(ok(null));
    });

    it("reads branches and files", async () => {
      const sha = await repo.commit("writer", { "new.txt": "new" }, { branch: "pi/read#1", from: "main" });
      const main = (await forge.branch(repo.name, "main")).value;
      expect(main.isProtected).toBe(true);
      expect(await forge.branch(repo.name, "pi/read#1")).toEqual(ok({ sha, isProtected: false }));
      expect(await forge.branch(repo.name, "missing")).toEqual(ok(null));
      for (const [at, path, answer] of [
        [sha, "new.txt", ok(true)],
        [main.sha, "new.txt", ok(false)],
        [sha, "docs/a b#.md", ok(true)],
        [sha, "docs", ok(false)],
        [sha, "../branches/main", refused("rejected")],
      ])
        expect(await forge.hasFile(repo.name, at, path), path).toEqual(answer);
    });

    it("opens one pull request for a branch, and finds the open one behind a closed one", async () => {
      const head = "pi/issue-1";
      await repo.commit("bot", { "fix.txt": "fix" }, { branch: head, from: "main" });
      const open = (draft) => forge.openPullRequest(repo.name, { head, base: "main", title: "Fix", body: "B", draft });
      const find = () => forge.findPullRequest(repo.name, head, "main");
      expect(await find()).toEqual(ok(null));
      const first = await open(false);
      expect(await find()).toEqual(first);
      expect(await open(false)).toEqual(refused("rejected"));

      await repo.edit("owner", first.value.number, { state: "closed" });
      expect(await find()).toEqual(ok(null));
      const second = await open(true);
      expect(await find()).toEqual(second);
      const pulls = await repo.pulls();
      const isDraft = ({ value }) => driver.isDraft(pulls.find(({ number }) => number === value.number));
      expect([first, second].map(isDraft)).toEqual([false, true]);
    });

    it("posts, edits and lists comments with their authors", async () => {
      const number = await repo.openIssue("stranger");
      const { id } = (await forge.postComment(repo.name, number, "working")).value;
      expect(await forge.editComment(repo.name, id, "done")).toEqual(ok(null));
      const reply = await repo.comment("stranger", number, "thanks");
      expect(await forge.comments(repo.name, number, Date.now() - 60_000)).toEqual(
        ok([
          { id, body: "done", authorId: server.accounts.bot.id },
          { id: reply, body: "thanks", authorId: server.accounts.stranger.id },
        ]),
      );
      expect(await forge.comments(repo.name, number, Date.now() + 60_000)).toEqual(ok([]));
      expect(await forge.editComment(repo.name, "999999", "done")).toEqual(refused("not-found"));
    });

    it("reviews without a verdict, and sees when a pull request is set to merge by itself", async () => {
      const { number, sha } = await repo.openPull("writer");
      const review = { body: "Overall", comments: [{ path: "change.txt", line: 1, body: "Here" }] };
      expect(await forge.postReview(repo.name, number, sha, review)).toEqual(ok(null));
      expect(await forge.reviews(repo.name, number)).toMatchObject(
        ok([{ body: "Overall", authorId: server.accounts.bot.id }]),
      );
      expect(await repo.reviews(number)).toMatchObject([
        { state: "COMMENT", commit_id: sha, comments: [{ path: "change.txt", position: 1, body: "Here" }] },
      ]);

      await driver.requireCheck(repo);
      expect(await forge.landsByItself(repo.name, number)).toEqual(ok(false));
      await driver.scheduleMerge(repo, number);
      expect(await forge.landsByItself(repo.name, number)).toEqual(ok(true));
      await driver.cancelMerge(repo, number);
      expect(await forge.landsByItself(repo.name, number)).toEqual(ok(false));

      const { url, authorization } = forge.gitRemote(repo.name);
      const refs = `${url}/info/refs?service=git-receive-pack`;
      expect((await fetch(refs)).status).toBe(401);
      expect(await (await fetch(refs, { headers: { authorization } })).text()).toContain(
        `${sha} ${forge.pullRef(number)}`,
      );
    });

    driver.extras(server, () => ({ connect, forge, repo, receiver, hook, nth, additions }));
  });
}

function giteaExtras(server, shared) {
  it("takes its address with /api/v1 too", async () => {
    const { connect, forge, repo } = shared();
    const other = connect({ api_url: `${server.url}/api/v1` });
    expect(await other.whoAmI()).toEqual(ok(server.accounts.bot));
    expect(other.gitRemote(repo.name)).toEqual(forge.gitRemote(repo.name));
  });

  it("finds the same addition in a replayed delivery", async () => {
    const { repo, receiver, hook, nth, additions } = shared();
    const number = await repo.openIssue("writer", { labels: ["fix"] });
    const first = await additions(await nth(number, "labels"));
    const { headers } = receiver.deliveries.find(({ json }) => json.number === number);
    await repo.replay(hook, headers.get("x-gitea-delivery"));
    expect(first).toHaveLength(1);
    expect(await additions(await nth(number, "labels", 2))).toEqual(first);
  });

  it("counts an AGit pull request as a fork's", async () => {
    const { repo, receiver, nth } = shared();
    await server.createAccount("reader");
    await repo.openAgitPull("reader", "topic");
    const { json } = await until(() => receiver.deliveries.find(({ json }) => json.sender.login === "reader"));
    expect((await nth(json.number, "pull")).subject.pull.fromFork).toBe(true);
  });

  it("lets in a team that can push, not one that only triages, and says when its token cannot tell", async () => {
    const { connect, forge } = shared();
    const repo = await server.createRepo({ isPrivate: true });
    const member = async (name, code) => {
      const actor = await server.createAccount(name);
      const units_map = { "repo.code": code, "repo.issues": "write" };
      const { id } = await server.api("owner", "POST", "/orgs/acme/teams", { name, units_map });
      for (const path of [`members/${name}`, `repos/${repo.name}`])
        await server.api("owner", "PUT", `/teams/${id}/${path}`);
      return actor;
    };
    const [pusher, triager] = [await member("pusher", "write"), await member("triager", "read")];
    expect(await forge.mayWrite(repo.name, pusher)).toEqual(ok(true));
    expect(await forge.mayWrite(repo.name, triager)).toEqual(ok(false));

    const asBot = connect({ gate_token: await server.createToken("bot", ["read:repository", "read:organization"]) });
    expect(await asBot.mayWrite(repo.name, server.accounts.writer)).toEqual(refused("credential"));
    await repo.grant("bot", "admin");
    expect(await connect({ gate_token: undefined }).mayWrite(repo.name, server.accounts.writer)).toEqual(ok(true));
    expect(await asBot.mayWrite(repo.name, pusher)).toEqual(refused("credential"));
  });

  it("answers for a person's repository, and finds it by id once it is renamed", async () => {
    const { forge } = shared();
    const repo = await server.createRepo({ under: "owner" });
    expect(await forge.mayWrite(repo.name, server.accounts.owner)).toEqual(ok(true));
    expect(await forge.mayWrite(repo.name, server.accounts.stranger)).toEqual(ok(false));
    await repo.api("owner", "PATCH", "", { name: "renamed" });
    expect(await forge.branch(repo.name, "main")).toEqual(refused("rejected"));
    expect(await forge.repositoryById(repo.id)).toMatchObject(ok({ name: "owner/renamed" }));
  });
}
