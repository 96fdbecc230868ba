import type { Activation, Applied } from "../../shared/admin.ts";
import { tenantPath } from "../../shared/config/faults.ts";
import { baseUrl } from "../../shared/config/fields.ts";
import { AdminClient } from "../client.ts";
import { type Loaded, loadDirectory } from "../directory/load.ts";
import { environmentOf } from "../environment.ts";
import { UserError } from "../errors.ts";
import { plural } from "../output.ts";
import { botsOf, registerWebhook } from "../telegram.ts";

export async function apply(directory: string, { publicUrl }: { publicUrl?: string }): Promise<void> {
  const env = environmentOf(directory);
  const loaded = loadDirectory(directory, env);
  await applyLoaded(AdminClient.from(env), loaded, { publicUrl, say: console.log });
}

export async function applyLoaded(
  admin: AdminClient,
  { deployment, plan }: Loaded,
  { publicUrl, say }: { publicUrl?: string; say: (line: string) => void },
): Promise<void> {
  const hooksAt = baseUrl.optional().safeParse(publicUrl);
  if (!hooksAt.success) throw new UserError(`--public-url is not valid. ${hooksAt.error.issues[0]?.message}`);

  const { changed, missing, warnings } = await admin.call<Applied>("PUT", "/deployment", deployment);
  say(`Applied ${plural(plan.tenants.length, "tenant")}, ${changed.length} changed.`);
  for (const warning of warnings) console.error(`Warning: ${warning}`);
  for (const tenant of missing)
    console.error(`Warning: the tenant "${tenant}" is not in this directory. It was left as it is, and still serves.`);

  const activations = await admin.all<Activation>("POST", "/activations", (count) => say(`Activated ${count} …`));
  const refusals = activations.flatMap(({ tenant, active, finding }) => {
    if (!finding) return [];
    const report = `${[tenantPath(tenant), finding.key].filter(Boolean).join(": ")}\n  ${finding.problem}\n  Fix: ${finding.fix}`;
    if (!active && !missing.includes(tenant)) return [report];
    console.error(
      `Warning: ${report}\n  The tenant ${active ? "goes on serving, on its earlier check" : "is not serving"}.`,
    );
    return [];
  });
  if (hooksAt.data) {
    for (const bot of botsOf(plan)) {
      await registerWebhook(bot, hooksAt.data);
      say(`Telegram now sends to ${hooksAt.data}/hooks/${bot.channel}`);
    }
  }
  if (refusals.length > 0)
    throw new UserError(`${refusals.join("\n\n")}\n\nActivation refused ${plural(refusals.length, "tenant")}.`);
}
