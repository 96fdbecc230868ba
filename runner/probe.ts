// Tries one real container before the runner takes a job. An engine can pass every check of its settings, and still
// give containers that cannot reach the broker's socket.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { UserError } from "../cli/terminal/errors.ts";
import { removeContainer } from "./container.ts";
import { ask, type Engine } from "./engine.ts";
import { isolationFlags } from "./isolation.ts";
import { openSockets, socketsMount } from "./sockets.ts";

const SIZE = { memoryMb: 256, diskMb: 64 };
const REACHED = "reached";
const CALL_THE_SOCKET = `
const end = (word) => { console.log(word); process.exit(0); };
require("node:http")
  .get({ socketPath: "/run/tollgate/broker.sock" }, () => end("${REACHED}"))
  .on("error", (error) => end(error.code));
`;
/** The folder is missing for the engine, or empty, or shared through a VM, which passes files and no sockets. */
const UNSEEN = /^(ENOENT|ECONNREFUSED|ENOTSUP)$|source path does not exist|statfs .*no such file|mounts denied/i;

/** Gives the engine as jobs should use it. Rejects with the cause if none of them could work. */
export async function probeEngine(engine: Engine, image: string): Promise<Engine> {
  const outcome = await callFromContainer(engine, image);
  if (outcome === REACHED) return engine;
  // A kernel can have the cpu controller without its quotas, which only starting a container shows.
  if (engine.cpus !== null && /\bcpu\.(max|cfs_)|\bCFS\b|controller .?cpu\b/i.test(outcome))
    return probeEngine({ ...engine, cpus: null }, image);
  throw new UserError(causeOf(engine, outcome));
}

async function callFromContainer(engine: Engine, image: string): Promise<string> {
  const sockets = await openSockets({ broker: createServer((_, response) => response.end()) });
  const name = `tollgate-probe-${randomUUID()}`;
  const flags = [...isolationFlags(engine, SIZE), `--name=${name}`, socketsMount(sockets.folder), "--entrypoint=node"];
  try {
    return await ask(engine, "run", ...flags, image, "-e", CALL_THE_SOCKET);
  } catch (error) {
    await removeContainer(engine, name);
    return (error as Error).message;
  } finally {
    await sockets.close();
  }
}

function causeOf({ name, selinux }: Engine, outcome: string): string {
  if (UNSEEN.test(outcome)) {
    return `${name} cannot see the runner's temporary folder, ${tmpdir()}, so no job could reach the broker (${outcome}). That happens with Docker from a snap, Docker Desktop, a remote engine and systemd's PrivateTmp. Use an engine that runs on this machine, and set TMPDIR to a folder that both can see.`;
  }
  if (outcome === "EACCES" && selinux === "confines") {
    return "SELinux keeps containers from connecting to the runner's socket, so no job could reach the broker. Allow that in your policy, or start the runner with --selinux-unconfined. Jobs then keep all their other isolation, and SELinux no longer confines them.";
  }
  return `A trial container could not reach the runner's socket, so no job could reach the broker: ${outcome}`;
}
