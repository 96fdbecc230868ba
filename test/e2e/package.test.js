import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, it } from "vitest";
import { ROOT } from "../support/cli.js";
import { hasPi, installPi } from "../support/operators-pi.js";
import { startModelApis } from "../support/services.js";

const scratch = mkdtempSync(join(tmpdir(), "tollgate-package-"));
const run = promisify(execFile);
const npm = (args, options) => run("npm", args, { cwd: scratch, ...options });
const git = (...args) => execFileSync("git", args, { cwd: ROOT, encoding: "utf8" });

let apis;
let hasRegistry;
beforeAll(async () => {
  apis = await startModelApis({ answer: () => "An installed answer." });
  const asking = npm(["view", "commander", "name", "--prefer-online", "--fetch-retries=0"], { timeout: 20_000 });
  hasRegistry = await asking.then(Boolean, () => false);
});
afterAll(async () => {
  await apis.close();
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
}, 120_000);

async function pack(source, folder) {
  const destination = join(scratch, folder);
  mkdirSync(destination);
  const { stdout } = await npm(["pack", source, "--json", "--pack-destination", destination]);
  const [{ filename, files }] = JSON.parse(stdout);
  return { path: join(destination, filename), files };
}

/** A repository of the files as they are now, committed or not. */
function committed() {
  const repository = join(scratch, "tollgate.git");
  git("init", "--quiet", "--bare", repository);
  const there = [
    `--git-dir=${repository}`,
    `--work-tree=${ROOT}`,
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
  ];
  git(...there, "add", "--all");
  git(...there, "commit", "--quiet", "--no-gpg-sign", "--message=Snapshot");
  return `git+${pathToFileURL(repository)}`;
}

// npm packs a repository before it installs it, so what holds for the one holds for the other.
it("packs the same files from a git URL as from a checkout", async ({ expect }) => {
  const { files } = await pack(committed(), "from-git");
  expect(files.map(({ path }) => path)).toContain("bin/tollgate.js");
  expect(files).toEqual((await pack(ROOT, "from-checkout")).files);
});

it("once installed, runs init, dev, demo and a dry deploy", { timeout: 300_000 }, async (context) => {
  const { expect, onTestFinished, skip } = context;
  if (!hasRegistry) skip("npm's registry cannot be reached");
  const [prefix, cwd] = ["prefix", "home"].map((name) => join(scratch, name));
  mkdirSync(cwd, { recursive: true });
  const { path } = await pack(ROOT, "packed");
  await npm(["install", "--global", "--prefix", prefix, "--prefer-offline", "--no-audit", path]);
  const bin = join(prefix, "bin", "tollgate");
  const tollgate = (args, env) => run(bin, args, { cwd, env: { PATH: process.env.PATH, HOME: cwd, ...env } });

  const model = { TOLLGATE_MODEL_URL: `${apis.url}/v1`, TOLLGATE_MODEL_KEY: apis.key };
  expect(await tollgate(["init", "mine"], model)).toMatchObject({ stderr: "" });
  const dev = spawn(bin, ["dev", "mine", "--port", "0"], { cwd, env: { PATH: process.env.PATH, HOME: cwd, ...model } });
  onTestFinished(() => dev.kill("SIGKILL"));
  const [ready] = await Promise.race([once(dev.stdout.setEncoding("utf8"), "data"), once(dev, "exit")]);
  expect(ready, String(dev.stderr.read())).toMatch(/^ready /);
  const url = /http\S+/.exec(ready)[0];
  const chat = await tollgate(["chat", "demo", "hello", "--dir", "mine"], { ...model, TOLLGATE_URL: url });
  expect(chat.stdout).toBe("An installed answer.\n");
  if (hasPi) {
    const pi = await installPi({ TOLLGATE_URL: url }, join(prefix, "lib", "node_modules", "tollgate"));
    onTestFinished(() => pi.close());
    const session = pi.start(["--tollgate", join(cwd, "mine"), "-p", "Go"], [{ tool: "tollgate_status", args: {} }]);
    session.stdin.end();
    expect(await session.results()).toEqual([expect.stringContaining('"turns_today":1')]);
  }
  dev.kill("SIGINT");

  expect((await tollgate(["demo"])).stdout).toMatch(/\[simulated\].*Alder Works/s);
  expect((await tollgate(["deploy", "mine", "--dry-run"], model)).stdout).toMatch(/Total Upload/);

  const image = join(prefix, "lib", "node_modules", "tollgate", "runner", "image");
  const imageFiles = git("-C", "runner/image", "ls-files").trim().split("\n");
  expect(imageFiles.filter((file) => !existsSync(join(image, file)))).toEqual([]);
  expect(statSync(join(image, "hooks", "pre-push")).mode & 0o111).toBe(0o111);
  expect(existsSync(join(image, "node_modules"))).toBe(false);
});
