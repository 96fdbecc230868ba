import { Option } from "commander";
import { PERIODS } from "../../shared/domain/billing/budget.ts";
import { SCOPES } from "../../shared/domain/tenancy/access.ts";
import type { Command } from "./command.ts";
import { dollars, wholeNumber } from "./options.ts";

export function addAccessCommands(program: Command): void {
  const access = () => import("../commands/access.ts");
  const token = program.command("token").description("make, list and revoke tokens");
  token
    .command("create")
    .description("make a token, and print it this once")
    .argument("<name>", "what the audit log will call it")
    .addOption(new Option("--scope <scope>", "what it may do").choices(SCOPES).makeOptionMandatory())
    .option(
      "--tenant <name>",
      "its one tenant: needed for the scopes tenant, history and ask, and allowed for import-only",
    )
    .option("--expires <hours>", "how long it works (default: until it is revoked)", wholeNumber)
    .option("--budget <usd>", "for the scope ask: the most that its questions may cost", dollars)
    .option("--turns <number>", "for the scope ask: the most questions that it may ask", wholeNumber)
    .addOption(new Option("--per <period>", "the period of --budget and --turns (default: month)").choices(PERIODS))
    .reporting()
    .example(
      "token create ci --scope apply-only",
      "token create acme-app --scope ask --tenant acme --budget 20",
      "token create acme-view --scope tenant --tenant acme --expires 720",
    )
    .action(async (name, options) => (await access()).createToken(name, options));
  token
    .command("list")
    .description("list the tokens, without their values")
    .reporting()
    .example("token list")
    .action(async (options) => (await access()).listTokens(options));
  token
    .command("revoke")
    .description("end a token at once")
    .argument("<id>", "its number in `tollgate token list`", wholeNumber)
    .reporting()
    .example("token revoke 3")
    .action(async (id, options) => (await access()).revokeToken(id, options));
  program
    .command("audit")
    .description("list who changed what, newest first")
    .argument("[tenant]", "only the changes to this tenant")
    .option("--last <number>", "how many", wholeNumber, 100)
    .reporting()
    .example("audit", "audit acme --last 1000 --json")
    .action(async (tenant, options) => (await access()).audit(tenant, options));
}
