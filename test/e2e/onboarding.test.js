import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { tollgate, until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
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
  telegram.say({ chat: -5, from: 100, text: "@toll_bot Anyone?" });
  expect(await replyTo(-5, "/id")).toContain("no team yet");
  expect(await replyTo(-5, await joinLine("invite", "listed"))).toContain("belongs to listed");
  expect(await replyTo(-5, "@toll_bot And now?")).toBe("The answer.");
  expect(apis.runs).toHaveLength(billed + 1);
  expect(await roomsOf("gamma")).toEqual([]);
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
  expect(await run("tenant", "add", "former")).toMatchObject(refused('still has a tenant "former"'));
});

it("writes the files with no gateway, and says what is left to do", async () => {
  const { path, env } = gateway.directory;
  const { code, stdout } = await tollgate(["tenant", "add", "offline", "--dir", path], { env });
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining("tollgate invite offline") });
  expect((await run("check")).code).toBe(0);
});
