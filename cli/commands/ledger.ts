import { labelOf } from "../../shared/domain/operations/labels.ts";
import { environmentOf } from "../directory/environment.ts";
import { AdminClient } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { plural, printJson, printTable, report } from "../terminal/output.ts";

/** Not 1, which is any failure to answer at all. */
const AT_RISK = 2;

export async function ledger(
  tenant: string | undefined,
  { dir, json, probe }: ReadOptions & { probe?: boolean },
): Promise<void> {
  const admin = AdminClient.from(environmentOf(dir));
  // A mistyped name has no entries either, and must not pass for one with no risk.
  if (tenant !== undefined) await admin.call("getLifecycle", { tenant });
  const unanswered = probe ? await admin.all("probeResiduals") : [];
  if (unanswered.length > 0)
    console.error(`IronClaw did not answer for the tokens ${unanswered.join(", ")}. They stand as they were.`);
  const entries = (await admin.all("listResiduals")).filter((entry) => entry.tenant === (tenant ?? entry.tenant));
  const risks = entries.filter(({ classification }) => classification === "ACTIVE_RISK").length;
  if (risks > 0) process.exitCode = AT_RISK;
  if (json) return printJson(entries);
  if (entries.length === 0) return console.log("There are no retired tokens.");
  printTable(
    ["ID", "TENANT", "STANDING", "ACCOUNT", "WHY", "DELETED", "EXPIRES", "WAIVER"],
    entries.map(({ id, tenant, classification, user_id, why, provenance, deleted_at, expires_at, waiver }) => [
      id,
      tenant,
      labelOf(classification),
      `${user_id} (${provenance})`,
      labelOf(why),
      deleted_at?.slice(0, 10) ?? "no",
      expires_at.slice(0, 10),
      waiver,
    ]),
  );
  if (risks > 0)
    console.log(
      `${plural(risks, "token")} may still work. Only a new operator token on IronClaw ends one early: see \`tollgate rotate member --help\`.`,
    );
}

export async function waive(id: number, { dir, json, reason }: ReadOptions & { reason: string }): Promise<void> {
  const entry = await AdminClient.from(environmentOf(dir)).call("waiveResidual", { id, body: { reason } });
  report(
    { json },
    entry,
    `Retired token ${id} is waived. It stays listed, and expires on ${entry.expires_at.slice(0, 10)}.`,
  );
}
