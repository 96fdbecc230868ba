import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { startWorkerd, wranglerConfig } from "../../cli/local/workerd.ts";
import { serve } from "../../simulators/serve.ts";
import { route } from "./broker-routes.js";

export const HOSTS = ["node", "workerd"];

/** Serves the three proxies over `desk` for the length of a suite. */
export function useProxies(host, desk) {
  const broker = { url: "", folder: "" };
  const stops = [];
  beforeAll(async () => {
    broker.folder = mkdtempSync(join(tmpdir(), "tollgate-broker-"));
    const answerAsDesk = async (request) =>
      Response.json((await desk[new URL(request.url).pathname.slice(1)](...(await request.json()))) ?? null);
    const server = await serve({ fetch: host === "node" ? (request) => route(request, desk, () => {}) : answerAsDesk });
    stops.push(server.close);
    broker.url = `${server.url}/broker/job`;
    if (host === "node") return;

    const main = join(broker.folder, "main.js");
    const objects = wranglerConfig().durable_objects.bindings.map(({ class_name }) => `export class ${class_name} {}`);
    const routes = JSON.stringify(join(import.meta.dirname, "broker-routes.js"));
    writeFileSync(main, [`export { default } from ${routes};`, ...objects].join("\n"));
    const options = { port: 0, storage: broker.folder, secrets: { DESK: server.url }, onLog: () => {}, main };
    const workerd = await startWorkerd(options);
    stops.push(() => workerd.dispose());
    broker.url = `${(await workerd.ready).origin}/broker/job`;
  }, 60_000);
  afterAll(async () => {
    await Promise.all(stops.map((stop) => stop()));
    rmSync(broker.folder, { recursive: true, force: true });
  });
  return broker;
}

/** Serves `fetch` on loopback for the length of a suite, and keeps what it was asked. */
export function useService(fetch) {
  /** @type {any} */
  const service = { url: "", requests: [] };
  beforeAll(async () => {
    const { url, close } = await serve({
      fetch(request) {
        service.requests.push({ path: new URL(request.url).pathname, headers: Object.fromEntries(request.headers) });
        return fetch(request);
      },
    });
    service.url = url;
    return close;
  });
  return service;
}

/** Runs a program with none of this machine's settings. */
export function run(program, args, cwd) {
  const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: "1", GIT_TERMINAL_PROMPT: "0" };
  return new Promise((resolve) =>
    execFile(program, args, { cwd, env }, (error, stdout, stderr) => resolve({ ok: !error, output: stdout + stderr })),
  );
}
