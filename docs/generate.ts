// Writes the reference pages for configuration keys and commands, from the schemas and the program that define them.

import { writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import type { Argument, Option } from "commander";
import * as z from "zod";
import { HOW_TO_REFER } from "../cli/directory/references.ts";
import { jsonSchema } from "../cli/directory/schemas.ts";
import { casesFile } from "../cli/evaluation/cases.ts";
import type { Command } from "../cli/menu/command.ts";
import { buildProgram } from "../cli/menu/index.ts";

type Schema = z.core.JSONSchema.JSONSchema;

const FOLDER = "docs/reference";
const NOTICE = "<!-- Written by `npm run docs`. Edit the descriptions in the source, and run it again. -->";
/** Their descriptions say what they take, since their keys would repeat other rows. */
const NOT_UNFOLDED = /^(defaults|jobs\.repos|budget\.\w+)$/;

/** Each page's path and text. Throws if anything in them has no description. */
export function referencePages(): Record<string, string> {
  return { [`${FOLDER}/config-keys.md`]: keysPage(), [`${FOLDER}/commands.md`]: commandsPage(buildProgram()) };
}

function keysPage(): string {
  const files = {
    "tollgate.toml": jsonSchema("tollgate"),
    "tenants/NAME/tenant.toml": jsonSchema("tenant"),
    "services/NAME.json": jsonSchema("service"),
    "tenants/NAME/triggers.json": jsonSchema("triggers"),
    "tenants/NAME/pause-windows.json": jsonSchema("pause-windows"),
    "tenants/NAME/evaluation.toml": z.toJSONSchema(casesFile, { io: "input" }),
  };
  return page([
    "# Configuration keys",
    NOTICE,
    "Every key of every file in a deployment directory. [Configuration](configuration.md) has examples, and explains how the files work " +
      "together. The keys of `languages/TAG.toml` are in [Languages](../guides/languages.md).",
    "`NAME` is a name that you choose, and `[]` marks each item of a list. A **secret** is written as `env:NAME`, `file:PATH` or " +
      "`stored:NAME`: see [Secrets](../guides/secrets.md).",
    ...Object.entries(files).flatMap(([file, schema]) => fileSection(file, schema as Schema)),
  ]);
}

/** The file's plain keys, and then a heading for each of its tables. */
export function fileSection(file: string, schema: Schema): string[] {
  const keys = keysOf("", schema);
  const tables = keys.filter((key) => tablesIn(key).length > 0);
  return [
    `## ${file}`,
    keyTable(keys.filter((key) => !tables.includes(key))),
    ...tables.flatMap((key) => [`### ${key.path}`, linked(described(key.path, key.schema)), ...contentsOf(key)]),
  ];
}

interface Key {
  path: string;
  schema: Schema;
  isRequired: boolean;
}

function keysOf(prefix: string, { properties = {}, required = [] }: Schema): Key[] {
  return Object.entries(properties).map(([name, schema]) => ({
    path: prefix ? `${prefix}.${name}` : name,
    schema: schema as Schema,
    isRequired: required.includes(name),
  }));
}

/** The tables that a key may hold, with their keys: one, or one for each kind that it can be. */
function tablesIn({ path, schema }: Pick<Key, "path" | "schema">): Key[][] {
  if (NOT_UNFOLDED.test(path)) return [];
  const { anyOf, oneOf, items, additionalProperties: values } = schema;
  if (schema.properties) return [keysOf(path, schema)];
  if (items) return tablesIn({ path: `${path}[]`, schema: items as Schema });
  if (typeof values === "object") return tablesIn({ path: `${path}.NAME`, schema: values });
  return (anyOf ?? oneOf ?? []).flatMap((each) => tablesIn({ path, schema: each }));
}

/** A table of keys, where a key that has several kinds gets a table for each kind after it. */
function contentsOf(key: Key): string[] {
  const hasKinds = (each: Key) => tablesIn(each).length > 1;
  const unfolded = (keys: Key[]): Key[] =>
    keys.flatMap((each) => [each, ...(hasKinds(each) ? [] : unfolded(tablesIn(each).flat()))]);
  return tablesIn(key).flatMap((table) => {
    const keys = unfolded(table);
    const tag = hasKinds(key) ? keys.find(({ schema }) => schema.const !== undefined) : undefined;
    const heading = tag ? [`#### ${tag.path.split(".").at(-1)} = ${JSON.stringify(tag.schema.const)}`] : [];
    return [...heading, keyTable(keys), ...keys.filter(hasKinds).flatMap(contentsOf)];
  });
}

function keyTable(keys: Key[]): string {
  const rows = keys.map(({ path, schema, isRequired }) => {
    // A default that depends on other settings is not in the schema, so it ends the description.
    const [meaning = "", said] = described(path, schema).split(/ Default: (.*)\.$/);
    const isPlain = schema.default !== undefined && !/^(\{\}|\[\])$/.test(JSON.stringify(schema.default));
    const byDefault = said ?? (isPlain && !schema.properties ? literal(schema.default) : "");
    return [code(path), typeOf(schema), isRequired ? "Required" : byDefault, linked(meaning)];
  });
  return table(["Key", "Value", "Default", "Meaning"], rows);
}

function typeOf(schema: Schema): string {
  const { type, properties, maxLength, maxItems } = schema;
  const choices = schema.anyOf ?? schema.oneOf;
  if (schema.title === HOW_TO_REFER) return "secret";
  if (schema.const !== undefined) return literal(schema.const);
  if (schema.enum) return schema.enum.map(literal).join(", ");
  if (choices) return [...new Set(choices.map(typeOf))].join(" or ");
  if (type === "array") return `list${maxItems ? ` of up to ${maxItems}` : ""} (${typeOf(schema.items as Schema)})`;
  if (type === "integer" || type === "number") return type + rangeOf(schema);
  if (type === "string") return maxLength ? `text, up to ${maxLength} characters` : "text";
  if (properties && Object.hasOwn(properties, "day")) return code(`{ ${Object.keys(properties).join(", ")} }`);
  return type === "object" ? "table" : String(type);
}

function rangeOf({ minimum, maximum = Number.MAX_SAFE_INTEGER }: Schema): string {
  if (maximum < Number.MAX_SAFE_INTEGER) return `, ${minimum ? `${minimum} to` : "up to"} ${maximum}`;
  return minimum ? `, from ${minimum}` : "";
}

export function commandsPage(program: Command): string {
  const groups = Map.groupBy(program.commands as Command[], (command) => command.helpGroup().replace(/:$/, ""));
  const contents = [...groups].map(([group, commands]) => [
    group,
    commands
      .flatMap(leavesOf)
      .map((each) => `[${code(pathOf(each))}](#tollgate-${pathOf(each).replaceAll(" ", "-")})`)
      .join(", "),
  ]);
  return page([
    "# Commands",
    NOTICE,
    "Every command and option, as `--help` gives them. [The command line](cli.md) says how a command finds its gateway, and what it prints.",
    table(["Group", "Commands"], contents),
    ...[...groups].flatMap(([group, commands]) => [
      `## ${group}`,
      ...commands.flatMap(leavesOf).flatMap(commandSection),
    ]),
  ]);
}

function leavesOf(command: Command): Command[] {
  return command.commands.length > 0 ? (command.commands as Command[]).flatMap(leavesOf) : [command];
}

function pathOf(command: Command): string {
  return command.parent?.parent ? `${pathOf(command.parent as Command)} ${command.name()}` : command.name();
}

function commandSection(command: Command): string[] {
  const name = `tollgate ${pathOf(command)}`;
  const row = (term: string, input: Argument | Option) => {
    const choices = input.argChoices ? ` One of ${input.argChoices.map(code).join(", ")}.` : "";
    const [meaning = "", said] = described(`${name} ${term}`, input).split(/ \(default: (.*)\)$/);
    const byDefault = said ?? (input.defaultValue === undefined ? "" : code(String(input.defaultValue)));
    const isRequired = "mandatory" in input ? input.mandatory : input.required;
    return [code(term), isRequired ? "Required" : byDefault, sentence(meaning) + choices];
  };
  const rows = [
    ...command.registeredArguments.map((argument) => row(argument.name(), argument)),
    ...command.options.filter(({ hidden }) => !hidden).map((option) => row(option.flags, option)),
  ];
  return [
    `### ${name}`,
    [sentence(described(name, { description: command.description() })), ...command.notes.map(linked)].join(" "),
    ["```sh", ...command.examples.map((example) => `tollgate ${example}`), "```"].join("\n"),
    table(["Argument or option", "Default", "Meaning"], rows),
  ];
}

function described(what: string, { description }: { description?: string }): string {
  if (!description) throw new Error(`${what} has no description`);
  return description;
}

/** A description names a page by its path, which is what a terminal or an editor can show. */
function linked(text: string): string {
  return text.replace(/docs\/[\w/-]+\.md/g, (path) => `[${posix.basename(path)}](${posix.relative(FOLDER, path)})`);
}

function table(heads: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  const line = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(heads), `|${"---|".repeat(heads.length)}`, ...rows.map(line)].join("\n");
}

const page = (blocks: string[]) => `${blocks.filter(Boolean).join("\n\n")}\n`;
const code = (text: string) => `\`${text}\``;
const literal = (value: unknown) => code(JSON.stringify(value));
const sentence = (text: string) => `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;

if (import.meta.main)
  for (const [path, text] of Object.entries(referencePages()))
    writeFileSync(join(import.meta.dirname, "..", path), text);
