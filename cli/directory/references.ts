import { dirname, resolve } from "node:path";
import * as z from "zod";
import { type Secret, storedName, valueOrStored } from "../../shared/config/fields.ts";
import { sha256 } from "../../shared/domain/util/digest.ts";
import { type Environment, OPERATOR_VARIABLES, operatorSecrets } from "./environment.ts";
import { readTextFile, type Unreadable } from "./files.ts";

const REFERENCE = /^(env|file):(.+)$/;
const OPERATORS_OWN = {
  problem: `It is an operator's credential (${OPERATOR_VARIABLES.join(", ")}).`,
  fix: "Give it a secret of its own.",
};
export const HOW_TO_REFER = 'Write "env:NAME", "file:PATH" or "stored:NAME".';

/** Makes schemas for text that stands for other text. */
export function following(howToWrite: string, follow: (reference: string) => string | Unreadable): Secret {
  return (value) =>
    z
      .string(howToWrite)
      .transform((reference, context) => {
        const found = follow(reference);
        if (typeof found === "string") return found;
        context.addIssue({ code: "custom", message: found.fix, params: { problem: found.problem } });
        return z.NEVER;
      })
      .pipe(value);
}

/** `file` is the one that holds the reference. */
export type ReadSecret = (reference: string, file: string) => string | Unreadable;

/** `file` gives the one that holds the reference. With no `env`, no secret is read. */
export function secretsFrom(file: () => string, env: Environment | ReadSecret | null): Secret {
  const read: ReadSecret =
    typeof env === "function" ? env : env ? (reference, from) => resolveSecret(reference, from, env) : standIn;
  const resolving = following(HOW_TO_REFER, (reference) => read(reference, file()));
  return (value) => resolving(valueOrStored(value));
}

/**
 * For a command that needs only some of the secrets, and has no gateway to hold any. One that cannot be read gets a
 * stand-in, under which `unread` says why.
 */
export function availableSecrets(env: Environment): { read: ReadSecret; unread: Map<string, Unreadable> } {
  const unread = new Map<string, Unreadable>();
  const read: ReadSecret = (reference, file) => {
    const stored = storedName(reference);
    const variable = `TOLLGATE_STORED_${stored?.toUpperCase().replaceAll("-", "_")}`;
    const found = resolveSecret(stored ? `env:${variable}` : reference, file, env);
    if (typeof found === "string") return found;
    const placeholder = standIn(reference, file);
    const onlyStored = { problem: `Only the gateway has ${reference}.`, fix: `Put its value in ${variable}.` };
    if (typeof placeholder === "string") unread.set(placeholder, stored ? onlyStored : found);
    return placeholder;
  };
  return { read, unread };
}

/** Reads as a stored secret, whose value nobody here knows. One source gives one name, so sharing is still noticed. */
function standIn(reference: string, file: string): string | Unreadable {
  const [, source, name = ""] = REFERENCE.exec(reference) ?? [];
  if (!source) return resolveSecret(reference, file, {});
  if (source === "env" && OPERATOR_VARIABLES.includes(name)) return OPERATORS_OWN;
  return `stored:${sha256(source === "file" ? resolve(dirname(file), name) : reference)}`;
}

function resolveSecret(reference: string, file: string, env: Environment): string | Unreadable {
  if (storedName(reference)) return reference;
  if (reference.startsWith("stored:"))
    return { problem: "That is not a stored secret's name.", fix: "Use up to 64 letters, digits, _ and -." };
  const found = lookUp(reference, file, env);
  if (typeof found !== "string") return found;
  if (storedName(found.trim()))
    return { problem: "What it refers to is another reference.", fix: 'Write "stored:NAME" in the file itself.' };
  return operatorSecrets(env).includes(found.trim()) ? OPERATORS_OWN : found.trim();
}

/** The secret itself may have been pasted after the prefix, so only what is plainly a variable's name is repeated. */
function lookUp(reference: string, file: string, env: Environment): string | Unreadable {
  const [, source, name = ""] = REFERENCE.exec(reference) ?? [];
  if (source === "file") return readTextFile(resolve(dirname(file), name), `That path, taken from ${dirname(file)},`);
  if (source !== "env") return { problem: "A secret is never written in the file itself.", fix: HOW_TO_REFER };
  const shown = /^[A-Z][A-Z\d_]*$/.test(name) ? name : 'The variable named after "env:"';
  return (
    (Object.hasOwn(env, name) && env[name]) || {
      problem: `${shown} is not set.`,
      fix: "Set it in the environment, or in the directory's .env file.",
    }
  );
}
