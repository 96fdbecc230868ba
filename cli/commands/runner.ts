import { type BuildOptions, buildImage } from "../../runner/build.ts";
import { runRunner } from "../../runner/index.ts";
import { workspacesFolder } from "../../runner/workspaces.ts";
import { GATEWAY_FILE, lookUp, oneOf } from "../../shared/config/faults.ts";
import { storedName } from "../../shared/config/fields.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { gatewayUrl } from "../gateway/client.ts";
import { UserError } from "../terminal/errors.ts";

/** npm and the launcher pass on a Ctrl-C that this process has had from the terminal too. */
const ECHO_MS = 250;

interface EngineOptions {
  engine?: string;
  image?: string;
}

interface StartOptions extends EngineOptions {
  dir: string;
  concurrency: number;
  spare: boolean;
  selinuxUnconfined?: boolean;
  workspaces?: string;
  keepHours: number;
  keepMb: number;
}

export async function runner(
  name: string | undefined,
  { dir, workspaces, keepHours, keepMb, ...options }: StartOptions,
): Promise<void> {
  const env = environmentOf(dir);
  const signals = stopSignals();
  const keeping = { folder: workspacesFolder(workspaces), hours: keepHours, megabytes: keepMb };
  await runRunner({ ...options, keeping, ...venueOf(name, dir, env), url: gatewayUrl(env), ...signals });
}

/** The first signal drains the runner, and the second stops it. */
function stopSignals(): { drain: AbortSignal; signal: AbortSignal } {
  const [draining, stopping] = [new AbortController(), new AbortController()];
  let firstAtMs = 0;
  function onSignal(): void {
    if (!draining.signal.aborted) {
      firstAtMs = performance.now();
      console.log("Stopping: no new job is taken, and running ones will finish. Signal again to stop them sooner.");
      draining.abort();
    } else if (!stopping.signal.aborted && performance.now() - firstAtMs > ECHO_MS) {
      console.log("Stopping now: running jobs have a minute to push their work.");
      stopping.abort();
    }
  }
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, onSignal);
  // A terminal that closes sends several, and none of them is a person's second request.
  process.on("SIGHUP", () => draining.signal.aborted || onSignal());
  return { drain: draining.signal, signal: stopping.signal };
}

export async function build(options: BuildOptions): Promise<void> {
  console.log(`Built ${await buildImage(options)}.`);
}

/** A runner's machine should hold no secret but its own, so the directory is only a convenience. */
function venueOf(name: string | undefined, dir: string, env: Environment): { venue: string; token: string } {
  const token = env.TOLLGATE_RUNNER_TOKEN?.trim();
  if (token && name) return { venue: name, token };
  if (token) throw new UserError("Name the runner pool: tollgate runner VENUE.");
  const { venues } = loadDirectory(dir, env).plan;
  const names = Object.keys(venues).filter((each) => venues[each]?.kind === "runner");
  const venue = name ?? (names.length === 1 ? names[0] : undefined);
  const found = venue === undefined ? undefined : lookUp(venues, venue);
  if (venue === undefined || !found)
    throw new UserError(`Name a runner pool. ${oneOf(names, `Add [venues.NAME] to ${GATEWAY_FILE}`)}`);
  if (found.kind !== "runner") throw new UserError(`The runner pool "${venue}" is on Cloudflare, and takes no runner.`);
  if (storedName(found.token)) {
    throw new UserError(
      `The token of "${venue}" is ${found.token}, which the gateway never gives back. Put its value in TOLLGATE_RUNNER_TOKEN, and run \`tollgate runner ${venue}\`.`,
    );
  }
  return { venue, token: found.token };
}
