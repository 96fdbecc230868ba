import type * as z from "zod";
import type { Fault } from "../../shared/config/faults.ts";

const TYPE_WORDS: Record<string, string> = {
  string: "text in quotes",
  number: "a number without quotes",
  int: "a whole number",
  boolean: "true or false",
  array: "a list in [brackets]",
  object: "a table of keys",
  record: "a table of keys",
};

/** Never quotes a value, since a secret may have been pasted in its place. */
export function faultsOf(file: string, issue: z.core.$ZodIssue): Fault[] {
  const at = (problem: string, fix: string, path = issue.path): Fault => ({ file, key: path.join("."), problem, fix });
  const choices = (values: readonly unknown[]) =>
    `Use one of: ${values.map((value) => JSON.stringify(value)).join(", ")}.`;
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) =>
        at("This key is unknown.", "Remove it, or check its spelling in docs/configuration.md.", [...issue.path, key]),
      );
    case "invalid_type": {
      const wanted = TYPE_WORDS[issue.expected] ?? issue.expected;
      return [
        issue.input === undefined
          ? at("It is missing.", `Add it, as ${wanted}.`)
          : at("It has the wrong type.", `Write it as ${wanted}.`),
      ];
    }
    case "invalid_value":
      return [at("That is not one of its values.", choices(issue.values))];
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
