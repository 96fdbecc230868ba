import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Activation, LifecycleView } from "../../shared/api/views.ts";
import { GATEWAY_FILE, tenantPath } from "../../shared/config/faults.ts";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { STAGES } from "../../shared/domain/tenancy/stages.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { describeObstacle, operatorPass, outlastRateLimit, warnOfModels } from "../gateway/operator.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, printJson, printTable } from "../terminal/output.ts";
import { sendDirectory } from "./apply.ts";

/** Longer than any turn. */
const OLD_TURNS_MS = 15 * 60 * SECOND_MS;

export async function provision(tenant: string, options: ReadOptions): Promise<void> {
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  if (existsSync(join(options.dir, GATEWAY_FILE))) {
    const loaded = loadDirectory(options.dir, env);
    if (!loaded.plan.tenants.some(({ name }) => name === tenant))
      throw new UserError(
        `The directory has no ${tenantPath(tenant)}. Write it, or run \`tollgate tenant add ${tenant}\`.`,
      );
    await admin.call("reopen", { tenant });
    await sendDirectory(admin, loaded, { say: console.error });
  }
  await report(admin, await pursue(admin, env, tenant, "provision"), options);
}

export async function confine(tenant: string, options: ReadOptions): Promise<void> {
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  await report(admin, await pursue(admin, env, tenant, "confine"), options);
}

export async function rotateMember(
  tenant: string | undefined,
  options: ReadOptions & { all?: boolean },
): Promise<void> {
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  if (!tenant === !options.all) throw new UserError("Name one tenant, or give --all.");
  const tenants = tenant ? [tenant] : await admin.all("listTenants");
  const views: LifecycleView[] = [];
  for (const name of tenants) views.push(await admin.call("getLifecycle", { tenant: name }));
  const withMembers = views.filter(({ member, departure }) => member && departure.length === 0);
  if (withMembers.length === 0)
    throw new UserError(
      `${tenant ? `${tenant} has no` : "No tenant has a"} IronClaw account to replace. Only a tenant on IronClaw has one.`,
    );
  if (new Set(withMembers.map(({ runtime_url }) => runtime_url)).size > 1)
    throw new UserError(
      "The tenants are on several IronClaw servers, and the operator's token is for one. Name each tenant.",
    );

  const results: { tenant: string; replaced: boolean; finding: Activation["finding"] }[] = [];
  for (const { tenant: name, member: before } of withMembers) {
    const { finding, old_members_in_use } = await pursue(admin, env, name, tenant ? "replace" : "replace-rejected");
    if (old_members_in_use > 0) await outlastOldTurns(admin, env, name);
    const { member } = await admin.call("getLifecycle", { tenant: name });
    const replaced = member?.user_id !== before?.user_id;
    results.push({ tenant: name, replaced, finding });
    if (finding) console.error(describeObstacle(name, finding));
    else if (replaced && !options.json) console.log(`${name} now has the IronClaw account ${member?.user_id}.`);
  }
  if (options.json) printJson(results);
  const isNothingDone = results.every(({ replaced, finding }) => !replaced && !finding);
  if (isNothingDone)
    throw new UserError(
      "IronClaw accepts every account's token, so none was replaced. If they have been already, go on with `tollgate resume --all`. Otherwise change its operator token first, which ends them all.",
    );
  if (results.some(({ finding }) => finding)) process.exitCode = 1;
  else console.error("`tollgate ledger --probe` says whether the old tokens still work.");
}

/** Exits 1 unless the member is as certified, and 3 if it could not be measured. */
export async function attest(tenant: string, { dir, json }: ReadOptions): Promise<void> {
  const admin = AdminClient.from(environmentOf(dir));
  await admin.call("getLifecycle", { tenant });
  const { attestation } = await admin.call("attest", { tenant });
  if (attestation === "no-member")
    throw new UserError(`${tenant} has no active IronClaw account. Only a tenant on IronClaw has one.`);
  process.exitCode = attestation === "unreachable" ? 3 : Number(attestation.verdict !== "verified");
  if (json) return printJson(attestation);
  if (attestation === "unreachable") console.log("BLOCKED: IronClaw did not answer, so nothing was measured.");
  else if (attestation.verdict === "verified") console.log(`verified: catalogue ${attestation.catalogue}`);
  else
    console.log(`${attestation.verdict}: ${attestation.problem}\n  New questions are held.\n  Fix: ${attestation.fix}`);
}

export async function showLifecycle(tenant: string, { dir, json }: ReadOptions): Promise<void> {
  const view = await AdminClient.from(environmentOf(dir)).call("getLifecycle", { tenant });
  if (json) return printJson(view);
  console.log([`${tenant}: ${view.state}`, ...authorities(view)].join("\n"));
  printTable(
    ["WHEN", "EVENT"],
    view.history.map(({ at, event }) => [at, event]),
  );
}

async function pursue(
  admin: AdminClient,
  env: Environment,
  tenant: string,
  aim: "provision" | "confine" | "replace" | "replace-rejected",
): Promise<Activation> {
  let first: LifecycleView | undefined;
  const attempt = async () => {
    const view = await admin.call("getLifecycle", { tenant });
    first ??= view;
    // Once the member is replaced, only the old one's deletion is left. Asking again would mint a third.
    const isReplaced = view.member?.user_id !== first.member?.user_id;
    const body = { aim: isReplaced ? "provision" : aim, operator: operatorPass(env, [view.runtime_url]) } as const;
    return admin.call("provision", { tenant, body });
  };
  return outlastRateLimit(attempt, ({ finding }) => [finding]);
}

async function outlastOldTurns(admin: AdminClient, env: Environment, tenant: string): Promise<void> {
  console.error(`Waiting for the old IronClaw account's turns, before deleting it. New questions go to the new one.`);
  for (const endMs = Date.now() + OLD_TURNS_MS; Date.now() < endMs; await sleep(2 * SECOND_MS))
    if ((await pursue(admin, env, tenant, "provision")).old_members_in_use === 0) return;
  console.error(`The old IronClaw account is still in use. \`tollgate provision ${tenant}\` deletes it later.`);
}

async function report(admin: AdminClient, activation: Activation, { json }: ReadOptions): Promise<void> {
  const { tenant, stages, finding } = activation;
  const view = await admin.call("getLifecycle", { tenant });
  warnOfModels([activation]);
  if (json) printJson({ ...view, finding });
  else {
    for (const stage of STAGES) console.log(`${stages.includes(stage) ? "done" : "    "}  ${labelOf(stage)}`);
    console.log(authorities(view).join("\n"));
  }
  if (finding)
    throw new UserError(
      `${describeObstacle(tenant, finding)}\n\nReached ${plural(stages.length, "stage")} of ${STAGES.length}.`,
    );
  if (!json) console.log(`${tenant} is ${view.state}.`);
}

function authorities({ org, member }: LifecycleView): string[] {
  const expiry = member && `${member.expiry_known ? "on" : "by"} ${member.expires_at.slice(0, 10)}`;
  return [
    org && `Org: ${org.id} (${org.provenance})`,
    member && `IronClaw account: ${member.user_id} (${member.provenance}), whose token expires ${expiry}`,
  ].filter((line) => line !== null);
}
