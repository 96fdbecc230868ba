import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY_FILE } from "../../shared/config/faults.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { pointServicesAtSchema, writeSchemas } from "../directory/schemas.ts";
import { runtimeFrom, STARTER_TENANT, writeStarter } from "../directory/starter.ts";
import { UserError } from "../terminal/errors.ts";
import { report } from "../terminal/output.ts";

const LOCAL_SERVER = { kind: "openai-compatible", url: "http://127.0.0.1:8080/v1", model: "local" };
const TYPED_AS: Record<string, string> = { tollgate: "npm run -s tollgate --", npx: "npx tollgate" };

export function init(directory: string, options: { json?: boolean }): void {
  if (existsSync(directory) && readdirSync(directory).some((entry) => entry !== ".git")) {
    throw new UserError(`${directory} is not empty, and nothing in it was changed. Name a new directory.`);
  }
  const runtime = runtimeFrom(process.env) ?? LOCAL_SERVER;
  writeSchemas(directory);
  const secrets = {
    TOLLGATE_KEY: randomKey(),
    TOLLGATE_ADMIN_TOKEN: randomKey(),
    ...writeStarter(directory, runtime, process.env),
  };
  pointServicesAtSchema(directory);
  const lines = Object.entries(secrets).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(join(directory, ".env"), lines.join(""), { mode: 0o600 });
  writeFileSync(join(directory, ".gitignore"), ".env\n.tollgate/\n");
  const tollgate = TYPED_AS[process.env.npm_lifecycle_event ?? ""] ?? "tollgate";
  report(
    options,
    { directory, tenant: STARTER_TENANT, model: runtime.model },
    `Wrote a deployment to ${directory}, with its secrets in .env.
Its model is "${runtime.model}" at ${runtime.url ?? runtime.kind}. To use another, edit ${GATEWAY_FILE}.

  ${tollgate} dev ${directory}
  ${tollgate} chat ${STARTER_TENANT} --dir ${directory}`,
  );
}
