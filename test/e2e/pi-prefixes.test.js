import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { judgeCall } from "../../shared/domain/broker/model-policy.ts";
import { bash, ScriptedAgent } from "../../simulators/scripted-agent.ts";

// `npm ci --prefix runner/image --ignore-scripts` installs it, as CI does.
const hasPi = existsSync(new URL("../../runner/image/node_modules/@earendil-works", import.meta.url));

it.skipIf(!hasPi).each([
  ["anthropic", "claude-sonnet-5-6"],
  ["anthropic", "claude-haiku-4-5"],
  ["responses", "gpt-5.6-sol"],
  ["responses", "unlisted"],
  ["chat-completions", "unlisted"],
])("each of pi's requests extends the one before, on %s with %s", async (api, id) => {
  const cwd = mkdtempSync(join(tmpdir(), "tollgate-pi-"));
  const model = new ScriptedAgent({ script: [bash("seq 1500"), bash("seq 1500"), bash("echo a"), { text: "Done." }] });
  vi.stubEnv("PI_OFFLINE", "1");
  vi.stubGlobal("fetch", (url, init) => model.fetch(new Request(url, init)));
  onTestFinished(() => {
    vi.unstubAllGlobals().unstubAllEnvs();
    rmSync(cwd, { recursive: true });
  });
  const { pi } = await import("../../runner/image/src/pi.ts");
  const { connectModel } = await import("../../runner/image/src/model.ts");
  const { session } = await pi.createAgentSession({
    ...(await connectModel({ api, id, maxOutputTokens: 16_000 }, { url: "https://broker.test", token: "token" })),
    cwd,
    agentDir: cwd,
    thinkingLevel: "medium",
    settingsManager: pi.SettingsManager.inMemory({ compaction: { enabled: false }, cacheWarming: "off" }),
    sessionManager: pi.SessionManager.inMemory(cwd),
  });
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
