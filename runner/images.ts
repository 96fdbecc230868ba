import { UserError } from "../cli/terminal/errors.ts";
import { digest } from "../shared/domain/util/digest.ts";
import { imageNameFault } from "../shared/jobs/runner.ts";
import { ask, type Engine } from "./engine.ts";

export const DEFAULT_IMAGE = "localhost/tollgate-job:latest";
const PROGRAM_FOLDER = "/opt/tollgate/";

export interface JobImage {
  /** A rule's image is started from this, never from its name, which an engine could take for a file to load. */
  id: string;
  entrypoint: string[];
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
    return { id: Id, entrypoint: Config?.Entrypoint ?? [] };
  } catch (error) {
    if (/image not known|no such (image|object)/i.test((error as Error).message)) return null;
    throw error;
  }
}

/** The image for a rule that names `named`, or the venue's own. Rejects with the command that would make it. */
export async function findJobImage(site: { engine: Engine; image: string }, named: string | null): Promise<JobImage> {
  const { engine } = site;
  const name = named ?? site.image;
  const built = named === null ? null : builtFor(named);
  const found = await inspectImage(engine, name);
  if (hasJobProgram(found)) return found;
  const adapted = built === null ? null : await inspectImage(engine, built);
  if (hasJobProgram(adapted)) return adapted;

  const problem = found ? `The image ${name} lacks Tollgate's job program.` : `${engine.name} has no image ${name}.`;
  const own = found ? `--base ${name}, and start the runner without --image` : `--image ${name}`;
  const command = `tollgate runner build --engine ${engine.name} ${named === null ? own : `--for ${named}`}`;
  throw new UserError(`${problem} On the runner's machine, run: ${command}`);
}

function hasJobProgram(image: JobImage | null): image is JobImage {
  return image?.entrypoint.some((word) => word.startsWith(PROGRAM_FOLDER)) ?? false;
}
