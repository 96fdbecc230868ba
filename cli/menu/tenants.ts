import type { Command } from "./command.ts";
import { DIR_OPTION, JSON_OPTION, TENANT } from "./options.ts";

export function addTenantCommands(program: Command): void {
  program
    .command("invite")
    .description("print a one-use code that binds a chat to a tenant")
    .argument(...TENANT)
    .reporting()
    .note("Send it in the chat as `/join CODE`, within an hour.")
    .example("invite acme")
    .action(async (tenant, options) => (await import("../commands/invite.ts")).invite(tenant, options));

  const tenant = program.command("tenant").description("add tenants, and manage their rooms");
  tenant
    .command("add")
    .description("write a tenant's files, apply the directory, and print a /join code")
    .argument("<name>", "the new tenant's name")
    .option("--room <room>", "bind this room at once, such as slack:* for a whole workspace, and print no code")
    .option("--api", "print a key for the OpenAI-compatible API, and no code")
    .option("--service <name>", "its service, if [defaults] names none and there are several")
    .option("--runtime <name>", "its runtime, likewise")
    .option("--credential <reference>", "its IronClaw member token or own API key, as env:NAME or file:PATH")
    .reporting()
    .example("tenant add acme --service analyst", "tenant add acme --api")
    .action(async (name, options) => (await import("../commands/tenant.ts")).addTenant(name, options));
  tenant
    .command("unbind")
    .description("take back a room that was bound by /join")
    .argument(...TENANT)
    .argument("<room>", "the room, as `tollgate status` lists it")
    .reporting()
    .note("If the room's channel is missing from the directory, apply only leaves the room dormant.")
    .example("tenant unbind acme telegram:-1001234567890")
    .action(async (name, room, options) => (await import("../commands/tenant.ts")).unbind(name, room, options));

  const records = program.command("records").description("manage a tenant's built-in book");
  const book = (name: string, description: string) =>
    records
      .command(name)
      .description(description)
      .argument(...TENANT)
      .option(...DIR_OPTION);
  const commands = () => import("../commands/records.ts");
  const table = ["--table <name>", "a table other than the accounts, such as deals"] as const;
  book("import", "replace a table with a CSV, JSON or .xlsx file, keeping shared notes")
    .argument("<files...>", "one file, or several that are each named after their table")
    .option(...table)
    .option("--sheet <name>", "the workbook's sheet (default: the one named after the table, or the first)")
    .option("--force", "allow it to remove over 20% of the ids")
    .option(...JSON_OPTION)
    .example("records import acme accounts.csv")
    .action(async (name, files, options) => (await commands()).importRecords(name, files, options));
  book("export", "print the accounts as JSON with their shared notes, or a table")
    .option(...table)
    .option(...JSON_OPTION)
    .example("records export acme")
    .action(async (name, options) => (await commands()).exportRecords(name, options));
  book("list", "list the book's accounts, or a table's rows")
    .option(...table)
    .option(...JSON_OPTION)
    .example("records list acme")
    .action(async (name, options) => (await commands()).listRecords(name, options));
  book("tables", "list the book's tables, with their columns' types and links")
    .option(...JSON_OPTION)
    .example("records tables acme")
    .action(async (name, options) => (await commands()).listTables(name, options));
  book("query", "run a query, as a model does")
    .argument("<query>", "the arguments of query_records, as JSON")
    .option(...JSON_OPTION)
    .example(`records query acme '{"group_by":["stage"]}'`)
    .action(async (name, query, options) => (await commands()).queryRecords(name, query, options));
  book("remove", "remove accounts and their shared notes, or a table's rows")
    .argument("<ids...>", "their ids")
    .option(...table)
    .option(...JSON_OPTION)
    .example("records remove acme A-17 A-18")
    .action(async (name, ids, options) => (await commands()).removeRecords(name, ids, options));
  book("drop", "remove a whole table")
    .argument("<table>", "its name")
    .option(...JSON_OPTION)
    .example("records drop acme deals")
    .action(async (name, dropped, options) => (await commands()).dropTable(name, dropped, options));
}
