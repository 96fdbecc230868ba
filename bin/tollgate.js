#!/usr/bin/env node
import module from "node:module";
import { NODE_IS_NEW_ENOUGH, userCache } from "./machine.js";

if (NODE_IS_NEW_ENOUGH) {
  // By default it is in the temporary folder, where any user can put code.
  module.enableCompileCache(`${userCache()}/compiled`);
  await (await import("./bundles.js")).load("cli/main.ts");
} else {
  // The launcher runs this file again under a newer Node. No npm script has moved us, so paths are meant from here.
  process.env.INIT_CWD = process.cwd();
  process.argv.splice(1, 0, "launch.js", "node");
  await import("./launch.js");
}
