import { globSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { cloudflareTest } from "@cloudflare/vitest-plugin";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { writeConsole } from "./console/build.ts";
import { standInFor } from "./test/world/stand-ins.js";

// Two projects import the Worker, which imports the built console.
await writeConsole();

const sqlAsText = {
  name: "sql-as-text",
  load: (id) => (id.endsWith(".sql") ? `export default ${JSON.stringify(readFileSync(id, "utf8"))}` : null),
};

const standIns = {
  name: "stand-ins",
  enforce: "pre",
  resolveId(name) {
    const url = standInFor(name);
    return url && fileURLToPath(url);
  },
};

const testSecrets = { TOLLGATE_KEY: Buffer.alloc(32, 7).toString("base64"), TOLLGATE_ADMIN_TOKEN: "a".repeat(32) };

/** A process keeps the modules that it has loaded and optimised, from one file to the next. */
const sharedProcess = { isolate: false, restoreMocks: true, unstubEnvs: true, unstubGlobals: true };

/** Unit tests that replace a module need a process of their own, and those that start programs are not quick. */
const UNIT_TESTS = "test/unit/**/*.test.js";
const isolated = globSync(UNIT_TESTS, { cwd: import.meta.dirname }).filter((file) =>
  /vi\.mock\(|node:child_process/.test(readFileSync(new URL(file, import.meta.url), "utf8")),
);

/** These make much garbage, or measure memory, so each gets a heap of its own. */
const HEAVY = ["crashes", "large-apply", "tools/crashes", "limits", "upgrades"].map(
  (name) => `test/world/${name}.test.js`,
);

/** vitest starts the largest files first. These are slow for their size, and would leave a core idle at the end. */
const SLOW = [
  "world/crashes",
  "world/large-apply",
  "world/tools/crashes",
  ...["package", "venue-contract", "jobs-whole", "deploy", "upgrade", "jobs-surviving", "crash", "serve-image"].map(
    (name) => `e2e/${name}`,
  ),
];

class SlowFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => SLOW.some((name) => moduleId.endsWith(`/${name}.test.js`));
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  test: {
    // Most files wait on other processes, so even two cores can run three.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: SlowFirst },
    projects: [
      { test: { ...sharedProcess, name: "unit", include: [UNIT_TESTS], exclude: isolated, testTimeout: 60_000 } },
      { test: { name: "isolated", include: isolated, testTimeout: 60_000 } },
      {
        plugins: [sqlAsText, standIns],
        test: {
          ...sharedProcess,
          name: "world",
          include: ["test/world/**/*.test.js"],
          exclude: HEAVY,
          execArgv: ["--max-semi-space-size=64", "--single-threaded-gc"],
          testTimeout: 180_000,
        },
      },
      { plugins: [sqlAsText, standIns], test: { name: "heavy", include: HEAVY, testTimeout: 180_000 } },
      {
        plugins: [cloudflareTest({ wrangler: { configPath: "wrangler.toml" }, miniflare: { bindings: testSecrets } })],
        test: { name: "workerd", include: ["test/workerd/**/*.test.js"], testTimeout: 30_000 },
      },
      { test: { name: "e2e", include: ["test/e2e/**/*.test.js"], testTimeout: 120_000, hookTimeout: 120_000 } },
      { test: { name: "live", include: ["test/live/**/*.test.js"], testTimeout: 120_000, hookTimeout: 600_000 } },
    ],
  },
});
