import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { UserError } from "../cli/terminal/errors.ts";

type EngineName = "podman" | "docker";

export interface Engine {
  name: EngineName;
  /** Go before the subcommand. */
  globalFlags: string[];
  /** For `run` and `build`. */
  ulimitFlags: string[];
  /** How many CPUs its machine has. Null if it cannot limit a container's use of them. */
  cpus: number | null;
  /** What SELinux does with a job's container. */
  selinux: "absent" | "confines" | "unconfined";
}

type Abilities = Pick<Engine, "globalFlags" | "cpus" | "selinux">;

const INSTALL = "On Debian or Ubuntu: sudo apt-get install podman runc catatonit";
/** Earlier ones lack `rm --time`, so they could not end a job. */
const OLDEST_PODMAN = 4;
const COMMAND_TIMEOUT_MS = 60_000;

/** Rejects with what the engine printed. */
export async function ask(
  { name, globalFlags }: Pick<Engine, "name" | "globalFlags">,
  ...args: string[]
): Promise<string> {
  try {
    return (await promisify(execFile)(name, [...globalFlags, ...args], { timeout: COMMAND_TIMEOUT_MS })).stdout.trim();
  } catch (error) {
    const { code, stderr, message } = error as { code?: unknown; stderr?: string; message: string };
    throw new UserError(
      code === "ENOENT" ? `${name} is not installed.` : `${name} ${args[0]} failed: ${stderr?.trim() || message}`,
    );
  }
}

/** The one asked for, or else the first that works. */
export async function findEngine(wanted?: string): Promise<Engine> {
  const names = (["podman", "docker"] as const).filter((name) => (wanted ?? name) === name);
  if (names.length === 0) throw new UserError(`"${wanted}" is not a container engine. Choose podman or docker.`);
  if (process.platform !== "linux") {
    throw new UserError("A runner needs Linux, because it shares a socket with each container. Run it in a Linux VM.");
  }
  const problems: string[] = [];
  for (const name of names) {
    try {
      return { name, ...(await (name === "podman" ? checkPodman() : checkDocker())), ulimitFlags: ulimitFlags() };
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  throw new UserError(`Jobs need podman or Docker. ${INSTALL}\n${problems.join("\n")}`);
}

async function checkPodman(): Promise<Abilities> {
  const { host, version } = JSON.parse(await ask({ name: "podman", globalFlags: [] }, "info", "--format=json"));
  if (!(Number.parseInt(version?.Version, 10) >= OLDEST_PODMAN)) {
    throw new UserError(
      `podman ${version?.Version} is too old: a runner needs ${OLDEST_PODMAN}.0 or later. Debian 12 and Ubuntu 24.04 have that. On an older system, use Docker.`,
    );
  }
  requireLimits(
    "podman",
    ["memory", "pids"].every((controller) => host.cgroupControllers?.includes(controller)),
  );
  return {
    // crun refuses machines that mix both versions of cgroups, and those report the first.
    globalFlags: host.cgroupVersion === "v1" && host.ociRuntime.name === "crun" ? ["--runtime=runc"] : [],
    cpus: host.cgroupControllers.includes("cpu") ? host.cpus : null,
    selinux: host.security?.selinuxEnabled ? "confines" : "absent",
  };
}

async function checkDocker(): Promise<Abilities> {
  const info = JSON.parse(await ask({ name: "docker", globalFlags: [] }, "info", "--format={{json .}}"));
  requireLimits("docker", info.MemoryLimit === true && info.PidsLimit === true);
  return {
    globalFlags: [],
    cpus: info.CpuCfsQuota && info.CpuCfsPeriod ? info.NCPU : null,
    selinux: info.SecurityOptions?.includes("name=selinux") ? "confines" : "absent",
  };
}

/** An engine that cannot apply a limit only warns, and runs the container without it. */
function requireLimits(name: EngineName, canLimit: boolean): void {
  if (canLimit) return;
  throw new UserError(
    `${name} cannot limit memory and processes here. Check that it is running, and use root or delegate cgroups v2 to this user.`,
  );
}

/** podman's defaults can exceed this machine's hard limits, and then no container starts. */
function ulimitFlags(): string[] {
  const { userLimits } = process.report.getReport() as { userLimits: Record<string, { hard: number | "unlimited" }> };
  const flag = (name: string, key: string) => {
    const limit = Math.min(Number(userLimits[key]?.hard) || Number.POSITIVE_INFINITY, 16_384);
    return `--ulimit=${name}=${limit}:${limit}`;
  };
  return [flag("nofile", "open_files"), flag("nproc", "max_user_processes")];
}
