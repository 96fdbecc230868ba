import { Argument, Option } from "commander";
import type { Command } from "./command.ts";
import { SCHEMA_NAMES } from "./defaults.ts";
import { DIRECTORY, JSON_OPTION, PUBLIC_URL, port, TENANT, wholeNumber } from "./options.ts";

export function addConfiguringCommands(program: Command): void {
  program
    .command("check")
    .description("validate a deployment directory offline")
    .argument(...DIRECTORY)
    .option("--no-secrets", "read no secret, as in CI for a pull request")
    .option(...JSON_OPTION)
    .note("It lists each error's file, key and fix.")
    .example("check my-gateway", "check --no-secrets --json")
    .action(async (dir, options) => (await import("../commands/check.ts")).check(dir, options));
  program
    .command("eval")
    .description("grade a tenant's answers to a file of cases, before the directory is applied. It spends")
    .argument("<dir>", "the deployment directory")
    .argument(...TENANT)
    .option("--cases <file>", "run this file (default: the service's, and the tenant's evaluation.toml)")
    .option("--only <names...>", "run only the cases with these names")
    .option("--runtime <name>", "answer with this runtime, in place of the tenant's")
    .option("--judge <name>", "the runtime that judges rubrics (default: the file's judge, or else the tenant's)")
    .option("--repeat <times>", "run each case this often, and pass it only if it always passes", wholeNumber, 1)
    .option("--parallel <cases>", "how many to run at once", wholeNumber, 4)
    .option(...JSON_OPTION)
    .note("It uses a temporary gateway, and exits 1 if a case fails. See docs/guides/evaluation.md.")
    .example("eval my-gateway acme", "eval . acme --only planted-budget --repeat 5 --judge claude")
    .action(async (dir, tenant, options) => (await import("../commands/eval.ts")).evaluate(dir, tenant, options));
  program
    .command("apply")
    .description("send a directory to a running gateway, and activate its tenants")
    .argument(...DIRECTORY)
    .option(...PUBLIC_URL)
    .option("--prune", "suspend the tenants that are not in the directory")
    .option("--dry-run", "show how the gateway differs, and change nothing")
    .option(...JSON_OPTION)
    .note(
      "It says what changed. A tenant that is not in the directory is reported and keeps serving, unless you give --prune.",
    )
    .example("apply --dry-run", "apply my-gateway --public-url https://gateway.example.com")
    .action(async (dir, options) =>
      options.dryRun
        ? (await import("../commands/dry-run.ts")).dryRun(dir, options)
        : (await import("../commands/apply.ts")).apply(dir, options),
    );
  program
    .command("schema")
    .description("write the JSON Schemas that let an editor check the files")
    .addArgument(new Argument("[name]", "print just this one").choices(SCHEMA_NAMES))
    .option("--dir <dir>", "the deployment directory", ".")
    .option(...JSON_OPTION)
    .example("schema", "schema triggers")
    .action(async (name, options) => (await import("../commands/schema.ts")).schema(name, options));
  program
    .command("trigger")
    .description("send a signed sample event. It can spend, like a real one")
    .argument("<channel>", "the channel's name in tollgate.toml")
    .option("--room <id>", "the chat or repository, if the channel has several")
    .option("--text <text>", "the question, or the comment (default on a forge: a rule's phrase)")
    .option("--as <who>", "the sender: a chat's user id, or LOGIN:ID on a forge (default: a stranger)")
    .option("--issue <number>", "on a forge, the issue or work item", wholeNumber)
    .addOption(new Option("--label <name>", "on a forge, add this label in place of a comment").conflicts("text"))
    .option("--wait <seconds>", "how long to wait for the gateway's decision", wholeNumber, 60)
    .reporting()
    .example(
      'trigger telegram --text "What is due this week?"',
      "trigger github --room acme/site --issue 7 --as octocat:583231",
    )
    .action(async (channel, options) => (await import("../commands/trigger.ts")).trigger(channel, options));
  program
    .command("slack")
    .description("set up a Slack app")
    .command("manifest")
    .description("print the manifest to create the app from")
    .argument("[channel]", "the channel's name in tollgate.toml", "slack")
    .option("--public-url <url>", "where Slack can reach the gateway (default: TOLLGATE_URL)")
    .option("--name <name>", "the app's name", "Tollgate")
    .option(...JSON_OPTION)
    .example("slack manifest --public-url https://gateway.example.com")
    .action(async (channel, options) => (await import("../commands/slack.ts")).printManifest(channel, options));
  program
    .command("github")
    .description("set up GitHub")
    .command("app")
    .description("create a GitHub App, and save its secrets in the directory")
    .argument("[channel]", "the channel's name in tollgate.toml", "github")
    .option("--public-url <url>", "where GitHub can reach the gateway (default: TOLLGATE_URL)")
    .option("--org <login>", "the organisation that is to own the App (default: your own account)")
    .option("--name <name>", "the App's name, which you can still change on GitHub's page", "Tollgate")
    .option("--shared", "let other accounts install it too")
    .option("--api-url <url>", "the address of a GitHub Enterprise Server")
    .option("--port <number>", "the port on 127.0.0.1 that the browser comes back to, or 0 for any", port, 0)
    .reporting()
    .example("github app --org acme --public-url https://gateway.example.com")
    .action(async (channel, options) => (await import("../commands/github.ts")).createApp(channel, options));
}
