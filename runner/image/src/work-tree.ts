import { appendFileSync, cpSync, existsSync, lstatSync, rmSync } from "node:fs";
import { join } from "node:path";
import { git, gitBytes, gitList, gitWithIndex, succeeds } from "./git.ts";
import type { Change } from "./messages.ts";
import { SCRATCH_INDEX, WORKSPACE } from "./paths.ts";
import { exceptSubmodules } from "./submodules.ts";

/** Files, and the commit that they build on. */
export interface Snapshot {
  tree: string;
  parent: string;
}

type Git = (args: string[], input?: string) => Promise<unknown>;

const CONFLICT_MARKER = "^(<{7}|>{7}) ";
const inGitFolder = (name: string) => join(WORKSPACE, ".git", name);
const isRebasing = () => ["rebase-merge", "rebase-apply"].some((name) => existsSync(inGitFolder(name)));

/** Tells the agent's work from what `setup` and `verify` left behind, and commits only the first. */
export class WorkTree {
  readonly #changedBySetup = new Map<string, number | undefined>();
  readonly #start: string;

  constructor(start: string) {
    this.#start = start;
    exclude(["node_modules/"]);
  }

  /** Hides them from git itself, so that the agent's own `git add -A` passes over them too. */
  async hideProducts(): Promise<void> {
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
    for (const path of [...this.#changedBySetup.keys(), ...changed]) this.#changedBySetup.set(path, modifiedAtMs(path));
    await mark("--assume-unchanged", changed);
  }

  /** Clears up after an agent that was stopped in the middle of a git command. True if that abandons a rebase. */
  async recover(): Promise<boolean> {
    rmSync(inGitFolder("index.lock"), { force: true });
    // Half way through a rebase, HEAD lacks some of the agent's commits.
    return isRebasing() && succeeds("rebase", "--abort");
  }

  /** Unmerged paths, and those that `git add` marked as resolved while they still held conflict markers. */
  async conflicts(): Promise<string[]> {
    const pathsIn = async (flag: string) =>
      (await gitList("ls-files", "-z", flag)).map((row) => row.slice(row.indexOf("\t") + 1));
    const [unmerged, resolved] = await Promise.all([pathsIn("--unmerged"), pathsIn("--resolve-undo")]);
    const marked = await withMarkers(resolved);
    const markedBefore = await withMarkers(marked, this.#start);
    return [...new Set([...unmerged, ...marked.filter((path) => !markedBefore.includes(path))])];
  }

  /** Gives the commit that holds all of the agent's work. There must be no conflicts. */
  async commit(titleFor: (changes: Change[]) => string): Promise<string> {
    await this.#addAll(gitBytes);
    const listed = await gitBytes(["diff", "--cached", "--name-status", "--no-renames", "-z"]);
    const changes = [...String(listed).matchAll(/(\w)\0([^\0]+)\0/g)].map(([, status = "", path = ""]) => ({
      status,
      path,
    }));
    // A merge that is resolved in our favour changes no file, and must still be recorded.
    if (existsSync(inGitFolder("MERGE_HEAD"))) await git("commit", "--quiet", "--no-edit", "--cleanup=strip");
    else if (changes.length > 0) await gitBytes(["commit", "--quiet", "--file=-"], titleFor(changes));
    return git("rev-parse", "HEAD");
  }

  /** The work as it stands, with files in conflict as they were before. It changes nothing that the agent sees. */
  async snapshot(): Promise<Snapshot> {
    const scratch = gitWithIndex(SCRATCH_INDEX);
    const [parent, conflicts] = await Promise.all([git("rev-parse", "HEAD"), this.conflicts()]);
    // Git judges by the index's own time whether a file could have changed unnoticed.
    cpSync(inGitFolder("index"), SCRATCH_INDEX, { preserveTimestamps: true });
    await this.#addAll(scratch);
    if (conflicts.length > 0) await scratch(["reset", "--quiet", parent, "--", ...conflicts]);
    const committed = await withMarkers(conflicts, parent);
    if (committed.length > 0) await scratch(["reset", "--quiet", this.#start, "--", ...committed]);
    return { tree: await scratch(["write-tree"]), parent };
  }

  async snapshotIfSteady(): Promise<Snapshot | null> {
    return isRebasing() ? null : this.snapshot();
  }

  /** Committed or not. Merely checking out another commit edits nothing. */
  async editedPaths(): Promise<string[]> {
    const { tree, parent } = await this.snapshot();
    const fetched = [this.#start, "--remotes", "--tags", "--glob=refs/tollgate"];
    const committed = await gitList("log", "-z", "--format=", "--name-only", parent, "--branches", "--not", ...fetched);
    return [...new Set([...committed, ...(await gitList("diff-tree", "-r", "-z", "--name-only", parent, tree))])];
  }

  /** Keeps what `setup` changed, unless the commit changes the same files. */
  async moveTo(commit: string): Promise<void> {
    if ((await git("rev-parse", "HEAD")) === commit || (await succeeds("reset", "--keep", commit))) return;
    await mark("--no-assume-unchanged", await gitList("ls-files", "-z"));
    await git("reset", "--hard", commit);
  }

  async #addAll(run: Git): Promise<void> {
    // A hidden file that has been written again, such as a lock file after an install, is now part of the work.
    const tracked = new Set(await gitList("ls-files", "-z"));
    const written = [...this.#changedBySetup].filter(
      ([path, atMs]) => tracked.has(path) && modifiedAtMs(path) !== atMs,
    );
    await mark(
      "--no-assume-unchanged",
      written.map(([path]) => path),
      run,
    );
    // Status 1 means that some paths were passed over, such as a nested repository with no commit.
    await run([
      "--no-literal-pathspecs",
      "add",
      "--all",
      "--ignore-errors",
      "--",
      ".",
      ...(await exceptSubmodules()),
    ]).catch((error) => {
      if (error.cause?.code !== 1) throw error;
    });
  }
}

export async function snapshotOf(commit: string): Promise<Snapshot> {
  const [tree = "", parent = ""] = (await git("rev-parse", `${commit}^{tree}`, commit)).split("\n");
  return { tree, parent };
}

/** In a commit, or else in the work tree. */
async function withMarkers(paths: string[], commit?: string): Promise<string[]> {
  if (paths.length === 0) return [];
  const where = [...(commit ? [commit] : []), "--", ...new Set(paths)];
  const found = await gitList("--literal-pathspecs", "grep", "-lzE", CONFLICT_MARKER, ...where).catch((error) => {
    if (error.cause?.code !== 1) throw error;
    return [];
  });
  return found.map((name) => (commit ? name.slice(commit.length + 1) : name));
}

function exclude(patterns: string[]): void {
  appendFileSync(inGitFolder("info/exclude"), patterns.map((pattern) => `${pattern}\n`).join(""));
}

async function mark(flag: string, paths: string[], run: Git = gitBytes): Promise<void> {
  if (paths.length > 0) await run(["update-index", flag, "-z", "--stdin"], paths.join("\0"));
}

function modifiedAtMs(path: string): number | undefined {
  return lstatSync(join(WORKSPACE, path), { throwIfNoEntry: false })?.mtimeMs;
}
