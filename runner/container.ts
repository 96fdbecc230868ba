import { spawn } from "node:child_process";
import type { Assignment, ContainerExit } from "../shared/jobs/protocol.ts";
import { ask, type Engine } from "./engine.ts";
import { BROKER_URL } from "./relay.ts";
import { isAbandoned, mountedPart, removeFolder } from "./sockets.ts";

export interface Site {
  engine: Engine;
  image: string;
  venue: string;
}

const VENUE_LABEL = "tollgate.venue";
const FOLDER_LABEL = "tollgate.folder";
const MAX_PROCESSES = 512;
const OUTPUT_CHARACTERS = 4000;
/** The gateway ends a job on time. This later limit is for when it cannot be heard. */
const OVERTIME_SECONDS = 30;
/** Both engines hand a container the machine's proxy settings, which can hold a password. */
const NO_PROXIES = ["http", "https", "ftp", "all", "no"]
  .flatMap((name) => [`${name}_proxy`, `${name}_proxy`.toUpperCase()])
  .map((name) => `--env=${name}=`);

export const containerName = (job: Assignment) => `tollgate-job-${job.id}`;
export const lifetimeSeconds = (job: Assignment) => Math.ceil(job.timeoutSeconds) + OVERTIME_SECONDS;

export function runArguments({ engine, image, venue }: Site, job: Assignment, folder: string): string[] {
  // The disk is a tmpfs, and what is written to one counts as memory.
  const memory = `${job.memoryMb + job.diskMb}m`;
  const podmanOnly = ["--http-proxy=false", "--read-only-tmpfs=false", `--timeout=${lifetimeSeconds(job)}`];
  return [
    ...engine.globalFlags,
    "run",
    "--rm",
    "--init",
    "--pull=never",
    "--log-driver=none",
    `--name=${containerName(job)}`,
    `--label=${VENUE_LABEL}=${venue}`,
    `--label=${FOLDER_LABEL}=${folder}`,
    "--user=10001:10001",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--network=none",
    "--read-only",
    ...["/workspace", "/tmp"].map((path) => `--tmpfs=${path}:rw,exec,nosuid,nodev,size=${job.diskMb}m`),
    `--volume=${mountedPart(folder)}:/run/tollgate:ro`,
    `--memory=${memory}`,
    `--memory-swap=${memory}`,
    `--pids-limit=${MAX_PROCESSES}`,
    ...engine.ulimitFlags,
    ...(engine.name === "podman" ? podmanOnly : NO_PROXIES),
    `--env=BROKER_URL=${BROKER_URL}`,
    // With no value it is copied from the engine's environment, which keeps it out of the process list.
    "--env=JOB_TOKEN",
    image,
  ];
}

/** Resolves when the engine's client ends. The container can outlive that, so remove it afterwards. */
export function runContainer(site: Site, job: Assignment, folder: string): Promise<ContainerExit> {
  const client = spawn(site.engine.name, runArguments(site, job, folder), {
    // podman's monitor can leave a file named `oom` wherever it was started.
    cwd: folder,
    env: { ...process.env, JOB_TOKEN: job.token },
    stdio: ["ignore", "pipe", "pipe"],
    // Ctrl-C is for the runner, which then ends its jobs in order.
    detached: true,
  });
  let output = "";
  for (const stream of [client.stdout, client.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      output = (output + text).slice(-OUTPUT_CHARACTERS);
    });
  }
  return new Promise((resolve) => {
    client.on("error", (error) => resolve({ code: null, output: error.message }));
    // Both engines keep 125 for their own failures.
    client.on("close", (code) => resolve({ code: code === 125 ? null : code, output: output.toWellFormed() }));
  });
}

/** Usually it has removed itself already, so a failure says little. The next sweep finds what this misses. */
export async function removeContainer(engine: Engine, name: string): Promise<void> {
  await ask(engine, "rm", "--force", ...(engine.name === "podman" ? ["--time=0"] : []), name).catch(() => {});
}

/** Removes this venue's containers whose runner has died, and says how many there were. */
export async function sweep({ engine, venue }: Site): Promise<number> {
  const ids = await ask(engine, "ps", "--all", "--quiet", `--filter=label=${VENUE_LABEL}=${venue}`);
  let removed = 0;
  for (const id of ids.split("\n").filter(Boolean)) {
    const folder = await ask(engine, "inspect", `--format={{index .Config.Labels "${FOLDER_LABEL}"}}`, id).catch(
      () => "",
    );
    if (!folder || !(await isAbandoned(folder))) continue;
    await removeContainer(engine, id);
    await removeFolder(folder);
    removed += 1;
  }
  return removed;
}
