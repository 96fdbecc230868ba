import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { TomlError } from "smol-toml";
import type * as z from "zod";
import { type Fault, tenantPath } from "../../shared/config/faults.ts";
import { name as validName } from "../../shared/config/fields.ts";
import type { SkillFile } from "../../shared/jobs/protocol.ts";
import { readTextFile } from "./files.ts";
import { checked, syntaxFault } from "./issues.ts";
import { readSkills } from "./skills.ts";

/** `$schema` is for editors, and is no setting. */
export function parseJsonSettings(text: string): unknown {
  const parsed = JSON.parse(text);
  delete parsed?.$schema;
  return parsed;
}

/** The texts of files that have yet to be saved, by their paths in the directory. */
export type Drafts = Partial<Record<string, string>>;

/** Reads a directory's files, and collects their faults so that all can be reported at once. */
export class Reader {
  readonly faults: Fault[] = [];
  /** The file being read, which its references are relative to. */
  current = "";
  readonly #root: string;
  readonly #drafts: Drafts;

  constructor(root: string, drafts: Drafts = {}) {
    this.#root = root;
    this.#drafts = drafts;
  }

  names(folder: string, counts: (path: string) => boolean, extension = "", valid: z.ZodType = validName): string[] {
    const path = join(this.#root, folder);
    const found = existsSync(path)
      ? readdirSync(path).filter((entry) => !entry.startsWith(".") && counts(join(path, entry)))
      : [];
    return found.sort().flatMap((entry) => {
      const name = basename(entry, extension);
      const [issue] = valid.safeParse(name).error?.issues ?? [];
      if (!issue) return [name];
      const fix =
        folder === "tenants" && entry.endsWith(".toml")
          ? `Move it to ${tenantPath(basename(entry, ".toml"))}.`
          : `Rename it. ${issue.message}`;
      this.faults.push({ file: `${folder}/${entry}`, key: "", problem: "That is not a valid name.", fix });
      return [];
    });
  }

  text(file: string): string | null {
    this.current = isAbsolute(file) ? file : join(this.#root, file);
    const read = this.#drafts[file] ?? readTextFile(this.current);
    if (typeof read === "string") return read;
    this.faults.push({ file, key: "", ...read });
    return null;
  }

  /** Nothing unless `folder` is a path, which is relative to `file`. */
  skills(file: string, key: string, folder: unknown): [string, SkillFile[]][] {
    if (typeof folder !== "string") return [];
    const read = readSkills(resolve(this.#root, dirname(file), folder));
    if (Array.isArray(read)) return [[folder, read]];
    this.faults.push({ file, key, ...read });
    return [];
  }

  optionalJson<Value>(file: string, schema: z.ZodType<Value>): Value | null | undefined {
    return file in this.#drafts || existsSync(join(this.#root, file))
      ? this.document(file, parseJsonSettings, schema)
      : undefined;
  }

  document<Value>(file: string, parse: (text: string) => unknown, schema: z.ZodType<Value>): Value | null {
    const text = this.text(file);
    if (text === null) return null;
    try {
      const { value, faults } = checked(file, schema, parse(text));
      this.faults.push(...faults);
      return value;
    } catch (error) {
      if (!(error instanceof TomlError || error instanceof SyntaxError)) throw error;
      this.faults.push(syntaxFault(file, error));
      return null;
    }
  }
}
