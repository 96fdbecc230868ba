import type { Command } from "./command.ts";
import { JSON_OPTION, TENANT } from "./options.ts";

export function addBackupCommands(program: Command): void {
  const backups = () => import("../commands/backup.ts");
  const backup = program.command("backup").description("back a gateway up, or verify a backup");
  backup
    .command("create", { isDefault: true })
    .description("save all that a running gateway stores")
    .argument("<folder>", "a new or empty folder")
    .reporting()
    .example("backup backups/monday")
    .action(async (folder, options) => (await backups()).backup(folder, options));
  backup
    .command("verify")
    .description("check offline that a backup is whole and unchanged")
    .argument("<folder>", "the backup")
    .option(...JSON_OPTION)
    .example("backup verify backups/monday")
    .action(async (folder, options) => (await backups()).verify(folder, options));
  program
    .command("restore")
    .description("load a backup into an empty gateway, which starts paused")
    .argument("<folder>", "the backup")
    .option("--state <path>", "restore into storage on this machine, for `serve` or `dev`, and not into TOLLGATE_URL")
    .reporting()
    .example("restore backups/monday")
    .action(async (folder, options) => (await backups()).restore(folder, options));
  program
    .command("export")
    .description("write a tenant's usage, journal and records to files, and leave it running")
    .argument(...TENANT)
    .option("--out <folder>", "a new or empty folder (default: under DIR/.tollgate/exports)")
    .reporting()
    .note("See docs/guides/backup.md.")
    .example("export acme --out exports/acme")
    .action(async (tenant, options) => (await import("../commands/export.ts")).exportTenant(tenant, options));
}
