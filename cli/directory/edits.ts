// Changes one setting in the text of a file that a person wrote, and leaves their comments and layout alone.

import { isDeepStrictEqual } from "node:util";
import { patch } from "@decimalturn/toml-patch";
import { findNodeAtLocation, parseTree } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { UserError } from "../terminal/errors.ts";
import type { Table } from "./defaults.ts";

export const NO_RULES = '{\n  "triggers": []\n}\n';

/** Null takes the key out. */
export function withTomlValue(text: string, path: string[], value: number | null): string {
  const wanted = withValue(parseToml(text), path, value);
  const edited = patch(text, wanted);
  // The editor has a parser of its own, and what counts is how ours reads the result.
  if (!isDeepStrictEqual(structuredClone(parseToml(edited)), structuredClone(wanted)))
    throw new UserError(`${path.join(".")} cannot be changed without touching other settings. Edit the file by hand.`);
  return edited;
}

function withValue(table: Table, [key = "", ...rest]: string[], value: number | null): Table {
  if (value === null && !Object.hasOwn(table, key)) return table;
  const { [key]: inner = {}, ...others } = table;
  if (rest.length > 0) return { ...table, [key]: withValue(inner as Table, rest, value) };
  return value === null ? others : { ...table, [key]: value };
}

/** Splices the rules of a triggers.json, as `Array.prototype.splice` would. */
export function withRules(text: string, index: number, removed: number, added: object[]): string {
  const tree = parseTree(text);
  const list = tree && findNodeAtLocation(tree, ["triggers"]);
  if (!list?.children) throw new UserError('The file has no list called "triggers".');
  const [start, end] = [list.offset + "[".length, list.offset + list.length - "]".length];
  const written = list.children.map(({ offset, length }) => text.slice(offset, offset + length));
  const rules = written.toSpliced(index, removed, ...added.map(onOneLine));
  const inside = text.slice(start, end);
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const [before, after] =
    written.length > 0
      ? [inside.slice(0, -inside.trimStart().length), inside.slice(inside.trimEnd().length)]
      : [`${newline}    `, `${newline}  `];
  const body = rules.length > 0 ? `${rules.map((rule) => before + rule).join(",")}${after}` : "";
  return text.slice(0, start) + body + text.slice(end);
}

/** JSON as a person would type it. A line break inside a string is an escape, so none is touched. */
export function onOneLine(value: unknown): string {
  return JSON.stringify(value, null, 1).replace(/(?<=\[)\n *|\n *(?=\])|(\n *)/g, (_, between) => (between ? " " : ""));
}
