import { loadDirectory } from "../directory/load.ts";
import { environmentOf } from "../environment.ts";
import { plural } from "../output.ts";

export function check(directory: string): void {
  const { tenants, channels } = loadDirectory(directory, environmentOf(directory)).plan;
  console.log(
    `The configuration is valid: ${plural(tenants.length, "tenant")}, ${plural(Object.keys(channels).length, "channel")}.`,
  );
}
