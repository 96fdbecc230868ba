import { Cron } from "croner";
import { priceWarnings } from "../../shared/config/prices.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { applyLoaded } from "../commands/apply.ts";
import type { Environment } from "../directory/environment.ts";
import type { Loaded } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { drain, holdingNewTurns } from "../gateway/draining.ts";
import { botsOf, checkedPublicUrl, poll, refuseUnlessPollable } from "../setup/telegram.ts";
import { applyOnceSecretsAllow, applyReinstating } from "./awaiting-secrets.ts";
import { openState, waitForPort } from "./state.ts";
import { startWorkerd, type WorkerdOptions, wranglerConfig } from "./workerd.ts";
import { tieWorkerdToThisProcess } from "./workerd-process.ts";

const DRAIN_MS = 30 * SECOND_MS;
const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

export interface LocalOptions {
  port: number;
  state: string;
  poll?: boolean;
  publicUrl?: string;
  quiet?: boolean;
  /** Takes a retired secret back unasked. */
  reinstates?: boolean;
  worker?: Pick<WorkerdOptions, "main" | "vars" | "environment">;
}

interface LocalGateway {
  admin: AdminClient;
  adminTokenFile: string | null;
  /** Lets the calls in flight finish. What is queued stays for the next start. */
  stop(): Promise<void>;
}

export async function startGateway(loaded: Loaded, env: Environment, options: LocalOptions): Promise<LocalGateway> {
  const polled = options.poll ? botsOf(loaded.plan) : [];
  const publicUrl = checkedPublicUrl(options.publicUrl);
  await Promise.all(polled.map(refuseUnlessPollable));
  const { miniflare, admin, adminTokenFile } = await startBareGateway(env, options);

  const shutDown = () => drain(admin, DRAIN_MS).finally(() => miniflare.dispose());
  try {
    await holdingNewTurns(admin, async () => {
      // The last run's steps and queue died with it, so nothing is gained by waiting for their leases.
      await admin.all("sweep", { sweep: "recover" });
      // The demo writes its own files at each start, so there is nowhere to add a price.
      const voice = options.quiet ? { say() {}, unsaid: priceWarnings(loaded.plan.tenants) } : { say: console.error };
      const apply = () => applyLoaded(admin, loaded, { env, publicUrl, ...voice });
      if (options.reinstates) await applyReinstating(admin, apply);
      else await applyOnceSecretsAllow(admin, loaded, howToReach(admin.url, adminTokenFile), apply);
    });
  } catch (error) {
    // What stopped the start may stop the drain too, and is the thing to report.
    await shutDown().catch(() => {});
    throw error;
  }

  // The cron trigger would get to it, but only after minutes.
  admin.call("redeliver").catch(() => {});
  const tick = async () => (await miniflare.getWorker()).scheduled({ scheduledTime: new Date() });
  const crons = wranglerConfig().triggers.crons.map(
    (pattern) => new Cron(pattern, { protect: true, catch: true }, async () => void (await tick())),
  );
  const polling = new AbortController();
  for (const bot of polled) void poll(bot, admin.url, polling.signal);

  return {
    admin,
    adminTokenFile,
    async stop() {
      polling.abort();
      for (const cron of crons) cron.stop();
      await shutDown();
    },
  };
}

/** What another terminal must run first. */
export function howToReach(url: string, adminTokenFile: string | null): string {
  return `export TOLLGATE_URL=${url}${adminTokenFile ? ` TOLLGATE_ADMIN_TOKEN=$(cat '${adminTokenFile}')` : ""}`;
}

/** The Worker on its storage, with nothing applied and no cron. */
export async function startBareGateway(env: Environment, options: LocalOptions) {
  const { storage, secrets, adminTokenFile } = await openState(options.state, env);
  await waitForPort(options.port);
  tieWorkerdToThisProcess();
  const miniflare = await startWorkerd({
    ...options.worker,
    port: options.port,
    storage,
    secrets,
    onLog: (line) => console.error(line),
  });
  const admin = AdminClient.from({ ...secrets, TOLLGATE_URL: (await miniflare.ready).origin });
  return { miniflare, admin, adminTokenFile };
}

/** Resolves on the first signal to stop. Miniflare's own handlers would kill workerd at once. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.removeAllListeners(signal).on(signal, () => resolve());
  });
}
