import { readFileSync } from "node:fs";

export interface Unreadable {
  problem: string;
  fix: string;
}

/** A file gives the same text whichever system saved it. */
export function readText(path: string, called = path): string | Unreadable {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)).replace(/\r\n?/g, "\n");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return { problem: `${called} does not exist.`, fix: "Create it, or correct the path." };
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA")
      return { problem: `${called} is not UTF-8 text.`, fix: "Save it as UTF-8." };
    return { problem: `${called} cannot be read (${code}).`, fix: "Make it a file that you may read." };
  }
}
