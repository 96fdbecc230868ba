import { spawn } from "node:child_process";
import { once } from "node:events";
import { adminOf } from "../gateway/client.ts";
import { whileIdle } from "../gateway/draining.ts";
import type { ReadOptions } from "../menu/options.ts";
import { childOutput, report } from "../terminal/output.ts";

export async function whileDrained([program = "", ...args]: string[], options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const run = () => once(spawn(program, args, { stdio: ["inherit", childOutput(options), "inherit"] }), "exit");
  const [code] = await whileIdle(admin, run);
  process.exitCode = code ?? 1;
  report(options, { exit_code: process.exitCode });
}
