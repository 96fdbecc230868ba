import { once } from "node:events";
import { chmod, mkdir, mkdtemp, rm } from "node:fs/promises";
import type { Server } from "node:http";
import { connect, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

const PREFIX = "tollgate-job-";
/** One job must not use up the runner's file descriptors. */
const MAX_CONNECTIONS = 256;

/** The part of a job's folder that its container sees. The folder around it keeps this machine's other users out. */
const mountedPart = (folder: string) => join(folder, "sockets");

/** Not `--volume`, with which Docker makes an empty folder in place of one that it cannot see. */
export const socketsMount = (folder: string) =>
  `--mount=type=bind,source=${mountedPart(folder)},target=/run/tollgate,readonly`;

export interface JobSockets {
  folder: string;
  /** Lets nothing more through, and still shows that the runner is alive. */
  cut(): void;
  close(): Promise<void>;
}

/** For a container that may reach the job's `egress` hosts, and not the broker. */
export const egressMount = (folder: string) =>
  `--mount=type=bind,source=${join(mountedPart(folder), "egress.sock")},target=/run/tollgate/egress.sock,readonly`;

/** Puts each server on `NAME.sock` in a new folder. */
export async function openSockets(servers: { broker: Server; egress?: Server }): Promise<JobSockets> {
  const folder = await mkdtemp(join(tmpdir(), PREFIX));
  const connections = new Set<Socket>();
  function cut(): void {
    for (const server of Object.values(servers)) server.maxConnections = 0;
    for (const connection of connections) connection.destroy();
  }
  async function close(): Promise<void> {
    cut();
    for (const server of Object.values(servers)) server.close();
    await removeFolder(folder);
  }
  try {
    await mkdir(mountedPart(folder));
    await chmod(mountedPart(folder), 0o755);
    for (const [name, server] of Object.entries(servers)) {
      server.maxConnections = MAX_CONNECTIONS;
      server.on("connection", (connection) =>
        connections.add(connection.on("close", () => connections.delete(connection))),
      );
      await once(
        server.listen({ path: join(mountedPart(folder), `${name}.sock`), readableAll: true, writableAll: true }),
        "listening",
      );
    }
  } catch (error) {
    await close();
    throw error;
  }
  return { folder, cut, close };
}

/** A live runner listens for as long as its container exists. Unlike a process id, that cannot be inherited by another. */
export async function isAbandoned(folder: string): Promise<boolean> {
  const probe = connect(join(mountedPart(folder), "broker.sock"));
  try {
    await once(probe, "connect");
    return false;
  } catch (error) {
    return ["ECONNREFUSED", "ENOENT"].includes((error as NodeJS.ErrnoException).code ?? "");
  } finally {
    probe.destroy();
  }
}

/** The path may come from a container's label, so it is checked first. */
export async function removeFolder(folder: string): Promise<void> {
  if (basename(folder).startsWith(PREFIX)) await rm(folder, { recursive: true, force: true });
}
