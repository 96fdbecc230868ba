import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { SETTINGS } from "../../runner/image/src/agents/pi/settings.ts";
import { judgeCall } from "../../shared/domain/broker/model-policy.ts";
import { bash, ScriptedAgent } from "../../simulators/scripted-agent.ts";

// `npm ci --prefix runner/image --ignore-scripts` installs it, as CI does.
const hasPi = existsSync(new URL("../../runner/image/node_modules/@earendil-works", import.meta.url));

async function startPi(asked, script) {
  const cwd = mkdtempSync(join(tmpdir(), "tollgate-pi-"));
  const model = new ScriptedAgent({ script });
  vi.stubEnv("PI_OFFLINE", "1");
  vi.stubGlobal("fetch", (url, init) => model.fetch(new Request(url, init)));
  onTestFinished(() => {
    vi.unstubAllGlobals().unstubAllEnvs();
    rmSync(cwd, { recursive: true });
  });
  const { pi } = await import("../../runner/image/src/agents/pi/sdk.ts");
  const { connectModel } = await import("../../runner/image/src/agents/pi/model.ts");
  const { session } = await pi.createAgentSession({
    ...(await connectModel({ ...asked, maxOutputTokens: 16_000 }, { url: "https://broker.test", token: "token" })),
    cwd,
    agentDir: cwd,
    settingsManager: pi.SettingsManager.inMemory({ compaction: { enabled: false }, cacheWarming: "off" }),
    sessionManager: pi.SessionManager.inMemory(cwd),
  });
  return { model, session };
}

it.skipIf(!hasPi).each([
  ["anthropic", "claude-sonnet-5-6"],
  ["anthropic", "claude-haiku-4-5"],
  ["responses", "gpt-5.6-sol"],
  ["responses", "unlisted"],
  ["chat-completions", "unlisted"],
])("each of pi's requests extends the one before, on %s with %s", async (api, id) => {
  const script = [bash("seq 1500"), bash("seq 1500"), bash("echo a"), { text: "Done." }];
  const { model, session } = await startPi({ api, id }, script);
  await session.prompt("Count.");
  await session.prompt("And now?");
  session.dispose();

  const calls = model.calls.map(({ body, headers }) => judgeCall(api, body, { beta: headers["anthropic-beta"] }));
  expect(calls).toHaveLength(5);
  for (const [index, { prefixes, inputTokens }] of calls.slice(1).entries()) {
    const before = calls[index];
    const addedTokens = prefixes.find(({ digest }) => digest === before.prefixes.at(-1).digest)?.addedTokens;
    expect(addedTokens).toBeGreaterThan(inputTokens - before.inputTokens);
    expect(addedTokens).toBeLessThan(inputTokens - before.inputTokens + 2000);
  }
});

it.skipIf(!hasPi).each([
  ["responses", "gpt-5.6-sol", undefined, /"effort":"medium"/],
  ["responses", "gpt-5.6-sol", "none", /"effort":"none"/],
  ["responses", "unlisted", "low", /"effort":"low"/],
  ["anthropic", "claude-sonnet-5-6", "high", /"effort":"high"/],
  ["anthropic", "unlisted", "low", /"budget_tokens"/],
  ["chat-completions", "unlisted", "high", /"role":"system".*"reasoning_effort":"high"/],
  ["chat-completions", "unlisted", undefined, /^(?!.*reasoning_effort)/],
])("on %s with %s, the effort %s is sent in a way that the broker passes", async (api, id, effort, sent) => {
  const { model, session } = await startPi({ api, id, effort }, [{ text: "Done." }]);
  await session.prompt("Think.");
  session.dispose();
  const [{ body, headers }] = model.calls;
  expect(JSON.stringify(body)).toMatch(sent);
  expect(judgeCall(api, body, { beta: headers["anthropic-beta"] })).toHaveProperty("inputTokens");
});

it.skipIf(!hasPi)(
  "pi takes our retry settings, and its provider's SDK makes no retry [CONST-RETRY-INFRA-ONLY]",
  async () => {
    const { pi } = await import("../../runner/image/src/agents/pi/sdk.ts");
    const [ours, its] = [SETTINGS, {}].map((settings) => pi.SettingsManager.inMemory(settings));
    expect(ours.getRetrySettings()).toMatchObject({ enabled: true, maxRetries: 44, baseDelayMs: 2500 });
    expect(its.getRetrySettings().maxRetries).not.toBe(44);
    expect(ours.getProviderRetrySettings().maxRetries).toBe(0);
  },
);
