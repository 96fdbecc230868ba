import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import * as z from "zod";
import { gatewayFile, serviceFile, tenantFile } from "../../shared/config/files.ts";
import { languageFile } from "../../shared/config/languages.ts";
import { pauseWindowsFile } from "../../shared/jobs/pause-windows.ts";
import { followedTriggersFile } from "../../shared/jobs/triggers.ts";
import { placementSettings } from "../deploy/placement.ts";
import { SCHEMA_NAMES } from "../menu/defaults.ts";
import { shareable } from "./defaults.ts";
import { HOW_TO_REFER } from "./references.ts";

export type SchemaName = (typeof SCHEMA_NAMES)[number];

const OPT_OUT = "`false` inherits none of it from `[defaults]`.";
const FOLDER = "schemas";
const pathOf = (name: SchemaName) => `${FOLDER}/${name}.schema.json`;
const reference = () =>
  z
    .string()
    .regex(/^(env|file|stored):.+$/)
    .meta({ title: HOW_TO_REFER });

/** Each file as it is written: secrets are references, and prose is a path. */
const WRITTEN: Record<SchemaName, () => z.ZodType> = {
  tollgate: () =>
    gatewayFile(reference).extend({
      defaults: shareable
        .optional()
        .describe(
          "What every tenant inherits: any of `language`, `chat`, `budget`, `billing`, `limits` and a built-in `records`, written as in `tenant.toml`.",
        ),
      cloudflare: placementSettings
        .optional()
        .describe("Where `tollgate deploy` has the data kept. See docs/guides/deploy.md."),
    }),
  tenant() {
    const file = tenantFile(reference);
    const [builtin, ...otherStores] = file.shape.records.unwrap().options;
    // [defaults] may supply what these leave out.
    return file.extend({
      chat: file.shape.chat
        .unwrap()
        .partial()
        .optional()
        .describe(
          `${file.shape.chat.description} \`service\` and \`runtime\` are required, here or in \`[defaults]\`.`,
        ),
      billing: z
        .union([z.literal(false), file.shape.billing.unwrap()])
        .optional()
        .describe(`${file.shape.billing.description} ${OPT_OUT}`),
      records: z
        .union([z.literal(false), builtin.partial(), ...otherStores])
        .optional()
        .describe(`${file.shape.records.description} ${OPT_OUT}`),
    });
  },
  service: () =>
    serviceFile((path) => path).extend({
      $schema: z.string().optional().describe("The path of the schema, for an editor."),
    }),
  language: languageFile,
  triggers: () => followedTriggersFile,
  "pause-windows": () => pauseWindowsFile,
};

/** Draft 7 is the newest that every common editor reads. */
export function jsonSchema(name: SchemaName): object {
  return z.toJSONSchema(WRITTEN[name](), { io: "input", target: "draft-7" });
}

export function writeSchemas(directory: string): string[] {
  mkdirSync(join(directory, FOLDER), { recursive: true });
  for (const name of SCHEMA_NAMES) writeJson(join(directory, pathOf(name)), jsonSchema(name));
  return SCHEMA_NAMES.map(pathOf);
}

/** The comment by which a TOML file names its schema, if the directory has that. */
export function schemaLine(directory: string, file: string, name: SchemaName): string {
  if (!existsSync(join(directory, pathOf(name)))) return "";
  return `#:schema ./${posix.relative(posix.dirname(file), pathOf(name))}\n`;
}

export function pointServicesAtSchema(directory: string): void {
  const folder = join(directory, "services");
  for (const file of readdirSync(folder).filter((each) => each.endsWith(".json"))) {
    const path = join(folder, file);
    writeJson(path, { $schema: `../${pathOf("service")}`, ...JSON.parse(readFileSync(path, "utf8")) });
  }
}

function writeJson(path: string, value: object): void {
  writeFileSync(path, `${JSON.stringify(value, null, 2)}\n`);
}
