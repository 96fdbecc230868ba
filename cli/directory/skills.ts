import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { MAX_SKILLS_BYTES } from "../../shared/config/plan-jobs.ts";
import type { SkillFile } from "../../shared/jobs/protocol.ts";
import type { Unreadable } from "./files.ts";

const MAX_DEPTH = 8;

/** Every `NAME/SKILL.md` of a folder, with the files beside it. Hidden files stay behind, since one may be a `.env`. */
export function readSkills(folder: string): SkillFile[] | Unreadable {
  try {
    const skills = visible(folder).filter(
      (name) => statSync(join(folder, name)).isDirectory() && visible(join(folder, name)).includes("SKILL.md"),
    );
    if (skills.length === 0)
      return { problem: `${folder} holds no NAME/SKILL.md.`, fix: "Name the folder above your skills." };
    const found = skills.flatMap((name) => filesUnder(folder, name));
    if (found.reduce((sum, { size }) => sum + size, 0) > MAX_SKILLS_BYTES)
      return { problem: `The skills in ${folder} pass the limit of 1 MiB.`, fix: "Move large files into the image." };
    return found.map(({ path, isExecutable }) => ({
      path,
      isExecutable,
      base64: readFileSync(join(folder, path), "base64"),
    }));
  } catch (error) {
    const { code, path = folder } = error as NodeJS.ErrnoException;
    return {
      problem: `${path} cannot be read (${code}).`,
      fix: "It must be on the machine that runs `tollgate apply`.",
    };
  }
}

function filesUnder(root: string, path: string): { path: string; size: number; isExecutable: boolean }[] {
  const stats = statSync(join(root, path));
  if (stats.isFile()) return [{ path, size: stats.size, isExecutable: (stats.mode & 0o100) !== 0 }];
  if (!stats.isDirectory() || path.split("/").length > MAX_DEPTH) return [];
  return visible(join(root, path)).flatMap((name) => filesUnder(root, `${path}/${name}`));
}

function visible(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => !name.startsWith("."))
    .sort();
}
