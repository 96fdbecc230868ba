import type { Assignment } from "../shared/jobs/protocol.ts";
import type { Engine } from "./engine.ts";

type Size = Pick<Assignment, "memoryMb" | "diskMb" | "cpus">;

const MAX_PROCESSES = 512;
const DEFAULT_CPUS = 2;
/** An image's own volumes would be disk with no limit. */
const PODMAN_ONLY = ["--http-proxy=false", "--read-only-tmpfs=false", "--image-volume=ignore"];
/** Both engines hand a container the machine's proxy settings, which can hold a password. */
const NO_PROXIES = ["http", "https", "ftp", "all", "no"]
  .flatMap((name) => [`${name}_proxy`, `${name}_proxy`.toUpperCase()])
  .map((name) => `--env=${name}=`);

/** The flags of `run` for any container that holds what a job wrote. */
export function isolationFlags(engine: Engine, { memoryMb, diskMb, cpus = DEFAULT_CPUS }: Size): string[] {
  // The disk is a tmpfs, and what is written to one counts as memory.
  const memory = `${memoryMb + diskMb}m`;
  // A tmpfs takes the mode of the folder that it covers, which a build cannot change if its base made that a volume.
  const owner = engine.name === "podman" ? "U" : "uid=10001";
  return [
    "--rm",
    "--init",
    "--pull=never",
    "--log-driver=none",
    "--user=10001:10001",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--network=none",
    "--read-only",
    ...["/workspace", "/tmp"].map((path) => `--tmpfs=${path}:rw,exec,nosuid,nodev,size=${diskMb}m,${owner}`),
    `--memory=${memory}`,
    `--memory-swap=${memory}`,
    `--pids-limit=${MAX_PROCESSES}`,
    // Docker refuses more than the machine has.
    ...(engine.cpus === null ? [] : [`--cpus=${Math.min(cpus, engine.cpus)}`]),
    ...(engine.selinux === "unconfined" ? ["--security-opt=label=disable"] : []),
    ...engine.ulimitFlags,
    ...(engine.name === "podman" ? PODMAN_ONLY : NO_PROXIES),
  ];
}
