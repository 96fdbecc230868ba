import { dirname, resolve } from "node:path";
import * as z from "zod";
import type { Secret } from "../../shared/config/fields.ts";
import { type Environment, OPERATOR_VARIABLES, operatorSecrets } from "../environment.ts";
import { readText, type Unreadable } from "../text-files.ts";

/** Makes schemas for text that stands for other text. */
export function following(follow: (reference: string) => string | Unreadable): Secret {
  return (value) =>
    z
      .string()
      .transform((reference, context) => {
        const found = follow(reference);
        if (typeof found === "string") return found;
        context.addIssue({ code: "custom", message: found.fix, params: { problem: found.problem } });
        return z.NEVER;
      })
      .pipe(value);
}

/** `file` is the one that holds the reference. */
export function resolveSecret(reference: string, file: string, env: Environment): string | Unreadable {
  const found = lookUp(reference, file, env);
  if (typeof found !== "string") return found;
  if (!operatorSecrets(env).includes(found.trim())) return found.trim();
  return {
    problem: `It is an operator's credential (${OPERATOR_VARIABLES.join(", ")}).`,
    fix: "Give it a secret of its own.",
  };
}

function lookUp(reference: string, file: string, env: Environment): string | Unreadable {
  const [, source, name = ""] = /^(env|file):(.+)$/.exec(reference) ?? [];
  if (source === "file") return readText(resolve(dirname(file), name));
  if (source === "env") {
    return (
      (Object.hasOwn(env, name) && env[name]) || {
        problem: `${name} is not set.`,
        fix: `Set ${name} in the environment, or in the directory's .env file.`,
      }
    );
  }
  return { problem: "A secret is never written in the file itself.", fix: 'Write "env:NAME" or "file:PATH".' };
}
