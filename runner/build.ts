import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { UserError } from "../cli/terminal/errors.ts";
import { type AgentName, agentsToInstall } from "../shared/jobs/agents.ts";
import { findEngine } from "./engine.ts";
import { builtFor, DEFAULT_IMAGE } from "./images.ts";

export const IMAGE_FOLDER = join(import.meta.dirname, "image");

export interface BuildOptions {
  engine?: string;
  image?: string;
  /** Any Debian image with Node 22.19 or later and npm. */
  base?: string;
  /** A rule's `image`. The result is what the runner then uses for that rule. */
  for?: string;
  /** Installed beside the one that every image has. */
  agent?: AgentName[];
  signal?: AbortSignal;
}

/** Prints the engine's progress on stderr, and gives the image's name. */
export async function buildImage(options: BuildOptions = {}): Promise<string> {
  const { engine: wanted, for: named, base = named, signal } = options;
  const image = named === undefined ? (options.image ?? DEFAULT_IMAGE) : builtFor(named);
  const engine = await findEngine(wanted);
  const agents = agentsToInstall(options.agent ?? []);
  const args = [
    ...engine.globalFlags,
    "build",
    ...engine.ulimitFlags,
    // Jobs use no container network, so the machine need not have one set up for the build's sake.
    "--network=host",
    ...(base ? [`--build-arg=BASE=${base}`] : []),
    `--build-arg=AGENTS=${agents.join(" ")}`,
    `--tag=${image}`,
    `--file=${join(IMAGE_FOLDER, "Containerfile")}`,
    IMAGE_FOLDER,
  ];
  const [code] = await once(spawn(engine.name, args, { stdio: ["ignore", 2, 2], signal }), "exit");
  if (code === 0) return image;
  throw new UserError(
    "The job image did not build: see the output above. The build needs npm's registry and its base image. " +
      "If no image registry is reachable, name a local Debian image that has Node 24 with --base.",
  );
}
