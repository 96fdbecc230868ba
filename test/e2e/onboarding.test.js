import { existsSync, globSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { loadDirectory } from "../../cli/directory/load.ts";
import { AdminClient } from "../../cli/gateway/client.ts";
import { startWorkerd } from "../../cli/local/workerd.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { ROOT, spawnTollgate, tollgate, until } from "../support/cli.js";
import { Directory } from "../support/directory.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";

let gateway, telegram, apis;

beforeAll(async () => {
  [telegram, apis] = await Promise.all([startTelegram(), startModelApis({ answer: () => "The answer." })]);
  gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { main: apis.settings.openai, other: { ...apis.settings.anthropic, model: "other-model" } },
    defaults: {
      chat: { service: "assistant", runtime: "main", model: "default-model" },
      records: { store: "builtin" },
    },
    tenants: { listed: { rooms: ["telegram:-9"] } },
  });
  telegram.connect(gateway);
});
afterAll(() => Promise.all([gateway?.close(), telegram.close(), apis.close()]));

const run = (...args) => gateway.run(args, { cwd: gateway.directory.path });
const folderOf = (tenant) => join(gateway.directory.path, "tenants", tenant);
const roomsOf = async (tenant) => (await gateway.status(tenant)).rooms;
const refused = (words) => ({ code: 1, stderr: expect.stringContaining(words) });

/** Gives the /join line that the command prints. */
async function joinLine(...args) {
  const { code, stdout, stderr } = await run(...args);
  expect(code, stderr).toBe(0);
  return /\/join \w+/.exec(stdout)[0];
}

function replyTo(chat, text) {
  const { message_id } = telegram.say({ chat, from: 100, text });
  const isReply = (message) => message.replyTo === message_id && message.text !== "…";
  return until(() => telegram.botMessages(chat).find(isReply)?.text);
}

it("goes from `tenant add` to an answer from the tenant's book, with a code that works once", async () => {
  const line = await joinLine("tenant", "add", "acme");
  expect(await replyTo(-1, line)).toContain("belongs to acme");
  expect(await replyTo(-2, line)).toContain("not valid");
  expect(await roomsOf("acme")).toEqual(["telegram:-1"]);

  await run("records", "import", "acme", gateway.directory.file("book.csv", "id,name\nA-1,Alder Works"));
  expect(await replyTo(-1, "@toll_bot Who are our accounts?")).toBe("The answer.");
  expect(apis.runs.at(-1)).toMatchObject({ model: "default-model", input: expect.stringContaining("Alder Works") });
});

it("binds the room that `tenant add` is given, and writes nothing if it may not", async () => {
  expect(await run("tenant", "add", "direct", "--room", "telegram:*")).toMatchObject(refused("Anybody can reach"));
  const { stdout } = await run("tenant", "add", "direct", "--room", "telegram:-8");
  expect(stdout).not.toContain("/join");
  expect(await replyTo(-8, "@toll_bot Hello?")).toBe("The answer.");
});

it("prints a working key for `tenant add --api`, and lists another's budget", async () => {
  const { base_url, token, model } = JSON.parse((await run("tenant", "add", "shop", "--api", "--json")).stdout);
  const body = JSON.stringify({ speaker: "ann", origin: "https://app.example.com" });
  const headers = { authorization: `Bearer ${token}` };
  const made = await fetch(`${base_url}/browser_tokens`, { method: "POST", headers, body });
  expect([model, (await made.json()).model]).toEqual(["shop", "shop"]);

  const create = (...more) => run("token", "create", "trial", "--scope", "ask", "--tenant", "shop", ...more);
  expect(await create("--per", "day")).toMatchObject(refused("--budget or --turns"));
  await create("--turns", "50", "--per", "day");
  expect((await run("token", "list")).stdout).toMatch(/trial +ask +shop .* 50 turns a day/);
});

