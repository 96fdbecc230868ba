import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { savedText } from "../../shared/domain/util/text.ts";

type ChatPayload = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/**
 * Replaces `path` whole or not at all, with a file that only its owner can read. The mode is given when the file is
 * created: set afterwards, it would leave a moment in which anybody could open the file and then keep reading it.
 */
export async function writePrivate(path: string, contents: ChatPayload): Promise<void> {
  const draft = `${path}.${randomUUID()}.draft`;
  try {
    await writeFile(draft, contents, { flag: "wx", mode: 0o600, flush: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** Beside the service's file, or else from the top of the directory, as the services of other tools give it. */
export function pathInService(root: string, path: string): string {
  const besideFile = resolve(root, "services", path);
  return existsSync(besideFile) ? besideFile : resolve(root, path);
}

export interface Unreadable {
  problem: string;
  fix: string;
}

export function readTextFile(path: string, called = path): string | Unreadable {
  try {
    return savedText(readFileSync(path));
  } catch (error) {
    return whyUnreadable(error, called);
  }
}

export function whyUnreadable(error: unknown, called: string): Unreadable {
  const { code } = error as NodeJS.ErrnoException;
  if (code === "ENOENT") return { problem: `${called} does not exist.`, fix: "Create it, or correct the path." };
  if (code === "ERR_ENCODING_INVALID_ENCODED_DATA")
    return { problem: `${called} is not UTF-8 text.`, fix: "Save it as UTF-8." };
  return { problem: `${called} cannot be read (${code}).`, fix: "Make it a file that you may read." };
}
