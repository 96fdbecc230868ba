// Loading hundreds of modules was most of a command's time, and Node runs no TypeScript under node_modules, where an
// installed Tollgate is. So sources are bundled when first needed, and the package itself has no build step.
import { createRequire, Module } from "node:module";
import { userCache } from "./machine.js";

// An `import` would evaluate each of their lazy exports.
const { closeSync, fstatSync, mkdirSync, openSync, readFileSync, renameSync, statSync, writeFileSync } =
  process.getBuiltinModule("node:fs");
const { dirname, join, resolve } = process.getBuiltinModule("node:path");
const { pathToFileURL } = process.getBuiltinModule("node:url");

const ROOT = dirname(import.meta.dirname);
/** These decide what an import means and how it is compiled. */
const SETTINGS = ["bin/bundles.js", "package.json", "tsconfig.base.json", "node_modules/.package-lock.json"];
/** The coarsest that a file system keeps time. */
const TICK_MS = 2000;
const OTHERS_MAY_WRITE = 0o022;

/** Runs one of this package's modules, and gives its exports. */
export async function load(entry) {
  const source = await keptBundle(entry, () => bundleForNode(entry));
  const module = Object.assign(new Module(entry), { require: createRequire(join(ROOT, entry)) });
  // Unlike `require`, this runs the very text that was checked. Unlike `vm`, it uses Node's compile cache.
  module._compile(source, placeOf(entry), "commonjs");
  return module.exports;
}

/** The text that `make` gives, or gave earlier if none of the files that it names has been touched since. */
export async function keptBundle(name, make) {
  const kept = readIfCurrent(name);
  if (kept) return kept;
  const { text, inputs } = await make();
  const stamps = [...SETTINGS, ...inputs].map((path) => [path, stampOf(path)]);
  const bundle = `//${JSON.stringify({ root: ROOT, stamps })}\n${text}`;
  // A file that changed while this process ran may have been read before the change.
  const isSettled = stamps.every(([, stamp]) => (stamp?.[0] ?? 0) < performance.timeOrigin - TICK_MS);
  if (isSettled) keep(placeOf(name), bundle);
  return bundle;
}

/** A file's ctime moves with every write, and unlike its mtime no program can set it back. */
function stampOf(path) {
  const file = statSync(resolve(ROOT, path), { throwIfNoEntry: false });
  return file ? [file.ctimeMs, file.mtimeMs, file.size, file.ino] : null;
}

function placeOf(name) {
  return join(userCache(), "bundles", ROOT.slice(-200).replace(/\W/g, "-"), `${encodeURIComponent(name)}.js`);
}

function readIfCurrent(name) {
  try {
    const bundle = readOwn(placeOf(name));
    const made = JSON.parse(bundle.slice("//".length, bundle.indexOf("\n")));
    if (made.root !== ROOT) return null;
    return made.stamps.every(([path, stamp]) => String(stampOf(path)) === String(stamp)) ? bundle : null;
  } catch {
    return null;
  }
}

/** It is about to be run, and a cache may be shared, as it is under `sudo -E`. Windows has no such owners. */
function readOwn(path) {
  const file = openSync(path);
  try {
    const { uid, mode } = fstatSync(file);
    if (process.geteuid && (uid !== process.geteuid() || mode & OTHERS_MAY_WRITE)) throw new Error("Not ours alone");
    return readFileSync(file, "utf8");
  } finally {
    closeSync(file);
  }
}

function keep(file, text) {
  const draft = `${file}.${crypto.randomUUID()}`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(draft, text, { flush: true, flag: "wx", mode: 0o600 });
    renameSync(draft, file);
  } catch {
    // With nowhere to write, each start bundles again.
  }
}

async function bundleForNode(entry) {
  const { build } = await import("esbuild");
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    bundle: true,
    write: false,
    metafile: true,
    platform: "node",
    format: "cjs",
    // Names stay, for stack traces.
    minifyWhitespace: true,
    lineLimit: 200,
    banner: { js: '"use strict";' },
    // These are large, and most commands need none of them. The last cannot be bundled.
    external: [
      "esbuild",
      "miniflare",
      "@pydantic/genai-prices",
      "unpdf",
      "music-metadata",
      "htmlparser2",
      "jsonc-parser",
    ],
    tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
    logOverride: { "empty-import-meta": "error" },
    plugins: [modulesKnowTheirPlace, zodInEnglish, commanderSpawnsLate],
  });
  return { text: outputFiles[0].text, inputs: Object.keys(metafile.inputs) };
}

const modulesKnowTheirPlace = {
  name: "modules-know-their-place",
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$|bundles\.js$/ }, ({ path }) => {
      const meta = { dirname: dirname(path), url: pathToFileURL(path).href };
      const source = readFileSync(path, "utf8");
      return {
        contents: source.replace(/import\.meta\.(dirname|url)\b/g, (_, key) => JSON.stringify(meta[key])),
        loader: "ts",
      };
    });
  },
};

/** Its other languages would be a fifth of the bundle. */
const zodInEnglish = {
  name: "zod-in-english",
  setup({ onLoad }) {
    onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({ contents: 'export { default as en } from "./en.js";' }));
  },
};

/** It spawns only subcommands that are programs of their own, and Node's module for that is slow to load. */
const commanderSpawnsLate = {
  name: "commander-spawns-late",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      /node_modules.commander./.test(importer) ? { path, namespace: "late" } : null,
    );
    onLoad({ filter: /./, namespace: "late" }, () => ({
      contents: 'export default { spawn: (...args) => process.getBuiltinModule("child_process").spawn(...args) };',
    }));
  },
};