it("keeps a joined room through a later apply, and writes only what [defaults] does not say", async () => {
  await replyTo(-3, await joinLine("tenant", "add", "beta", "--runtime", "other"));
  const written = readFileSync(join(folderOf("beta"), "tenant.toml"), "utf8");
  expect(written).not.toMatch(/service|records/);
  gateway.directory.file("tenants/beta/tenant.toml", written.replace("[]", '["telegram:-4"]'));
  expect((await run("apply")).code).toBe(0);
  expect((await roomsOf("beta")).sort()).toEqual(["telegram:-3", "telegram:-4"]);
  expect(await replyTo(-3, "@toll_bot Hello?")).toBe("The answer.");
  expect(apis.runs.at(-1).model).toBe("other-model");
});

it("stops answering in a room that is unbound, which another tenant may then join", async () => {
  await replyTo(-5, await joinLine("tenant", "add", "gamma"));
  expect(await run("tenant", "unbind", "listed", "telegram:-5")).toMatchObject(refused("No invitation bound"));
  expect(await run("tenant", "unbind", "listed", "telegram:-9")).toMatchObject(refused("tenant.toml"));
  expect((await run("tenant", "unbind", "gamma", "telegram:-5")).code).toBe(0);

  const billed = apis.runs.length;
  expect(await replyTo(-5, "@toll_bot Anyone?")).toContain("not set up to answer here");
  expect(await replyTo(-5, "/id")).toContain("no team yet");
  expect(await replyTo(-5, await joinLine("invite", "listed"))).toContain("belongs to listed");
  expect(await replyTo(-5, "@toll_bot And now?")).toBe("The answer.");
  expect(apis.runs).toHaveLength(billed + 1);
  expect(await roomsOf("gamma")).toEqual([]);
});

it("says how to send the code in Slack, which keeps a leading slash for itself", async () => {
  expect((await run("invite", "listed")).stdout).toMatch(/\/join (\w+)\n.*Slack.*@\w+ \/join \1/s);
});

it("keeps a joined room while its channel is away, and answers there when it is back", async () => {
  await replyTo(-6, await joinLine("tenant", "add", "patient"));
  const files = ["tollgate.toml", ...globSync("tenants/*/tenant.toml", { cwd: gateway.directory.path })];
  const saved = files.map((name) => readFileSync(join(gateway.directory.path, name), "utf8"));
  const applyWith = (change) => {
    for (const [index, name] of files.entries()) gateway.directory.file(name, change(saved[index]));
    return run("apply");
  };
  const away = await applyWith((text) => text.replace(/\[channels.telegram\](\n.+)+|"telegram:-\d"/, ""));
  const roomsMeanwhile = await roomsOf("patient");
  const back = await applyWith((text) => text);
  expect(away).toMatchObject({ code: 0, stderr: expect.stringMatching(/Warning: .*dormant.*telegram:-6/) });
  expect(roomsMeanwhile).toEqual([]);
  expect(back).toMatchObject({ code: 0, stderr: expect.not.stringContaining("dormant") });
  expect(await replyTo(-6, "@toll_bot Still there?")).toBe("The answer.");
});

it("has the watchdog activate a tenant whose rooms changed after an interrupted apply", async () => {
  const bot = await startTelegram();
  const config = (runtime) => ({
    channels: { telegram: bot.settings },
    runtimes: { main: apis.settings.openai, other: apis.settings.anthropic },
    tenants: { acme: { rooms: [], chat: { runtime } } },
  });
  const directory = new Directory(config("main"));
  // Not `tollgate dev`, whose watchdog cannot be made to run.
  const secrets = { TOLLGATE_KEY: randomKey(), TOLLGATE_ADMIN_TOKEN: ADMIN_TOKEN };
  const workerd = await startWorkerd({ port: 0, storage: join(directory.root, "state"), secrets, onLog() {} });
  onTestFinished(() => Promise.all([workerd.dispose(), bot.close()]).then(() => directory.remove()));
  const admin = new AdminClient((await workerd.ready).origin, ADMIN_TOKEN);
  const status = () => admin.call("getTenant", { tenant: "acme" });
  const swapIn = (runtime) => {
    directory.write(config(runtime));
    return admin.call("apply", { body: loadDirectory(directory.path, directory.env).deployment });
  };
  await swapIn("main");
  await admin.all("activate");
  bot.connect(admin);

  const joinRoom = async () => {
    bot.say({ chat: -1, text: `/join ${(await admin.call("invite", { tenant: "acme" })).code}` });
    await bot.delivered();
  };
  const unbindRoom = () => admin.call("unbindRoom", { tenant: "acme", room: "telegram:-1" });
  for (const [runtime, change, rooms] of [
    ["other", joinRoom, ["telegram:-1"]],
    ["main", unbindRoom, []],
  ]) {
    await swapIn(runtime);
    await change();
    expect(await status()).toMatchObject({ active: false, rooms });
    await (await workerd.getWorker()).scheduled({ scheduledTime: new Date(0) });
    await expect.poll(status, { timeout: 10_000 }).toMatchObject({ active: true, rooms });
  }
});

