import { Option } from "commander";
import type { Command } from "./command.ts";
import { DEFAULT_PORT } from "./defaults.ts";
import { DIRECTORY, JSON_OPTION, PUBLIC_URL, port, TENANT } from "./options.ts";

export function addStartingCommands(program: Command): void {
  program
    .command("demo")
    .description("run a gateway with a demo tenant, and talk to it")
    .option("--state <path>", "where the demo keeps its files", ".tollgate/demo")
    .example("demo")
    .action(async (options) => (await import("../commands/demo.ts")).demo(options));
  program
    .command("init")
    .description("write a new deployment directory")
    .argument(...DIRECTORY)
    .option(...JSON_OPTION)
    .example("init my-gateway")
    .action(async (dir, options) => (await import("../commands/init.ts")).init(dir, options));
  program
    .command("dev")
    .description("run the gateway on this machine, and apply a directory to it")
    .argument(...DIRECTORY)
    .option("--port <number>", "the port on 127.0.0.1", port, DEFAULT_PORT)
    .option("--state <path>", "where storage is kept (default: DIR/.tollgate)")
    .option(...PUBLIC_URL)
    .addOption(new Option("--poll", "poll Telegram, so that no public address is needed").conflicts("publicUrl"))
    .example("dev my-gateway", "dev --poll --port 9000")
    .action(async (dir, options) => (await import("../commands/dev.ts")).dev(dir, options));
  program
    .command("chat")
    .description("talk to a tenant through its HTTP channel")
    .argument(...TENANT)
    .argument("[question]", "ask just this, and exit 1 if it is not answered")
    .reporting()
    .example("chat acme", 'chat acme "Which renewals are at risk?"')
    .action(async (tenant, question, options) => (await import("../commands/chat.ts")).chat(tenant, question, options));
}
