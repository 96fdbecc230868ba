// Run while the image is built, to fill Node's compile cache with what a job loads.
import { globSync } from "node:fs";
import { PI_BUNDLE } from "./pi.ts";

const ours = globSync("*.ts", { cwd: import.meta.dirname, exclude: ["warm-cache.ts"] }).map((name) => `./${name}`);
const clients = globSync("chunks/{anthropic-messages,openai-responses,openai-completions}-*.js", {
  cwd: PI_BUNDLE.pathname,
});
for (const module of [...ours, ...clients.map((path) => new URL(path, PI_BUNDLE).href)]) await import(module);
