import type { Command } from "./command.ts";
import { minutes, PUBLIC_URL } from "./options.ts";

const NAME = ["<name>", "the secret's name, as in stored:NAME"] as const;

export function addSecretCommands(program: Command): void {
  const secrets = () => import("../commands/secret.ts");
  const secret = program.command("secret").description("store secrets in the gateway, and rotate them");
  const onSecrets = (usage: string, description: string) => secret.command(usage).description(description).reporting();
  onSecrets("set", "set stored:NAME from standard input or a prompt, wherever it is in use")
    .argument(...NAME)
    .option(
      "--overlap <minutes>",
      "how long an old webhook secret or runner token is still taken (default: 60)",
      minutes,
    )
    .option(...PUBLIC_URL)
    .allowExcessArguments()
    .example("secret set bot-token")
    .action(async (name, options, { args }) => (await secrets()).set(name, args.slice(1), options));
  onSecrets("list", "print the names of the stored secrets")
    .example("secret list")
    .action(async (options) => (await secrets()).list(options));
  onSecrets("remove", "remove a stored secret that nothing uses")
    .argument(...NAME)
    .example("secret remove old-token")
    .action(async (name, options) => (await secrets()).remove(name, options));
  onSecrets("end-overlap", "end the grace period in which an old secret is still taken")
    .argument("[holder]", "channels.NAME or venues.NAME (default: all)")
    .example("secret end-overlap channels.api")
    .action(async (holder, options) => (await secrets()).endOverlap(holder, options));
  onSecrets("expect", "for 15 minutes, let replies wait for a channel's new token")
    .argument("<channel>", "the channel's name in tollgate.toml")
    .example("secret expect telegram")
    .action(async (channel, options) => (await secrets()).expectToken(channel, options));
  onSecrets("reinstate", "allow a value that was replaced by mistake to be used again")
    .argument("<id>", "the id that the refusal gave")
    .example("secret reinstate 3")
    .action(async (id, options) => (await secrets()).reinstate(id, options));
  onSecrets("reseal", "seal everything under the first key of TOLLGATE_KEY, and say if the others can go")
    .example("secret reseal")
    .action(async (options) => (await secrets()).reseal(options));

  program
    .command("drain")
    .description("hold new turns, wait for those in flight, and run a command that restarts the gateway")
    .argument("<command...>", "after --, such as `wrangler secret put TOLLGATE_KEY`")
    .reporting()
    .note("It holds jobs' model calls too, and exits with the command's status.")
    .example("drain -- wrangler deploy")
    .action(async (command, options) => (await import("../commands/drain.ts")).whileDrained(command, options));
}
