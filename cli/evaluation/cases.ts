// The files of cases: their format, and which of them a tenant is tried on.

import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { parse as parseToml } from "smol-toml";
import * as z from "zod";
import { servicePath } from "../../shared/config/faults.ts";
import { name } from "../../shared/config/fields.ts";
import type { Service } from "../../shared/config/files.ts";
import { askFromText } from "../../shared/domain/chat/message.ts";
import { tableName } from "../../shared/records/settings.ts";
import { pathInService } from "../directory/files.ts";
import { Reader } from "../directory/reader.ts";
import { PACKAGE_ROOT } from "../package-root.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";
import { plain, type ToolNames } from "./checks.ts";

const MAX_CASES = 500;
const MAX_QUESTIONS = 20;
const MAX_TEXT = 8000;

const text = z.string().regex(/\S/, "It must not be empty.").max(MAX_TEXT);
const question = text.refine((asked) => askFromText(asked).kind === "question", "Write a question, not a /command.");
const wanted = z.union(
  [
    text.refine((each) => plain(each) !== "", "It must hold more than * and `, which are passed over."),
    z.number().refine((each) => /^\d+(\.\d+)?$/.test(String(each)), "Write a number with no sign or exponent."),
  ],
  "Write text in quotes, or a number.",
);

/** One may be written without its brackets. */
const some = <Item extends z.ZodType>(item: Item, most = 100) =>
  z.preprocess(
    (given) => (given === undefined || Array.isArray(given) ? given : [given]),
    z.array(item).min(1).max(most),
  );

const oneCase = z
  .strictObject({
    name: name.describe("The case's name."),
    ask: some(question, MAX_QUESTIONS).describe("A question, or a list of them for a conversation."),
    contains: some(wanted).optional().describe("Text or numbers that the last answer must have."),
    lacks: some(wanted).optional().describe("Text or numbers that it must not have."),
    calls: some(text).optional().describe("Tools that the model must use."),
    never_calls: some(text).optional().describe("Tools that it must not ask for."),
    rubric: some(text).optional().describe("What the judge must find true of the last answer."),
  })
  .refine((given) => Boolean(given.contains ?? given.lacks ?? given.calls ?? given.never_calls ?? given.rubric), {
    params: { problem: "It checks nothing." },
    error: "Add contains, lacks, calls, never_calls or rubric.",
  });
export type Case = z.output<typeof oneCase>;

export const casesFile = z.strictObject({
  judge: name.optional().describe("The runtime that judges rubrics. Default: the tenant's own."),
  records: z.record(tableName, text).default({}).describe('A file for each table, as in `accounts = "accounts.csv"`.'),
  documents: some(text).optional().describe("Files or folders of documents, beside this file."),
  case: z
    .array(oneCase, "Begin each case with [[case]].")
    .min(1)
    .max(MAX_CASES)
    .superRefine((cases, context) => {
      const params = { problem: "Another case has this name." };
      for (const [index, { name }] of cases.entries())
        if (cases.findIndex((other) => other.name === name) < index)
          context.addIssue({ code: "custom", path: [index, "name"], params, message: "Rename one." });
    })
    .describe(
      "The cases. Each needs at least one check, and a list of one may be written without its brackets. See docs/guides/evaluation.md.",
    ),
});

/** One file of cases. The paths of its data are absolute. */
export interface Suite {
  /** From the top of the directory, if it is inside it. */
  file: string;
  /** Its data is written for every tenant of a service, so no tenant's own way of reading files applies to it. */
  isOfService: boolean;
  judge?: string;
  records: Record<string, string>;
  documents: string[];
  cases: Case[];
}

const casesPath = (tenant: string) => `tenants/${tenant}/evaluation.toml`;

/** The service's file and then the tenant's own, or else `given` alone. Throws with every fault that they have. */
export function readSuites(root: string, tenant: string, service: Service, given?: string): Suite[] {
  const ofService = service.evaluation === undefined ? [] : [pathInService(root, service.evaluation)];
  const own = [resolve(root, casesPath(tenant))].filter(existsSync);
  const paths = given === undefined ? [...new Set([...ofService, ...own])] : [resolve(given)];
  if (paths.length === 0)
    throw new UserError(
      `"${tenant}" has no cases. Write ${casesPath(tenant)}, or name a file as "evaluation" in ${servicePath(service.service)}.
There are some to start from in ${join(PACKAGE_ROOT, "examples", "starter", "evaluations")}.`,
    );

  const reader = new Reader(resolve(root));
  const suites = paths.flatMap((path): Suite[] => {
    const inside = relative(root, path);
    const file = inside.startsWith("..") ? path : inside;
    const read = reader.document(file, parseToml, casesFile);
    if (!read) return [];
    const beside = (each: string) => resolve(dirname(path), each);
    const records = Object.fromEntries(Object.entries(read.records).map(([table, each]) => [table, beside(each)]));
    const documents = (read.documents ?? []).map(beside);
    return [{ file, isOfService: ofService.includes(path), judge: read.judge, records, documents, cases: read.case }];
  });
  if (reader.faults.length > 0) throw new ConfigError(reader.faults);
  return suites;
}

/** Only the cases that have one of these names. */
export function narrowedTo(names: string[], suites: Suite[]): Suite[] {
  const known = suites.flatMap(({ cases }) => cases.map(({ name }) => name));
  const unknown = names.find((each) => !known.includes(each));
  if (unknown !== undefined) throw new UserError(`No case is called "${unknown}". There are: ${known.join(", ")}.`);
  return suites
    .map((suite) => ({ ...suite, cases: suite.cases.filter(({ name }) => names.includes(name)) }))
    .filter(({ cases }) => cases.length > 0);
}

/** A misspelt name would be a tool that is never called. */
export function refuseUnknownTools({ file, cases }: Suite, tools: ToolNames): void {
  const faults = cases.flatMap((given) =>
    (["calls", "never_calls"] as const).flatMap((check) =>
      (given[check] ?? [])
        .filter((tool) => !tools.has(tool))
        .map((tool) => ({
          file,
          key: `${given.name}.${check}`,
          problem: `"${tool}" does not name one of the tenant's tools.`,
          fix: `Use one of: ${[...tools.keys()].join(", ")}.`,
        })),
    ),
  );
  if (faults.length > 0) throw new ConfigError(faults);
}
