// Fails if vitest's JSON reports show a skipped job test that this machine could have run.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";

const JOB_FILE = /[\\/]jobs[\\/][^\\/]*$|[\\/](job|broker|venue|runner|pi-|forge)[^\\/]*$/;
/** What a test file needs of the machine, by what its source mentions. */
const NEEDS = { containers: /prepareJobImage/, gitea: /gitea/i };

/** `machine` has a function for each of `NEEDS`, which says whether it has that. */
export async function wronglySkipped(reports, machine) {
  const found = [];
  for (const { name, assertionResults } of reports.flatMap(({ testResults }) => testResults)) {
    const skipped = assertionResults.filter(({ status }) => status !== "passed" && status !== "failed");
    if (skipped.length === 0) continue;
    const source = readFileSync(name, "utf8");
    const needs = Object.keys(NEEDS).filter((need) => NEEDS[need].test(source));
    if (needs.length === 0 && !JOB_FILE.test(name)) continue;
    const met = await Promise.all(needs.map((need) => machine[need]()));
    if (met.every(Boolean)) found.push(...skipped.map(({ fullName }) => `${basename(name)}: ${fullName}`));
  }
  return found;
}

const isInstalled = (program) => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0;

/** Having the tools counts, so that a fault in our own use of them cannot pass as the machine's. */
function thisMachine() {
  let prepared;
  return {
    async containers() {
      prepared ??= (await import("./support/job-image.js")).prepareJobImage();
      const { image, isSuspect, lacksBase } = await prepared;
      return Boolean(image || isSuspect || (lacksBase && process.getuid?.() === 0 && isInstalled("debootstrap")));
    },
    gitea: async () =>
      isInstalled("micromamba") || Boolean(await (await import("./support/gitea-process.js")).findOrInstall()),
  };
}

if (import.meta.main) {
  const reports = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")));
  const skipped = await wronglySkipped(reports, thisMachine());
  if (skipped.length > 0) {
    console.error(`These job tests were skipped, though this machine can run them:\n${skipped.join("\n")}`);
    process.exitCode = 1;
  }
}
