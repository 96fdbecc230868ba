import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import * as z from "zod";
import { randomKey } from "../../shared/platform/crypto.ts";
import { ROOT, tollgate, until } from "../support/cli.js";
import { Directory, guidanceFor } from "../support/directory.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { startIronClaw, startModelApis, startTelegram } from "../support/services.js";

const ESCAPES = "\x1b[2Jplain\x1b]0;title\x07 \x9b31mwords\r\b";
const answer = (input) => (input.includes("escapes") ? ESCAPES : `answer to ${input.match(/question-\d+/g).at(-1)}`);
const http = () => ({ kind: "http", webhook_secret: `whsec_${randomKey()}` });
const tenant = (...rooms) => ({ rooms, chat: { runtime: "model" } });
const failure = (words) => ({ code: 1, stdout: "", stderr: expect.stringMatching(words) });
const chat = (gateway, args, options) => gateway.run(["chat", ...args, "--dir", gateway.directory.path], options);

const scratch = mkdtempSync(join(tmpdir(), "tollgate-cli-"));
let apis;
beforeAll(async () => {
  apis = await startModelApis({ answer, turnMs: (input) => (input.includes("slowly") ? 1500 : 0) });
});
afterAll(async () => {
  await apis.close();
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
});
const billed = (question) => apis.runs.filter(({ input }) => answer(input) === `answer to ${question}`);

