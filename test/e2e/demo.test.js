import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { spawnTollgate, tollgate, until } from "../support/cli.js";
import { prepareJobImage } from "../support/job-image.js";
import { startModelApis, startTelegram } from "../support/services.js";

const { image } = await prepareJobImage();

// One state for all, as a person has who runs the demo again with other variables.
const state = mkdtempSync(join(tmpdir(), "tollgate-demo-"));
const DEMO = ["demo", "--state", state];
afterAll(() => rmSync(state, { recursive: true, force: true, maxRetries: 3 }));

it("with no terminal and no key, shows a total that the query tool computed, and labels the answer as simulated", async () => {
  const { code, stdout, stderr } = await tollgate(DEMO);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/Model: SIMULATED.*\n\n> .+\n\[simulated\] /);
  expect(stdout.match(/^> /gm)).toHaveLength(1);
  // 42,500, 30,000, 64,000 and 9,500, of which the model was sent none with its question.
  expect(stdout).toContain("Without Alder Works, the total annual value is $146,000 from 4 accounts.");
  expect(stdout).toContain("Customer: $106,500 from 2 accounts");
  expect(stdout).not.toMatch(/RECORD|USER MESSAGE/);
});

it("ends cleanly when its reader leaves, as `head` does", async () => {
  const run = spawnTollgate(DEMO);
  run.child.stdout.destroy();
  expect({ code: await run.exited, stderr: run.stderr }).toEqual({ code: 0, stderr: "" });
});

it.each([
  ["TOLLGATE_MODEL_URL", ({ url, key }) => ({ TOLLGATE_MODEL_URL: `${url}/v1`, TOLLGATE_MODEL_KEY: key })],
  ["ANTHROPIC_API_KEY", ({ url, key }) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key })],
])("with %s, bills that model once and prints its answer", async (_, variables) => {
  const apis = await startModelApis({ answer: () => "A paid answer." });
  onTestFinished(() => apis.close());
  const { code, stdout, stderr } = await tollgate(DEMO, { env: variables(apis) });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/real call.*\nA paid answer\.\n$/s);
  expect(stdout).not.toMatch(new RegExp(`simulated|${apis.key}`, "i"));
  expect(apis.runs).toHaveLength(1);
});

it("with a key that the model refuses, exits 1 and names the cause", async () => {
  const apis = await startModelApis();
  onTestFinished(() => apis.close());
  const { code, stderr } = await tollgate(DEMO, {
    env: { ANTHROPIC_BASE_URL: apis.url, ANTHROPIC_API_KEY: "mistaken" },
  });
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/does not accept the key/) });
  expect(apis.runs).toEqual([]);
});

it("with a bot token, polls, and answers only the chat that sent the printed code", async () => {
  const [member, stranger] = [101, 102];
  const [telegram, apis] = await Promise.all([startTelegram(), startModelApis({ answer: () => "A paid answer." })]);
  const run = spawnTollgate(DEMO, {
    env: {
      TELEGRAM_BOT_TOKEN: telegram.token,
      TELEGRAM_API_URL: telegram.url,
      TOLLGATE_MODEL_URL: `${apis.url}/v1`,
      TOLLGATE_MODEL_KEY: apis.key,
    },
  });
  onTestFinished(() => Promise.all([run.child.kill("SIGKILL"), telegram.close(), apis.close()]));
  const joining = await until(() => /\/join \w+\n/.exec(run.stdout)?.[0].trim());
  const shown = (chat) => telegram.botMessages(chat).map(({ text }) => text);

  telegram.say({ chat: member, text: "too early" });
  telegram.say({ chat: member, text: joining });
  telegram.say({ chat: stranger, text: joining });
  telegram.say({ chat: stranger, text: "from a stranger" });
  telegram.say({ chat: member, text: "from a member" });
  await until(
    () => shown(member).includes("A paid answer.") && shown(stranger).filter((text) => text !== "…").length > 1,
  );
  run.child.kill("SIGINT");

  expect(await run.exited).toBe(0);
  expect(shown(stranger)).toEqual([expect.stringContaining("not valid"), expect.stringContaining("not set up")]);
  expect(apis.runs.map(({ input }) => input).join()).not.toMatch(/too early|from a stranger/);
  expect(apis.runs).toHaveLength(2);
  expect(telegram.calls.setWebhook).toBe(0);
});

describe("with --job", () => {
  function expectPullRequest({ code, stdout, stderr }) {
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toContain("Forge and model: SIMULATED.");
    expect(stdout).toMatch(/\[simulated\] Pull request #2, pi\/issue-1 into main.*Closes #1/s);
    expect(stdout).toMatch(/^--- a\/total\.js\n.*^\+ .*item\.cents \* item\.quantity/ms);
    expect(stdout).toMatch(/Job 1 · 5 model calls.*was called 5 times/s);
    expect(readdirSync(state).filter((name) => name.startsWith("job-"))).toEqual([]);
  }

  it("and no container engine, says that the agent is simulated too, and uses no key that it finds", async () => {
    const [apis, programs] = [await startModelApis(), join(state, "programs")];
    onTestFinished(() => apis.close());
    mkdirSync(programs);
    for (const name of ["podman", "docker"]) writeFileSync(join(programs, name), "#!/bin/sh\nexit 1", { mode: 0o755 });
    const env = { PATH: `${programs}:${process.env.PATH}`, ANTHROPIC_BASE_URL: apis.url, ANTHROPIC_API_KEY: apis.key };
    const run = await tollgate([...DEMO, "--job"], { env });
    expectPullRequest(run);
    expect(run.stdout).toContain("Agent and container: SIMULATED.");
    expect(apis.runs).toEqual([]);
    expect(await tollgate([...DEMO, "--image", "mine"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Jobs need podman or Docker"),
    });
  });

  it.skipIf(!image)("and a job image, has the real agent do the work in a container", async () => {
    const run = await tollgate([...DEMO, "--job", "--image", image]);
    expectPullRequest(run);
    expect(run.stdout).toMatch(/Agent: the real one.*== Running the flow "fix" with pi and simulated/s);
  });
});
