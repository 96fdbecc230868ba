// Run while the image is built, to fill Node's compile cache with what a job loads.
import { globSync } from "node:fs";

const exclude = ["warm-cache.ts", "**/node_modules"];
for (const path of globSync(["*.ts", "agents/**/*.ts"], { cwd: import.meta.dirname, exclude }))
  await import(`./${path}`);
