import { Argument, Option } from "commander";
import { FACETS, KINDS, OUTCOMES } from "../../shared/api/words.ts";
import { ACTIONS } from "../../shared/domain/entry/resolution.ts";
import type { Command } from "./command.ts";
import { JSON_OPTION, moment, TENANT, wholeNumber } from "./options.ts";

export function addWatchingCommands(program: Command): void {
  program
    .command("status")
    .description("show the fleet, or one tenant's health, spending and alarms")
    .argument("[tenant]", TENANT[1])
    .reporting()
    .note("With no tenant, it prints a row for each, and any alerts about channels and runner pools.")
    .example("status", "status acme --json")
    .action(async (tenant, options) => (await import("../commands/status.ts")).status(tenant, options));
  program
    .command("entries")
    .description("list a tenant's journal")
    .argument(...TENANT)
    .addOption(new Option("--state <state>", "only those in this state").choices(["open", ...OUTCOMES]))
    .addOption(new Option("--kind <kind>", "only this kind").choices(KINDS))
    .option("--room <room>", "only this room, as CHANNEL:ID")
    .option("--reason <reason>", "only those that ended for this reason")
    .option("--since <date>", "only those admitted since this UTC date, or time", moment)
    .option("--repository <name>", "only jobs in this repository, such as acme/widgets")
    .option("--issue <number>", "only jobs for this issue", wholeNumber)
    .option("--pull-request <number>", "only jobs that opened this pull request, or worked on it", wholeNumber)
    .option("--asker <login>", "only jobs that this person asked for")
    .option("--flow <name>", "only jobs with this flow")
    .option("--last <number>", "only the newest so many", wholeNumber)
    .addOption(new Option("--total-by <what>", "add up what the jobs cost").choices(FACETS).conflicts("last"))
    .reporting()
    .example(
      "entries acme --last 20",
      "entries acme --state refused --since 2027-01-01",
      "entries acme --total-by repository",
    )
    .action(async (tenant, options) => (await import("../commands/entries.ts")).entries(tenant, options));
  program
    .command("entry")
    .description("show one entry, and the timeline of its attempts")
    .argument(...TENANT)
    .argument("<id>", "the entry's number", wholeNumber)
    .reporting()
    .example("entry acme 42")
    .action(async (tenant, id, options) => (await import("../commands/entries.ts")).entry(tenant, id, options));
  program
    .command("tail")
    .description("follow a tenant's entries as they arrive and change")
    .argument(...TENANT)
    .option("--last <number>", "how many earlier entries to start with", wholeNumber, 10)
    .reporting()
    .note("It explains each failure and wait, looks once a second, and waits out a restart.")
    .example("tail acme", "tail acme --json")
    .action(async (tenant, options) => (await import("../commands/tail.ts")).tail(tenant, options));
  program
    .command("attention")
    .description("list what needs an operator. Exits 2 if anything does")
    .argument("[tenant]", "only this tenant's")
    .reporting()
    .note(
      "It lists entries, stalled or inactive tenants, and paused schedules. It also names tenants that are out of credit or budget.",
    )
    .example("attention", "attention acme --json")
    .action(async (tenant, options) => (await import("../commands/attention.ts")).attention(tenant, options));
  program
    .command("resolve")
    .description("clear an entry that needs an operator")
    .argument(...TENANT)
    .addArgument(new Argument("<action>", "a rerun costs money, and the others do not").choices(ACTIONS))
    .argument("[id]", "the entry's number", wholeNumber)
    .option("--since <date>", "in place of an id: all admitted since this UTC date, or time", moment)
    .option("--accept-cost", "with rerun: pay again, though the first run may have been billed")
    .option("--accept-repeat", "with resend: even a part that people may have read")
    .option("--release-budget", "with abandon: give back a reservation whose usage never came")
    .reporting()
    .example("resolve acme resend 42", "resolve acme rerun 42 --accept-cost", "resolve acme abandon --since 2027-01-01")
    .action(async (tenant, action, id, options) =>
      (await import("../commands/resolve.ts")).resolve(tenant, action, id, options),
    );
  program
    .command("release")
    .description("give back the budget held by entries that ended with no answer and no usage")
    .argument(...TENANT)
    .requiredOption("--since <date>", "all admitted since this UTC date, or time", moment)
    .reporting()
    .note("Use it after a provider's outage. See docs/guides/operations.md.")
    .example("release acme --since 2027-01-01")
    .action(async (tenant, options) => (await import("../commands/release.ts")).release(tenant, options));
  program
    .command("price")
    .description("give usage that had no price the prices that are applied now")
    .argument("[tenant]", TENANT[1])
    .option("--all", "every tenant")
    .requiredOption("--since <date>", "all admitted since this UTC date, or time", moment)
    .option("--model <name>", "the model to assume for calls that did not record theirs")
    .reporting()
    .example("price acme --since 2027-01-01", "price --all --since 2027-01-01")
    .action(async (tenant, options) => (await import("../commands/price.ts")).price(tenant, options));
  program
    .command("console")
    .description("print a link that opens the console, signed in")
    .option("--hours <number>", "how long the link works (default: 12)", wholeNumber)
    .option("--read-only", "let it change nothing")
    .option("--tenant <name>", "let it only view this tenant")
    .reporting()
    .example("console", "console --tenant acme --hours 720")
    .action(async (options) => (await import("../commands/console.ts")).printConsoleLink(options));
  program
    .command("doctor")
    .description("check a gateway, changing nothing unless --live. Exits 0 on a pass, 1 failed, 3 blocked, 4 not ready")
    .argument("[tenant]", "only this tenant, and what it uses")
    .option("--dir <dir>", "a deployment directory to check and compare (default: this one, if it is one)")
    .option("--public-url <url>", "where webhooks should lead (default: TOLLGATE_URL)")
    .option("--live", "instead run a real turn on each runtime, for a few cents. It asks first")
    .option("--room <room>", "with --live: post and edit one message there")
    .option("--yes", "with --live: do not ask")
    .option(...JSON_OPTION)
    .note("See docs/guides/doctor.md.")
    .example("doctor", "doctor acme --json", "doctor --live --room telegram:-1001234567890")
    .action(async (tenant, options) => (await import("../commands/doctor.ts")).doctor(tenant, options));
}
