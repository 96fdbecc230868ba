import { UserError } from "../cli/terminal/errors.ts";
import { digest } from "../shared/domain/util/digest.ts";
import { type AgentName, agentsToInstall, DEFAULT_AGENT } from "../shared/jobs/agents.ts";
import { imageNameFault } from "../shared/jobs/runner.ts";
import { ask, type Engine } from "./engine.ts";

export const DEFAULT_IMAGE = "localhost/tollgate-job:latest";
const AGENTS_LABEL = "tollgate.agents";
const PROGRAM_FOLDER = "/opt/tollgate/";

export interface JobImage {
  /** A rule's image is started from this, never from its name, which an engine could take for a file to load. */
  id: string;
  entrypoint: string[];
  agents: string[];
}

/** Where `tollgate runner build --for NAME` puts its result. The image NAME itself is left as it is. */
export function builtFor(name: string): string {
  const fault = imageNameFault(name);
  if (fault) throw new UserError(fault);
  return `localhost/tollgate-job:for-${digest(name)}`;
}

/** Null if it is not on this machine. Nothing is pulled. */
export async function inspectImage(engine: Engine, name: string): Promise<JobImage | null> {
  try {
    const [{ Id, Config }] = JSON.parse(await ask(engine, "image", "inspect", "--", name));
    const agents = (Config?.Labels?.[AGENTS_LABEL] ?? DEFAULT_AGENT).trim().split(/\s+/);
    return { id: Id, entrypoint: Config?.Entrypoint ?? [], agents };
  } catch (error) {
    if (/image not known|no such (image|object)/i.test((error as Error).message)) return null;
    throw error;
  }
}

/** The image for a rule that names `named`, or the venue's own. Rejects with the command that would make it. */
export async function findJobImage(
  site: { engine: Engine; image: string },
  named: string | null,
  agent: AgentName = DEFAULT_AGENT,
): Promise<JobImage> {
  const { engine } = site;
  const name = named ?? site.image;
  const built = named === null ? null : builtFor(named);
  const found = await inspectImage(engine, name);
  if (canRun(found, agent)) return found as JobImage;
  const adapted = built === null ? null : await inspectImage(engine, built);
  if (canRun(adapted, agent)) return adapted as JobImage;

  const usable = [adapted, found].find(hasJobProgram);
  const lacking = usable ? agent : "Tollgate's job program";
  const problem = found || usable ? `The image ${name} lacks ${lacking}.` : `${engine.name} has no image ${name}.`;
  // A build has only the agents that it names.
  const agents = agentsToInstall([...(usable?.agents ?? []), agent]);
  const own = found && !usable ? `--base ${name}, and start the runner without --image` : `--image ${name}`;
  const flags = [
    `--engine ${engine.name}`,
    ...agents.map((each) => `--agent ${each}`),
    named === null ? own : `--for ${named}`,
  ];
  throw new UserError(`${problem} On the runner's machine, run: tollgate runner build ${flags.join(" ")}`);
}

function canRun(image: JobImage | null, agent: AgentName): boolean {
  return hasJobProgram(image) && image.agents.includes(agent);
}

function hasJobProgram(image: JobImage | null): image is JobImage {
  return image?.entrypoint.some((word) => word.startsWith(PROGRAM_FOLDER)) ?? false;
}
