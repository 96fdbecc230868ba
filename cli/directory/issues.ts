import { TomlError } from "smol-toml";
import * as z from "zod";
import type { Fault } from "../../shared/config/faults.ts";
import { typeFix } from "../../shared/config/type-fix.ts";
import { spellingsOf } from "../../shared/domain/records/spelling.ts";

const MISSING = "It is missing.";
const MOST_LISTED = 10;

/** Gives the value, or else what is wrong with it. */
export function checked<Value>(file: string, schema: z.ZodType<Value>, input: unknown) {
  // Only while it parses does zod say which table had an unknown key.
  const allowed = new Map<string[], string[]>();
  const { data, error } = schema.safeParse(input, {
    reportInput: true,
    error(issue) {
      if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject)
        allowed.set(issue.keys, Object.keys(issue.inst.shape));
      return typeFix(issue);
    },
  });
  return { value: data ?? null, faults: error?.issues.flatMap((issue) => faultsOf(file, issue, allowed)) ?? [] };
}

function unknownKeyFix(file: string, key: string, allowed: string[] = []): string {
  const near = spellingsOf([key], allowed, "part").flatMap(({ meant, offered }) => [...meant, ...offered]);
  const page = file.startsWith("languages/") ? "docs/guides/languages.md" : "docs/reference/config-keys.md";
  if (near.length > 0) return `Did you mean ${near.slice(0, MOST_LISTED).join(" or ")}? See ${page}.`;
  const isFew = allowed.length > 0 && allowed.length <= MOST_LISTED;
  return isFew
    ? `Remove it, or use one of: ${allowed.join(", ")}. See ${page}.`
    : `Remove it, or check its spelling in ${page}.`;
}

/** Never quotes a value, since a secret may have been pasted in its place. */
function faultsOf(file: string, issue: z.core.$ZodIssue, allowed: Map<string[], string[]>): Fault[] {
  const at = (problem: string, fix: string, path = issue.path): Fault => ({ file, key: path.join("."), problem, fix });
  const choices = (values: readonly unknown[]) =>
    `Use one of: ${values.map((value) => JSON.stringify(value)).join(", ")}.`;
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) =>
        at("This key is unknown.", unknownKeyFix(file, key, allowed.get(issue.keys)), [...issue.path, key]),
      );
    case "invalid_type":
      return [at(issue.input === undefined ? MISSING : "It has the wrong type.", issue.message)];
    case "invalid_value":
      return [at(issue.input === undefined ? MISSING : "That is not one of its values.", choices(issue.values))];
    case "invalid_union":
      return [
        at(
          "It is missing, or not one of its values.",
          "options" in issue && issue.options ? choices(issue.options) : issue.message,
        ),
      ];
    case "invalid_key":
      return [at("That is not a valid name.", issue.issues[0]?.message ?? issue.message)];
    case "too_small":
      return [at("It is too small.", `Give ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}.`)];
    case "too_big":
      return [at("It is too large.", `Give at most ${issue.maximum}.`)];
    default:
      return [at((issue.code === "custom" && issue.params?.problem) || "The value is not valid.", issue.message)];
  }
}

/** Both parsers quote the text around a fault, where a secret may have been pasted, so that part is left out. */
export function syntaxFault(file: string, error: TomlError | SyntaxError): Fault {
  if (error instanceof TomlError) {
    const [problem = ""] = error.message.split("\n");
    const fix = 'Correct the syntax there. Text goes in "straight quotes", and a key or a [table] is given once.';
    return { file, key: `line ${error.line}, column ${error.column}`, problem, fix };
  }
  const [, line, column] = /\(line (\d+) column (\d+)\)$/.exec(error.message) ?? [];
  return {
    file,
    key: line ? `line ${line}, column ${column}` : "",
    problem: "It is not valid JSON.",
    fix: 'Put keys and text in "straight quotes", with no comments and no comma after a last item.',
  };
}
