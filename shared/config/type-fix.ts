import type * as z from "zod";

const TYPE_WORDS: Record<string, string> = {
  string: "text in quotes",
  number: "a number without quotes",
  int: "a whole number",
  boolean: "true or false",
  array: "a list in [brackets]",
  object: "a table of keys",
  record: "a table of keys",
};

/** The fix for a wrong type, where the schema has none of its own. */
export const typeFix: z.core.$ZodErrorMap = (issue) =>
  issue.code === "invalid_type" ? `Write it as ${TYPE_WORDS[issue.expected] ?? issue.expected}.` : undefined;
