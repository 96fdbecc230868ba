import { execSync, fork, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../test/support/cli.js";
import { cpuMsOf } from "./processes.js";

const FOLDER = join(import.meta.dirname, "peer");

export const PEER_NOTE =
  "Chat SDK: a Node process on a Redis that writes no disk, with no lock on a chat. It posts plain text, once, and keeps no journal.";

const reasons = new Map();

/** Null if the peer can run. */
export const whyNoPeer = () =>
  spawnSync("redis-server", ["--version"]).error ? "no redis-server" : whyNotInstalled(FOLDER);

/** Null if a folder's packages are there. They are installed the first time that they are needed. */
export function whyNotInstalled(folder) {
  if (!reasons.has(folder)) reasons.set(folder, install(folder));
  return reasons.get(folder);
}

/** Has the peer's cell say why it is empty. */
export const besidePeer = (line) => ({ ...line, peer: line.peer ?? `not measured: ${whyNoPeer()}` });

function install(cwd) {
  try {
    execSync("npm ls --silent || npm ci --ignore-scripts", { cwd, stdio: ["ignore", "ignore", "inherit"] });
    return null;
  } catch {
    return "npm ci failed";
  }
}

export async function startPeer(settings, cleanUps) {
  const redis = await startRedis();
  cleanUps.push(() => kill(redis.child));
  const env = { ...settings, PORT: await freePort(), REDIS_URL: redis.url, NODE_ENV: "production" };
  let bot = await startBot(env);
  cleanUps.push(() => kill(bot));
  return {
    url: `http://127.0.0.1:${env.PORT}`,
    cpuMs: () => cpuMsOf(bot.pid) + cpuMsOf(redis.child.pid),
    async killAndRestart() {
      await kill(bot);
      bot = await startBot(env);
    },
  };
}

async function startBot(env) {
  const child = fork(join(FOLDER, "bot.js"), { env });
  const [said] = await Promise.race([once(child, "message"), once(child, "exit")]);
  if (said !== "listening") throw new Error("The Chat SDK bot did not start: see its output above");
  return child;
}

async function startRedis() {
  const port = await freePort();
  const child = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port, "--save", ""], { cwd: tmpdir() });
  process.once("exit", () => child.kill("SIGKILL"));
  let output = "";
  child.stdout.on("data", (text) => {
    output += text;
  });
  await until(() => {
    if (child.exitCode !== null) throw new Error(`redis-server exited:\n${output}`);
    return /ready to accept connections/i.test(output);
  });
  return { child, url: `redis://127.0.0.1:${port}` };
}

async function kill(child) {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return String(port);
}
