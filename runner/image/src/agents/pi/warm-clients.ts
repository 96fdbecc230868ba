// Only the image's build loads this. pi loads these clients at its first model call, and they should be compiled by then.
import { globSync } from "node:fs";
import { PI_BUNDLE } from "./sdk.ts";

const clients = "chunks/{anthropic-messages,openai-responses,openai-completions}-*.js";
for (const path of globSync(clients, { cwd: PI_BUNDLE.pathname })) await import(new URL(path, PI_BUNDLE).href);
