import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { narrator, printable, printJson, report } from "../terminal/output.ts";

interface FollowOptions extends ReadOptions {
  follow?: boolean;
}

export function run(
  tenant: string,
  options: FollowOptions & { repo: string; task: string; flow: string },
): Promise<void> {
  const body = { request_id: randomUUID(), repository: options.repo, task: options.task, flow: options.flow };
  return announce(tenant, adminOf(options).call("startJob", { tenant, body }), options);
}

export function rerun(tenant: string, job: number, options: FollowOptions): Promise<void> {
  return announce(
    tenant,
    adminOf(options).call("rerunJob", { tenant, id: job, body: { request_id: randomUUID() } }),
    options,
  );
}

export async function cancel(tenant: string, job: number, options: ReadOptions): Promise<void> {
  await adminOf(options).call("cancelJob", { tenant, id: job });
  report(options, { id: job }, `Cancelled job ${job}.`);
}

export async function resumeSchedule(tenant: string, id: string, options: ReadOptions): Promise<void> {
  await adminOf(options).call("resumeSchedule", { tenant, id });
  report(options, { id }, `The schedule ${id} will run at its next scheduled time.`);
}

/** When following, exits 1 unless the job ends well. */
export async function logs(tenant: string, job: number, options: FollowOptions): Promise<void> {
  const admin = adminOf(options);
  for (let shown = ""; ; await sleep(SECOND_MS)) {
    const { entry, log } = await admin.call("getJob", { tenant, id: job });
    if (!options.json) process.stdout.write(printable(log.startsWith(shown) ? log.slice(shown.length) : log));
    shown = log;
    if (options.follow && entry.open) continue;
    if (options.json) printJson({ id: job, entry, log });
    console.error(`Job ${job}: ${[entry.outcome ?? labelOf(entry.phase), entry.reason].filter(Boolean).join(", ")}.`);
    if (options.follow && entry.outcome !== "answered") process.exitCode = 1;
    return;
  }
}

async function announce(tenant: string, starting: Promise<{ entry: number }>, options: FollowOptions): Promise<void> {
  const { entry } = await starting;
  if (!options.follow)
    return report(
      options,
      { id: entry },
      `Started job ${entry}. To watch it: tollgate logs ${tenant} ${entry} --follow`,
    );
  narrator(options)(`Started job ${entry}.`);
  await logs(tenant, entry, options);
}
