import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { wronglySkipped } from "../check-skips.js";
import { ROOT } from "../support/cli.js";

const report = (file, status) => ({
  testResults: [{ name: join(ROOT, "test", `${file}.test.js`), assertionResults: [{ fullName: "a test", status }] }],
});

it.each([
  ["e2e/job-container", ["containers"], 1],
  ["e2e/job-container", ["gitea"], 0],
  ["e2e/jobs-gate", ["gitea"], 1],
  ["e2e/jobs-gate", ["containers"], 0],
  ["e2e/jobs-whole", ["containers", "gitea"], 1],
  ["e2e/jobs-whole", ["containers"], 0],
  ["world/jobs/stories", [], 1],
  ["e2e/console", ["containers", "gitea"], 0],
])("a skip in %s, on a machine with %j, is %i faults", async (file, has, faults) => {
  const machine = { containers: () => has.includes("containers"), gitea: () => has.includes("gitea") };
  expect(await wronglySkipped([report(file, "skipped")], machine)).toHaveLength(faults);
  expect(await wronglySkipped([report(file, "passed")], machine)).toEqual([]);
});

it.each([
  ["skipped", 1, /pi-prefixes.test.js: a test/],
  ["passed", 0, /^$/],
])("exits for a %s job test with %i", (outcome, status, said) => {
  const folder = mkdtempSync(join(tmpdir(), "tollgate-skips-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "report.json"), JSON.stringify(report("e2e/pi-prefixes", outcome)));
  const args = [join(ROOT, "test/check-skips.js"), join(folder, "report.json")];
  expect(spawnSync(process.execPath, args, { encoding: "utf8" })).toMatchObject({
    status,
    stderr: expect.stringMatching(said),
  });
});
