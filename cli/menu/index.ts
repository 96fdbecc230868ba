import manifest from "../../package.json" with { type: "json" };
import { addAccessCommands } from "./access.ts";
import { addBackupCommands } from "./backups.ts";
import { addBillingCommands } from "./billing.ts";
import { Command } from "./command.ts";
import { addConfiguringCommands } from "./configuring.ts";
import { addDeployCommand } from "./deploying.ts";
import { addDocumentCommands } from "./documents.ts";
import { addHistoryCommands } from "./history.ts";
import { addJobCommands } from "./jobs.ts";
import { addLifecycleCommands } from "./lifecycle.ts";
import { addSecretCommands } from "./secrets.ts";
import { addStartingCommands } from "./starting.ts";
import { addTenantCommands } from "./tenants.ts";
import { addWatchingCommands } from "./watching.ts";

/** These files only describe commands. Each command's code is loaded when it runs, which keeps --help quick. */
const GROUPS = {
  "Get started:": [addStartingCommands],
  "Configure and deploy:": [addConfiguringCommands, addDeployCommand],
  "Watch and mend:": [addWatchingCommands, addHistoryCommands],
  "Tenants:": [addTenantCommands, addDocumentCommands, addLifecycleCommands],
  "Billing:": [addBillingCommands],
  "Jobs:": [addJobCommands],
  "Access, secrets and backups:": [addAccessCommands, addSecretCommands, addBackupCommands],
};

export function buildProgram(): Command {
  const program = new Command("tollgate")
    .description("A gateway between the places where people ask and the agents that cost money.")
    .version(manifest.version, "--version", "print Tollgate's version")
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .showHelpAfterError("Add --help for usage and examples.")
    .addHelpText(
      "after",
      "\nEach command's --help has examples. A running gateway is found through TOLLGATE_URL and TOLLGATE_ADMIN_TOKEN.",
    );
  for (const [heading, parts] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const addCommands of parts) addCommands(program);
  }
  // Last, so that no command inherits it. It leaves the option in `tollgate wrangler --version` to wrangler.
  return program.enablePositionalOptions().commandsGroup("Help:").helpCommand(true);
}
