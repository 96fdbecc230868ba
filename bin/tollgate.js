#!/usr/bin/env node
import { enableCompileCache } from "node:module";

enableCompileCache();
await import("../cli/main.ts");
