import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { afterAll, expect, it, onTestFinished, vi } from "vitest";
import { endingOf } from "../../runner/image/src/agents/activity.ts";
import { readEvent } from "../../runner/image/src/agents/claude-code/events.ts";
import { environmentFor, restoreEnvironment } from "../../runner/image/src/agents/claude-code/settings.ts";
import { MCP_SERVER, serveRequestTools } from "../../runner/image/src/mcp-server.ts";
import { collectRequests } from "../../runner/image/src/requests.ts";
import { AGENT_NAMES, agentsToInstall } from "../../shared/jobs/agents.ts";
import { AGENT_FACTS } from "../support/agents.js";

const root = await vi.hoisted(async () => {
  const [{ mkdtempSync }, { tmpdir }] = await Promise.all([import("node:fs"), import("node:os")]);
  return mkdtempSync(`${tmpdir()}/tollgate-agents-`);
});
vi.mock("../../runner/image/src/paths.ts", async (original) => ({
  .../** @type {object} */ (await original()),
  REQUESTS: `${root}/requests`,
  OUTBOX: `${root}/outbox`,
}));
afterAll(() => rmSync(root, { recursive: true }));

const inImage = (path) => new URL(`../../runner/image/${path}`, import.meta.url);

it("has a driver and a place in the contract suite for each agent", () => {
  const folders = readdirSync(inImage("src/agents")).filter((name) => !name.includes("."));
  expect([folders.sort(), Object.keys(AGENT_FACTS).sort()]).toEqual([AGENT_NAMES.toSorted(), AGENT_NAMES.toSorted()]);
});

it.each(agentsToInstall(AGENT_NAMES))("installs one exact version of %s [CONST-PI-VERSION-PINNED]", (agent) => {
  const read = (name) => JSON.parse(readFileSync(inImage(`src/agents/${agent}/${name}`), "utf8"));
  const [[name, version]] = Object.entries(read("package.json").dependencies);
  const { "": _, ...locked } = read("package-lock.json").packages;
  expect(locked[`node_modules/${name}`].version).toBe(version);
  for (const { integrity, resolved } of Object.values(locked))
    expect([integrity, resolved]).toEqual([expect.any(String), undefined]);
  expect(readFileSync(inImage("Containerfile"), "utf8")).toContain(`RUN sh install-agent ${agent}\n`);
  expect(readFileSync(new URL("../../docs/guides/agents.md", import.meta.url), "utf8")).toContain(`| ${version} |`);
});

it("takes requests from MCP's own client over stdio, and tells the model what is wrong with one", async () => {
  const server = await serveRequestTools(0);
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close().then(() => void server.close()));
  await client.connect(new StdioClientTransport(MCP_SERVER));
  const call = (name, input) => client.callTool({ name: `request_${name}`, arguments: input });
  const refused = (words) => ({ isError: true, content: [{ text: expect.stringContaining(words) }] });

  expect((await client.listTools()).tools.map(({ name }) => name)).toContain("request_review");
  const body = "é😀".repeat(10_000);
  expect(await call("comment", { body })).not.toHaveProperty("isError");
  expect(await call("comment", { body: `${body}!` })).toMatchObject(refused("20000 characters at most"));
  expect(await call("pull_request", {})).toMatchObject(refused("The title is missing"));
  expect(await call("follow_up", { flow: "fix", task: "More" })).toMatchObject(refused("no follow-ups"));
  await expect(call("merge", {})).rejects.toThrow("There is no tool");
  expect(collectRequests(0, () => {})).toMatchObject({ comments: [body], pullRequest: null, followUps: [] });
});

it.each([
  ["API Error: 402 Job quota exceeded: this call could cost more than the job has left.", "refused"],
  ["API Error: Claude's response exceeded the 4096 output token maximum.", "output-limit"],
  ["Prompt is too long", "model"],
])("reads Claude Code's error %s, which it calls a success", (result, stoppedBy) => {
  /** @type {any} */
  const event = { type: "result", subtype: "success", is_error: true, result };
  const [outcome] = /** @type {any} */ (readEvent(event));
  expect(endingOf(outcome, "", new AbortController().signal)).toMatchObject({ stoppedBy });
});

it("gives Claude Code the broker, and its commands the operator's own variables", () => {
  const ofJob = { ANTHROPIC_API_KEY: "it's $fake", ANTHROPIC_AUTH_TOKEN: "other" };
  /** @type {any} */
  const job = { spec: { model: { maxOutputTokens: 1 } }, broker: { url: "http://broker.test", token: "job" } };
  const env = environmentFor(job, ofJob);
  expect([env.ANTHROPIC_API_KEY, env.ANTHROPIC_AUTH_TOKEN]).toEqual(["job", undefined]);
  const seen = execFileSync("/bin/sh", ["-c", `${restoreEnvironment(ofJob)} env | grep ^ANTHROPIC | sort`], { env });
  expect(String(seen)).toBe("ANTHROPIC_API_KEY=it's $fake\nANTHROPIC_AUTH_TOKEN=other\n");
});
