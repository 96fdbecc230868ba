import { InvalidArgumentError, Option } from "commander";
import { AGENT_NAMES } from "../../shared/jobs/agents.ts";
import type { Command } from "./command.ts";
import { DEFAULT_HOST, DEFAULT_PORT, FORGE_NAMES } from "./defaults.ts";
import { DIRECTORY, JSON_OPTION, PUBLIC_URL, port, TENANT } from "./options.ts";

export function addStartingCommands(program: Command): void {
  program
    .command("demo")
    .description("run a gateway with a demo tenant, and talk to it")
    .option("--state <path>", "where the demo keeps its files", ".tollgate/demo")
    .option("--job", "watch an issue become a pull request instead, on a simulated forge with a scripted model")
    .addOption(new Option("--image <name>", "the job image, if it is not the usual one").implies({ job: true }))
    .example("demo", "demo --job")
    .action(async (options) =>
      options.job
        ? (await import("../commands/demo-job.ts")).demoJob(options)
        : (await import("../commands/demo.ts")).demo(options),
    );
  program
    .command("init")
    .description("write a new deployment directory")
    .argument(...DIRECTORY)
    .option("--jobs", "one that runs coding jobs, and say what to do on the forge")
    .addOption(
      new Option("--repo <address>", "the jobs' repository: its address, or OWNER/NAME").implies({ jobs: true }),
    )
    .addOption(
      new Option("--forge <kind>", "its forge, if the address does not say. Gitea is forgejo")
        .choices(FORGE_NAMES)
        .implies({ jobs: true }),
    )
    .addOption(
      new Option("--agent <name>", "the jobs' coding agent, if not pi").choices(AGENT_NAMES).implies({ jobs: true }),
    )
    .addOption(new Option("--chat", "with --jobs, add a chat that can start them with /job"))
    .option(...JSON_OPTION)
    .note("The directory has one tenant, the schemas for editors, and its secrets in .env.")
    .example("init my-gateway", "init my-gateway --jobs --repo https://github.com/acme/widgets")
    .action(async (dir, options) => (await import("../commands/init.ts")).init(dir, options));
  const onThisMachine = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .argument(...DIRECTORY)
      .option("--port <number>", "the port to listen on", port, DEFAULT_PORT)
      .option("--state <path>", "where storage is kept (default: DIR/.tollgate)")
      .option(...PUBLIC_URL)
      .option(
        "--trusted-proxy <addresses>",
        "proxies whose X-Forwarded-For is believed, separated by commas",
        addresses,
      )
      .addOption(new Option("--poll", "poll Telegram, so that no public address is needed").conflicts("publicUrl"));
  onThisMachine("dev", "try the gateway on 127.0.0.1, and apply a directory to it")
    .note(
      "It runs the gateway in workerd, prints `ready URL`, and carries on from --state after any kind of stop. When it is asked to stop, or its start fails, it first finishes the turns in flight.",
    )
    .example("dev my-gateway", "dev --poll --port 9000")
    .action(async (dir, options) => (await import("../commands/serve.ts")).dev(dir, options));
  onThisMachine("serve", "run the gateway on a server of your own, and apply a directory to it")
    .option("--host <address>", "the address to listen on", host, DEFAULT_HOST)
    .note(
      "Unlike dev, it must be given TOLLGATE_KEY and TOLLGATE_ADMIN_TOKEN, and prints no token. See docs/guides/self-hosting.md.",
    )
    .example("serve /etc/tollgate --state /var/lib/tollgate", "serve --host 0.0.0.0 --port 9000")
    .action(async (dir, options) => (await import("../commands/serve.ts")).serve(dir, options));
  program
    .command("chat")
    .description("talk to a tenant through its HTTP channel")
    .argument(...TENANT)
    .argument("[question]", "ask just this, and exit 1 if it is not answered")
    .option(
      "--file <path>",
      "send this file with the first question, and repeat for more",
      (path: string, paths: string[] = []) => [...paths, path],
    )
    .reporting()
    .note("At the prompt, `/attach PATH` adds a file to the next question.")
    .example("chat acme", 'chat acme "Which renewals are at risk?"', 'chat acme "Summarise this" --file contract.pdf')
    .action(async (tenant, question, options) => (await import("../commands/chat.ts")).chat(tenant, question, options));
}

/** Node would take an empty one, as from an unset variable, for every address. */
function host(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("Give an address, such as 0.0.0.0.");
  return text;
}

function addresses(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").map((each) => each.trim())];
}
