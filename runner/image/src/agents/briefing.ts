// What a program is told in place of all that it would discover: the default branch's instructions, the skills, and our rules.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parse } from "yaml";
import type { JobSpec } from "../../../../shared/jobs/protocol.ts";
import { findFlow, type Skill, skillFolders, standingRules } from "../instructions.ts";
import { TRUSTED_FILES } from "../paths.ts";
import type { Flow } from "../prompt.ts";
import { contextFiles, extractTrusted } from "../trusted-files.ts";

/** Where a team that uses the agent already keeps things. */
export interface Conventions {
  /** In each folder, the first of these that exists is used. */
  contextFiles: string[];
  /** A folder of skills, from the repository's root. */
  skills: string;
}

/** `system` goes after the agent's own system prompt. */
export async function brief(spec: JobSpec, own: Conventions): Promise<{ system: string; flow: Flow }> {
  if (!("flow" in spec.work)) throw new Error(`${spec.agent} runs flows, and no commands.`);
  if (spec.repoContext !== "none") await extractTrusted(spec, [own.skills]);
  const folders = skillFolders(spec);
  const flow = findFlow(spec, spec.work.flow, (folder) => skillsIn(folder));
  // The gateway reads a flow's marks only in the usual folders, so the agent's own holds no flows.
  const skills = [...folders, join(TRUSTED_FILES, own.skills)].filter(existsSync).flatMap(skillsIn);
  const listed = [...Map.groupBy(skills, ({ name }) => name).values()].flatMap((same) => same.slice(0, 1));
  const system = [
    ...contextFiles(own.contextFiles).map(
      ({ path, content }) => `# The repository's instructions, from ${path}\n\n${content}`,
    ),
    "# Skills\n\nWhen one of these fits your task, read its file.",
    listed.map(({ name, description, path }) => `- ${name} (${path}): ${description}`).join("\n"),
    ...standingRules(spec),
  ];
  return { system: system.join("\n\n"), flow };
}

/** One whose front matter does not open, or has no description, is left out. */
function skillsIn(folder: string): (Skill & { description: string })[] {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(
    (name) => basename(name) === "SKILL.md",
  );
  return names.sort().flatMap((name) => {
    const path = join(folder, name);
    try {
      const [, head = "", text = ""] =
        /^\uFEFF?---\r?\n(.*?)\r?\n---[^\n]*(.*)$/s.exec(readFileSync(path, "utf8")) ?? [];
      const marks = parse(head);
      const description = marks.description.replace(/\s+/g, " ").trim();
      const isReadOnly = marks["read-only"] === true;
      return description
        ? { name: String(marks.name ?? basename(dirname(path))), path, text, description, isReadOnly }
        : [];
    } catch {
      return [];
    }
  });
}
