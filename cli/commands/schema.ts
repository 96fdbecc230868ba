import { existsSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY_FILE } from "../../shared/config/faults.ts";
import { jsonSchema, type SchemaName, writeSchemas } from "../directory/schemas.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { printJson, report } from "../terminal/output.ts";

export function schema(name: SchemaName | undefined, options: ReadOptions): void {
  if (name) {
    printJson(jsonSchema(name));
    return;
  }
  if (!existsSync(join(options.dir, GATEWAY_FILE)))
    throw new UserError(`There is no ${GATEWAY_FILE} in ${options.dir}. Give --dir, or name one schema to print.`);
  const written = writeSchemas(options.dir);
  report(options, written, ...written.map((file) => `Wrote ${file}.`));
}
