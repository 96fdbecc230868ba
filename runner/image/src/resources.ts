import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { ResourceLoader, SettingsManager } from "@earendil-works/pi-coding-agent";
import { AGENT_FOLDER, GUARDRAILS, SHIPPED_FLOWS, TRUSTED_FILES, WORKSPACE } from "./paths.ts";
import { pi } from "./pi.ts";
import { CONTEXT_FILES, EXTENSIONS, SKILLS } from "./trusted-files.ts";

const existing = (...names: string[]) => names.map((name) => join(TRUSTED_FILES, name)).filter(existsSync);

/** pi discovers nothing. It is handed the guardrails, the shipped flows and what was taken from the default branch. */
export async function loadResources(settingsManager: SettingsManager): Promise<ResourceLoader> {
  const agentsFiles = existing(...CONTEXT_FILES)
    .slice(0, 1)
    .map((path) => ({ path, content: readFileSync(path, "utf8") }));
  const guardrails = readFileSync(GUARDRAILS, "utf8");
  const loader = new pi.DefaultResourceLoader({
    cwd: WORKSPACE,
    agentDir: AGENT_FOLDER,
    settingsManager,
    noContextFiles: true,
    noExtensions: true,
    noSkills: true,
    noPromptTemplates: true,
    noThemes: true,
    systemPromptOverride: () => undefined,
    appendSystemPromptOverride: () => [guardrails],
    agentsFilesOverride: () => ({ agentsFiles }),
    // Of two skills with one name, the first wins.
    additionalSkillPaths: [...existing(SKILLS), SHIPPED_FLOWS],
    additionalExtensionPaths: existing(EXTENSIONS).flatMap(extensionsIn),
  });
  await loader.reload();
  const [broken] = loader.getExtensions().errors;
  if (broken) throw new Error(`The extension ${broken.path} did not load: ${broken.error}`);
  return loader;
}

function extensionsIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() || /\.[jt]s$/.test(entry.name))
    .map(({ name }) => join(folder, name));
}

export function readFlow(loader: ResourceLoader, name: string) {
  const { skills, diagnostics } = loader.getSkills();
  const own = join(TRUSTED_FILES, SKILLS, name, "SKILL.md");
  const skill = skills.find(({ filePath }) => filePath === own) ?? skills.find((each) => each.name === name);
  // A repository's flow that pi could not read must not quietly give way to the shipped one.
  if (!skill || (existsSync(own) && skill.filePath !== own)) {
    const problems = diagnostics
      .filter(({ path }) => path === own)
      .map(({ message }) => `${basename(own)}: ${message}.`);
    const fix = `Put it in ${SKILLS}/${name}/SKILL.md on the default branch, with a name and a description, and check repo_context.`;
    throw new Error([`There is no usable flow "${name}".`, ...problems, fix].join(" "));
  }
  const { frontmatter, body } = pi.parseFrontmatter(readFileSync(skill.filePath, "utf8"));
  return { text: body.trim(), folder: skill.baseDir, isReadOnly: frontmatter["read-only"] === true };
}
