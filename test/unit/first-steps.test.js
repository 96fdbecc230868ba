import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { init } from "../../cli/commands/init.ts";
import { leftToDo } from "../../cli/deploy/by-hand.ts";
import { loadDirectory } from "../../cli/directory/load.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

function initWith(env) {
  const directory = mkdtempSync(join(tmpdir(), "tollgate-init-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const name of Object.keys(process.env))
    if (/^(TOLLGATE|TELEGRAM|ANTHROPIC|OPENAI)_/.test(name)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const printed = { out: "", warned: "" };
  vi.spyOn(console, "log").mockImplementation((text) => (printed.out += text));
  vi.spyOn(console, "error").mockImplementation((text) => (printed.warned += text));
  init(directory, {});
  return { directory, ...printed };
}

it("says what init took from the shell and did not save", () => {
  const { out } = initWith({ ANTHROPIC_API_KEY: "key", TELEGRAM_BOT_TOKEN: "1:token" });
  expect(out).toMatch(/also a Telegram bot.*need ANTHROPIC_API_KEY and TELEGRAM_BOT_TOKEN too/s);
  expect(initWith({}).out).not.toMatch(/Telegram|Other terminals/);
});

it("warns of a shell that is set up for another gateway", () => {
  const { warned } = initWith({ TOLLGATE_URL: "https://gateway.test", TOLLGATE_ADMIN_TOKEN: "token" });
  expect(warned).toMatch(/another gateway.*unset TOLLGATE_URL TOLLGATE_ADMIN_TOKEN$/);
  expect(initWith({}).warned).toBe("");
});

it("leaves nothing to do by hand for the channel that init writes", () => {
  const { plan } = loadDirectory(initWith({}).directory, null);
  expect(leftToDo(plan, "https://gateway.test")).toEqual([]);
  const renamed = { ...plan, channels: { shop: plan.channels["demo-api"] } };
  expect(leftToDo(renamed, "https://gateway.test")).toEqual([expect.stringContaining("/hooks/shop")]);
});
