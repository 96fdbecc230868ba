import { execFileSync } from "node:child_process";
import { chmodSync, globSync, mkdtempSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { keptBundle } from "../../bin/bundles.js";
import { bundleWorker } from "../../cli/local/worker-bundle.ts";
import { ROOT } from "../support/cli.js";

let folder, source, builds;
const startProcessAt = (ms) => vi.spyOn(performance, "timeOrigin", "get").mockReturnValue(ms);
const bundle = async () =>
  (await keptBundle("entry", async () => ({ text: `build ${++builds}`, inputs: [source] }))).split("\n")[1];

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "tollgate-bundles-"));
  [source, builds] = [join(folder, "source.ts"), 0];
  writeFileSync(source, "one");
  vi.stubEnv("XDG_CACHE_HOME", folder);
  startProcessAt(Date.now() + 60_000);
});
afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  rmSync(folder, { recursive: true });
});

it("bundles again only when a source has changed, even to the same size and date, or is gone", async () => {
  utimesSync(source, 0, 0);
  expect([await bundle(), await bundle()]).toEqual(["build 1", "build 1"]);
  // As a later second would, on a file system that keeps no finer time.
  for (const { ctimeMs } = statSync(source); statSync(source).ctimeMs === ctimeMs; ) writeFileSync(source, "two");
  utimesSync(source, 0, 0);
  expect([await bundle(), await bundle()]).toEqual(["build 2", "build 2"]);
  rmSync(source);
  expect(await bundle()).toBe("build 3");
});

it("keeps nothing that was made while a source was changing", async () => {
  startProcessAt(Date.now());
  expect([await bundle(), await bundle()]).toEqual(["build 1", "build 2"]);
});

it("runs nothing that another user owns or could have written", async () => {
  expect([await bundle(), await bundle()]).toEqual(["build 1", "build 1"]);
  chmodSync(globSync(join(folder, "**", "entry.js"))[0], 0o666);
  expect([await bundle(), await bundle()]).toEqual(["build 2", "build 2"]);
  vi.spyOn(process, "geteuid").mockReturnValue(process.geteuid() + 1);
  expect(await bundle()).toBe("build 3");
});

it("looks for no cache under the folder that it is run in", async () => {
  vi.stubEnv("HOME", folder);
  vi.stubEnv("XDG_CACHE_HOME", relative(process.cwd(), join(folder, "here")));
  await bundle();
  expect([globSync("here/**/entry.js", { cwd: folder }), globSync(".cache/**/entry.js", { cwd: folder })]).toEqual([
    [],
    [expect.any(String)],
  ]);
});

it("works with nowhere to write", async () => {
  vi.stubEnv("XDG_CACHE_HOME", source);
  expect([await bundle(), await bundle()]).toEqual(["build 1", "build 2"]);
});

it("counts the console, the migrations and the dependencies among the Worker's sources", async () => {
  const { inputs } = await bundleWorker("workers/index.ts");
  const wanted = [
    "console/style.css",
    "console/main.tsx",
    "shared/api/routes.ts",
    "migrations/tenant/0000_initial.sql",
  ];
  expect(inputs).toEqual(expect.arrayContaining([...wanted, expect.stringMatching(/^node_modules\/hono\//)]));
});

it("runs the command on a machine that has kept nothing", () => {
  const printed = execFileSync(process.execPath, [join(ROOT, "bin", "tollgate.js"), "--version"], { encoding: "utf8" });
  expect(printed).toMatch(/^\d+\.\d+\.\d+\n$/);
});
