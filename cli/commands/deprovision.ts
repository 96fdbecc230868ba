import { setTimeout as sleep } from "node:timers/promises";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { environmentOf } from "../directory/environment.ts";
import { AdminClient } from "../gateway/client.ts";
import { describeObstacle, operatorPass, outlastRateLimit } from "../gateway/operator.ts";
import { UserError } from "../terminal/errors.ts";
import { printJson } from "../terminal/output.ts";
import { askAtTerminal } from "../terminal/question.ts";
import { type ExportOptions, exportFolder, writeExport } from "./export.ts";

interface DeprovisionOptions extends ExportOptions {
  wait: number;
  force?: boolean;
  yes?: boolean;
}

export async function deprovision(tenant: string, options: DeprovisionOptions): Promise<void> {
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  const view = await admin.call("getLifecycle", { tenant });
  if (view.departure.length === 0 && !options.yes) await confirm(tenant);
  const operator = operatorPass(env, [view.member?.url ?? view.runtime_url]);
  const folder = exportFolder(tenant, options);
  const endMs = Date.now() + options.wait * SECOND_MS;

  let [shown, exported] = [view.departure.length, false];
  for (;;) {
    const body = { operator, exported, force: options.force ?? false };
    const { reached, waiting_for, obstacle } = await outlastRateLimit(
      () => admin.call("deprovision", { tenant, body }),
      (departure) => [departure.obstacle],
    );
    for (const stage of reached.slice(shown)) console.error(`done  ${labelOf(stage)}`);
    shown = reached.length;
    if (obstacle)
      throw new UserError(
        `${describeObstacle(tenant, obstacle)}\n  With --force, what cannot be deleted is listed with the retired tokens.`,
      );
    if (waiting_for === null) break;
    if (waiting_for === "export") {
      await writeExport(admin, tenant, folder);
      console.error(`Wrote the usage statement and the export to ${folder}`);
      exported = true;
    } else if (Date.now() < endMs) await sleep(SECOND_MS / 2);
    else
      throw new UserError(
        `${tenant} takes nothing new, and still has open entries. Run this again to wait longer, or with --force to cancel them.`,
      );
  }
  if (options.json) return printJson({ tenant, export: exported ? folder : null });
  console.log(`${tenant} is deprovisioned. \`tollgate ledger\` lists any token of its that may still work.`);
  console.log(`Remove its folder from the directory. Until then, \`apply\` passes over it.`);
}

async function confirm(tenant: string): Promise<void> {
  const warning = `This erases all that the gateway holds of ${tenant}, after writing an export.`;
  const typed = await askAtTerminal(warning, "Type its name to go on: ");
  if (typed !== tenant) throw new UserError("That is not its name, so nothing was changed.");
}
