// What the default branch tells an agent. It is copied from git's objects, since the work tree may be a stranger's.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { gitBytes, gitList } from "./git.ts";
import { writeWithFolders } from "./job-files.ts";
import { TRUSTED_FILES } from "./paths.ts";

export const CONTEXT_FILES = ["AGENTS.md", "CLAUDE.md"];
/** The flows are here whichever agent runs them, because the gateway reads their marks. */
export const SKILLS = ".pi/skills";

/** Those of vendored packages and of skills are not about this repository's folders. */
const NOT_OUR_FOLDERS = /^\.[\w-]+\/(skills|extensions)\/|(^|\/)node_modules\//;
const MAX_NESTED_FILES = 100;
const MAX_NESTED_BYTES = 32 * 1024;

const byDepth = (one: string, other: string) => one.split("/").length - other.split("/").length;
const isNested = (path: string) =>
  path.includes("/") && CONTEXT_FILES.includes(basename(path)) && !NOT_OUR_FOLDERS.test(path);

/** The files that every agent is given. */
export async function extractTrustedFiles(spec: JobSpec): Promise<void> {
  if (spec.repoContext === "none") return;
  const all = await gitList("ls-tree", "-r", "-z", spec.defaultBranch.sha);
  const where = (test: (path: string) => boolean) => all.filter((entry) => test(entry.slice(entry.indexOf("\t") + 1)));
  const named = where((path) => CONTEXT_FILES.includes(path) || path.startsWith(`${SKILLS}/`));
  await extract([...named, ...where(isNested).sort(byDepth).slice(0, MAX_NESTED_FILES)]);
}

/** `paths` are files or folders. */
export async function extractTrusted({ defaultBranch }: JobSpec, paths: string[]): Promise<void> {
  await extract(await gitList("ls-tree", "-r", "-z", defaultBranch.sha, "--", ...paths));
}

/** Symbolic links are left out: they could lead back to the work tree. */
async function extract(entries: string[]): Promise<void> {
  for (const entry of entries) {
    const [, mode, blob, path] = /^100(644|755) blob (\w+)\t(.+)$/s.exec(entry) ?? [];
    if (!mode || !blob || !path || path.split("/").includes("..")) continue;
    writeWithFolders(join(TRUSTED_FILES, path), await gitBytes(["cat-file", "blob", blob]), mode);
  }
}

/**
 * For each folder the first of `names` that it has, shallowest first. Once there is too much text below the root,
 * the rest only say where they are.
 */
export function contextFiles(names: string[], root = TRUSTED_FILES): { path: string; content: string }[] {
  const all = existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }) : [];
  const folders = new Set([".", ...all.filter(isNested).sort().sort(byDepth).map(dirname)]);
  let room = MAX_NESTED_BYTES;
  return [...folders].flatMap((folder) => {
    const path = names.map((name) => join(root, folder, name)).find(existsSync);
    if (!path) return [];
    const text = readFileSync(path);
    if (folder === ".") return { path, content: String(text) };
    const scope = `This file is for work under ${folder}/, where it outranks those of the folders above.`;
    if (text.length > room) return { path, content: `${scope} Read it before you change anything there.` };
    room -= text.length;
    return { path, content: `${scope}\n\n${text}` };
  });
}
