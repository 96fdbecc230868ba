import { appendFileSync, existsSync, lstatSync, rmSync } from "node:fs";
import { join } from "node:path";
import { git, gitBytes, gitList, succeeds } from "./git.ts";
import { WORKSPACE } from "./paths.ts";
import { exceptSubmodules } from "./submodules.ts";

/** Tells the agent's work from what `setup` left behind, and commits only the first. */
export class WorkTree {
  readonly #changedBySetup = new Map<string, number | undefined>();

  constructor() {
    exclude(["node_modules/"]);
  }

  /** Hides them from git itself, so that the agent's own `git add -A` passes over them too. */
  async hideProductsOfSetup(): Promise<void> {
    const created = await gitList(
      "ls-files",
      "-z",
      "--others",
      "--exclude-standard",
      "--directory",
      "--no-empty-directory",
    );
    exclude(created.map((path) => `/${path.replace(/[\\*?[ ]/g, "\\$&").replaceAll("\n", "?")}`));
    const changed = await gitList("ls-files", "-z", "--modified");
    for (const path of changed) this.#changedBySetup.set(path, modifiedAtMs(path));
    await mark("--assume-unchanged", changed);
  }

  /** Clears up after an agent that was stopped in the middle of a git command. */
  async recover(): Promise<void> {
    rmSync(join(WORKSPACE, ".git/index.lock"), { force: true });
    // Half way through a rebase, HEAD lacks some of the agent's commits.
    if (existsSync(join(WORKSPACE, ".git/rebase-merge"))) await succeeds("rebase", "--abort");
  }

  /** Gives the commit that holds all of the agent's work. */
  async commit(message: string): Promise<string> {
    await this.#revealAgentsChanges();
    // Status 1 means that some paths were passed over, such as a nested repository with no commit.
    await git("add", "--all", "--ignore-errors", "--", ".", ...(await exceptSubmodules())).catch((error) => {
      if (error.cause?.code !== 1) throw error;
    });
    if (await git("diff", "--cached", "--name-only")) await gitBytes(["commit", "--quiet", "--file=-"], message);
    return git("rev-parse", "HEAD");
  }

  /** Keeps what `setup` changed, unless the commit changes the same files. */
  async moveTo(commit: string): Promise<void> {
    if ((await git("rev-parse", "HEAD")) === commit || (await succeeds("reset", "--keep", commit))) return;
    await mark("--no-assume-unchanged", await gitList("ls-files", "-z"));
    await git("reset", "--hard", commit);
  }

  /** A hidden file that has been written again, such as a lock file after an install, is now part of the work. */
  async #revealAgentsChanges(): Promise<void> {
    const tracked = new Set(await gitList("ls-files", "-z"));
    const written = [...this.#changedBySetup].filter(
      ([path, atMs]) => tracked.has(path) && modifiedAtMs(path) !== atMs,
    );
    await mark(
      "--no-assume-unchanged",
      written.map(([path]) => path),
    );
  }
}

function exclude(patterns: string[]): void {
  appendFileSync(join(WORKSPACE, ".git/info/exclude"), patterns.map((pattern) => `${pattern}\n`).join(""));
}

async function mark(flag: string, paths: string[]): Promise<void> {
  if (paths.length > 0) await gitBytes(["update-index", flag, "-z", "--stdin"], paths.join("\0"));
}

function modifiedAtMs(path: string): number | undefined {
  return lstatSync(join(WORKSPACE, path), { throwIfNoEntry: false })?.mtimeMs;
}
