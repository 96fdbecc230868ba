import { existsSync } from "node:fs";
import { join } from "node:path";
import { loadBackup } from "../backup/load.ts";
import { takeBackup } from "../backup/take.ts";
import { type VerifiedBackup, verifyBackup } from "../backup/verify.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { AdminClient, adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, printJson, report, warn } from "../terminal/output.ts";

export async function backup(folder: string, options: ReadOptions): Promise<void> {
  await takeBackup(adminOf(options), folder);
  const verified = await verifyBackup(folder);
  report(
    options,
    summary(verified),
    `Saved and verified ${describe(verified)}.`,
    "It opens only with today's TOLLGATE_KEY, so keep that too, somewhere else.",
    ...(verified.isEncrypted
      ? []
      : ["The gateway's release does not encrypt record stores in a backup, so encrypt the folder."]),
  );
}

export async function verify(folder: string, options: { json?: boolean }): Promise<void> {
  const verified = await verifyBackup(folder);
  report(options, summary(verified), `Verified ${describe(verified)}.`);
}

export async function restore(folder: string, { dir, json, state }: ReadOptions & { state?: string }): Promise<void> {
  const env = environmentOf(dir);
  const verified = await verifyBackup(folder);
  if (!verified.isEncrypted)
    warn(
      "This backup is in format 1, in which a deliberate change cannot be detected. Use it only if you trust its source.",
    );
  await (state === undefined ? restoreRemotely(verified, env) : restoreLocally(verified, env, state));
  if (json) return printJson(summary(verified));
  console.log(`Restored ${describe(verified)}. Every tenant is paused.`);
  if (state !== undefined)
    console.log(
      `Start it with \`tollgate serve DIR --state ${state}\`, under the same TOLLGATE_KEY. DIR is your deployment directory.`,
    );
  console.log(
    "`tollgate attention` shows what needs an operator, and `tollgate resolve` clears it. Budgets do not count what was spent after the backup.",
  );
  console.log("Once the old gateway is stopped for good, run `tollgate resume --all`.");
}

async function restoreRemotely(verified: VerifiedBackup, env: Environment): Promise<void> {
  const admin = AdminClient.from(env);
  await loadBackup(admin, verified);
  await admin.all("sweep", { sweep: "recover" }).catch(() => {
    console.error("Warning: the tenants could not be woken now. The watchdog wakes each within 15 minutes.");
  });
}

/** The Worker runs only to take the pages. No directory is applied and no entry is woken: `serve` does both. */
async function restoreLocally(verified: VerifiedBackup, env: Environment, state: string): Promise<void> {
  if (!env.TOLLGATE_KEY && !existsSync(join(state, "key")))
    throw new UserError(
      "Set TOLLGATE_KEY to the old gateway's key. One that `tollgate dev` made is the file `key` in its state folder.",
    );
  const { startBareGateway } = await import("../local/gateway.ts");
  const { miniflare, admin } = await startBareGateway(env, { port: 0, state });
  await loadBackup(admin, verified).finally(() => miniflare.dispose());
}

function summary({ folder, created_at, tenants }: VerifiedBackup) {
  return { folder, created_at, tenants };
}

function describe({ tenants, created_at, folder }: VerifiedBackup): string {
  return `the backup of ${plural(tenants.length, "tenant")} in ${folder}, made at ${created_at}`;
}
