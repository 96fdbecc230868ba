import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { wranglerConfig } from "../../cli/local/workerd.ts";
import { ROOT } from "../../test/support/cli.js";
import { mainThreadMsOf, pidOfWorkerd } from "../processes.js";
import { atMost, figure, row } from "../report.js";
import { withCleanUps } from "../rig.js";
import { interleaved, p50, timed } from "../sampling.js";

const STARTS = { warmUp: 1, counted: 7 };
const COMMANDS = { warmUp: 2, counted: 15 };
const MODULE_TYPES = { ".js": "ESModule", ".sql": "Text" };

const node = (args, env) => promisify(execFile)(process.execPath, args, { cwd: ROOT, env: { ...process.env, ...env } });

export async function startup() {
  const worker = await workerStart();
  const help = await interleaved(COMMANDS, {
    floor: () => timed(() => node(["--eval", ""])),
    tollgate: () => timed(() => node(["bin/tollgate.js", "--help"])),
  });
  return {
    rows: [...worker.rows, row("tollgate --help ms, p50", help, p50, atMost(150))],
    notes: [...worker.notes, "The floor of --help is Node with nothing to run."],
  };
}

export function workerStart() {
  return withCleanUps(async (cleanUps) => {
    const folder = mkdtempSync(join(tmpdir(), "tollgate-bundle-"));
    cleanUps.push(() => rmSync(folder, { recursive: true }));
    const modules = await bundleInto(folder);
    const gzippedKib = (some) => gzipSync(Buffer.concat(some.map(({ path }) => readFileSync(path)))).length / 1024;
    const { readers, mcp, worker } = Object.groupBy(
      modules,
      ({ path }) => /\b(readers|mcp)\.js$/.exec(path)?.[1] ?? "worker",
    );
    const empty = { type: "ESModule", path: join(folder, "empty.js") };
    writeFileSync(empty.path, "export default { fetch: () => new Response() };");
    const starts = await interleaved(STARTS, {
      empty: () => cpuMsToStart(folder, [empty]),
      ours: () => cpuMsToStart(folder, modules),
    });
    return {
      rows: [
        figure("Worker bundle, KiB gzipped", gzippedKib(worker), atMost(400)),
        figure("File readers, KiB gzipped", gzippedKib(readers)),
        figure("MCP client, KiB gzipped", gzippedKib(mcp)),
        figure("Worker start-up ms", p50(starts.ours) - p50(starts.empty), atMost(100)),
      ],
      notes: [
        "Bundle: what `wrangler deploy --dry-run` would upload, less the readers and the MCP client, which load on first use.",
        `Start-up: the CPU time of a new workerd's main thread until it listens, less that with an empty Worker, each the median of ${STARTS.counted}.`,
        "That is parsing, compiling and the global scope. No clock runs in the global scope, so it cannot time itself.",
      ],
    };
  });
}

/** Gives the modules, with the entry point first. */
async function bundleInto(folder) {
  // Without its banner, wrangler does not look for a newer version of itself.
  await node(["node_modules/wrangler/bin/wrangler.js", "deploy", "--dry-run", "--env=", "--outdir", folder], {
    WRANGLER_HIDE_BANNER: "true",
  });
  const files = readdirSync(folder);
  return Object.entries(MODULE_TYPES).flatMap(([extension, type]) =>
    files.filter((file) => extname(file) === extension).map((file) => ({ type, path: join(folder, file) })),
  );
}

async function cpuMsToStart(modulesRoot, modules) {
  const { compatibility_date: compatibilityDate, compatibility_flags: compatibilityFlags } = wranglerConfig();
  const options = { modulesRoot, modules, compatibilityDate, compatibilityFlags, host: "127.0.0.1", cf: false };
  const miniflare = new Miniflare(convertV4MiniflareOptions(options));
  try {
    return mainThreadMsOf(await pidOfWorkerd(() => miniflare.ready));
  } finally {
    await miniflare.dispose();
  }
}
