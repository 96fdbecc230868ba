import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { signingSecret } from "../support/channel-drivers.js";
import { spawnTollgate, until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";

describe("a directory of stored secrets", () => {
  let gateway;
  let apis;
  let telegram;
  let config;
  const secret = (args, input) => gateway.run(["secret", ...args], { input });
  const inDirectory = (args, more) =>
    gateway.run([...args, "--dir", gateway.directory.path], { env: { ...gateway.env, ...more } });
  const failure = (text) => ({ code: 1, stderr: expect.stringContaining(text) });

  beforeAll(async () => {
    [apis, telegram] = await Promise.all([startModelApis(), startTelegram()]);
    config = {
      channels: {
        telegram: { ...telegram.settings, token: "stored:bot", webhook_secret: "stored:hook" },
        api: { kind: "http", webhook_secret: "stored:api" },
      },
      runtimes: { model: { ...apis.settings.anthropic, key: "stored:model" } },
      venues: { box: { kind: "runner", token: "stored:runner" } },
      tenants: { acme: { rooms: ["api:default", "telegram:-1001"], chat: { runtime: "model" } } },
    };
    gateway = new Gateway(config, { args: ["--public-url", "https://gateway.test"] });
  });
  afterAll(() => Promise.all([gateway.close(), apis.close(), telegram.close()]));

  it("passes `check` with no value, and tells each command that needs one what to do", async () => {
    const { path } = gateway.directory;
    expect(
      await Promise.all([
        gateway.run(["check", path]),
        gateway.run(["dev", path, "--poll"]),
        inDirectory(["chat", "acme", "Hello"]),
        inDirectory(["runner"]),
      ]),
    ).toMatchObject([
      { code: 0 },
      failure("--public-url"),
      failure("TOLLGATE_CHAT_SECRET"),
      failure("TOLLGATE_RUNNER_TOKEN"),
    ]);
  }, 60_000);

  it("has a first `dev` wait until they are set, and set right", async () => {
    await gateway.start(async (url) => {
      gateway.url = url;
      await until(() => gateway.log.includes(`export TOLLGATE_URL=${url}`), 50_000);
      expect(gateway.log).toContain("tollgate secret set runner");
      const values = {
        bot: "7001:mistyped",
        hook: "first-hook",
        api: signingSecret("api"),
        model: apis.key,
        runner: "r",
      };
      for (const [name, value] of Object.entries(values)) await gateway.admin("PUT", `/secrets/${name}`, { value });
      await until(() => gateway.log.includes("Telegram refused the bot token"));
      expect(await secret(["set", "bot"], `${telegram.token}\r\n`)).toMatchObject({ code: 0 });
    });
    expect(telegram.webhook).toMatchObject({ url: "https://gateway.test/hooks/telegram", secret: "first-hook" });
    const chat = await inDirectory(["chat", "acme", "Hello"], { TOLLGATE_CHAT_SECRET: signingSecret("api") });
    expect([chat.code, apis.runs.length]).toEqual([0, 1]);
  }, 120_000);

  it("puts a new value to use with no apply, and tells Telegram of it", async () => {
    apis.key = "second-model-key";
    expect(await secret(["set", "model"], apis.key)).toMatchObject({ code: 0, stderr: "" });
    await secret(["set", "hook", "--overlap", "0", "--public-url", "https://gateway.test"], "second-hook");
    expect(telegram.webhook.secret).toBe("second-hook");
    const headers = { "x-telegram-bot-api-secret-token": "first-hook" };
    expect((await fetch(`${gateway.url}/hooks/telegram`, { method: "POST", headers, body: "{}" })).status).toBe(401);
    telegram.pointWebhookAt(`${gateway.url}/hooks/telegram`, "second-hook");
    telegram.say({ chat: -1001, text: "@toll_bot Hello" });
    expect((await gateway.settled("acme", 2)).at(-1).outcome).toBe("answered");
    expect(apis.runs.at(-1).key).toBe("second-model-key");
  }, 60_000);

  it("runs a deploy's command with no turn in flight, and loses none of those that it held", async () => {
    const ask = () => telegram.say({ chat: -1001, text: "@toll_bot Hello" });
    const billed = apis.runs.length;
    apis.turnMs = 3000;
    ask();
    await until(() => apis.runs.length === billed + 1);
    const script = 'console.log("deploying"); process.stdin.resume().on("end", () => process.exit(7))';
    const run = spawnTollgate(["drain", "--json", "--", process.execPath, "-e", script], { env: gateway.env });
    await until(() => run.stderr.includes("deploying"));
    expect((await gateway.entries("acme")).at(-1).billing).toBe("metered");
    apis.turnMs = 0;
    ask();
    await until(async () => (await gateway.entries("acme")).length === 4);
    await sleep(500);
    expect(apis.runs).toHaveLength(billed + 1);
    run.child.stdin.end();
    expect(await run.exited).toBe(7);
    expect(JSON.parse(run.stdout)).toEqual({ exit_code: 7 });
    expect((await gateway.settled("acme", 4)).map(({ outcome }) => outcome)).toEqual(Array(4).fill("answered"));
  }, 60_000);

  it("lists names, removes only what is unused, and takes no value from an argument", async () => {
    await gateway.admin("PUT", "/secrets/spare", { value: "unused" });
    const results = await Promise.all([
      secret(["remove", "spare"]),
      secret(["remove", "model"]),
      secret(["set", "model", "pasted-value"], "piped"),
      secret(["set", "model"], "\n"),
      secret(["reseal"]),
    ]);
    expect(results).toMatchObject([
      { code: 0 },
      failure("in use: tenants/acme/tenant.toml: chat.credential"),
      failure("standard input"),
      failure("empty"),
      failure("has one key"),
    ]);
    expect((await secret(["list"])).stdout).toBe("api\nbot\nhook\nmodel\nrunner\n");
    expect(JSON.stringify(results) + gateway.log).not.toMatch(/pasted-value|-model-key|-hook|mistyped/);
  }, 60_000);

  it("has a `dev` on a retired secret wait until that is reinstated", async () => {
    await gateway.kill();
    config.channels.telegram.webhook_secret = "first-hook";
    gateway.directory.write(config);
    await gateway.start(async () => {
      const [, id] = await until(() => /secret reinstate (\w+)/.exec(gateway.log), 50_000);
      expect(await secret(["reinstate", id])).toMatchObject({ code: 0 });
    });
    expect(telegram.webhook.secret).toBe("first-hook");
  }, 120_000);
});
