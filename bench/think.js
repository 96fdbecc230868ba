// Cloudflare's Think, in a workerd of its own on the same kind of storage as Tollgate's.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { convertV4MiniflareOptions, Miniflare, NoOpLog } from "miniflare";
import { wranglerConfig } from "../cli/local/workerd.ts";
import { whyNotInstalled } from "./peer.js";
import { cpuMsOf, pidOfWorkerd } from "./processes.js";

const FOLDER = join(import.meta.dirname, "think");

export const THINK_NOTE =
  "Think: an agent for each tenant and a sub-agent for each chat, with no tools offered. It waits neither for further messages nor between edits, and posts once.";

/** Null if it can run. */
export const whyNoThink = () => whyNotInstalled(FOLDER);

export async function startThink(settings, cleanUps) {
  const storage = mkdtempSync(join(tmpdir(), "tollgate-think-"));
  process.once("exit", () => rmSync(storage, { recursive: true, force: true }));
  const options = {
    host: "127.0.0.1",
    modules: [{ type: "ESModule", path: "agent.js", contents: await bundle() }],
    compatibilityDate: wranglerConfig().compatibility_date,
    bindings: settings,
    durableObjects: { ASSISTANT: { className: "Assistant", useSQLite: true } },
    resourcePersistencePath: storage,
    cf: false,
    log: new NoOpLog(),
    // It logs each start, and each recovery after a kill. What went wrong shows in the count of answers.
    handleStructuredLogs: () => {},
  };
  let miniflare;
  let pid;
  const start = async (port) => {
    pid = await pidOfWorkerd(() => {
      miniflare = new Miniflare(convertV4MiniflareOptions({ ...options, port }));
      return miniflare.ready;
    });
    return miniflare.ready;
  };
  const { origin, port } = await start(0);
  cleanUps.push(() => miniflare.dispose());
  return {
    url: origin,
    cpuMs: () => cpuMsOf(pid),
    async killAndRestart() {
      process.kill(pid, "SIGKILL");
      await miniflare.dispose();
      await start(Number(port));
      await fetch(`${origin}/recover`).then((response) => response.text());
    },
  };
}

async function bundle() {
  const { outputFiles } = await build({
    entryPoints: [join(FOLDER, "agent.js")],
    bundle: true,
    write: false,
    format: "esm",
    // Sub-agents are found by the name of their class.
    keepNames: true,
    platform: "node",
    conditions: ["workerd", "worker", "browser"],
    mainFields: ["module", "main"],
    external: ["cloudflare:*"],
    banner: { js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom("/");' },
  });
  return outputFiles[0].text;
}

/** Think's first choice is a rich message, which the simulator lacks. So its Markdown is taken as plain text. */
export function acceptRichMessages(telegram) {
  const fetch = telegram.fetch.bind(telegram);
  telegram.fetch = async (request) => {
    const { rich_message: rich, ...rest } = JSON.parse((await request.text()) || "{}");
    const body = JSON.stringify(rich ? { ...rest, text: rich.markdown } : rest);
    return fetch(new Request(request.url.replace("sendRichMessage", "sendMessage"), { method: "POST", body }));
  };
}
