import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { writePrivate } from "../directory/files.ts";

const HEADING =
  "# Cloudflare never gives a secret back, and no backup opens without TOLLGATE_KEY. Keep a copy elsewhere.";

interface Recorded {
  TOLLGATE_KEY?: string;
  TOLLGATE_ADMIN_TOKEN?: string;
  TOLLGATE_URL?: string;
  /** Set from just before a new Worker is uploaded until it has answered. Until then it has no turn to wait for. */
  TOLLGATE_FIRST_DEPLOY?: "unfinished";
}

/** What is known here of one deployed Worker: the recovery copy of its secrets, and its address. A shell can source it. */
export class DeployRecord {
  readonly path: string;

  constructor(directory: string, worker: string) {
    this.path = resolve(directory, ".deployed", `${worker}.env`);
  }

  read(): Recorded {
    return existsSync(this.path) ? parseEnv(readFileSync(this.path, "utf8")) : {};
  }

  async update(changes: Recorded): Promise<void> {
    const folder = dirname(this.path);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // The folder hides itself, because the directory's own .gitignore may not have been written by `init`.
    writeFileSync(join(folder, ".gitignore"), "*\n");
    const lines = Object.entries({ ...this.read(), ...changes }).flatMap(([name, value]) =>
      value ? [`export ${name}='${value}'\n`] : [],
    );
    await writePrivate(this.path, `${HEADING}\n${lines.join("")}`);
  }
}
