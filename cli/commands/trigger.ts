import { setTimeout as sleep } from "node:timers/promises";
import type { EntryView } from "../../shared/api/views.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { parseJson } from "../../shared/platform/http.ts";
import { environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { beforeNewest, Follower } from "../gateway/following.ts";
import type { ReadOptions } from "../menu/options.ts";
import { sampleFor, type Wishes } from "../samples/index.ts";
import { findTarget } from "../samples/target.ts";
import { UserError } from "../terminal/errors.ts";
import { report, stateOf } from "../terminal/output.ts";

/** Exits 1 unless the event was answered, or its job passed the gate. */
export async function trigger(
  channel: string,
  options: ReadOptions & Wishes & { room?: string; wait: number },
): Promise<void> {
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  const target = findTarget(loadDirectory(options.dir, env).plan, channel, options.room);
  const { headers, body } = await sampleFor(target, options);
  const tenant = target.tenant.name;
  const follower = new Follower(admin, tenant, await beforeNewest(admin, tenant, 0));

  console.error(
    `The gateway takes this for a real event: it can spend the budget of "${tenant}", and reply in ${target.room}.`,
  );
  const response = await fetch(`${admin.url}/hooks/${channel}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
    redirect: "manual",
  }).catch(() =>
    Promise.reject(
      new UserError(`The gateway did not answer. \`tollgate entries ${tenant}\` shows if it took the event.`),
    ),
  );
  const { status, ok } = response;
  const { detail = "" } = (parseJson(await response.text()) ?? {}) as { detail?: string };
  const ignored = response.headers.get("tollgate-ignored");
  const entry = ok && !ignored ? await decision(follower, target.listedAs, options.wait) : null;

  const verdict = !ok
    ? `The gateway refused it with HTTP ${status}. ${detail}`
    : ignored
      ? `The gateway ignored it: ${ignored}. Nothing was spent.`
      : entry
        ? `Entry ${entry.id}: ${stateOf(entry)}. For more: tollgate entry ${tenant} ${entry.id}`
        : "The gateway made no entry of it. Check that the directory is applied, and the tenant is not suspended.";
  report(options, { tenant, status, ignored, problem: detail || null, entry }, verdict);
  if (!entry || !(entry.outcome === "answered" || isPastTheGate(entry))) process.exitCode = 1;
}

const isPastTheGate = ({ kind, open, phase }: EntryView) => kind === "job" && open && phase !== "gating";

/** An entry is stored before its event is acknowledged, so it is the room's first new one, or there is none. */
async function decision(follower: Follower, room: string, waitSeconds: number): Promise<EntryView | null> {
  let ours: EntryView | null = null;
  for (const endMs = Date.now() + waitSeconds * SECOND_MS; ; await sleep(SECOND_MS / 4)) {
    for await (const entry of follower.changes()) if (ours ? entry.id === ours.id : entry.room === room) ours = entry;
    if (!ours?.open || isPastTheGate(ours) || Date.now() > endMs) return ours;
  }
}
