// The flows and rules that every agent is given, wherever its own habits would look.

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { operatorSkillFolders } from "./job-files.ts";
import { GUARDRAILS, SHIPPED_FLOWS, TRUSTED_FILES } from "./paths.ts";
import type { Flow } from "./prompt.ts";
import { SKILLS } from "./trusted-files.ts";

export interface Skill {
  name: string;
  /** Of its SKILL.md. */
  path: string;
  /** Without the front matter. */
  text: string;
  isReadOnly: boolean;
}

/** Of two skills with one name, the first wins. */
export function skillFolders(spec: JobSpec): string[] {
  return [join(TRUSTED_FILES, SKILLS), ...operatorSkillFolders(spec), SHIPPED_FLOWS].filter(existsSync);
}

/** These end the system prompt, in this order. */
export function standingRules({ standingInstructions }: JobSpec): string[] {
  const guardrails = readFileSync(GUARDRAILS, "utf8");
  return standingInstructions
    ? [`# The operator's standing instructions\n\n${standingInstructions}`, guardrails]
    : [guardrails];
}

export function findFlow(
  spec: JobSpec,
  name: string,
  usableIn: (folder: string) => Skill[],
  faultOf: (path: string) => string = () => "",
): Flow {
  for (const folder of skillFolders(spec)) {
    const path = join(folder, name, "SKILL.md");
    const here = usableIn(folder);
    const skill = here.find((each) => each.path === path) ?? here.find((each) => each.name === name);
    // Only the broker can hold a flow to this, so one whose mark the gateway missed must not run.
    if (skill?.isReadOnly && !spec.isReadOnly) {
      throw new Error(
        `The flow "${name}" is marked read-only in a way that the gateway does not read. Put it in ${name}/SKILL.md, with "read-only: true" on a line of its own.`,
      );
    }
    if (skill) return { text: skill.text.trim(), folder: dirname(skill.path) };
    // A flow that could not be read must not quietly give way to another of that name.
    if (existsSync(path)) {
      const fault = faultOf(path) || "it needs front matter in YAML, with a description";
      throw new Error(`There is no usable flow "${name}". ${path}: ${fault}.`);
    }
  }
  throw new Error(
    `There is no usable flow "${name}". Put it in ${SKILLS}/${name}/SKILL.md on the default branch, with a name and a description, and check repo_context.`,
  );
}
