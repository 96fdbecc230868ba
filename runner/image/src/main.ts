import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import type { AgentName } from "../../../shared/jobs/protocol.ts";
import { loadDriver } from "./agents/agent.ts";
import { openBridges } from "./bridge.ts";
import { Broker, jobUrl } from "./broker.ts";
import { createRepository, giveGitToken } from "./checkout.ts";
import { runJob } from "./job.ts";
import { Log } from "./log.ts";
import { BROKER_SOCKET } from "./paths.ts";

async function main({ BROKER_URL, JOB_TOKEN, WAITING_AGENT }: NodeJS.ProcessEnv): Promise<void> {
  if (!BROKER_URL || !(JOB_TOKEN || WAITING_AGENT)) {
    throw new Error("This image runs one job, and needs BROKER_URL and JOB_TOKEN. Start it with `tollgate runner`.");
  }
  await Promise.all([openBridges(BROKER_URL), createRepository(jobUrl(BROKER_URL)), loadFetch()]);
  const broker = new Broker(BROKER_URL, JOB_TOKEN || (await waitForJob(BROKER_URL, WAITING_AGENT as AgentName)));
  giveGitToken(broker);
  // The cache is read-only, and no use to the repository's own programs.
  delete process.env.NODE_COMPILE_CACHE;

  const log = new Log(broker);
  const result = await runJob(await broker.spec(), broker, log);
  await log.drain();
  await broker.postResult(result);
}

/** In a container that the runner started ahead of its job. If the runner dies, this fails and the container goes. */
async function waitForJob(brokerUrl: string, agent: AgentName): Promise<string> {
  // The runner refuses this request, which is made only to load the HTTP client.
  await Promise.all([loadDriver(agent), fetch(brokerUrl).then((reply) => reply.text())]);
  const [reply] = await once(get({ socketPath: BROKER_SOCKET, path: "/runner/token", agent: false }), "response");
  delete process.env.WAITING_AGENT;
  process.env.JOB_TOKEN = await text(reply);
  return process.env.JOB_TOKEN;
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
