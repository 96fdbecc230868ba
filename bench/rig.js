import { join, resolve } from "node:path";
import { applyLoaded } from "../cli/commands/apply.ts";
import { loadDirectory } from "../cli/directory/load.ts";
import { AdminClient } from "../cli/gateway/client.ts";
import { startWorkerd } from "../cli/local/workerd.ts";
import { randomKey } from "../shared/platform/crypto.ts";
import { Directory } from "../test/support/directory.js";
import { SMALL } from "./inputs.js";
import { Outside } from "./outside.js";
import { startPeer, whyNoPeer } from "./peer.js";
import { cpuMsOf, pidOfWorkerd } from "./processes.js";
import { acceptRichMessages, startThink } from "./think.js";

/** Another checkout of Tollgate, installed. Its Worker takes the place of the floor, so each ratio is to that. */
const BASELINE = process.env.TOLLGATE_BENCH_BASELINE;
const PEERS = { peer: startPeer, think: startThink };
const PLENTY = { day: 1e12 };
const BUDGET = { turns: PLENTY, turns_per_speaker: PLENTY, tokens: PLENTY, usd: { day: 1e6 } };

// Removed on exit, which also follows Ctrl-C.
const directories = [];
process.on("exit", () => {
  for (const directory of directories) directory.remove();
});

/**
 * Runs `measure` on `{ floor, tollgate }`, each in its own workerd with its own simulators, and then checks the bills.
 * `tenants` maps a name to `{ runtime, rooms }`. `entries` replaces either side's entry point.
 * `withPeer` adds `peer`, the Chat SDK bot, where it can run.
 */
export function withRig({ entries, withPeer, ...options }, measure) {
  const peer = withPeer && !whyNoPeer() ? { peer: undefined } : {};
  const baseline = BASELINE && {
    floor: resolve(BASELINE, "bench/workers", entries?.tollgate ?? "../../workers/index.ts"),
  };
  return withSides({ floor: "floor.js", tollgate: undefined, ...peer, ...entries, ...baseline }, options, measure);
}

/** For what the floor has no counterpart of. `inspect` opens workerd's inspector. */
export function withTollgate({ main, ...options }, measure) {
  return withSides({ tollgate: main }, options, ({ tollgate }) => measure(tollgate));
}

/** Hands `work` a list, whose functions are run afterwards, last first. */
export async function withCleanUps(work) {
  const cleanUps = [];
  try {
    return await work(cleanUps);
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}

/** `entries` has the sides by name, each with its entry point if that is not the usual one. */
export function withSides(entries, options, measure) {
  return withCleanUps(async (cleanUps) => {
    const sides = {};
    for (const [name, main] of Object.entries(entries))
      sides[name] = await startSide({ name, main, ...options }, cleanUps);
    const result = await measure(sides);
    for (const { outside } of Object.values(sides)) outside.checkEachAnsweredAndBilledOnce();
    return result;
  });
}

/** The floor, Tollgate or a peer, by its `name`, with simulators of its own. */
export async function startSide({ tenants, venues, persona = SMALL.persona, ...options }, cleanUps) {
  const outside = await Outside.start();
  cleanUps.push(() => outside.close());
  const config = {
    ...configOf(outside, tenants),
    ...(venues && { venues }),
    files: { "personas/assistant.md": persona },
  };
  if (options.name === "think") acceptRichMessages(outside.telegram);
  const startOther = PEERS[options.name];
  const side = await (startOther
    ? startOther(bareSettings(config), cleanUps)
    : startWorker({ ...options, config }, cleanUps));
  outside.connect(side.url);
  return Object.assign(side, { outside });
}

export async function startWorker({ name, main, config, inspect, variables, onLog }, cleanUps) {
  const directory = new Directory(config);
  directories.push(directory);

  const adminToken = randomKey();
  const isBare = name === "floor" && !BASELINE;
  const secrets = isBare ? bareSettings(config) : { TOLLGATE_KEY: randomKey(), TOLLGATE_ADMIN_TOKEN: adminToken };
  const worker = { directory, adminToken, storage: join(directory.root, "state"), cpuMs: () => cpuMsOf(worker.pid) };
  const start = async (port) => {
    worker.pid = await pidOfWorkerd(async () => {
      worker.miniflare = await startWorkerd({
        port,
        inspectorPort: inspect ? 0 : undefined,
        storage: worker.storage,
        main: main && resolve(import.meta.dirname, "workers", main),
        secrets: { ...variables, ...secrets },
        onLog: onLog ?? ((line) => console.error(`${name}: ${line}`)),
      });
    });
    worker.url = (await worker.miniflare.ready).origin;
    worker.admin = new AdminClient(worker.url, adminToken);
    worker.inspector = inspect && (await worker.miniflare.getInspectorURL());
  };
  worker.stop = async () => {
    const { miniflare } = worker;
    worker.miniflare = null;
    await miniflare?.dispose();
  };
  /** Comes back on the same storage and port, and recovers as `tollgate dev` does. */
  worker.killAndRestart = async () => {
    process.kill(worker.pid, "SIGKILL");
    await worker.stop();
    await start(Number(new URL(worker.url).port));
    await worker.admin.all("sweep", { sweep: "recover" });
  };

  await start(0);
  cleanUps.push(worker.stop);
  if (!isBare) await applyLoaded(worker.admin, loadDirectory(directory.path, directory.env), { say() {} });
  return worker;
}

/** What the floor and the peer get in place of a deployment directory. */
function bareSettings({ files, ...config }) {
  return { CONFIG: JSON.stringify({ ...config, persona: files["personas/assistant.md"] }) };
}

function configOf(outside, tenants) {
  const { claw } = outside;
  // Only those in use, since an older release that is measured beside this one may not know the others.
  const runtimes = Object.fromEntries(
    Object.values(tenants).map(({ runtime }) => [runtime, outside.runtimes[runtime]]),
  );
  const channels = outside.channelsFor(Object.values(tenants).flatMap(({ rooms }) => rooms));
  const settings = Object.entries(tenants).map(([name, { runtime, stream, ...rest }]) => {
    const credential = runtime === "ironclaw" ? claw.addMember().token : undefined;
    return [name, { ...rest, chat: { runtime, credential, stream }, budget: BUDGET }];
  });
  const prices = Object.fromEntries(Object.values(runtimes).map(({ model }) => [model, { input: 1, output: 5 }]));
  return { channels, runtimes, prices, tenants: Object.fromEntries(settings) };
}
