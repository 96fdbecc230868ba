// The gateway on one machine, for `serve`, `dev` and `demo`: workerd behind a public port, with its cron and its stop.

import { setTimeout as sleep } from "node:timers/promises";
import { Cron } from "croner";
import { priceWarnings } from "../../shared/config/prices.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { NO_KEY_OPENS, secretList } from "../../shared/platform/crypto.ts";
import { applyAndActivate, describeRefusals } from "../commands/apply.ts";
import type { Environment } from "../directory/environment.ts";
import type { Loaded } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { holdingNewTurns } from "../gateway/draining.ts";
import { DEFAULT_HOST } from "../menu/defaults.ts";
import {
  type Bot,
  botsOf,
  checkedPublicUrl,
  poll,
  refuseUnlessPollable,
  refuseUnlessRegistrable,
  registerPersistently,
} from "../setup/telegram.ts";
import { UserError } from "../terminal/errors.ts";
import { warn } from "../terminal/output.ts";
import { applyOnceSecretsAllow, applyReinstating } from "./awaiting-secrets.ts";
import { watchClock } from "./clock.ts";
import { DiskReserve } from "./disk.ts";
import { PublicPort } from "./proxy.ts";
import { addressRanges } from "./senders.ts";
import { openState, wrongKeyError } from "./state.ts";
import { finishTurns, stopRequested } from "./stopping.ts";
import { startWorkerd, type WorkerdOptions, wranglerConfig } from "./workerd.ts";
import { tieWorkerdToThisProcess } from "./workerd-process.ts";

/** How long a start waits for the bots' webhooks. The rest are registered while it serves. */
const WEBHOOKS_MS = 3 * SECOND_MS;
const RESUME_LOOK_MS = SECOND_MS;

export interface LocalOptions {
  host?: string;
  port: number;
  state: string;
  poll?: boolean;
  publicUrl?: string;
  trustedProxy?: string[];
  quiet?: boolean;
  /** Takes a retired secret back unasked. */
  reinstates?: boolean;
  worker?: Pick<WorkerdOptions, "main" | "vars" | "environment">;
}

interface LocalGateway {
  /** Of the public port. */
  url: string;
  /** Goes straight to workerd, so that no flood at the public port can keep it out. */
  admin: AdminClient;
  adminTokenFile: string | null;
  /** Resolves when a signal asks for a stop. */
  stopping: Promise<void>;
  /** Lets the turns in flight finish, and throws if it had to cut one. What is queued stays for the next start. */
  stop(): Promise<void>;
}

export async function startGateway(loaded: Loaded, env: Environment, options: LocalOptions): Promise<LocalGateway> {
  const polled = options.poll ? botsOf(loaded.plan) : [];
  const publicUrl = checkedPublicUrl(options.publicUrl);
  if (publicUrl) for (const bot of botsOf(loaded.plan)) refuseUnlessRegistrable(bot, publicUrl);
  const trustedProxies = addressRanges(options.trustedProxy ?? []);
  const worker = { ...options.worker, vars: { ...workerVarsOf(env), ...options.worker?.vars } };
  await Promise.all(polled.map(refuseUnlessPollable));
  let isReady = false;
  const { miniflare, admin, adminTokens, adminTokenFile, workerd } = await startBareGateway(
    env,
    { ...options, worker, port: 0 },
    {
      onLog(line) {
        // A wrong key fails every call of the start, which then reports it once.
        if (isReady || !line.includes(NO_KEY_OPENS)) console.error(line);
      },
      onRestart() {
        console.error("workerd ended, and has been started again.");
        recover(admin).catch(() => {});
      },
    },
  );
  const stopping = stopRequested();
  const port = new PublicPort({
    host: options.host ?? DEFAULT_HOST,
    port: options.port,
    target: admin.url,
    adminTokens,
    trustedProxies,
  });
  const stopped = new AbortController();
  const stop = async (unreachableMs?: number) => {
    stopped.abort();
    const before = workerd.exits;
    try {
      await finishTurns(admin, () => workerd.exits > before, unreachableMs);
    } finally {
      await port.close();
      await miniflare.dispose();
    }
  };
  const takeBots = async (bots: Bot[], take: (bot: Bot) => Promise<void>) => {
    if (bots.length > 0) await untilResumed(admin, stopped.signal);
    await Promise.all(bots.map(take));
  };
  const applyDirectory = async (url: string) => {
    await recover(admin);
    // The demo writes its own files at each start, so there is nowhere to add a price.
    const voice = options.quiet ? { say() {}, unsaid: priceWarnings(loaded.plan.tenants) } : { say: console.error };
    const apply = async () => {
      const { refusals, isAnyActive, bots } = await applyAndActivate(admin, loaded, { env, ...voice });
      if (refusals.length > 0) {
        if (!isAnyActive) throw new UserError(describeRefusals(refusals));
        warn(`${describeRefusals(refusals)} The others are served. Fix the above, and run \`tollgate apply\`.`);
      }
      if (!publicUrl) return;
      const registered = takeBots(bots, (bot) => registerPersistently(admin, bot, publicUrl, stopped.signal));
      await Promise.race([registered, sleep(WEBHOOKS_MS)]);
    };
    if (options.reinstates) await applyReinstating(admin, apply);
    else await applyOnceSecretsAllow(admin, loaded, howToReach(url, adminTokenFile), apply);
  };

  let url: string;
  try {
    url = await port.listen();
    await new Promise((ready, failed) => {
      void stopping.then(() => failed(new UserError("Stopped before it was ready.")));
      // After a failure the hold is never lifted, so that no turn starts under a configuration that was to be replaced.
      holdingNewTurns(admin, () => new Promise((applied) => applyDirectory(url).then(applied, failed))).then(
        ready,
        failed,
      );
    });
  } catch (error) {
    // What stopped the start may stop this too, and is the thing to report.
    await stop(0).catch(() => {});
    throw String(error).includes(NO_KEY_OPENS) ? wrongKeyError(options.state, env) : error;
  }
  isReady = true;

  // The cron trigger would get to it, but only after minutes.
  admin.call("redeliver").catch(() => {});
  const tick = async () => (await miniflare.getWorker()).scheduled({ scheduledTime: new Date() });
  for (const pattern of wranglerConfig().triggers.crons) {
    const cron = new Cron(pattern, { protect: true, catch: true }, async () => void (await tick()));
    stopped.signal.addEventListener("abort", () => cron.stop());
  }
  void takeBots(polled, (bot) => poll(bot, url, stopped.signal));
  guardDisk(options.state, admin, port).catch((error) => console.error(`The disk cannot be watched: ${error}`));
  void watchClock(admin, () => workerd.kill());
  return { url, admin, adminTokenFile, stopping, stop };
}

