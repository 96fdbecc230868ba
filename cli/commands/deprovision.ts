import { mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { LifecycleView } from "../../shared/api/views.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { environmentOf } from "../directory/environment.ts";
import { writePrivate } from "../directory/files.ts";
import { AdminClient } from "../gateway/client.ts";
import { describeObstacle, operatorPass, outlastRateLimit } from "../gateway/operator.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { printJson } from "../terminal/output.ts";

const USAGE_COLUMNS = [
  "date",
  "turns",
  "jobs",
  "tokens",
  "usd",
  "unpriced_tokens",
  "unmetered_turns",
  "unmetered_tokens",
  "unmetered_usd",
  "estimated_turns",
  "estimated_tokens",
  "estimated_usd",
] as const;

interface DeprovisionOptions extends ReadOptions {
  out?: string;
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
  const folder =
    options.out ??
    join(options.dir, ".tollgate", "exports", `${tenant}-${new Date().toISOString().replace(/\W/g, "").slice(0, 15)}`);
  const endMs = Date.now() + options.wait * SECOND_MS;

  let [shown, exported] = [view.departure.length, false];
  for (;;) {
    const body = { operator, exported, force: options.force ?? false };
    const { reached, waiting_for, obstacle } = await outlastRateLimit(
      () => admin.call("deprovision", { tenant, body }),
      (departure) => [departure.obstacle],
    );
    for (const stage of reached.slice(shown)) console.error(`done  ${stage}`);
    shown = reached.length;
    if (obstacle)
      throw new UserError(
        `${describeObstacle(tenant, obstacle)}\n  With --force, what cannot be deleted is left to the ledger.`,
      );
    if (waiting_for === null) break;
    if (waiting_for === "export") {
      await writeExport(admin, tenant, folder);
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
  if (!process.stdin.isTTY) throw new UserError(`${warning} Give --yes to go on.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const typed = await terminal.question(`${warning}\nType its name to go on: `).finally(() => terminal.close());
  if (typed.trim() !== tenant) throw new UserError("That is not its name, so nothing was changed.");
}

/** An export is the only copy of what was erased, so none is written over but an unfinished one of this same tenant. */
async function claimFolder(folder: string, view: LifecycleView): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const [path, text] = [join(folder, "lifecycle.json"), `${JSON.stringify(view, null, 2)}\n`];
  if ((await readdir(folder)).length === 0) return writePrivate(path, text);
  if ((await readFile(path, "utf8").catch(() => null)) !== text)
    throw new UserError(
      `${folder} is not empty. Nothing of ${view.tenant} is erased yet: run this again with another --out.`,
    );
}

async function writeExport(admin: AdminClient, tenant: string, folder: string): Promise<void> {
  await claimFolder(folder, await admin.call("getLifecycle", { tenant }));
  const days = await admin.all("listUsage", { tenant });
  const rows = [USAGE_COLUMNS, ...days.map((day) => USAGE_COLUMNS.map((column) => day[column]))];
  await writePrivate(join(folder, "usage.csv"), rows.map((row) => `${row.join()}\n`).join(""));
  const lists = {
    "entries.json": "listEntries",
    "undelivered.json": "listParked",
    "records.json": "exportBook",
  } as const;
  for (const [file, list] of Object.entries(lists))
    await writePrivate(join(folder, file), asJsonArray(admin.pages(list, { tenant })));
  console.error(`Wrote the usage statement and the export to ${folder}`);
}

async function* asJsonArray(pages: AsyncIterable<{ items: unknown[] }>): AsyncIterable<string> {
  let separator = "";
  yield "[";
  for await (const { items } of pages)
    for (const item of items) {
      yield `${separator}\n${JSON.stringify(item)}`;
      separator = ",";
    }
  yield "\n]\n";
}
