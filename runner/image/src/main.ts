import { openBridges } from "./bridge.ts";
import { Broker } from "./broker.ts";
import { createRepository } from "./checkout.ts";
import { runJob } from "./job.ts";
import { Log } from "./log.ts";

async function main({ BROKER_URL, JOB_TOKEN }: NodeJS.ProcessEnv): Promise<void> {
  if (!BROKER_URL || !JOB_TOKEN) {
    throw new Error("This image runs one job, and needs BROKER_URL and JOB_TOKEN. Start it with `tollgate runner`.");
  }
  const broker = new Broker(BROKER_URL, JOB_TOKEN);
  await Promise.all([openBridges(BROKER_URL), createRepository(broker), loadFetch()]);
  // The cache is read-only, and no use to the repository's own programs.
  delete process.env.NODE_COMPILE_CACHE;

  const log = new Log(broker);
  const result = await runJob(await broker.spec(), broker, log);
  await log.drain();
  await broker.postResult(result);
}

/** Node loads it on first use, which is better done while the bridge's thread starts. */
async function loadFetch(): Promise<void> {
  await fetch("data:,");
}

// The image's build imports this file too, to have it compiled.
if (import.meta.main) {
  await main(process.env);
  // Whatever the job left running must not keep the container alive.
  process.exit(0);
}
