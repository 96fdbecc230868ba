import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { secretList } from "../../shared/platform/crypto.ts";
import { UserError } from "../terminal/errors.ts";
import { readTextFile } from "./files.ts";

export type Environment = Record<string, string | undefined>;

/** The operator's own credentials. No configuration may refer to one, and none is ever printed. */
export const OPERATOR_VARIABLES = ["TOLLGATE_KEY", "TOLLGATE_ADMIN_TOKEN", "IRONCLAW_OPERATOR_TOKEN"];

const SEEN: Environment[] = [process.env];

/** The process's variables, over those in the directory's `.env`. */
export function environmentOf(directory: string): Environment {
  const path = join(directory, ".env");
  if (!existsSync(path)) return process.env;
  const read = readTextFile(path);
  if (typeof read !== "string") throw new UserError(`${read.problem} ${read.fix}`);
  const fromFile = parseEnv(read);
  SEEN.push(fromFile);
  return { ...fromFile, ...process.env };
}

export function operatorSecrets(env: Environment): string[] {
  return OPERATOR_VARIABLES.flatMap((name) => secretList(env[name]));
}

/** Hides the operator's credentials, whether the process was given them or read them from a `.env`. */
export function redact(text: string): string {
  return SEEN.flatMap(operatorSecrets).reduce((safe, secret) => safe.replaceAll(secret, "[redacted]"), text);
}
