import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "..", "..");

/** The environment is only what is given, so no real key on this machine can reach a test. */
export function spawnTollgate(args, { env = {}, cwd = ROOT } = {}) {
  const child = spawn(process.execPath, [join(ROOT, "bin", "tollgate.js"), ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
  });
  const run = { child, stdout: "", stderr: "", exited: once(child, "close").then(([code]) => code) };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      run[stream] += text;
    });
  }
  return run;
}

export async function tollgate(args, { input = "", ...options } = {}) {
  const run = spawnTollgate(args, options);
  run.child.stdin.end(input);
  const code = await run.exited;
  return { code, stdout: run.stdout, stderr: run.stderr };
}

/** Resolves with the first truthy result. */
export async function until(check, timeoutMs = 20_000) {
  for (const endMs = Date.now() + timeoutMs; ; ) {
    const result = await check();
    if (result) return result;
    if (Date.now() > endMs) throw new Error(`Timed out waiting for ${check}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}
