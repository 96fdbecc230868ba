import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { dirname } from "node:path";
import { UserError } from "../cli/terminal/errors.ts";
import { readAssignmentId } from "../shared/jobs/runner.ts";
import { removeContainer } from "./container.ts";
import { findEngine } from "./engine.ts";
import { inspectImage } from "./images.ts";
import { isolationFlags } from "./isolation.ts";
import { listWorkspaces, type Workspace } from "./workspaces.ts";

const ARCHIVE = "/tmp/workspace.tar.gz";
const UNPACK_THEN_RUN = `
tar --extract --gzip --file=${ARCHIVE} --directory=/workspace || echo "Part of the workspace is missing." >&2
mkdir -p "$HOME" && git config --global safe.directory /workspace
unset NODE_COMPILE_CACHE
cd /workspace && exec "$@"
`;

type Saved = Workspace & { archive: object };

interface SandboxOptions {
  engine?: string;
  image?: string;
  /** Empty for a shell. */
  command: string[];
  signal: AbortSignal;
}

/** Of a job that was claimed more than once, the last attempt's. */
export async function findWorkspace(folder: string, job: number, tenant?: string): Promise<Saved> {
  const matches = (await listWorkspaces(folder)).flatMap((workspace) => {
    const of = readAssignmentId(workspace.id);
    return of?.entry === job && (tenant ?? of.tenant) === of.tenant ? [{ ...workspace, tenant: of.tenant }] : [];
  });
  const live = matches.filter(({ expiresAtMs }) => Date.now() < expiresAtMs);
  const tenants = [...new Set(live.map((workspace) => workspace.tenant))].sort();
  if (tenants.length > 1)
    throw new UserError(`Several tenants have a job ${job}: ${tenants.join(", ")}. Choose one with --tenant.`);

  const named = tenant ? `job ${job} of ${tenant}` : `job ${job}`;
  const [newest] = live;
  if (newest?.archive) return { ...newest, archive: newest.archive };
  if (newest) throw new UserError(`The workspace of ${named} is still being saved. Try again in a moment.`);
  throw new UserError(
    matches[0]
      ? `The workspace of ${named} expired at ${new Date(matches[0].expiresAtMs).toISOString()}. The runner's --keep-hours sets how long one is kept.`
      : `${folder} has no workspace of ${named}. The job is still running, ran on another machine or under another user, or its workspace has expired or was not kept.`,
  );
}

/** Gives the command's exit status. What it changes goes with the container. */
export async function runSandbox(workspace: Saved, options: SandboxOptions): Promise<number> {
  const { image: wanted = workspace.image, command, signal } = options;
  const engine = await findEngine(options.engine);
  const image = await inspectImage(engine, wanted);
  if (!image) throw new UserError(`${engine.name} has no image ${wanted}. Name another with --image.`);
  const name = `tollgate-sandbox-${randomUUID()}`;
  const args = [
    ...engine.globalFlags,
    "run",
    // Only a runner has tried whether the CPU limit works here.
    ...isolationFlags({ ...engine, cpus: null }, workspace),
    `--name=${name}`,
    "--interactive",
    ...(process.stdin.isTTY && process.stdout.isTTY ? ["--tty"] : []),
    `--volume=${workspace.archive.path}:${ARCHIVE}:ro${engine.selinux === "absent" ? "" : ",z"}`,
    "--entrypoint=sh",
    image.id,
    ...["-c", UNPACK_THEN_RUN, "sh", ...(command.length > 0 ? command : ["bash"])],
  ];
  const client = spawn(engine.name, args, { cwd: dirname(workspace.archive.path), stdio: "inherit" });
  await Promise.race([once(client, "exit"), signal.aborted || once(signal, "abort")]);
  await removeContainer(engine, name);
  return client.exitCode ?? 1;
}
