// Rewrites a book's file without its free space and its log, while the book holds still. See `book/scrubbing.ts`.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { Worker } from "node:worker_threads";

/** The first checkpoint proves that workerd has no read open, which a change from outside would leave unable to write. */
const VACUUM = `
  const { DatabaseSync } = process.getBuiltinModule("node:sqlite");
  const file = new DatabaseSync(process.getBuiltinModule("node:worker_threads").workerData, { timeout: 1000 });
  const emptyLog = () => {
    if (file.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get().busy) throw new Error("The file is in use");
  };
  try {
    emptyLog();
    file.exec("VACUUM");
    emptyLog();
  } finally {
    file.close();
  }`;

/** The request's path is the object's id. It runs in a thread, because this one may be serving requests. */
export async function vacuum(folder: string, url: string): Promise<{ status: number; text: string }> {
  const workerData = join(folder, `${basename(url)}.sqlite`);
  if (!existsSync(workerData)) return { status: 404, text: "The record store's file was not found" };
  try {
    await once(new Worker(VACUUM, { eval: true, workerData, execArgv: ["--no-warnings"] }), "exit");
    return { status: 200, text: "" };
  } catch (error) {
    return { status: 503, text: (error as Error).message };
  }
}
