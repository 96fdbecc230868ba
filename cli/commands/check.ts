import { loadDirectory } from "../directory/load.ts";
import { environmentOf } from "../environment.ts";
import { plural } from "../output.ts";

export function check(directory: string): void {
  const { plan, warnings } = loadDirectory(directory, environmentOf(directory));
  const { tenants, channels } = plan;
  for (const warning of warnings) console.error(`Warning: ${warning}`);
  console.log(
    `The configuration is valid: ${plural(tenants.length, "tenant")}, ${plural(Object.keys(channels).length, "channel")}.`,
  );
}
