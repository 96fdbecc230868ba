import { flushCompileCache } from "node:module";
import { join } from "node:path";
import { environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { howToReach, type LocalOptions, startGateway, stopRequested } from "../local/gateway.ts";
import { consoleLink } from "./console.ts";

export async function dev(directory: string, options: Omit<LocalOptions, "state"> & { state?: string }): Promise<void> {
  const env = environmentOf(directory);
  const state = options.state ?? join(directory, ".tollgate");
  const gateway = await startGateway(loadDirectory(directory, env), env, { ...options, state });
  const stopping = stopRequested();
  if (gateway.adminTokenFile)
    console.error(`For other commands: ${howToReach(gateway.admin.url, gateway.adminTokenFile)}`);
  console.error(`Console: ${(await consoleLink(gateway.admin)).url}`);
  console.log(`ready ${gateway.admin.url}`);
  // Node would write it only on a clean exit.
  flushCompileCache();
  await stopping;
  await gateway.stop();
}
