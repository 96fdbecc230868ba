import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Log } from "./log.ts";
import { WORKSPACE } from "./paths.ts";

const LAST_OUTPUT_MS = 200;

/** Runs one of the operator's commands, and says whether it succeeded. */
export async function runCommand(command: string, log: Log, signal: AbortSignal): Promise<boolean> {
  if (signal.aborted) return false;
  log.line(`$ ${command}`);
  const child = spawn("bash", ["-c", command], { cwd: WORKSPACE, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => log.write(text));
  const closed = new Promise((resolve) => child.on("close", resolve));
  const kill = () => child.pid && process.kill(-child.pid, "SIGKILL");
  signal.addEventListener("abort", kill);
  const [code, killedBy] = await once(child, "exit").finally(() => signal.removeEventListener("abort", kill));
  // A server that the command left running holds its output open for good.
  await Promise.race([closed, sleep(LAST_OUTPUT_MS)]);
  if (code !== 0) log.line(`The command ended with ${killedBy ?? `status ${code}`}.`);
  return code === 0;
}
