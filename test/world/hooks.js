// Lets plain Node load the Worker, as vitest.config.js does for the tests. Import the world dynamically, after this.
import { readFileSync } from "node:fs";
import { registerHooks } from "node:module";

registerHooks({
  resolve: (name, context, next) =>
    next(name === "cloudflare:workers" ? new URL("platform.js", import.meta.url).href : name, context),
  load(url, context, next) {
    if (!url.endsWith(".sql")) return next(url, context);
    const source = `export default ${JSON.stringify(readFileSync(/** @type {any} */ (new URL(url)), "utf8"))}`;
    return { format: "module", source, shortCircuit: true };
  },
});
