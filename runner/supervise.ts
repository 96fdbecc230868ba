import { printable } from "../cli/terminal/output.ts";
import type { Assignment, ContainerExit } from "../shared/jobs/protocol.ts";
import { sleep, withTimeout } from "../shared/platform/timing.ts";
import { lifetimeSeconds, type Site } from "./container.ts";
import type { Gateway } from "./gateway.ts";
import { findJobImage, type JobImage } from "./images.ts";
import { type Launched, launch } from "./launch.ts";
import type { Spare } from "./spare.ts";

const HEARTBEAT_MS = 5000;
/** Longer than a restart of the gateway. */
const REPORT_PATIENCE_MS = 7 * 60_000;
/** Less than the 90 s that systemd waits by default before it kills. */
const CHECKPOINT_MS = 60_000;
const RETRY_MS = 1000;

/** Neither rejects, and neither waits for the other. */
interface Supervision {
  /** The job has ended, and the gateway has been told. */
  reported: Promise<void>;
  /** Its workspace has been saved, and its container is gone. */
  cleared: Promise<void>;
}

export function supervise(site: Site, gateway: Gateway, job: Assignment, spare: Spare, stop: AbortSignal): Supervision {
  console.log(`job ${job.id} started`);
  const ended = Promise.withResolvers<ContainerExit>();
  return {
    reported: ended.promise.then((exit) => report(gateway, job, exit, stop)),
    cleared: runIsolated(site, gateway, job, spare, stop, ended.resolve).catch((error) =>
      ended.resolve({ code: null, output: error.message }),
    ),
  };
}

async function runIsolated(
  site: Site,
  gateway: Gateway,
  job: Assignment,
  spare: Spare,
  stop: AbortSignal,
  onEnd: (exit: ContainerExit) => void,
): Promise<void> {
  const launched = (await spare.take(job)) ?? (await launchAnew(site, gateway, job));
  const { container, sockets } = launched;
  try {
    launched.serve(job);
    const ended = new AbortController();
    const exit = container.ended.finally(() => ended.abort());
    const lookedUp = launched.image ?? lookUpOwnImage(site, ended.signal);
    await heartbeatUntilOver(gateway, job, AbortSignal.any([stop, ended.signal]));
    if (stop.aborted && !ended.signal.aborted) {
      // The job still needs its way to the gateway, and must not be taken for lost meanwhile.
      await withTimeout(CHECKPOINT_MS, (late) => {
        void container.askToStop(ended.signal);
        return heartbeatUntilOver(gateway, job, AbortSignal.any([ended.signal, late]));
      });
    }
    sockets.cut();
    if (!ended.signal.aborted) await container.stop();
    const [ending, image] = [await exit, await lookedUp];
    onEnd("id" in image ? ending : { code: null, output: image.message });
    if (container.archive && "id" in image) {
      const about = { image: image.id, memoryMb: job.memoryMb, diskMb: job.diskMb };
      await site.workspaces?.save(job.id, about, container.archive, container.closed).then(
        () => console.log(`job ${job.id}: its workspace is kept`),
        (error) => console.error(`job ${job.id}: its workspace is not kept: ${error.message}`),
      );
    }
    await Promise.all([container.remove(), launched.verified()]);
  } finally {
    await sockets.close();
  }
}

async function launchAnew(site: Site, gateway: Gateway, job: Assignment): Promise<Launched> {
  // The venue's image may have been given the agent since the runner started.
  const isKnownToFit = job.image === null && (!job.agent || site.agents.includes(job.agent));
  return launch(site, gateway.url, job, isKnownToFit ? null : await findJobImage(site, job.image, job.agent));
}

/** Asking the engine first would delay every start. The answer is needed only to keep a workspace, or to explain a failure. */
async function lookUpOwnImage(site: Site, ended: AbortSignal): Promise<JobImage | Error> {
  await sleep(HEARTBEAT_MS, ended);
  return findJobImage(site, null).catch((error: Error) => error);
}

async function heartbeatUntilOver(gateway: Gateway, job: Assignment, signal: AbortSignal): Promise<void> {
  const endsAtMs = Date.now() + lifetimeSeconds(job) * 1000;
  do await sleep(HEARTBEAT_MS, signal);
  while (!signal.aborted && Date.now() < endsAtMs && !(await gateway.isOver(job)));
}

async function report(gateway: Gateway, job: Assignment, { code, output }: ContainerExit, stop: AbortSignal) {
  const exit = { code, output: stop.aborted ? `${output}\nThe runner was stopped.` : output };
  const giveUpAtMs = Date.now() + REPORT_PATIENCE_MS;
  while (!(await gateway.reportExit(job, exit)) && !stop.aborted && Date.now() < giveUpAtMs)
    await sleep(RETRY_MS, stop);
  if (code !== null) console.log(`job ${job.id} ended with status ${code}`);
  else console.error(`job ${job.id} could not run: ${printable(exit.output).trim()}`);
}
