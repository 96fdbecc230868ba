import { once } from "node:events";
import { existsSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { BROKER_SOCKET, EGRESS_SOCKET } from "./paths.ts";

export interface Bridge {
  port: number;
  socket: string;
}

/** Gives each socket that the runner mounted a loopback port, since git, npm and the agents speak only TCP. */
export async function openBridges(brokerUrl: string): Promise<void> {
  const port = Number(new URL(brokerUrl).port);
  const bridges: Bridge[] = existsSync(BROKER_SOCKET) ? [{ port, socket: BROKER_SOCKET }] : [];
  if (existsSync(EGRESS_SOCKET)) {
    bridges.push({ port: port + 1, socket: EGRESS_SOCKET });
    useProxy(`http://127.0.0.1:${port + 1}`);
  }
  if (bridges.length === 0) return;
  // In a thread of its own, so that the clone goes on while this one is busy loading the agent.
  await once(new Worker(new URL("bridge-thread.ts", import.meta.url), { workerData: bridges }), "message");
}

function useProxy(url: string): void {
  const settings = { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: "127.0.0.1,localhost" };
  for (const [name, value] of Object.entries(settings)) {
    process.env[name] = value;
    process.env[name.toLowerCase()] = value;
  }
  process.env.NODE_USE_ENV_PROXY = "1";
}
