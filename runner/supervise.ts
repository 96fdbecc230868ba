import type { Assignment, ContainerExit } from "../shared/jobs/protocol.ts";
import { containerName, lifetimeSeconds, removeContainer, runContainer, type Site } from "./container.ts";
import { judge } from "./egress-policy.ts";
import { createEgressProxy, systemResolver } from "./egress-proxy.ts";
import type { Gateway } from "./gateway.ts";
import { pause } from "./pause.ts";
import { createRelay } from "./relay.ts";
import { openSockets } from "./sockets.ts";

const HEARTBEAT_MS = 5000;
const REPORT_PATIENCE_MS = 90_000;
const RETRY_MS = 1000;

/** Sees one job through, from its claim until its container is gone and the gateway has been told. Never throws. */
export async function supervise(
  site: Site,
  gateway: Gateway,
  job: Assignment,
  stop: AbortSignal,
): Promise<ContainerExit> {
  const exit = await runIsolated(site, gateway, job, stop).catch((error) => ({ code: null, output: error.message }));
  if (stop.aborted) exit.output += "\nThe runner was stopped.";
  const giveUpAtMs = Date.now() + REPORT_PATIENCE_MS;
  while (!(await gateway.reportExit(job, exit)) && !stop.aborted && Date.now() < giveUpAtMs)
    await pause(RETRY_MS, stop);
  return exit;
}

async function runIsolated(site: Site, gateway: Gateway, job: Assignment, stop: AbortSignal): Promise<ContainerExit> {
  const sockets = await openSockets({
    broker: createRelay(gateway.url, job.token),
    ...(job.egress.length > 0 && {
      egress: createEgressProxy((host, port) => judge(host, port, job.egress, systemResolver)),
    }),
  });
  try {
    const exited = new AbortController();
    const exit = runContainer(site, job, sockets.folder).finally(() => exited.abort());
    await heartbeatUntilOver(gateway, job, AbortSignal.any([stop, exited.signal]));
    // More than once, because a container that is still being created is not there to remove.
    do {
      await removeContainer(site.engine, containerName(job));
      await pause(RETRY_MS, exited.signal);
    } while (!exited.signal.aborted);
    return await exit;
  } finally {
    await sockets.close();
  }
}

async function heartbeatUntilOver(gateway: Gateway, job: Assignment, signal: AbortSignal): Promise<void> {
  const endsAtMs = Date.now() + lifetimeSeconds(job) * 1000;
  do await pause(HEARTBEAT_MS, signal);
  while (!signal.aborted && Date.now() < endsAtMs && !(await gateway.isOver(job)));
}
