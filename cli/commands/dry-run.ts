import type { Plan } from "../../shared/config/plan.ts";
import { type Difference, differences, outlinePlan, tenantSubject } from "../../shared/doctor/outlines.ts";
import { environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { plural, report, warn } from "../terminal/output.ts";

export async function dryRun(directory: string, options: { prune?: boolean; json?: boolean }): Promise<void> {
  const env = environmentOf(directory);
  const admin = AdminClient.from(env);
  const { plan, warnings } = loadDirectory(directory, env);
  for (const warning of warnings) warn(warning);
  const found = await unapplied(admin, plan);
  report(
    options,
    found,
    ...found.map((each) => describeDifference(each, options.prune)),
    `${plural(found.length, "difference")}. Nothing was changed.`,
  );
}

export async function unapplied(admin: AdminClient, plan: Plan): Promise<Difference[]> {
  const held = await Promise.all([
    admin.all("outlineChannels"),
    admin.all("outlineGateway"),
    admin.all("outlineTenants"),
  ]);
  return differences(outlinePlan(plan), held.flat()).filter(({ kind }) => kind !== "same");
}

export function describeDifference({ subject, kind, settings, secrets }: Difference, prune = false): string {
  if (kind === "new") return `+ ${subject}`;
  if (kind === "changed")
    return `~ ${subject}: ${[...settings, ...secrets.map((key) => `the secret ${key}`)].join(", ")}`;
  if (!subject.startsWith(tenantSubject(""))) return `- ${subject}: removed, unless a tenant that stays uses it`;
  return prune ? `- ${subject}: suspended` : `? ${subject}: not in the directory, and left as it is without --prune`;
}
