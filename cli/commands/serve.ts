import { existsSync, realpathSync } from "node:fs";
import { flushCompileCache } from "node:module";
import { join, sep } from "node:path";
import { adminTokenFault } from "../../shared/domain/tenancy/access.ts";
import { newestKeyMark, secretList } from "../../shared/platform/crypto.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { howToReach, type LocalOptions, startGateway } from "../local/gateway.ts";
import { howToAdoptKey, keyFileIn } from "../local/state.ts";
import { DEFAULT_PORT } from "../menu/defaults.ts";
import { UserError } from "../terminal/errors.ts";
import { warn } from "../terminal/output.ts";
import { consoleLink } from "./console.ts";

type Options = Omit<LocalOptions, "state"> & { state?: string };
type Gateway = Awaited<ReturnType<typeof startGateway>>;

/** For a server: it makes no secret, and prints none. */
export async function serve(directory: string, options: Options): Promise<void> {
  const env = environmentOf(directory);
  const state = stateOf(directory, options);
  requireKey(env, directory, state);
  requireAdminToken(env);
  const gateway = await startGateway(loadDirectory(directory, env), env, { ...options, state });
  // Only now is it known that the file is not the one key that opens the state.
  if (existsSync(keyFileIn(state)))
    warn(`${keyFileIn(state)} is no longer needed there, and may open a copy of the state folder. Move it outside.`);
  await runUntilStopped(gateway);
}

/** For a laptop: the same gateway, which makes any secret that it lacks and prints a signed-in link. */
export async function dev(directory: string, options: Options): Promise<void> {
  const env = environmentOf(directory);
  const state = stateOf(directory, options);
  const gateway = await startGateway(loadDirectory(directory, env), env, { ...options, state });
  const fault = adminTokenFault(secretList(env.TOLLGATE_ADMIN_TOKEN));
  if (fault) warn(`${fault} Until then, put no tunnel or proxy in front of this gateway.`);
  if (gateway.adminTokenFile || gateway.url !== `http://127.0.0.1:${DEFAULT_PORT}`)
    console.error(`For other commands: ${howToReach(gateway.url, gateway.adminTokenFile)}`);
  console.error(`Console: ${(await consoleLink(gateway.admin, { base: gateway.url })).url}`);
  await runUntilStopped(gateway);
}

function stateOf(directory: string, { state }: Options): string {
  return state ?? join(directory, ".tollgate");
}

async function runUntilStopped({ url, stopping, stop }: Gateway): Promise<void> {
  console.log(`ready ${url}`);
  // Node would write it only on a clean exit.
  flushCompileCache();
  await stopping;
  await stop();
}

/** Whoever has a copy of the state folder must not have its key too. */
function requireKey(env: Environment, directory: string, state: string): void {
  if (!env.TOLLGATE_KEY)
    throw new UserError(
      existsSync(keyFileIn(state))
        ? `The key may not stay beside the data: ${howToAdoptKey(state)}.`
        : "Set TOLLGATE_KEY. For a new gateway, make it with `openssl rand -base64 32`, and keep a copy.",
    );
  try {
    newestKeyMark(env.TOLLGATE_KEY);
  } catch (error) {
    throw new UserError((error as Error).message);
  }
  const envFile = join(directory, ".env");
  if (!process.env.TOLLGATE_KEY && existsSync(state) && realpathSync(envFile).startsWith(realpathSync(state) + sep))
    throw new UserError(
      `TOLLGATE_KEY is in ${envFile}, inside the state folder. Keep it outside, or pass another --state.`,
    );
}

function requireAdminToken(env: Environment): void {
  const tokens = secretList(env.TOLLGATE_ADMIN_TOKEN);
  if (tokens.length === 0) throw new UserError("Set TOLLGATE_ADMIN_TOKEN. Make it with `openssl rand -base64 32`.");
  const fault = adminTokenFault(tokens);
  if (fault) throw new UserError(fault);
}
