import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ResourceLoader, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { JobSpec } from "../../../../../shared/jobs/protocol.ts";
import { gitList } from "../../git.ts";
import { findFlow, skillFolders, standingRules } from "../../instructions.ts";
import { TRUSTED_FILES, WORKSPACE } from "../../paths.ts";
import type { Flow } from "../../prompt.ts";
import { CONTEXT_FILES, contextFiles, extractTrusted } from "../../trusted-files.ts";
import { packageFolder } from "./packages.ts";
import { pi } from "./sdk.ts";

export const AGENT_FOLDER = "/tmp/pi";
const ADDENDUM = ".pi/APPEND_SYSTEM.md";
const EXTENSIONS = ".pi/extensions";

const existing = (...names: string[]) => names.map((name) => join(TRUSTED_FILES, name)).filter(existsSync);
const read = (path: string) => readFileSync(path, "utf8");
const isIn = (folder: string, path: string) => `${path}/`.startsWith(`${folder}/`);

export async function extractOwnFiles(spec: JobSpec): Promise<void> {
  if (spec.repoContext === "none") return;
  await extractTrusted(spec, spec.repoContext === "all" ? [ADDENDUM, EXTENSIONS] : [ADDENDUM]);
}

/** pi discovers nothing. It is handed what is shipped, what the operator sent and what the default branch holds. */
export async function loadResources(spec: JobSpec, settingsManager: SettingsManager): Promise<ResourceLoader> {
  const agentsFiles = contextFiles(CONTEXT_FILES);
  const addenda = [...existing(ADDENDUM).map(read), ...standingRules(spec)];
  const places = { cwd: WORKSPACE, agentDir: AGENT_FOLDER };
  let packagedSkills: string[] = [];
  const loader = new pi.DefaultResourceLoader({
    ...places,
    settingsManager,
    noContextFiles: true,
    noExtensions: true,
    noSkills: true,
    noPromptTemplates: true,
    noThemes: true,
    systemPromptOverride: () => undefined,
    appendSystemPromptOverride: () => addenda,
    agentsFilesOverride: () => ({ agentsFiles }),
    additionalExtensionPaths: [...existing(EXTENSIONS).flatMap(extensionsIn), ...spec.packages.map(packageFolder)],
    // pi would put a package's skills before all others.
    skillsOverride({ skills }) {
      packagedSkills = skills.map(({ filePath }) => filePath);
      const skillPaths = [...skillFolders(spec), ...packagedSkills];
      return pi.loadSkills({ ...places, skillPaths, includeDefaults: false });
    },
  });
  await loader.reload();

  const { extensions, errors } = loader.getExtensions();
  if (errors[0]) throw new Error(`The extension ${errors[0].path} did not load: ${errors[0].error}`);
  const loaded = [...extensions.map(({ path }) => path), ...packagedSkills];
  const empty = spec.packages.find((pinned) => !loaded.some((path) => isIn(packageFolder(pinned), path)));
  if (empty) throw new Error(`The package ${empty} did not load: pi found no extension or skill in it.`);
  return loader;
}

function extensionsIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() || /\.[jt]s$/.test(entry.name))
    .map(({ name }) => join(folder, name));
}

export function readFlow(loader: ResourceLoader, spec: JobSpec, flow: string): Flow {
  const { skills, diagnostics } = loader.getSkills();
  const usableIn = (folder: string) =>
    skills
      .filter(({ filePath }) => isIn(folder, filePath))
      .map(({ name, filePath: path }) => {
        const { frontmatter, body } = pi.parseFrontmatter(read(path));
        return { name, path, text: body, isReadOnly: frontmatter["read-only"] === true };
      });
  const faultOf = (path: string) => diagnostics.flatMap((each) => (each.path === path ? each.message : [])).join(", ");
  return findFlow(spec, flow, usableIn, faultOf);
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
