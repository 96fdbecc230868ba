import type { Command } from "./command.ts";
import { DIRECTORY, JSON_OPTION, wholeNumber } from "./options.ts";

export function addDeployCommand(program: Command): void {
  program
    .command("deploy")
    .description("deploy the gateway to Cloudflare, apply a directory to it, and check it")
    .argument(...DIRECTORY)
    .option("--name <name>", "the Worker's name", "tollgate")
    .option("--dry-run", "check the directory and build the Worker, with no account")
    .option("--url <url>", "the Worker's address (default: the one used last time, or else wrangler's)")
    .option("--public-url <url>", "where webhooks should lead (default: the Worker's address)")
    .option("--timeout <seconds>", "how long to wait for the Worker to answer", wholeNumber, 300)
    .option("--no-drain", "do not wait for turns in flight, whose model calls may then be lost")
    .option("--no-apply", "stop once the Worker answers, as before a restore")
    .option(...JSON_OPTION)
    .note("See docs/guides/deploy.md.")
    .example("deploy my-gateway", "deploy --dry-run")
    .action(async (dir, options) => (await import("../commands/deploy.ts")).deploy(dir, options));
  program
    .command("wrangler")
    .description("run the wrangler that comes with Tollgate, as in `tollgate wrangler login`")
    .argument("<args...>", "wrangler's own arguments")
    .allowUnknownOption()
    .example("wrangler login")
    .action(async (args) => (await import("../deploy/wrangler.ts")).runWrangler(args));
}
