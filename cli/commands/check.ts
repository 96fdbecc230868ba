import { environmentOf, redact } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { ConfigError } from "../terminal/errors.ts";
import { plural, printJson, report, warn } from "../terminal/output.ts";

export function check(directory: string, options: { secrets: boolean; json?: boolean }): void {
  try {
    const { plan, warnings } = loadDirectory(directory, options.secrets ? environmentOf(directory) : null);
    const [tenants, channels] = [plan.tenants.length, Object.keys(plan.channels).length];
    for (const warning of warnings) warn(warning);
    report(
      options,
      { valid: true, secrets_checked: options.secrets, tenants, channels, warnings },
      `The configuration is valid: ${plural(tenants, "tenant")}, ${plural(channels, "channel")}.`,
      ...(options.secrets ? [] : ["No secret was read, so none was checked."]),
    );
  } catch (error) {
    if (!options.json || !(error instanceof ConfigError)) throw error;
    const faults = error.faults.map((fault) => ({ ...fault, problem: redact(fault.problem), fix: redact(fault.fix) }));
    printJson({ valid: false, faults });
    process.exitCode = 1;
  }
}
