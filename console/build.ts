import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build, type Plugin } from "esbuild";
import type { Bundle } from "../bin/bundles.js";
import { ADMIN_PATH } from "../shared/api/route.ts";
import { ROUTES } from "../shared/api/routes.ts";

/** The module that the Worker imports. package.json points it at `USUAL_PLACE`. */
export const CONSOLE_MODULE = "#console";
const USUAL_PLACE = join(import.meta.dirname, "..", "dist", "console.js");

const moduleOf = (values: object) =>
  Object.entries(values)
    .map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`)
    .join("");

/** A browser needs only where each route is. The schemas would bring zod, and be most of the bundle. */
const routesWithoutSchemas: Plugin = {
  name: "routes-without-schemas",
  setup({ onLoad }) {
    const routes = Object.entries(ROUTES).map(([name, { method, path, access, reply }]) => [
      name,
      { method, path, access, reply: { type: reply.type } },
    ]);
    const contents = moduleOf({ ADMIN_PATH, ROUTES: Object.fromEntries(routes) });
    onLoad({ filter: /shared[\\/]api[\\/]routes?\.ts$/ }, () => ({ contents }));
  },
};

async function bundle(entry: string): Promise<Bundle> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: dirname(import.meta.dirname),
    metafile: true,
    entryPoints: [join(import.meta.dirname, entry)],
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    // An installed package has no tsconfig.base.json.
    tsconfigRaw: { compilerOptions: { jsx: "react-jsx", jsxImportSource: "hono/jsx/dom" } },
    plugins: [routesWithoutSchemas],
  });
  return { text: outputFiles[0]?.text ?? "", inputs: Object.keys(metafile.inputs) };
}

export async function buildConsole(): Promise<Bundle> {
  const [script, style] = await Promise.all([bundle("main.tsx"), bundle("style.css")]);
  const inputs = ["console/build.ts", ...script.inputs, ...style.inputs];
  return { text: moduleOf({ script: script.text, style: style.text }), inputs };
}

/** It is swapped in whole, as another process may be reading it. */
export async function writeConsole(path = USUAL_PLACE): Promise<void> {
  const draft = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, (await buildConsole()).text);
  renameSync(draft, path);
}
