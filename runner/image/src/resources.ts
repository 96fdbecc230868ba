import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ResourceLoader, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { operatorSkillFolders } from "./job-files.ts";
import { packageFolder } from "./packages.ts";
import { AGENT_FOLDER, GUARDRAILS, SHIPPED_FLOWS, TRUSTED_FILES, WORKSPACE } from "./paths.ts";
import { pi } from "./pi.ts";
import { ADDENDUM, CONTEXT_FILES, EXTENSIONS, nestedContextFiles, SKILLS } from "./trusted-files.ts";

const existing = (...names: string[]) => names.map((name) => join(TRUSTED_FILES, name)).filter(existsSync);
const read = (path: string) => readFileSync(path, "utf8");
const isIn = (folder: string, path: string) => `${path}/`.startsWith(`${folder}/`);

/** Of two skills with one name, the first wins. */
function skillFolders(spec: JobSpec): string[] {
  return [join(TRUSTED_FILES, SKILLS), ...operatorSkillFolders(spec), SHIPPED_FLOWS].filter(existsSync);
}

/** pi discovers nothing. It is handed what is shipped, what the operator sent and what the default branch holds. */
export async function loadResources(spec: JobSpec, settingsManager: SettingsManager): Promise<ResourceLoader> {
  const agentsFiles = existing(...CONTEXT_FILES)
    .slice(0, 1)
    .map((path) => ({ path, content: read(path) }))
    .concat(nestedContextFiles());
  const standing = spec.standingInstructions
    ? [`# The operator's standing instructions\n\n${spec.standingInstructions}`]
    : [];
  const addenda = [...existing(ADDENDUM).map(read), ...standing, read(GUARDRAILS)];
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

export function readFlow(loader: ResourceLoader, spec: JobSpec, name: string) {
  const { skills, diagnostics } = loader.getSkills();
  for (const folder of skillFolders(spec)) {
    const path = join(folder, name, "SKILL.md");
    const here = skills.filter(({ filePath }) => isIn(folder, filePath));
    const skill = here.find(({ filePath }) => filePath === path) ?? here.find((each) => each.name === name);
    if (skill) {
      const { frontmatter, body } = pi.parseFrontmatter(read(skill.filePath));
      // Only the broker can hold a flow to this, so one whose mark the gateway missed must not run.
      if (frontmatter["read-only"] === true && !spec.isReadOnly) {
        throw new Error(
          `The flow "${name}" is marked read-only in a way that the gateway does not read. Put it in ${name}/SKILL.md, with "read-only: true" on a line of its own.`,
        );
      }
      return { text: body.trim(), folder: skill.baseDir };
    }
    // A flow that pi could not read must not quietly give way to another of that name.
    if (existsSync(path)) {
      const problems = diagnostics.filter((each) => each.path === path).map(({ message }) => message);
      throw new Error(`There is no usable flow "${name}". ${path}: ${problems.join(", ") || "pi did not load it"}.`);
    }
  }
  throw new Error(
    `There is no usable flow "${name}". Put it in ${SKILLS}/${name}/SKILL.md on the default branch, with a name and a description, and check repo_context.`,
  );
}
