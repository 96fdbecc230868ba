// The engines here are scripts that answer as podman and Docker do on machines that the tests do not have.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { findEngine } from "../../runner/engine.ts";
import { findJobImage } from "../../runner/images.ts";
import { runRunner } from "../../runner/index.ts";
import { isolationFlags } from "../../runner/isolation.ts";

const podman = (host, Version = "4.3.1") => ({
  name: "podman",
  info: { version: { Version }, host: { cgroupControllers: ["cpu", "memory", "pids"], cpus: 4, ...host } },
});
const docker = (info) => ({
  name: "docker",
  info: { MemoryLimit: true, PidsLimit: true, CpuCfsQuota: true, CpuCfsPeriod: true, NCPU: 4, ...info },
});
const fails = (words) => `{ echo '${words}' >&2; exit 125; }`;

/** `run` is the shell that stands for a container. Gives a function that lists the flags of each. */
function install({ name, info }, run = "echo reached", Labels = undefined) {
  const folder = mkdtempSync(join(tmpdir(), "tollgate-engine-"));
  const image = [{ Id: "abc", Config: { Entrypoint: ["node", "/opt/tollgate/src/main.ts"], Labels } }];
  const script = `#!/bin/sh
    case $1 in
      info) echo '${JSON.stringify(info)}' ;;
      image) echo '${JSON.stringify(image)}' ;;
      run) printf '%s\\0' "$*" >> ${folder}/runs; ${run} ;;
    esac`;
  writeFileSync(join(folder, name), script, { mode: 0o755 });
  vi.stubEnv("PATH", folder);
  onTestFinished(() => {
    vi.unstubAllEnvs().restoreAllMocks();
    rmSync(folder, { recursive: true });
  });
  return () => readFileSync(join(folder, "runs"), "utf8").split("\0").slice(0, -1);
}

/** Starts a runner that is stopped already, so it asks no gateway for work. Gives what it printed. */
async function start(options) {
  const printed = [];
  for (const level of /** @type {const} */ (["log", "error"]))
    vi.spyOn(console, level).mockImplementation((line) => printed.push(line));
  const signal = AbortSignal.abort();
  await runRunner({ url: "https://gateway.test", venue: "office", token: "token", concurrency: 1, signal, ...options });
  return printed.join("\n");
}

describe("the bound on CPU", () => {
  it.each([
    [podman(), undefined, ["--cpus=2"]],
    [podman(), 0.5, ["--cpus=0.5"]],
    [docker(), 16, ["--cpus=4"]],
    [docker({ NCPU: 1 }), undefined, ["--cpus=1"]],
    [podman({ cgroupControllers: ["memory", "pids"] }), 1, []],
    [docker({ CpuCfsQuota: false }), 1, []],
  ])("is what the job asks and the engine can give (%#)", async (engine, cpus, expected) => {
    install(engine);
    const flags = isolationFlags(await findEngine(), { memoryMb: 256, diskMb: 64, cpus });
    expect(flags.filter((flag) => flag.startsWith("--cpus"))).toEqual(expected);
  });

  it("is done without, with a warning, where the kernel turns out to have no quotas", async () => {
    const runs = install(
      podman(),
      `case "$*" in *--cpus*) ${fails("open cpu.max: no such file")};; esac; echo reached`,
    );
    expect(await start()).toMatch(/podman cannot limit CPU.*ready/s);
    expect(runs().map((flags) => flags.includes("--cpus"))).toEqual([true, false]);
  });
});

describe("a runner that starts", () => {
  it.each([podman({}, "4.0.0"), podman({}, "10.1.0"), docker()])(
    "is ready after one trial container (%#)",
    async (engine) => {
      const runs = install(engine);
      expect(await start()).toMatch(/^ready/);
      expect(runs()).toEqual([expect.stringMatching(/--network=none.*--mount=type=bind/)]);
    },
  );

  it("refuses podman 3", async () => {
    install(podman({}, "3.4.4"));
    await expect(start()).rejects.toThrow("podman 3.4.4 is too old");
  });

  it.each([
    [fails("invalid mount config: bind source path does not exist: /tmp/x"), /cannot see.*temporary folder.*TMPDIR/],
    ["echo ENOENT", /cannot see.*temporary folder/],
    ["echo ECONNREFUSED", /cannot see.*Docker Desktop/],
    ["echo EACCES", /^A trial container.*EACCES/],
    [fails("docker-init not found"), /^A trial container.*docker-init not found/],
  ])("names the cause when its container does: %s", async (run, cause) => {
    install(docker(), run);
    await expect(start()).rejects.toThrow(cause);
  });

  it.each([podman({ security: { selinuxEnabled: true } }), docker({ SecurityOptions: ["name=selinux"] })])(
    "gives up SELinux's confinement under $name only when it is told to",
    async (engine) => {
      install(engine, 'case "$*" in *label=disable*) echo reached;; *) echo EACCES;; esac');
      await expect(start()).rejects.toThrow(/SELinux.*--selinux-unconfined/);
      expect(await start({ selinuxUnconfined: true })).toMatch(/^ready/);
    },
  );
});

describe("a job's image", () => {
  async function imageFor(agent, agents, named = null) {
    install(podman(), undefined, agents && { "tollgate.agents": agents });
    return findJobImage({ engine: await findEngine("podman"), image: "ours" }, named, agent);
  }

  it.each([
    ["codex", "pi claude-code codex"],
    ["pi", "pi "],
    // One that was built before images had the label.
    ["pi", undefined],
  ])("runs %s if it has %j", async (agent, agents) =>
    expect(await imageFor(agent, agents)).toMatchObject({ id: "abc" }),
  );

  it.each([
    [undefined, null, "ours", "--agent codex --image ours"],
    ["pi claude-code", null, "ours", "--agent claude-code --agent codex --image ours"],
    ["pi ", "python", "python", "--agent codex --for python"],
  ])("with %j, gives the command that adds the agent and keeps the others", async (agents, named, name, flags) => {
    await expect(imageFor("codex", agents, named)).rejects.toThrow(
      `The image ${name} lacks codex. On the runner's machine, run: tollgate runner build --engine podman ${flags}`,
    );
  });
});
