// The file readers, the importer and the MCP client are together several times the size of the rest of the Worker. wrangler
// would bundle them into it, and every cold start would parse them. Uploaded as modules of their own, they are parsed on first use.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../package-root.ts";

/** The Worker imports each as `#NAME`. package.json and wrangler.toml name them too. */
const MODULES = {
  readers: { entry: "shared/files/index.ts", functions: ["readFile"] },
  importing: { entry: "shared/importing/index.ts", functions: ["importTable", "importDocument"] },
  mcp: { entry: "shared/tools/mcp.ts", functions: ["listTools", "callTool"] },
};
/** As in wrangler.toml. */
const USUAL_FOLDER = join(PACKAGE_ROOT, "dist", "late");

const loaderIn = (folder: string, name: string) => join(folder, `${name}-loader.js`);

export function loadersIn(folder: string): Record<string, string> {
  return Object.fromEntries(Object.keys(MODULES).map((name) => [`#${name}`, loaderIn(folder, name)]));
}

export async function writeLateModules(folder = USUAL_FOLDER): Promise<void> {
  const { bundleWorker } = await import("../local/worker-bundle.ts");
  mkdirSync(folder, { recursive: true });
  for (const [name, { entry, functions }] of Object.entries(MODULES)) {
    writeFileSync(join(folder, `${name}.js`), (await bundleWorker(entry)).text);
    // wrangler leaves this import alone, since it names a module which it found in `base_dir`.
    const lines = functions.map(
      (each) => `export const ${each} = async (...given) => (await import("./${name}.js")).${each}(...given);\n`,
    );
    writeFileSync(loaderIn(folder, name), lines.join(""));
  }
}
