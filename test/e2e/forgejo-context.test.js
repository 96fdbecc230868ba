// What a job is told besides its event, as a real Gitea gives it.
import { afterAll, expect, it } from "vitest";
import { checkEvent, checkedAt } from "../../shared/domain/forge/failed-check.ts";
import { answerThreads, ContextReader } from "../../shared/forges/context.ts";
import { forgejo } from "../../shared/forges/forgejo/index.ts";
import { until } from "../support/cli.js";
import { startGitea } from "../support/gitea.js";
import { PASSWORD } from "../support/gitea-process.js";

/** @type {any} */
const gitea = await startGitea();
afterAll(() => gitea.stop?.());

it.skipIf(gitea.skip)(
  "reads a thread, its image and a linked issue, replies in a thread, and hears of a failed check",
  async () => {
    const forge = forgejo.connect({ ...gitea.settings, headers: {} }, AbortSignal.timeout(80_000));
    const { bot, writer } = gitea.accounts;
    const repo = await gitea.createRepo({ isPrivate: true });
    const linked = await repo.openIssue("writer", { title: "Linked" });
    const { number, sha } = await repo.openPull("bot", { branch: "pi/issue-1", body: `Closes #${linked}` });
    const body = new FormData();
    body.set("attachment", new Blob(["GIF89a"]), "a.gif");
    const headers = { authorization: `Basic ${btoa(`writer:${PASSWORD}`)}` };
    const assets = `${gitea.url}/api/v1/repos/${repo.name}/issues/${number}/assets`;
    /** @type {any} */
    const { uuid, message } = await (await fetch(assets, { method: "POST", headers, body })).json();
    expect(message).toBeUndefined();
    await repo.comment("owner", number, `![a](/attachments/${uuid})`);
    await repo.review("writer", number, {
      state: "commented",
      comments: [{ path: "change.txt", line: 1, body: "No." }],
    });

    const receiver = await gitea.startReceiver();
    await repo.addHook(receiver.url, { events: ["status"] });
    await repo.failCheck(sha, "unit", "It fails.");
    const delivery = await until(() => receiver.deliveries[0]);
    /** @type {any} */
    const { event: heard } = forge.receive(new Headers(delivery.headers), delivery.body);
    /** @type {any} */
    const open = await forge.pullsChecked(repo, checkedAt(heard));
    /** @type {any} */
    const failure = checkEvent(heard, open.value, bot.id);
    expect(failure.subject.number).toBe(number);

    const asked = { ...failure, actor: writer, act: { type: "comment", id: "0", body: "@pi", atMs: Date.now() } };
    /** @returns {Promise<any>} */
    const read = () => new ContextReader(forge, repo, bot.id, asked, true).read();
    const { context, images, feedback } = await read();
    expect(context).toMatchObject({
      thread: { comments: [{ body: "![a](/job/images/1)" }] },
      linkedIssues: [{ title: "Linked" }],
    });
    expect(await forge.image(repo, { number, isPull: true }, images[0])).toEqual({
      kind: "ok",
      value: Buffer.from("GIF89a"),
    });
    expect((await forge.image(repo, { number: linked, isPull: false }, images[0])).kind).toBe("refused");

    const [{ thread, atMs }] = feedback.lineComments;
    for (const _ of [1, 2])
      await answerThreads(forge, repo, bot.id, { number, replies: [{ thread, body: "Yes.", upToMs: atMs }] });
    expect(await forge.lineComments(repo, number)).toMatchObject({
      value: [{ thread }, { thread, author: { id: bot.id } }],
    });
    expect((await read()).feedback.lineComments).toEqual([]);
  },
  90_000,
);
