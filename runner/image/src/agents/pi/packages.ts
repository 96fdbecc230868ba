import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { writeWithFolders } from "../../job-files.ts";

const PACKAGES = "/tmp/packages";
const PINNED = /^((?:@\w[\w.~-]*\/)?\w[\w.~-]*)@\d+\.\d+\.\d+(?:-[\w.-]+)?(?:\+[\w.-]+)?$/;

export function packageFolder(pinned: string): string {
  const name = PINNED.exec(pinned)?.[1];
  if (!name) throw new Error(`The package "${pinned}" is not pinned. Write it as name@1.2.3.`);
  return join(PACKAGES, "node_modules", name);
}

/** Away from the work tree, whose .npmrc may be a stranger's. */
export async function installPackages(packages: string[], signal: AbortSignal): Promise<void> {
  if (new Set(packages.map(packageFolder)).size < new Set(packages).size) {
    throw new Error(`A package is named with two versions: ${packages.join(", ")}.`);
  }
  writeWithFolders(join(PACKAGES, "package.json"), "{}");
  // A package's peers are pi's own modules, which pi hands it.
  const flags = ["--ignore-scripts", "--legacy-peer-deps", "--save-exact", "--loglevel=error"];
  await promisify(execFile)("npm", ["install", ...flags, "--", ...packages], { cwd: PACKAGES, signal }).catch(
    ({ stderr, message }) => {
      throw new Error(`The packages did not install, so no model was called. ${stderr?.trim() || message}`);
    },
  );
}
