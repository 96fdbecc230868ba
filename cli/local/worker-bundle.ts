import { build } from "esbuild";
import type { Bundle } from "../../bin/bundles.js";
import { buildConsole, CONSOLE_MODULE } from "../../console/build.ts";
import { PACKAGE_ROOT } from "../package-root.ts";

const RECIPE = ["cli/local/worker-bundle.ts", "tsconfig.json"];

/** Writes nothing, since an installed package may be read-only. */
export async function bundleWorker(entry: string): Promise<Bundle> {
  const pages = await buildConsole();
  const { outputFiles, metafile } = await build({
    absWorkingDir: PACKAGE_ROOT,
    entryPoints: [entry],
    bundle: true,
    write: false,
    metafile: true,
    format: "esm",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*"],
    loader: { ".sql": "text" },
    plugins: [
      {
        name: "console-in-memory",
        setup({ onResolve, onLoad }) {
          onResolve({ filter: new RegExp(`^${CONSOLE_MODULE}$`) }, ({ path }) => ({ path, namespace: "console" }));
          onLoad({ filter: /./, namespace: "console" }, () => ({ contents: pages.text }));
        },
      },
    ],
  });
  const files = Object.keys(metafile.inputs).filter((input) => !input.startsWith("console:"));
  return { text: outputFiles[0]?.text ?? "", inputs: [...RECIPE, ...pages.inputs, ...files] };
}
