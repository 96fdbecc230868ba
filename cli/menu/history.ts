import type { Command } from "./command.ts";
import { moment, TENANT, wholeNumber } from "./options.ts";

const commands = () => import("../commands/history.ts");

export function addHistoryCommands(program: Command): void {
  program
    .command("history")
    .description("search the questions and answers that a tenant keeps")
    .argument(...TENANT)
    .argument("[words...]", "only those that hold all of these words or phrases")
    .option("--speaker <speaker>", "only this person's, as CHANNEL:ID")
    .option("--room <room>", "only this room's, as CHANNEL:ID")
    .option("--entry <id>", "only the one of this entry", wholeNumber)
    .option("--since <date>", "only those asked since this UTC date, or time", moment)
    .option("--before <date>", "only those asked before this UTC date, or time", moment)
    .option("--last <number>", "how many, newest first", wholeNumber, 100)
    .reporting()
    .example("history acme refund --since 2027-01-01", "history acme --speaker telegram:123456789 --json")
    .action(async (name, words, options) => (await commands()).history(name, words, options));
  program
    .command("forget")
    .description("erase one speaker from a tenant's history, threads and attachments")
    .argument(...TENANT)
    .argument("<speaker>", "as CHANNEL:ID, which `tollgate history` and /id show")
    .reporting()
    .example("forget acme telegram:123456789")
    .action(async (name, speaker, options) => (await commands()).forget(name, speaker, options));
}
