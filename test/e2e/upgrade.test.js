// An earlier release runs as a process, and today's takes over its state folder.
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { ROOT, until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { checkOut, isInHistory, RELEASES } from "../support/releases.js";
import { startIronClaw, startModelApis, startTelegram } from "../support/services.js";

const ROOMS = { agent: -1001, model: -1002 };
const TURN_MS = 2000;

const lastQuestionIn = (input) => input.match(/question-\w+/g).at(-1);
const answer = (input) => `answer to ${lastQuestionIn(input)}`;
const answers = (...names) => names.map((name) => `answer to question-${name}`);

/** Each tenant has one question answered by the earlier release. */
async function startEarlier(root) {
  const model = { answer, turnMs: (input) => (lastQuestionIn(input) === "question-flying" ? TURN_MS : 0) };
  const [telegram, claw, apis] = await Promise.all([startTelegram(), startIronClaw(model), startModelApis(model)]);
  const tenant = (name, chat) => ({ rooms: [`telegram:${ROOMS[name]}`], chat: { runtime: name, ...chat } });
  const gateway = new Gateway({
    channels: { telegram: telegram.settings },
    runtimes: { agent: claw.settings, model: apis.settings.anthropic },
    tenants: { agent: tenant("agent", { credential: claw.addMember().token }), model: tenant("model") },
  });
  onTestFinished(() => Promise.all([gateway, telegram, claw, apis].map((each) => each.close())));
  gateway.root = root;
  await gateway.start();
  telegram.connect(gateway);

  const site = {
    gateway,
    apis,
    ask(name) {
      for (const chat of Object.values(ROOMS)) telegram.say({ chat, text: `@toll_bot question-${name}` });
      return telegram.delivered();
    },
    settled: (count) => Promise.all(Object.keys(ROOMS).map((name) => gateway.settled(name, count, 60_000))),
    shown: (name) => telegram.botMessages(ROOMS[name]).flatMap(({ text }) => (text === "…" ? [] : [text])),
    bills: () => [claw, apis].map(({ runs }) => runs.map(({ input }) => lastQuestionIn(input).split("-")[1])),
    /** Leaves each tenant with a call in flight, and a question behind it. */
    async getBusy() {
      await site.ask("flying");
      await site.ask("queued");
      await until(() => site.bills().every((bills) => bills.length === 2));
    },
    async upgrade() {
      gateway.root = ROOT;
      await gateway.start();
    },
  };
  await site.ask("first");
  await site.settled(1);
  return site;
}

// Each release starts six processes. Those in between are left to the tests of stored data, and of mixed releases.
for (const commit of [RELEASES[0], RELEASES.at(-1)]) {
  describe.skipIf(!isInHistory(commit))(`a gateway at ${commit} with turns in flight`, { timeout: 180_000 }, () => {
    const ALL = ["first", "flying", "queued", "meanwhile"];
    let root;
    beforeAll(() => {
      root = checkOut(commit, mkdtempSync(join(tmpdir(), "tollgate-release-")));
      symlinkSync(join(ROOT, "node_modules"), join(root, "node_modules"));
    });
    afterAll(() => rmSync(root, { recursive: true }));

    it("is stopped, and this one answers the rest, with the conversation and the usage kept", async () => {
      const site = await startEarlier(root);
      await site.getBusy();
      expect(await site.gateway.kill("SIGTERM")).toBe(0);
      expect(site.bills()).toEqual([ALL.slice(0, 2), ALL.slice(0, 2)]);
      const asking = site.ask("meanwhile");
      await site.upgrade();
      await asking;

      for (const entries of await site.settled(4))
        expect(entries.map(({ outcome }) => outcome)).toEqual(ALL.map(() => "answered"));
      expect(site.bills()).toEqual([ALL, ALL]);
      for (const name of Object.keys(ROOMS)) {
        expect(site.shown(name)).toEqual(answers(...ALL));
        expect((await site.gateway.status(name)).today.turns).toBe(ALL.length);
      }
      for (const earlier of answers("first", "flying")) expect(site.apis.runs.at(-1).rawBody).toContain(earlier);
    });

    it("is killed, and this one recovers what it can and pays for nothing twice", async () => {
      const site = await startEarlier(root);
      await site.getBusy();
      await site.gateway.kill();
      await site.upgrade();
      await site.settled(3);

      expect(site.bills()).toEqual([ALL.slice(0, 3), ALL.slice(0, 3)]);
      expect(site.shown("agent")).toEqual(answers("first", "flying", "queued"));
      expect(site.shown("model")).toEqual([
        ...answers("first"),
        expect.stringContaining("was not run again"),
        ...answers("queued"),
      ]);
    });

    it("takes today's commands for an upgrade: drain, backup, pause and resume", async () => {
      const site = await startEarlier(root);
      const succeeds = async (...args) => {
        const { code, stderr } = await site.gateway.run(args);
        expect(code, stderr).toBe(0);
      };
      await succeeds("drain", "--", "true");
      await succeeds("backup", join(site.gateway.directory.root, "backup"));
      await site.getBusy();
      await succeeds("pause", "--all", "--wait");
      expect(site.shown("model").slice(0, 2)).toEqual(answers("first", "flying"));
      await site.gateway.kill();
      await site.upgrade();
      await succeeds("resume", "--all");
      await site.settled(3);

      expect(site.bills()).toEqual([ALL.slice(0, 3), ALL.slice(0, 3)]);
      for (const name of Object.keys(ROOMS)) expect(site.shown(name)).toEqual(answers("first", "flying", "queued"));
    });
  });
}
