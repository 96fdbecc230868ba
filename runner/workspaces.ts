import { createWriteStream } from "node:fs";
import { chmod, mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import * as z from "zod";
import { UserError } from "../cli/terminal/errors.ts";
import { HOUR_MS, KIB, MINUTE_MS } from "../shared/domain/util/limits.ts";
import { parseJson } from "../shared/platform/http.ts";
import { orTimeout } from "../shared/platform/timing.ts";

const SAVE_PATIENCE_MS = 2 * MINUTE_MS;
/** One workspace may take this much of the room, so that no job can push out all the others. */
const LARGEST_SHARE = 1 / 4;
const [NOTE, ARCHIVE, UNFINISHED] = ["tollgate-job.json", "workspace.tar.gz", "unfinished"];
const CUT_SHORT = "its container ended too soon";
const STREAM_FAILURES: Record<string, string> = {
  ABORT_ERR: "saving it took too long",
  ERR_STREAM_PREMATURE_CLOSE: CUT_SHORT,
};

export interface Keeping {
  folder: string;
  /** With 0 nothing more is kept, and what is there still expires. */
  hours: number;
  megabytes: number;
}

const noteSchema = z.object({
  image: z.string(),
  memoryMb: z.int(),
  diskMb: z.int(),
  endedAtMs: z.number(),
  expiresAtMs: z.number(),
});
type Note = z.output<typeof noteSchema>;

export interface Workspace extends Note {
  /** Its assignment's. */
  id: string;
  /** Null while it is being saved. A job wrote it, so it is unpacked only inside a container. */
  archive: { path: string; bytes: number } | null;
}

export function workspacesFolder(given?: string): string {
  const state = process.env.XDG_STATE_HOME || join(homedir(), ".local", "state");
  const folder = resolve(given ?? join(state, "tollgate", "workspaces"));
  if (folder.includes(":")) throw new UserError(`An engine cannot mount ${folder}. Give --workspaces with no colon.`);
  return folder;
}

/** Newest first. Whatever else is in the folder is passed over, and so never removed. */
export async function listWorkspaces(folder: string): Promise<Workspace[]> {
  const ids = await readdir(folder).catch((error) => (error.code === "ENOENT" ? [] : Promise.reject(error)));
  const found: Workspace[] = [];
  for (const id of ids) {
    const note = noteSchema.safeParse(parseJson(await readFile(join(folder, id, NOTE), "utf8").catch(() => ""))).data;
    const path = join(folder, id, ARCHIVE);
    const file = await stat(path).catch(() => null);
    if (note) found.push({ ...note, id, archive: file && { path, bytes: file.size } });
  }
  return found.sort((a, b) => b.endedAtMs - a.endedAtMs);
}

/** Finished jobs' workspaces, each in a folder of its own. Several runners of one user may share them. */
export class Workspaces {
  readonly isKeeping: boolean;
  readonly #folder: string;
  readonly #keptMs: number;
  readonly #roomBytes: number;

  constructor({ folder, hours, megabytes }: Keeping) {
    this.isKeeping = hours > 0;
    this.#folder = folder;
    this.#keptMs = hours * HOUR_MS;
    this.#roomBytes = megabytes * KIB * KIB;
  }

  async open(): Promise<void> {
    if (this.isKeeping) await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await this.tidy();
  }

  /** Rejects with the reason why it was not kept. `status` is that of the program that writes `tar`. */
  async save(
    id: string,
    about: Omit<Note, "endedAtMs" | "expiresAtMs">,
    tar: Readable,
    status: Promise<number | null>,
  ): Promise<void> {
    const own = join(this.#folder, id);
    const endedAtMs = Date.now();
    await mkdir(own, { mode: 0o700 });
    try {
      await writeFile(join(own, NOTE), JSON.stringify({ ...about, endedAtMs, expiresAtMs: endedAtMs + this.#keptMs }));
      const file = createWriteStream(join(own, UNFINISHED));
      await pipeline(tar, createGzip({ level: 1 }), (chunks) => this.#limited(chunks), file, {
        signal: AbortSignal.timeout(SAVE_PATIENCE_MS),
      });
      if ((await orTimeout(SAVE_PATIENCE_MS, status, null)) !== 0) throw new Error(CUT_SHORT);
      // For the sandbox's user, who is shown this one file. The folder around it keeps everybody else out.
      await chmod(join(own, UNFINISHED), 0o444);
      await rename(join(own, UNFINISHED), join(own, ARCHIVE));
    } catch (error) {
      await this.#remove(id);
      const { code, message } = error as NodeJS.ErrnoException;
      throw new Error(STREAM_FAILURES[code ?? ""] ?? message);
    }
    await this.tidy();
  }

  /** Removes what has expired, what a dead runner left unfinished, and the oldest of what does not fit. */
  async tidy(): Promise<void> {
    let usedBytes = 0;
    for (const { id, archive, endedAtMs, expiresAtMs } of await listWorkspaces(this.#folder)) {
      const isLive = Date.now() < (archive ? expiresAtMs : endedAtMs + 2 * SAVE_PATIENCE_MS);
      if (isLive) usedBytes += archive?.bytes ?? 0;
      if (!isLive || (archive && usedBytes > this.#roomBytes)) await this.#remove(id);
    }
  }

  async *#limited(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    let bytes = 0;
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > this.#roomBytes * LARGEST_SHARE) throw new Error("it is larger than a quarter of --keep-mb");
      yield chunk;
    }
  }

  #remove(id: string): Promise<void> {
    return rm(join(this.#folder, id), { recursive: true, force: true });
  }
}
