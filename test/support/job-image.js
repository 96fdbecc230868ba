import { execFile, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { buildImage, IMAGE_FOLDER } from "../../runner/build.ts";
import { findEngine } from "../../runner/engine.ts";
import { AGENT_NAMES } from "../../shared/jobs/agents.ts";

const PACKAGES = "git,ca-certificates,ripgrep,libstdc++6,libatomic1";
const NO_BASE = "the test image's base cannot be made here";
const TRUSTED_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt";

/** For everything together, so that a mirror that never answers cannot hang the suite. */
let patience;

/** Outside the checkout, since podman's monitor can leave a file where it was started. */
async function run(command, ...args) {
  const options = { cwd: tmpdir(), maxBuffer: 2 ** 26, signal: patience };
  return (await promisify(execFile)(command, args, options)).stdout.trim();
}
const succeeds = (promise) =>
  promise.then(
    () => true,
    () => false,
  );
const exists = (image) => succeeds(run("podman", "image", "exists", image));
const digest = (parts) =>
  parts
    .reduce((hash, part) => hash.update(part).update("\0"), createHash("sha256"))
    .digest("hex")
    .slice(0, 16);

class CannotRun extends Error {}

async function required(promise, reason) {
  return promise.catch((error) => {
    throw new CannotRun(`${reason}: ${error.message.trim().split("\n").at(-1)}`);
  });
}

/**
 * Gives `{ image, base }`, or `{ skip }` with the reason why there is none. `isSuspect` is set too if containers do run here,
 * since the fault may then be ours. A first call takes minutes, so await it at the top of a file, where no timeout
 * applies. It needs no image registry.
 */
export async function prepareJobImage() {
  patience = AbortSignal.timeout(6 * 60_000);
  try {
    const engine = await required(findEngine("podman"), "podman cannot run here");
    const base = `localhost/tollgate-test-base:${digest([PACKAGES, process.version, process.arch])}`;
    const image = `localhost/tollgate-test-job:${digest([base, ...payloadOf(IMAGE_FOLDER)])}`;
    await required(
      ensure(base, () => buildBase(base)),
      NO_BASE,
    );
    const trial = [
      ...engine.globalFlags,
      "run",
      "--rm",
      "--init",
      "--network=none",
      ...engine.ulimitFlags,
      base,
      "true",
    ];
    await required(run("podman", ...trial), "podman cannot start a container here");
    await ensure(image, () => buildImage({ engine: "podman", image, base, agent: [...AGENT_NAMES], signal: patience }));
    return { image, base };
  } catch (error) {
    if (error instanceof CannotRun) return { skip: error.message, lacksBase: error.message.startsWith(NO_BASE) };
    return { skip: error.message, isSuspect: true };
  }
}

function payloadOf(folder) {
  const names = readdirSync(folder).filter((name) => name !== "node_modules");
  return names.sort().flatMap((name) => {
    const path = join(folder, name);
    return [name, ...(statSync(path).isDirectory() ? payloadOf(path) : [readFileSync(path)])];
  });
}

/** Test files run side by side, and only one should build. An abstract socket is a lock that dies with its holder. */
async function ensure(image, build) {
  while (!(await exists(image))) {
    const lock = createServer();
    if (await succeeds(once(lock.listen(`\0${image}`), "listening"))) {
      try {
        if (!(await exists(image))) await build();
        return;
      } finally {
        lock.close();
      }
    }
    await sleep(1000, null, { signal: patience });
  }
}

async function buildBase(base) {
  if (process.getuid?.() !== 0) throw new Error("debootstrap needs root");
  const folder = mkdtempSync(join(tmpdir(), "tollgate-base-"));
  const root = join(folder, "root");
  try {
    const { suite, mirror } = await aptSource();
    await run("debootstrap", "--variant=minbase", `--include=${PACKAGES}`, suite, root, mirror);
    for (const cache of ["var/cache/apt", "var/lib/apt/lists"]) rmSync(join(root, cache), { recursive: true });
    await addNode(root);
    // The build reaches npm's registry as this machine does, which may be through a mirror with its own certificate.
    appendFileSync(
      join(root, TRUSTED_CERTIFICATES),
      readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? TRUSTED_CERTIFICATES),
    );
    const settings = [
      "PATH=/opt/node/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
      `NODE_EXTRA_CA_CERTS=${TRUSTED_CERTIFICATES}`,
      `npm_config_registry=${await run("npm", "config", "get", "registry")}`,
    ];
    await run("tar", "-C", root, "-cf", join(folder, "root.tar"), ".");
    await run(
      "podman",
      "import",
      ...settings.map((setting) => `--change=ENV ${setting}`),
      join(folder, "root.tar"),
      base,
    );
  } finally {
    // A failed debootstrap can leave /proc mounted in there.
    spawnSync("rm", ["-rf", "--one-file-system", folder]);
  }
}

async function aptSource() {
  const suite = /^VERSION_CODENAME=(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1];
  const mirrors = await run(
    "apt-get",
    "indextargets",
    "--no-release-info",
    "--format",
    "$(REPO_URI)",
    `Release: ${suite}`,
  );
  const mirror = mirrors.split("\n").find((address) => /^https?:.*\/(debian|ubuntu)\/$/.test(address));
  if (!mirror) throw new Error(`apt names no mirror of ${suite}`);
  return { suite, mirror };
}

async function addNode(root) {
  const prefix = dirname(dirname(process.execPath));
  const target = join(root, "opt/node");
  // conda-forge's Node is linked against the libraries beside it.
  if (existsSync(join(prefix, "conda-meta")))
    return cpSync(prefix, target, { recursive: true, verbatimSymlinks: true });
  mkdirSync(join(target, "bin"), { recursive: true });
  cpSync(process.execPath, join(target, "bin/node"));
  const npm = dirname(dirname(realpathSync(await run("sh", "-c", "command -v npm"))));
  cpSync(npm, join(target, "npm"), { recursive: true, dereference: true });
  for (const name of ["npm", "npx"]) symlinkSync(`../npm/bin/${name}-cli.js`, join(target, "bin", name));
}