/** What `[vars]` sets on Cloudflare comes from the environment here. */
function workerVarsOf({ TOLLGATE_QUEUE_EVERY_STEP: given }: Environment): Record<string, string> {
  if (!given) return {};
  if (given !== "true" && given !== "false")
    throw new UserError(`TOLLGATE_QUEUE_EVERY_STEP must be true or false, not "${given}".`);
  return { TOLLGATE_QUEUE_EVERY_STEP: given };
}

/** A restored gateway may be a rehearsal, which must not take the updates of the real gateway's bots. */
async function untilResumed(admin: AdminClient, stop: AbortSignal): Promise<void> {
  for (let isTold = false; !stop.aborted; await sleep(RESUME_LOOK_MS)) {
    const restore = await admin.call("getRestore").catch(() => null);
    if (!restore) continue;
    if (!restore.awaits_resume) return;
    if (!isTold)
      warn(
        "This gateway was restored from a backup, so it takes no Telegram updates yet. Once the old gateway is stopped for good, run `tollgate resume --all`.",
      );
    isTold = true;
  }
}

/** The last workerd's steps and queue died with it, so nothing is gained by waiting for their leases. */
function recover(admin: AdminClient): Promise<unknown> {
  return admin.all("sweep", { sweep: "recover" });
}

/** While the disk is full nothing new is taken on, since its answer could be paid for and not stored. */
async function guardDisk(state: string, admin: AdminClient, port: PublicPort): Promise<never> {
  for (const disk = new DiskReserve(state); ; ) {
    await disk.untilFull();
    console.error(`The disk of ${state} is full. New questions are turned away until there is room.`);
    port.whyUnavailable = "The gateway's disk is full. The request was not recorded, and is safe to send again.";
    const room = disk.untilRoom();
    await holdingNewTurns(admin, () => room).catch(() => room);
    port.whyUnavailable = null;
    console.error("The disk has room again.");
  }
}

/** What another terminal must run first. */
export function howToReach(url: string, adminTokenFile: string | null): string {
  return `export TOLLGATE_URL=${url}${adminTokenFile ? ` TOLLGATE_ADMIN_TOKEN=$(cat '${adminTokenFile}')` : ""}`;
}

/** The Worker on its storage and a loopback port, with nothing applied and no cron. */
export async function startBareGateway(
  env: Environment,
  options: LocalOptions,
  listeners: Pick<WorkerdOptions, "onLog" | "onRestart"> = { onLog: console.error },
) {
  const { storage, secrets, adminTokenFile } = openState(options.state, env);
  const workerd = tieWorkerdToThisProcess();
  const miniflare = await startWorkerd({
    ...options.worker,
    port: options.port,
    storage,
    secrets,
    ...listeners,
  });
  const admin = AdminClient.from({ ...secrets, TOLLGATE_URL: (await miniflare.ready).origin });
  return { miniflare, admin, adminTokens: secretList(secrets.TOLLGATE_ADMIN_TOKEN), adminTokenFile, workerd };
}
