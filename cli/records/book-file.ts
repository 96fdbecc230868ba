// Reads a table from a file on disk.

import { readFileSync, statSync } from "node:fs";
import { AS_DOCUMENTS, type Options, readBook, readTable, type Source } from "../../shared/importing/table-file.ts";
import { whyUnreadable } from "../directory/files.ts";
import { UserError } from "../terminal/errors.ts";

export const readBookFile = async (path: string, options: Options) => readBook(onDisk(path), options);

export const readTableFile = async (path: string, table: string, options: Options) =>
  readTable(onDisk(path), table, options);

function onDisk(path: string): Source {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new UserError(`${path} is a folder. Name the CSV, JSON or .xlsx files in it. ${AS_DOCUMENTS}`);
  const bytes = () => {
    try {
      return readFileSync(path);
    } catch (error) {
      const { problem, fix } = whyUnreadable(error, path);
      throw new UserError(`${problem} ${fix}`);
    }
  };
  return { path, bytes };
}
