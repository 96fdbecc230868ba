import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { gitBytes, gitList } from "./git.ts";
import { writeWithFolders } from "./job-files.ts";
import { TRUSTED_FILES } from "./paths.ts";

/** The first that exists is used. */
export const CONTEXT_FILES = ["AGENTS.md", "CLAUDE.md"];
export const ADDENDUM = ".pi/APPEND_SYSTEM.md";
export const SKILLS = ".pi/skills";
export const EXTENSIONS = ".pi/extensions";

/** Those of vendored packages and of skills are not about this repository's folders. */
const NESTED = /^[^\t]+\t(?!\.pi\/|(?:.*\/)?node_modules\/).+\/AGENTS\.md$/;
const MAX_NESTED_FILES = 100;
const MAX_NESTED_BYTES = 32 * 1024;

const byDepth = (one: string, other: string) => one.split("/").length - other.split("/").length;

const TEXT = [...CONTEXT_FILES, ADDENDUM, SKILLS];
const WANTED = { none: [], text: TEXT, all: [...TEXT, EXTENSIONS] };

/** Copies from git's objects, since the work tree may be a stranger's. Symbolic links are left out: they could lead back there. */
export async function extractTrustedFiles({ defaultBranch, repoContext }: JobSpec): Promise<void> {
  const wanted = WANTED[repoContext];
  if (wanted.length === 0) return;
  const nested = (await gitList("ls-tree", "-r", "-z", defaultBranch.sha)).filter((entry) => NESTED.test(entry));
  const named = await gitList("ls-tree", "-r", "-z", defaultBranch.sha, "--", ...wanted);
  for (const entry of [...named, ...nested.sort(byDepth).slice(0, MAX_NESTED_FILES)]) {
    const [, mode, blob, path] = /^100(644|755) blob (\w+)\t(.+)$/s.exec(entry) ?? [];
    if (!mode || !blob || !path || path.split("/").includes("..")) continue;
    writeWithFolders(join(TRUSTED_FILES, path), await gitBytes(["cat-file", "blob", blob]), mode);
  }
}

/** The AGENTS.md of each folder, shallowest first. Once there is too much text, the rest only say where they are. */
export function nestedContextFiles(root = TRUSTED_FILES): { path: string; content: string }[] {
  const all = existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }) : [];
  let room = MAX_NESTED_BYTES;
  return all
    .filter((name) => name.endsWith("/AGENTS.md") && !name.startsWith(".pi/"))
    .sort()
    .sort(byDepth)
    .map((name) => {
      const path = join(root, name);
      const text = readFileSync(path);
      const scope = `This file is for work under ${dirname(name)}/, where it outranks those of the folders above.`;
      if (text.length > room) return { path, content: `${scope} Read it before you change anything there.` };
      room -= text.length;
      return { path, content: `${scope}\n\n${text}` };
    });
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
