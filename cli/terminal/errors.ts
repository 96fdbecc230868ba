import type { Fault } from "../../shared/config/faults.ts";
import { UserError } from "../../shared/domain/util/errors.ts";

export { UserError };

export class ConfigError extends UserError {
  readonly faults: Fault[];

  constructor(faults: Fault[]) {
    const listed = faults.map(
      ({ file, key, problem, fix }) => `${[file, key].filter(Boolean).join(": ")}\n  ${problem}\n  Fix: ${fix}`,
    );
    super(`${[...new Set(listed)].join("\n\n")}\n\nThe configuration was refused, and nothing was changed.`);
    this.faults = faults;
  }
}

/** What the system refuses, such as a folder that may not be written, is no bug of ours and needs no stack. */
export function explain(error: Error): string {
  return error instanceof UserError || "syscall" in error ? error.message : String(error.stack);
}