describe("with no gateway", () => {
  it("init writes a directory that check accepts, and never writes over one", async () => {
    const dir = join(scratch, "first");
    expect(await tollgate(["check", dir])).toEqual(failure(/tollgate.toml\n.*\n {2}Fix: .*tollgate init/));
    expect((await tollgate(["init", dir])).code).toBe(0);
    const secrets = readFileSync(join(dir, ".env"), "utf8");
    expect(statSync(join(dir, ".env")).mode & 0o777).toBe(0o600);
    expect(await tollgate(["check", dir])).toMatchObject({ code: 0, stdout: expect.stringContaining("1 tenant") });

    expect(await tollgate(["init", dir])).toEqual(failure("not empty"));
    expect(await tollgate(["init", join(dir, ".env")])).toEqual(failure(/^.*not a directory.*\n$/));
    expect(readFileSync(join(dir, ".env"), "utf8")).toBe(secrets);
  });

  it("init --jobs writes all but the secrets that it says to fetch, and prints none", async () => {
    const dir = join(scratch, "jobs");
    const address = ["--repo", "https://git.example/acme/My.Widgets"];
    expect(await tollgate(["init", dir, "--jobs", ...address])).toEqual(failure("with --forge"));
    const { code, stdout } = await tollgate(["init", dir, ...address, "--forge", "forgejo"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/FORGE_TOKEN.*FORGE_GATE_TOKEN.*ANTHROPIC_API_KEY.*hooks\/forge.*run my-widgets /s);
    const secrets = readFileSync(join(dir, ".env"), "utf8");
    expect(secrets.match(/(?<==).+/g).map((secret) => stdout.includes(secret))).toEqual(Array(4).fill(false));
    expect(await tollgate(["check", dir])).toEqual(failure("FORGE_GATE_TOKEN is not set"));
    const env = Object.fromEntries(secrets.match(/^\w+(?==$)/gm).map((name) => [name, `value-of-${name}`]));
    expect(await tollgate(["check", dir], { env })).toMatchObject({ code: 0, stderr: "" });
  });

  it("init points each file at a schema, which takes it and refuses a slip", async () => {
    const dir = join(scratch, "schemas");
    await tollgate(["init", dir]);
    const written = {};
    for (const file of ["tollgate.toml", "tenants/demo/tenant.toml", "services/assistant.json"]) {
      const text = readFileSync(join(dir, file), "utf8");
      const value = file.endsWith(".json") ? JSON.parse(text) : parseToml(text);
      const path = join(dir, file, "..", value.$schema ?? /^#:schema (.+)/.exec(text)[1]);
      const schema = z.fromJSONSchema(JSON.parse(readFileSync(path, "utf8")));
      written[file] = [value, { ...value, roms: [] }].map((each) => schema.safeParse(each).success);
    }
    expect(Object.values(written)).toEqual(Array(3).fill([true, false]));

    const triggers = z.fromJSONSchema(JSON.parse((await tollgate(["schema", "triggers"])).stdout));
    const takes = (on) => triggers.safeParse({ triggers: [{ on, run: { kind: "github", flow: "fix" } }] }).success;
    expect([takes({ type: "comment", phrase: "@pi" }), takes({ type: "comment", frase: "@pi" })]).toEqual([
      true,
      false,
    ]);
  });

  it("check --no-secrets needs none, and still refuses one that is shared or written out", async () => {
    const [one, other] = [http(), http()];
    const directory = new Directory({ channels: { one, other }, tenants: {} });
    onTestFinished(() => directory.remove());
    const check = (...flags) => tollgate(["check", directory.path, ...flags]);
    expect(await check()).toEqual(failure("SECRET_0 is not set"));
    expect(await check("--no-secrets")).toMatchObject({ code: 0, stdout: expect.stringContaining("none was checked") });

    directory.write({ channels: { one, other: one }, tenants: {} });
    expect(await check("--no-secrets")).toEqual(failure("same credential"));
    directory.file("tollgate.toml", `[channels.one]\nkind = "http"\nwebhook_secret = "${one.webhook_secret}"`);
    const { code, stdout } = await check("--no-secrets", "--json");
    expect([code, JSON.parse(stdout).faults[0].key]).toEqual([1, "channels.one.webhook_secret"]);
    expect(stdout).not.toContain(one.webhook_secret);
  });

  it("refuses a schedule on an HTTP channel that has nowhere to send its answer", async () => {
    const schedules = [
      { name: "brief", cron: "0 9 * * MON", time_zone: "UTC", room: "api:default", question: "News?" },
    ];
    const check = (callback_url) => {
      const { path, env, root } = new Directory({
        channels: { api: { ...http(), callback_url } },
        runtimes: { model: apis.settings.anthropic },
        tenants: { acme: { ...tenant("api:default"), schedules } },
      });
      onTestFinished(() => rmSync(root, { recursive: true }));
      return tollgate(["check", path], { env });
    };
    expect(await check()).toEqual(failure(/schedules.0.room\n.*\n.*callback_url/));
    expect((await check(apis.url)).code).toBe(0);
  });

  it("says that none answers, and how to start one", async () => {
    const gone = await startModelApis();
    await gone.close();
    const env = { TOLLGATE_URL: gone.url, TOLLGATE_ADMIN_TOKEN: ADMIN_TOKEN };
    expect(await tollgate(["entries", "acme"], { env })).toEqual(failure(/No gateway answers .*tollgate dev/));
  });
});

describe("a running gateway", () => {
  let telegram;
  let gateway;
  let base;
  const apply = ({ channels, tenants }) =>
    gateway.apply({ ...base, channels: { ...base.channels, ...channels }, tenants: { ...base.tenants, ...tenants } });

  /** Gives the request that the model was billed for. */
  async function askIn(room, question) {
    telegram.say({ chat: room, text: `@toll_bot ${question}` });
    await until(() => telegram.botMessages(room).some(({ text }) => text === `answer to ${question}`));
    expect(billed(question)).toHaveLength(1);
    return billed(question)[0].rawBody;
  }

  beforeAll(async () => {
    telegram = await startTelegram();
    base = {
      channels: { telegram: telegram.settings, api: http() },
      runtimes: { model: apis.settings.anthropic },
      tenants: { acme: tenant("api:default"), beta: tenant("telegram:-1001") },
    };
    gateway = await Gateway.start(base);
    telegram.connect(gateway);
  });
  afterAll(() => Promise.all([gateway.close(), telegram.close()]));

  it("answers chat, and shows the turn in entries and status", async () => {
    expect(await chat(gateway, ["acme", "question-1"])).toEqual({
      code: 0,
      stdout: "answer to question-1\n",
      stderr: "",
    });
    expect(billed("question-1")).toHaveLength(1);
    await gateway.settled("acme", 1);
    const [json, table, status] = await Promise.all(
      ["entries acme --json", "entries acme", "status acme"].map((line) => gateway.run(line.split(" "))),
    );
    expect(JSON.parse(json.stdout)).toMatchObject([{ id: 1, kind: "turn", open: false, outcome: "answered" }]);
    expect(table.stdout).toMatch(/^ID +ADMITTED.*\n1 +\S+ +turn +api:default +answered .*\n$/);
    expect(status.stdout).toMatch(/^acme: .*0 open.*\nToday \(UTC\): 1 turn, /);
  });

  it("keeps piped lines in one thread until /new, and prints no terminal escape", async () => {
    const input = "question-2\r\n\nquestion-3\n/new\nquestion-4\nescapes";
    expect(await chat(gateway, ["acme"], { input })).toMatchObject({
      code: 0,
      stdout:
        "answer to question-2\nanswer to question-3\nStarted a fresh conversation.\nanswer to question-4\nplain words\n",
    });
    expect(billed("question-3")[0].rawBody).toContain("question-2");
    expect(billed("question-4")[0].rawBody).not.toContain("question-3");
  });

  it("makes chat exit 1 when a question gets a notice and no answer", async () => {
    for (const [args, input] of [[["acme", "question-5"]], [["acme"], "question-6\n"]]) {
      apis.faults.next("create", "refusal");
      expect(await chat(gateway, args, { input })).toMatchObject({
        code: 1,
        stdout: expect.stringMatching("declined"),
      });
    }
  });

  it("opens /healthz to all", async () => {
    expect((await fetch(`${gateway.url}/healthz`)).status).toBe(200);
  });

  it("explains each slip in one line, and exits 1", async () => {
    const { path, root } = gateway.directory;
    symlinkSync(gateway.state, join(root, "link"));
    const dev = (port, state) => ["dev", path, "--port", port, "--state", state];
    const slips = [
      [["entries", "nobody"], 'no tenant "nobody"'],
      [["chat", "nobody", "hello", "--dir", path], "no tenants/nobody/tenant.toml"],
      [["chat", "beta", "hello", "--dir", path], "no room on an http channel"],
      [["status", "acme"], "admin token is missing or wrong", { TOLLGATE_ADMIN_TOKEN: "mistaken" }],
      [["status", "acme"], "Set TOLLGATE_ADMIN_TOKEN", { TOLLGATE_ADMIN_TOKEN: "" }],
      [["status", "acme"], "Check TOLLGATE_URL", { TOLLGATE_URL: apis.url }],
      [dev(new URL(gateway.url).port, join(root, "other")), "is in use"],
      [dev("0", gateway.state), "Another gateway is running"],
      [dev("0", join(root, "link")), "Another gateway is running"],
    ];
    const results = await Promise.all(
      slips.map(([args, , env]) => gateway.run(args, { env: { ...gateway.env, ...env } })),
    );
    expect(results).toEqual(slips.map(([, words]) => failure(`^.*${words}.*\n$`)));
  });

  it("takes an applied change with no restart, and nothing from an unchanged or a refused directory", async () => {
    const saying = (words) => ({ ...base.tenants.beta, guidance: `${guidanceFor("beta")}${words}` });
    expect((await apply({})).stdout).toBe("Applied 2 tenants, 0 changed.\n");
    expect((await apply({ tenants: { beta: saying("Accepted.") } })).stdout).toBe("Applied 2 tenants, 1 changed.\n");
    // Only the gateway can find this fault, by asking Telegram.
    const channels = { telegram: { ...telegram.settings, token: "7001:revoked" } };
    expect(await apply({ channels, tenants: { beta: saying("Refused.") } })).toEqual(failure("channels.telegram"));
    expect(await askIn(-1001, "question-7")).toContain("Accepted.");
  });

  it("moves a room to another tenant, without its conversation", async () => {
    await apply({ tenants: { beta: tenant("telegram:-1001", "telegram:-1002") } });
    expect(await askIn(-1002, "question-8")).toContain("guidance of beta");
    expect((await apply({ tenants: { acme: tenant("api:default", "telegram:-1002") } })).code).toBe(0);
    const request = await askIn(-1002, "question-9");
    expect(request).toContain("guidance of acme");
    expect(request).not.toMatch(/guidance of beta|question-8/);
  });

  it("reports a tenant that the directory leaves out, which keeps its rooms and serves on [E-12]", async () => {
    const without = { ...base, channels: { api: base.channels.api }, tenants: { acme: base.tenants.acme } };
    expect(await gateway.apply(without)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('"beta" is not in'),
    });
    const taking = await gateway.apply({ ...base, tenants: { acme: tenant("telegram:-1001") } });
    expect(taking).toEqual(failure('belongs to the tenant "beta"'));
    expect(await askIn(-1001, "question-10")).toContain("guidance of beta");
  });
});

describe("a restart", () => {
  const config = () => ({
    channels: { api: http() },
    runtimes: { model: apis.settings.anthropic },
    tenants: { acme: tenant("api:default") },
  });

  it("carries on with no TOLLGATE_ variable set, under the token that it made", async () => {
    const gateway = await Gateway.start(config(), {
      env: { TOLLGATE_ADMIN_TOKEN: undefined, TOLLGATE_URL: undefined },
    });
    onTestFinished(() => gateway.close());
    const token = readFileSync(/\$\(cat '(.+)'\)/.exec(gateway.log)[1], "utf8");
    const env = { ...gateway.env, TOLLGATE_URL: gateway.url, TOLLGATE_ADMIN_TOKEN: token };
    await chat(gateway, ["acme", "question-11"], { env });
    await gateway.kill();
    await gateway.start();
    expect(JSON.parse((await gateway.run(["entries", "acme", "--json"], { env })).stdout)).toHaveLength(1);
    expect(gateway.log).not.toContain(token);
  });

  it("that fails finishes the turn under way, and leaves the queued one for the next start", async () => {
    const [telegram, claw] = await Promise.all([startTelegram(), startIronClaw({ answer, turnMs: 2500 })]);
    const member = (token, ...rooms) => ({ rooms, chat: { runtime: "claw", credential: token } });
    const sound = {
      channels: { telegram: telegram.settings },
      runtimes: { claw: claw.settings },
      tenants: { acme: member(claw.addMember().token, "telegram:-1") },
    };
    const gateway = await Gateway.start(sound);
    onTestFinished(() => Promise.all([gateway.close(), telegram.close(), claw.close()]));
    const shown = () => telegram.botMessages(-1).map(({ text }) => text);
    telegram.connect(gateway);
    for (const number of [20, 21]) telegram.say({ chat: -1, text: `@toll_bot question-${number}` });
    await telegram.delivered();
    await until(() => claw.runs.length === 1);
    await gateway.kill();

    const mistyped = { ...telegram.settings, token: "7001:mistyped" };
    gateway.directory.write({ ...sound, channels: { telegram: mistyped } });
    await expect(gateway.start()).rejects.toThrow("refused the bot token");
    expect(await gateway.kill()).toBe(1);
    expect([claw.runs.length, shown()]).toEqual([1, ["answer to question-20"]]);

    gateway.directory.write(sound);
    await gateway.start();
    await gateway.settled("acme", 2);
    expect([claw.runs.length, shown()]).toEqual([2, ["answer to question-20", "answer to question-21"]]);
  });

  describe("under another TOLLGATE_KEY", () => {
    const [old, fresh] = [randomKey(), randomKey()];
    let gateway;
    async function entriesWith(keys) {
      await gateway.kill();
      gateway.extraEnv.TOLLGATE_KEY = keys;
      await gateway.start();
      return gateway.entries("acme");
    }
    beforeAll(async () => {
      gateway = await Gateway.start(config(), { env: { TOLLGATE_KEY: old } });
      await chat(gateway, ["acme", "question-12"]);
    });
    afterAll(() => gateway.close());

    it("is refused, unless a list holds the right key too", async () => {
      await expect(entriesWith(fresh)).rejects.toThrow(/^No key in TOLLGATE_KEY opens/m);
      expect(await entriesWith(`${fresh}, ${old}`)).toHaveLength(1);
    });

    it("no longer needs the old key once it has run with both", async () => {
      expect(await entriesWith(fresh)).toHaveLength(1);
    });
  });
});

describe("npm run tollgate -- dev", () => {
  /** Starts it as a shell starts a job: in a process group of its own. */
  async function startJob(name) {
    const dir = join(scratch, name);
    const env = { TOLLGATE_MODEL_URL: `${apis.url}/v1`, TOLLGATE_MODEL_KEY: apis.key };
    await tollgate(["init", dir], { env });
    const npm = spawn("npm", ["--prefix", ROOT, "run", "-s", "tollgate", "--", "dev", name, "--port", "0"], {
      cwd: scratch,
      env: { PATH: process.env.PATH, HOME: process.env.HOME, npm_config_update_notifier: "false", ...env },
      detached: true,
    });
    const members = () =>
      execFileSync("ps", ["-A", "-o", "pgid=,pid=,stat=,args="], { encoding: "utf8" })
        .split("\n")
        .map((line) => line.trim().split(/\s+/))
        .filter(([group, , state]) => Number(group) === npm.pid && !state.startsWith("Z"))
        .map(([, pid, , ...args]) => ({ pid: Number(pid), command: args.join(" ") }));
    onTestFinished(() => members().length > 0 && process.kill(-npm.pid, "SIGKILL"));
    const [ready] = await once(npm.stdout.setEncoding("utf8"), "data");
    expect(ready).toMatch(/^ready http:\/\/127\.0\.0\.1:\d+\n$/);
    expect(members().some(({ command }) => command.includes("workerd serve"))).toBe(true);
    const run = (args) => tollgate([...args, "--dir", dir], { env: { ...env, TOLLGATE_URL: ready.slice(6, -1) } });
    return { npm, members, run };
  }

  it.each([
    ["npm", /^npm/],
    ["launcher", /^\S*node bin\/launch\.js/],
  ])("leaves no workerd behind after kill -9 of the %s process", async (name, pattern) => {
    const { members } = await startJob(name);
    process.kill(members().find(({ command }) => pattern.test(command)).pid, "SIGKILL");
    await expect.poll(members, { timeout: 10_000 }).toEqual([]);
  });

  it.each([
    ["Ctrl-C", "question-13", (npm) => process.kill(-npm.pid, "SIGINT")],
    ["SIGTERM to npm", "question-14", (npm) => npm.kill("SIGTERM")],
  ])("finishes the call in flight on %s, and then leaves nothing behind", async (_, question, signal) => {
    const { npm, members, run } = await startJob(question);
    const asking = run(["chat", "demo", `${question}, slowly`]);
    await until(() => billed(question).length > 0);
    signal(npm);
    expect(await asking).toMatchObject({ code: 0, stdout: `answer to ${question}\n` });
    await expect.poll(members, { timeout: 10_000 }).toEqual([]);
  });
});
