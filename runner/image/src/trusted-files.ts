import { join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { gitBytes, gitList } from "./git.ts";
import { writeWithFolders } from "./job-files.ts";
import { TRUSTED_FILES } from "./paths.ts";

/** The first that exists is used. */
export const CONTEXT_FILES = ["AGENTS.md", "CLAUDE.md"];
export const ADDENDUM = ".pi/APPEND_SYSTEM.md";
export const SKILLS = ".pi/skills";
export const EXTENSIONS = ".pi/extensions";

const TEXT = [...CONTEXT_FILES, ADDENDUM, SKILLS];
const WANTED = { none: [], text: TEXT, all: [...TEXT, EXTENSIONS] };

/** Copies from git's objects, since the work tree may be a stranger's. Symbolic links are left out: they could lead back there. */
export async function extractTrustedFiles({ defaultBranch, repoContext }: JobSpec): Promise<void> {
  const wanted = WANTED[repoContext];
  if (wanted.length === 0) return;
  for (const entry of await gitList("ls-tree", "-r", "-z", defaultBranch.sha, "--", ...wanted)) {
    const [, mode, blob, path] = /^100(644|755) blob (\w+)\t(.+)$/s.exec(entry) ?? [];
    if (!mode || !blob || !path || path.split("/").includes("..")) continue;
    writeWithFolders(join(TRUSTED_FILES, path), await gitBytes(["cat-file", "blob", blob]), mode);
  }
}

/** What to log of the default branch's extensions that will not run. One may be a guard that somebody relies on. */
export async function skippedExtensions({ defaultBranch, repoContext }: JobSpec): Promise<string[]> {
  const entries = await gitList("ls-tree", "-z", defaultBranch.sha, "--", `${EXTENSIONS}/`);
  return entries.flatMap((entry) => {
    const [, mode, path = ""] = /^(\d+) \w+ \w+\t(.+)$/s.exec(entry) ?? [];
    const isFile = mode?.startsWith("100");
    if (isFile && !/\.[jt]s$/.test(path)) return [];
    const skipped = `The extension ${JSON.stringify(path)} is not loaded`;
    if (repoContext !== "all") return `${skipped}. To load it, set repo_context = "all" under [jobs].`;
    return isFile || mode === "040000" ? [] : `${skipped}, because it is a symbolic link or a submodule.`;
  });
}
