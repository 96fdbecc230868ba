import { load } from "./bundles.js";

await (await load("console/build.ts")).writeConsole();