it("goes from `init` to an answer from a book as docs/guides/records.md says, and adds tenants with no choice", async () => {
  const [, guide] = /## From nothing to an answer(.*?)\n## /s.exec(
    readFileSync(join(ROOT, "docs/guides/records.md"), "utf8"),
  );
  const cwd = gateway.directory.root;
  const env = { TOLLGATE_MODEL_URL: `${apis.url}/v1`, TOLLGATE_MODEL_KEY: apis.key };
  let printed;
  async function type(line) {
    const [, ...args] = line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
    if (args[0] === "dev") {
      const dev = spawnTollgate([...args, "--port", "0"], { cwd, env });
      onTestFinished(() => dev.child.kill() && dev.exited);
      env.TOLLGATE_URL = await until(() => /^ready (\S+)$/m.exec(dev.stdout)?.[1]);
    } else {
      printed = await tollgate(args, { cwd, env });
      expect(printed.code, printed.stderr).toBe(0);
    }
  }
  for (const [, lead, kind, text] of guide.matchAll(/(.*?)```(\w+)\n(.*?)```/gs)) {
    const path = join(cwd, [...lead.matchAll(/`(\S+\.\w+)`/g)].at(-1)?.[1] ?? "");
    if (kind === "sh") for (const line of text.trim().split("\n")) await type(line);
    else writeFileSync(path, kind === "html" ? readFileSync(path, "utf8").replace(/.*\n/, text) : text);
  }
  expect(printed.stdout).toBe("The answer.\n");
  expect(apis.runs.at(-1).rawBody).toContain("You are the analyst");
  expect(apis.runs.at(-1).input.match(/^RECORD: .*/gm)).toEqual([expect.stringContaining("Alder Works")]);

  await type("tollgate tenant add plain --dir my-gateway");
  await type("tollgate tenant add sales --service analyst --dir my-gateway");
  await type("tollgate records import sales accounts.csv --dir my-gateway");
});

it.each([
  [["../up"], "lower-case"],
  [["delta", "--runtime", "none"], '"main" or "other"'],
  [["delta", "--service", "none"], 'no service "none"'],
  [["delta", "--credential", "env:UNSET"], "UNSET is not set"],
])("leaves no files behind when it refuses `tenant add %s`", async (args, words) => {
  expect(await run("tenant", "add", ...args)).toMatchObject(refused(words));
  expect(existsSync(folderOf(args[0]))).toBe(false);
});

it("gives no new team the name, and so the book, of a tenant that the gateway holds", async () => {
  await joinLine("tenant", "add", "former");
  expect(await run("tenant", "add", "former")).toMatchObject(refused("tollgate invite former"));
  rmSync(folderOf("former"), { recursive: true });
  expect(await run("tenant", "add", "former")).toMatchObject(refused('has had, a tenant "former"'));
});

it("writes the files with no gateway, and says what is left to do", async () => {
  const { path, env } = gateway.directory;
  const { code, stdout } = await tollgate(["tenant", "add", "offline", "--dir", path], { env });
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining("tollgate invite offline") });
  expect((await run("check")).code).toBe(0);
});
