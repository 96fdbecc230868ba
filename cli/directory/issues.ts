import { TomlError } from "smol-toml";
import type * as z from "zod";
import type { Fault } from "../../shared/config/faults.ts";

const MISSING = "It is missing.";

/** Never quotes a value, since a secret may have been pasted in its place. */
export function faultsOf(file: string, issue: z.core.$ZodIssue): Fault[] {
  const at = (problem: string, fix: string, path = issue.path): Fault => ({ file, key: path.join("."), problem, fix });
  const choices = (values: readonly unknown[]) =>
    `Use one of: ${values.map((value) => JSON.stringify(value)).join(", ")}.`;
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) =>
        at("This key is unknown.", "Remove it, or check its spelling in docs/reference/config-keys.md.", [
          ...issue.path,
          key,
        ]),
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
