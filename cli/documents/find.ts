// Finds the documents under the paths that an operator gives, and the name that each is known and cited by.

import { readdirSync, type Stats, statSync } from "node:fs";
import { extname, join, relative, resolve, sep } from "node:path";
import { MAX_DOCUMENTS, TOO_MANY_DOCUMENTS } from "../../shared/domain/documents/passages.ts";
import { isDocument } from "../../shared/importing/document-file.ts";
import { UserError } from "../terminal/errors.ts";

/** Hidden files, Word's lock files, and what archivers and package managers leave. */
const NOT_MEANT = /^(\.|~\$|__MACOSX$|node_modules$|Thumbs\.db$|desktop\.ini$)/;

export interface Found {
  /** Each document's path, by its name. */
  files: Map<string, string>;
  /** What the names in each folder start with. */
  prefixes: string[];
  skipped: string[];
}

/** A file is named from the folder that was given, as in "handbook/leave.pdf". `held` are the names that the book has. */
export function findDocuments(paths: string[], held: string[]): Found {
  const found: Found = { files: new Map(), prefixes: [], skipped: [] };
  const seen = new Set<string>();
  const add = (name: string, path: string) => {
    if (seen.has(resolve(path))) return;
    const other = found.files.get(name);
    if (other)
      throw new UserError(`${other} and ${path} would both be named ${name}. Import a folder that holds both.`);
    if (found.files.size === MAX_DOCUMENTS) throw new UserError(`${TOO_MANY_DOCUMENTS} These paths hold more.`);
    seen.add(resolve(path));
    found.files.set(name, path);
  };
  const walk = (root: string, prefix: string, folder: string) => {
    for (const entry of opened(folder, () => readdirSync(folder, { withFileTypes: true }))) {
      const path = join(folder, entry.name);
      if (NOT_MEANT.test(entry.name)) continue;
      if (entry.isDirectory()) walk(root, prefix, path);
      // A link may lead out of the folder, to something that the tenant's rooms should not hear.
      else if (entry.isFile() && isDocument(path)) add(prefix + asName(relative(root, path)), path);
      else found.skipped.push(entry.isSymbolicLink() ? `${path} (a link)` : path);
    }
  };

  const known = new Set(held.flatMap((name) => startsOf(name.split("/"))));
  const given = paths.map((path) => ({ path, stats: opened<Stats>(path, () => statSync(path)) }));
  // Outer folders first, so that a file which is given twice gets its fullest name.
  for (const { path, stats } of given.sort((a, b) => resolve(a.path).length - resolve(b.path).length)) {
    const name = nameOf(path, known);
    if (stats.isDirectory()) {
      found.prefixes.push(`${name}/`);
      walk(path, `${name}/`, path);
    } else if (/^\.([ct]sv|xlsx?|ods)$/i.test(extname(path)))
      throw new UserError(`${path} is a table. Import it with \`tollgate records import\`.`);
    else if (stats.isFile()) add(name, path);
    else throw new UserError(`${path} is neither a file nor a folder.`);
  }
  return found;
}

/** What is in a folder that was imported before is named from there, and so replaces itself. Else it has its own name. */
function nameOf(path: string, known: Set<string>): string {
  const parts = asName(resolve(path)).split("/");
  const isKnown = (from: number, to?: number) => known.has(parts.slice(from, to).join("/"));
  const start = parts.findIndex((_, from) => isKnown(from) || isKnown(from, -1));
  return parts.slice(start).join("/");
}

const startsOf = (parts: string[]) => parts.map((_, index) => parts.slice(0, index + 1).join("/"));

/** The same on every system. macOS writes an accent apart from its letter. */
export function asName(path: string): string {
  return path.replaceAll(sep, "/").normalize();
}

function opened<Result>(path: string, open: () => Result): Result {
  try {
    return open();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new UserError(code === "ENOENT" ? `There is no ${path}.` : `${path} cannot be read (${code}).`);
  }
}
