import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { PassThrough, type Readable } from "node:stream";
import { DEFAULT_AGENT } from "../shared/jobs/agents.ts";
import type { Assignment, ContainerExit } from "../shared/jobs/protocol.ts";
import { orTimeout, sleep } from "../shared/platform/timing.ts";
import { ask, type Engine } from "./engine.ts";
import type { JobImage } from "./images.ts";
import { isolationFlags } from "./isolation.ts";
import { BROKER_URL } from "./relay.ts";
import { isAbandoned, removeFolder, socketsMount } from "./sockets.ts";
import type { Workspaces } from "./workspaces.ts";

export interface Site {
  engine: Engine;
  /** For jobs whose rule names none. */
  image: string;
  /** That image's, when the runner started. */
  entrypoint: string[];
  agents: string[];
  venue: string;
  workspaces?: Workspaces;
}

const VENUE_LABEL = "tollgate.venue";
const FOLDER_LABEL = "tollgate.folder";
const OUTPUT_CHARACTERS = 4000;
/** The gateway ends a job on time. This later limit is for when it cannot be heard. */
const OVERTIME_SECONDS = 30;
const STOP_PATIENCE_MS = 5000;
const AGAIN_MS = 1000;

/**
 * The workspace is a tmpfs, which goes with its container. So this outlives the job's program, however that ends:
 * it kills what is left, says the status on stderr, and only then writes the workspace to stdout.
 * TERM is passed on to the program, and USR1 ends the wait for it.
 * The job's output goes to stderr too, and may quote a stranger, so `mark` must be new for each container.
 */
const runThenArchive = (mark: string) => `
"$@" >&2 &
job=$!
trap : USR1
trap 'kill -TERM $job 2>/dev/null; passed=1' TERM
while passed=; wait $job; status=$?; [ -n "$passed" ]; do :; done
kill -KILL -1 2>/dev/null
echo "${mark} $status" >&2
cd /workspace && find . -mindepth 1 -maxdepth 1 -print0 | tar --create --sparse --ignore-failed-read --null --files-from=-
`;

const nameOf = (job: Assignment) => `tollgate-job-${job.id}`;

export const lifetimeSeconds = (job: Assignment) => Math.ceil(job.timeoutSeconds) + OVERTIME_SECONDS;

/** Starts the arguments for any container of a job. The labels let `sweep` find it. */
export function containerFlags({ engine, venue }: Site, job: Assignment, name: string, folder: string): string[] {
  return [
    ...engine.globalFlags,
    "run",
    ...isolationFlags(engine, job),
    `--name=${name}`,
    `--label=${VENUE_LABEL}=${venue}`,
    `--label=${FOLDER_LABEL}=${folder}`,
    ...(engine.name === "podman" ? [`--timeout=${lifetimeSeconds(job)}`] : []),
    `--env=BROKER_URL=${BROKER_URL}`,
  ];
}

/** One job's container, which starts as this is made. It can outlive the engine's client, so always `remove` it. */
export class JobContainer {
  /** When the job's program has ended. */
  readonly ended: Promise<ContainerExit>;
  /** The workspace as a tar file, which is whole only if `closed` gives 0. Null where none is kept. */
  readonly archive: Readable | null;
  /** The status of the engine's client. */
  readonly closed: Promise<number | null>;
  readonly #engine: Engine;
  #name: string;
  #renamed: Promise<void> = Promise.resolve();

  constructor(site: Site, job: Assignment, image: Omit<JobImage, "agents">, folder: string) {
    const { engine } = site;
    const isKept = site.workspaces?.isKeeping ?? false;
    const mark = randomUUID();
    this.#engine = engine;
    this.#name = nameOf(job);
    const args = [
      ...containerFlags(site, job, this.#name, folder),
      socketsMount(folder),
      // With no value it is copied from the engine's environment, which keeps it out of the process list.
      job.token ? "--env=JOB_TOKEN" : `--env=WAITING_AGENT=${job.agent ?? DEFAULT_AGENT}`,
      ...(isKept ? ["--entrypoint=sh", image.id, "-c", runThenArchive(mark), "sh", ...image.entrypoint] : [image.id]),
    ];
    const client = spawn(engine.name, args, {
      // podman's monitor can leave a file named `oom` wherever it was started.
      cwd: folder,
      env: { ...process.env, JOB_TOKEN: job.token },
      stdio: ["ignore", "pipe", "pipe"],
      // Ctrl-C is for the runner, which then ends its jobs in order.
      detached: true,
    });
    // Node throws away what a child that has exited wrote to a stream with no reader.
    this.archive = isKept ? client.stdout.pipe(new PassThrough()).on("close", () => client.stdout.destroy()) : null;
    // Not "close", which waits until the archive has been read.
    this.closed = new Promise((resolve) => client.on("exit", resolve).on("error", () => resolve(null)));

    this.ended = new Promise((resolve) => {
      const jobEnded = new RegExp(`${mark} (\\d+)\\n`);
      let output = "";
      const printed = isKept ? [client.stderr] : [client.stdout, client.stderr];
      for (const stream of printed) {
        stream.setEncoding("utf8").on("data", (text) => {
          output += text;
          const said = jobEnded.exec(output);
          if (said) resolve({ code: Number(said[1]), output: output.slice(0, said.index).toWellFormed() });
          output = output.slice(-OUTPUT_CHARACTERS);
        });
      }
      client.on("error", (error) => resolve({ code: null, output: error.message }));
      client.stderr.on("close", async () => {
        const code = await this.closed;
        // Both engines keep 125 for their own failures.
        resolve({ code: code === 125 ? null : code, output: output.toWellFormed() });
      });
    });
  }

  /** For the operator's sake, so the job neither waits for it nor depends on it. */
  renameFor(job: Assignment): void {
    this.#renamed = ask(this.#engine, "rename", this.#name, nameOf(job)).then(
      () => {
        this.#name = nameOf(job);
      },
      () => {},
    );
  }

  /** Tells the job's program to push its work and report. A container that is still being created cannot hear that yet. */
  async askToStop(ended: AbortSignal): Promise<void> {
    while (!ended.aborted) {
      try {
        return void (await ask(this.#engine, "kill", "--signal=TERM", this.#name));
      } catch {
        await sleep(AGAIN_MS, ended);
      }
    }
  }

  /** Ends the job's program, in a way that leaves the workspace to be read if the container allows it. */
  async stop(): Promise<void> {
    await this.#renamed;
    if (this.archive) {
      await ask(this.#engine, "kill", "--signal=USR1", this.#name).catch(() => {});
      if (await orTimeout(STOP_PATIENCE_MS, this.ended, null)) return;
    }
    await this.remove();
  }

  async remove(): Promise<void> {
    this.archive?.destroy();
    await this.#renamed;
    await removeUntilClosed(this.#engine, this.#name, this.closed);
  }
}

/** More than once, because a container that is still being created is not there to remove. */
export async function removeUntilClosed(engine: Engine, name: string, closed: Promise<unknown>): Promise<void> {
  const isClosed = closed.then(() => true);
  do await removeContainer(engine, name);
  while (!(await orTimeout(AGAIN_MS, isClosed, false)));
}

/** Usually it has removed itself already, so a failure says little. The next sweep finds what this misses. */
export async function removeContainer(engine: Engine, name: string): Promise<void> {
  await ask(engine, "rm", "--force", ...(engine.name === "podman" ? ["--time=0"] : []), name).catch(() => {});
}

/** Removes this venue's containers whose runner has died, and says how many there were. */
export async function sweep({ engine, venue }: Pick<Site, "engine" | "venue">): Promise<number> {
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
