import type { Applied } from "../../shared/api/views.ts";
import { GATEWAY_FILE } from "../../shared/config/faults.ts";
import { splitDeployment } from "../../shared/config/pages.ts";
import { memberRuntimeOf } from "../../shared/config/tenant-config.ts";
import { isUnheard, UNHEARD } from "../../shared/domain/operations/alerts.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { type Loaded, loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { describeObstacle, operatorPass, outlastRateLimit, warnOfModels } from "../gateway/operator.ts";
import { type Bot, botsOf, checkedPublicUrl, registerWebhooks } from "../setup/telegram.ts";
import { UserError } from "../terminal/errors.ts";
import { narrator, plural, warn as printWarning, report } from "../terminal/output.ts";

interface ApplyOptions {
  env?: Environment;
  publicUrl?: string;
  prune?: boolean;
  /** Warnings to leave out. */
  unsaid?: string[];
  say(line: string): void;
  warn?(warning: string): void;
}

export async function apply(directory: string, options: Omit<ApplyOptions, "say"> & { json?: boolean }): Promise<void> {
  const env = environmentOf(directory);
  const [admin, loaded] = [AdminClient.from(env), loadDirectory(directory, env)];
  const applied = await applyLoaded(admin, loaded, { ...options, env, say: narrator(options) });
  if (isUnheard(loaded.plan.alarms)) printWarning(`${UNHEARD.problem} ${UNHEARD.fix}`);
  report(options, applied);
}

export async function sendDirectory(
  admin: AdminClient,
  { deployment }: Loaded,
  { prune, say, unsaid, warn = printWarning }: ApplyOptions,
): Promise<Applied> {
  const { earlier, last } = splitDeployment(deployment);
  const receipts: string[] = [];
  for (const body of earlier) {
    receipts.push((await admin.call("stagePage", { body })).receipt);
    say(`Sent ${receipts.length} of ${earlier.length + 1} pages …`);
  }
  const applied = await admin.call("apply", { prune, body: receipts.length > 0 ? { ...last, receipts } : last });
  const { changed, changed_settings, missing, removed, warnings } = applied;
  say(
    `Applied ${plural(Object.keys(deployment.tenants).length - removed.length, "tenant")}, ${changed.length} changed.`,
  );
  if (changed_settings.length > 0) say(`Changed in ${GATEWAY_FILE}: ${changed_settings.join(", ")}.`);
  for (const warning of warnings) if (!unsaid?.includes(warning)) warn(warning);
  for (const tenant of removed)
    warn(
      `the tenant "${tenant}" was deprovisioned, and was passed over. \`tollgate provision ${tenant}\` starts it afresh.`,
    );
  for (const tenant of missing) {
    if (prune) say(`The tenant "${tenant}" is not in this directory, and is suspended.`);
    else warn(`the tenant "${tenant}" is not in this directory. It was left as it is. --prune would suspend it.`);
  }
  return applied;
}

/** Tries every tenant and every bot, and then throws if any of them failed. */
export async function applyLoaded(admin: AdminClient, loaded: Loaded, options: ApplyOptions): Promise<Applied> {
  const hooksAt = checkedPublicUrl(options.publicUrl);
  const { applied, refusals, bots } = await applyAndActivate(admin, loaded, options);
  const failures = hooksAt ? await registerWebhooks(admin, bots, hooksAt, options.say) : [];
  if (refusals.length > 0) failures.push(describeRefusals(refusals));
  if (failures.length > 0) throw new UserError(failures.join("\n\n"));
  return applied;
}

export function describeRefusals(refusals: string[]): string {
  return `${refusals.join("\n\n")}\n\nActivation refused ${plural(refusals.length, "tenant")}.`;
}

interface Activated {
  applied: Applied;
  /** Why each tenant of the directory that is not serving was refused. */
  refusals: string[];
  isAnyActive: boolean;
  /** Those whose tokens Telegram has not refused. */
  bots: Bot[];
}

export async function applyAndActivate(admin: AdminClient, loaded: Loaded, options: ApplyOptions): Promise<Activated> {
  const { say, warn = printWarning, env = {} } = options;
  const { plan } = loaded;
  const applied = await sendDirectory(admin, loaded, options);
  const { missing } = applied;
  const withMembers = plan.tenants.map((tenant) => memberRuntimeOf(tenant)?.url);
  const activate = () =>
    admin.allWithProgress(
      (count) => say(`Activated ${count} of ${plan.tenants.length + missing.length} …`),
      "activate",
      { body: { operator: operatorPass(env, withMembers) } },
    );
  const activations = await outlastRateLimit(activate, (all) => all.map(({ finding }) => finding));
  warnOfModels(activations, warn);
  const refusals = activations.flatMap(({ tenant, active, finding }) => {
    if (!finding) return [];
    const obstacle = describeObstacle(tenant, finding);
    if (!active && !missing.includes(tenant)) return [obstacle];
    const state =
      finding.kind === "held"
        ? "holds new questions"
        : active
          ? "goes on serving, on its earlier check"
          : "is not serving";
    warn(`${obstacle}\n  The tenant ${state}.`);
    return [];
  });
  const bots = botsOf(plan).filter(({ channel }) => !applied.refused_channels?.includes(channel));
  return { applied, refusals, bots, isAnyActive: activations.some(({ active }) => active) };
}
