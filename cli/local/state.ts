import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type ListenOptions, type Server } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { digest } from "../../shared/domain/util/digest.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import type { Environment } from "../directory/environment.ts";
import { UserError } from "../terminal/errors.ts";

/** A gateway that has just been killed takes a moment to let go. */
const MAX_WAIT_MS = 3000;

export interface State {
  storage: string;
  secrets: { TOLLGATE_KEY: string; TOLLGATE_ADMIN_TOKEN: string };
  /** Set when the token was not given and had to be made. */
  adminTokenFile: string | null;
}

export async function openState(path: string, env: Environment): Promise<State> {
  const root = resolve(path);
  mkdirSync(root, { recursive: true, mode: 0o700 });
  await lock(root);
  const [keyFile, tokenFile] = [join(root, "key"), join(root, "admin-token")];
  return {
    storage: join(root, "storage"),
    secrets: {
      TOLLGATE_KEY: env.TOLLGATE_KEY || keptSecret(keyFile),
      TOLLGATE_ADMIN_TOKEN: env.TOLLGATE_ADMIN_TOKEN?.trim() || keptSecret(tokenFile),
    },
    adminTokenFile: env.TOLLGATE_ADMIN_TOKEN ? null : tokenFile,
  };
}

export async function waitForPort(port: number): Promise<void> {
  const free = await eventually(async () => {
    const server = await listen({ host: "127.0.0.1", port });
    return server !== null && new Promise((closed) => server.close(() => closed(true)));
  });
  if (!free) throw new UserError(`Port ${port} is in use. Stop what is using it, or pass another with --port.`);
}

/** The secret in that file, which is `fresh` the first time. */
export function keptSecret(file: string, fresh = randomKey()): string {
  if (!existsSync(file)) writeFileSync(file, fresh, { mode: 0o600, flush: true });
  return readFileSync(file, "utf8");
}

/**
 * Two runtimes on one storage would each think that they are the only one, and pay twice. The lock is a
 * socket, because the system takes that back from a killed process.
 */
async function lock(root: string): Promise<void> {
  const name = `tollgate-${digest(realpathSync(root))}`;
  const path = { linux: `\0${name}`, win32: `\\\\.\\pipe\\${name}` }[process.platform as string] ?? `/tmp/${name}`;
  const locked = await eventually(async () => {
    if (path.startsWith("/") && !(await answers(path))) rmSync(path, { force: true });
    return (await listen({ path }))?.unref() !== undefined;
  });
  if (!locked) throw new UserError(`Another gateway is running on ${root}. Stop it, or pass another --state.`);
}

function answers(path: string): Promise<boolean> {
  return new Promise((done) => {
    const socket = connect(path, () => done(socket.end() !== null)).on("error", () => done(false));
  });
}

function listen(address: ListenOptions): Promise<Server | null> {
  return new Promise((done) => {
    const server = createServer((socket) => socket.destroy()).on("error", () => done(null));
    server.listen(address, () => done(server));
  });
}

async function eventually(attempt: () => Promise<boolean>): Promise<boolean> {
  for (const endMs = Date.now() + MAX_WAIT_MS; Date.now() < endMs; await sleep(50)) {
    if (await attempt()) return true;
  }
  return false;
}
