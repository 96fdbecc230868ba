// Links every script of test/ and bench/ without running it, so that a wrong path or a missing export fails the lint.
// Biome's noUnresolvedImports would need a suppression at every import of `cloudflare:*` and `node:sqlite`.
import { globSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const root = join(import.meta.dirname, "..");
const files = globSync("{test,bench}/**/*.js", { cwd: root, exclude: ["**/node_modules"] });

await build({
  stdin: { contents: files.map((file) => `import ${JSON.stringify(`./${file}`)};`).join("\n"), resolveDir: root },
  bundle: true,
  write: false,
  format: "esm",
  platform: "node",
  packages: "external",
  external: ["#console"],
  loader: { ".sql": "text" },
  logOverride: { "import-is-undefined": "error" },
}).catch((error) => {
  // esbuild has printed its own errors.
  if (!error.errors) throw error;
  process.exitCode = 1;
});
