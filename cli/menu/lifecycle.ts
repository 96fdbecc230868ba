import type { Command } from "./command.ts";
import { TENANT, wholeNumber } from "./options.ts";

const provisioning = () => import("../commands/provision.ts");
const ledger = () => import("../commands/ledger.ts");

export function addLifecycleCommands(program: Command): void {
  const onTenant = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .argument(...TENANT)
      .reporting();
  onTenant("provision", "apply the directory, and take a tenant through the stages that it has not reached")
    .note("To have an IronClaw member minted, set IRONCLAW_OPERATOR_TOKEN. It is used for this call, and not stored.")
    .example("provision acme")
    .action(async (tenant, options) => (await provisioning()).provision(tenant, options));
  onTenant("lifecycle", "show a tenant's org, member and history")
    .example("lifecycle acme")
    .action(async (tenant, options) => (await provisioning()).showLifecycle(tenant, options));
  onTenant("confine", "bring a tenant's IronClaw member back within its policy")
    .example("confine acme")
    .action(async (tenant, options) => (await provisioning()).confine(tenant, options));
  onTenant("attest", "measure a tenant's member now. Exit 1 on drift, 3 if it cannot be measured")
    .example("attest acme")
    .action(async (tenant, options) => (await provisioning()).attest(tenant, options));
  onTenant("deprovision", "stop a tenant, export its data, delete its member and erase it")
    .option("--out <folder>", "where the export goes (default: under DIR/.tollgate/exports)")
    .option("--wait <seconds>", "how long to wait for open entries", wholeNumber, 900)
    .option("--force", "cancel open entries, and go on without the operator's token")
    .option("--yes", "do not ask")
    .example("deprovision acme --out exports/acme")
    .action(async (tenant, options) => (await import("../commands/deprovision.ts")).deprovision(tenant, options));

  const onTenants = (name: string, suspension: "paused" | "suspended" | null, description: string) =>
    program
      .command(name)
      .description(description)
      .argument(suspension === "suspended" ? TENANT[0] : "[tenant]", TENANT[1])
      .reporting()
      .action(async (tenant, options) =>
        (await import("../commands/suspension.ts")).setSuspension(suspension, tenant, options),
      );
  onTenants("suspend", "suspended", "turn a tenant's requests away, and start nothing").example("suspend acme");
  onTenants("pause", "paused", "go on taking requests in, and start nothing")
    .option("--all", "every tenant")
    .option("--wait", "return when no turn is under way")
    .example("pause acme", "pause --all --wait");
  onTenants("resume", null, "end a pause or a suspension")
    .option("--all", "every tenant that is paused")
    .example("resume acme", "resume --all");

  const residuals = program.command("ledger").description("list the tokens that Tollgate has let go of");
  residuals
    .command("list", { isDefault: true })
    .description("list retired tokens, which may still work. Exits 2 while any is an ACTIVE_RISK")
    .argument("[tenant]", "only this tenant's")
    .option("--probe", "first ask IronClaw whether each still works")
    .reporting()
    .example("ledger", "ledger acme --probe")
    .action(async (tenant, options) => (await ledger()).ledger(tenant, options));
  residuals
    .command("waive")
    .description("mark an entry as a TEST_RESIDUAL")
    .argument("<id>", "the entry's number", wholeNumber)
    .requiredOption("--reason <text>", "why it is harmless")
    .reporting()
    .example('ledger waive 3 --reason "A member of the staging server"')
    .action(async (id, options) => (await ledger()).waive(id, options));

  program
    .command("rotate")
    .description("replace a tenant's IronClaw member")
    .command("member")
    .description("mint a tenant a new IronClaw member, with IRONCLAW_OPERATOR_TOKEN")
    .argument("[tenant]", TENANT[1])
    .option("--all", "every member whose token IronClaw rejects")
    .reporting()
    .note(
      "To end every old token: `tollgate pause --all --wait`, change IronClaw's operator token, run this with --all, and `tollgate resume --all`.",
    )
    .example("rotate member acme", "rotate member --all")
    .action(async (tenant, options) => (await provisioning()).rotateMember(tenant, options));
}
