import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { stringify } from "smol-toml";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { workerConfig } from "../../cli/deploy/worker-config.ts";
import { ROOT, tollgate, until } from "../support/cli.js";
import { Directory } from "../support/directory.js";
import { startModelApis, startTelegram } from "../support/services.js";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const CLOUD = { cloud: { kind: "cloudflare" } };
const AT_ONCE = "--durable-objects-code-update-mode=immediate";

let apis;
let telegram;
beforeAll(async () => {
  const turnMs = (input) => (input.includes("slowly") ? 6000 : 0);
  [apis, telegram] = await Promise.all([startModelApis({ answer: () => "An answer.", turnMs }), startTelegram()]);
});
afterAll(() => Promise.all([apis.close(), telegram.close()]));

/** A deployment directory, and an empty account behind the stand-in for wrangler. */
function newSite({ channels, ...config } = {}) {
  const directory = new Directory({
    channels: { api: { kind: "http", webhook_secret: `whsec_${Buffer.alloc(32, 1).toString("base64")}` }, ...channels },
    runtimes: { model: apis.settings["openai-compatible"] },
    tenants: { acme: { rooms: ["api:default"], chat: { runtime: "model" } } },
    ...config,
  });
  const [account, temporary] = ["account", "tmp"].map((name) => join(directory.root, name));
  for (const folder of [account, temporary]) mkdirSync(folder);
  const standIn = { TOLLGATE_WRANGLER: join(ROOT, "test/support/stand-in-wrangler.js"), STAND_IN_ACCOUNT: account };
  const [workerFile, callsFile] = [join(account, "tollgate.json"), join(account, "calls.ndjson")];
  const recordFile = join(directory.path, ".deployed", "tollgate.env");
  const record = () => parseEnv(readFileSync(recordFile, "utf8"));
  const calls = () => (existsSync(callsFile) ? readFileSync(callsFile, "utf8").trim().split("\n").map(JSON.parse) : []);
  return {
    directory,
    temporary,
    recordFile,
    record,
    calls,
    uploads: () => calls().filter(({ args }) => args[0] === "deploy" && !args.includes("--dry-run")),
    worker: () => readJson(workerFile),
    deploy: (args = [], env = {}) =>
      tollgate(["deploy", directory.path, ...args], {
        env: { ...directory.env, ...standIn, TMPDIR: temporary, ...env },
      }),
    run: (args) => tollgate([...args, "--dir", directory.path], { env: { ...directory.env, ...record() } }),
    close() {
      const pid = existsSync(workerFile) && readJson(workerFile).pid;
      if (pid) process.kill(pid, "SIGKILL");
      directory.remove();
    },
  };
}

function ownSite(config) {
  const site = newSite(config);
  onTestFinished(site.close);
  return site;
}

const refused = (pattern) => ({ code: 1, stderr: expect.stringMatching(pattern) });

it.each([
  [{ location: "weur", jurisdiction: "eu" }, {}, /Set it back to "eu"/],
  [{ location: "weur" }, { jurisdiction: "us" }, /no jurisdiction.*Remove it/],
])(
  "places the Worker and its queue by %j, and then uploads nothing for %j",
  { timeout: 180_000 },
  async (cloudflare, later, words) => {
    const site = ownSite();
    const file = join(site.directory.path, "tollgate.toml");
    const written = readFileSync(file, "utf8");
    const deployTo = (placement, fault = "upload") => {
      site.directory.file("tollgate.toml", `${written}\n${stringify({ cloudflare: placement })}`);
      return site.deploy([], { STAND_IN_FAULT: fault });
    };
    expect(await deployTo(cloudflare, "queues")).toMatchObject(refused(/could not look up the queue/));
    expect(await deployTo(cloudflare)).toMatchObject(refused(/could not deploy/));
    const { vars } = site.uploads()[0].config;
    expect([vars.TOLLGATE_LOCATION, vars.TOLLGATE_JURISDICTION]).toEqual(["weur", cloudflare.jurisdiction]);
    expect(readJson(join(site.directory.root, "account/tollgate-steps.queue")).jurisdiction).toBe(
      cloudflare.jurisdiction,
    );

    expect(await deployTo(later)).toMatchObject(refused(words));
    expect(site.uploads()).toHaveLength(1);
    await deployTo({ ...cloudflare, location: "eeur" });
    expect(site.uploads()).toHaveLength(2);
  },
);

describe("one Worker, from nothing", () => {
  const HOOKS = ["--public-url", "https://gateway.test"];
  let site;
  let first;
  beforeAll(() => {
    site = newSite({ channels: { telegram: telegram.settings } });
    site.directory.file(".env", "TOLLGATE_KEY=the-local-key\nCLOUDFLARE_ACCOUNT_ID=an-account\nUNRELATED=private\n");
  });
  afterAll(() => site.close());

  it("makes no secret while it cannot tell whether the Worker has one", async () => {
    expect(await site.deploy([], { STAND_IN_FAULT: "signed-out" })).toMatchObject(refused(/wrangler login/));
    expect(existsSync(site.recordFile)).toBe(false);
    expect(site.uploads()).toEqual([]);
  });

  it("has saved a private recovery copy when the upload fails", async () => {
    expect(await site.deploy([], { STAND_IN_FAULT: "upload" })).toMatchObject(refused(/could not deploy.*safe to run/));
    first = site.uploads()[0].uploaded;
    expect(Object.values(first).map((secret) => Buffer.from(secret, "base64").length)).toEqual([32, 32]);
    expect(site.record()).toMatchObject(first);
    expect(statSync(site.recordFile).mode & 0o777).toBe(0o600);
    expect(readFileSync(join(site.recordFile, "../.gitignore"), "utf8")).toBe("*\n");
  });

  it("carries on from a deploy that stopped half way: applies, registers the webhook and runs doctor", async () => {
    expect(await site.deploy([], { STAND_IN_FAULT: "triggers" })).toMatchObject(refused(/could not deploy/));
    const { code, stdout, stderr } = await site.deploy(HOOKS);
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toMatch(/Applied 1 tenant.*by hand.*https:\/\/gateway\.test\/hooks\/api.*\nPASS: /s);
    expect(telegram.webhook.url).toBe("https://gateway.test/hooks/telegram");
    expect(site.worker().secrets).toEqual(first);
    expect(site.record()).toEqual({ ...first, TOLLGATE_URL: site.worker().url });

    const seen = JSON.stringify([stdout, stderr, site.calls().map(({ args, env }) => [args, env])]);
    for (const secret of [...Object.values(first), "the-local-key", "UNRELATED"]) expect(seen).not.toContain(secret);
    expect(seen).toContain("an-account");
    expect(readdirSync(site.temporary).filter((name) => name.startsWith("tollgate-"))).toEqual([]);
  });

  it("lets a model call in flight finish before it replaces the Worker", async () => {
    const { pid } = site.worker();
    const asking = site.run(["chat", "acme", "slowly"]);
    await until(() => apis.runs.length > 0);
    expect(await site.deploy(HOOKS)).toMatchObject({ code: 0, stderr: expect.stringMatching(/1 turn in flight/) });
    await asking;
    expect(site.worker().pid).not.toBe(pid);
    expect(site.uploads().at(-1).args).toContain(AT_ONCE);
    const outcomes = async () =>
      JSON.parse((await site.run(["entries", "acme", "--json"])).stdout).map(({ outcome }) => outcome);
    await expect.poll(outcomes, { timeout: 10_000 }).toEqual(["answered"]);
    expect(apis.runs).toHaveLength(1);
  });

  it("uploads the settings that only production needs", () => {
    const { config } = site.uploads().at(-1);
    expect(config.compatibility_flags).toContain("global_fetch_strictly_public");
    expect(config.limits).toEqual({ cpu_ms: 30_000, subrequests: 50_000 });
    expect(config.observability.traces).toEqual({ enabled: false });
    expect(config.minify).toBeUndefined();
    expect(config.secrets?.required).toBeUndefined();
  });

  it("applies nothing while the earlier version still answers, and cuts no call without a drain", async () => {
    const early = await site.deploy(["--no-drain", "--timeout", "1"], { STAND_IN_FAULT: "not-yet-live" });
    expect(early).toMatchObject(refused(/nothing was applied.\nIt still runs version/));
    const { args, config } = site.uploads().at(-1);
    expect(args).not.toContain(AT_ONCE);
    expect(config.durable_objects.code_update_strategy).toEqual({ mode: "deferred", max_delay: 900 });
  });

  it("keeps the Worker's key on a machine with no recovery copy, and deploys only with its address and token", async () => {
    const { TOLLGATE_URL: url, TOLLGATE_ADMIN_TOKEN } = site.record();
    const before = site.uploads().length;
    rmSync(site.recordFile);
    expect(await site.deploy()).toMatchObject(refused(/Set TOLLGATE_ADMIN_TOKEN/));
    expect(await site.deploy([], { TOLLGATE_ADMIN_TOKEN, TOLLGATE_URL: url })).toMatchObject(
      refused(/Give it with --url/),
    );
    expect(await site.deploy(["--url", url], { TOLLGATE_ADMIN_TOKEN: "mistaken" })).toMatchObject(
      refused(/--no-drain/),
    );
    expect(site.uploads()).toHaveLength(before);

    const unheard = await site.deploy(["--no-drain", "--timeout", "1"], { TOLLGATE_ADMIN_TOKEN: "mistaken" });
    expect(unheard).toMatchObject(refused(/deployed, but did not answer within 1 s/));
    expect(await site.deploy(["--url", url, ...HOOKS], { TOLLGATE_ADMIN_TOKEN })).toMatchObject({ code: 0 });
    expect(
      site
        .uploads()
        .slice(before)
        .map(({ uploaded }) => uploaded),
    ).toEqual([{}, {}]);
    expect(site.record()).toEqual({ TOLLGATE_URL: url });
  });
});

it("deploys the containers environment for a Cloudflare venue, with a key that was put in the recovery copy", async () => {
  const site = ownSite({ venues: CLOUD });
  site.directory.file(".deployed/tollgate.env", "TOLLGATE_KEY=short\n");
  expect(await site.deploy()).toMatchObject(refused(/tollgate\.env: TOLLGATE_KEY must be/));
  site.directory.file(".deployed/tollgate.env", "TOLLGATE_ADMIN_TOKEN=short\n");
  expect(await site.deploy()).toMatchObject(refused(/tollgate\.env: TOLLGATE_ADMIN_TOKEN is too easy to guess/));
  const TOLLGATE_KEY = Buffer.alloc(32, 9).toString("base64");
  site.directory.file(".deployed/tollgate.env", `TOLLGATE_KEY=${TOLLGATE_KEY}\n`);
  const bare = await site.deploy(["--no-apply"]);
  expect(bare).toMatchObject({ code: 0, stdout: expect.not.stringContaining("Applied") });
  expect(site.uploads()).toMatchObject([
    { args: expect.arrayContaining(["--env=containers"]), uploaded: { TOLLGATE_KEY } },
  ]);
  const { stdout, stderr } = await site.deploy(["--json"]);
  expect(
    site
      .calls()
      .slice(-2)
      .map(({ args }) => args[0]),
  ).toEqual(["versions", "deploy"]);
  expect(stderr).toMatch(/Applied 1 tenant, 1 changed.\nChanged in tollgate.toml: channels.api, venues./);
  expect(JSON.parse(stdout)).toMatchObject({
    url: site.worker().url,
    applied: { changed: ["acme"] },
    to_do: [expect.stringContaining("/hooks/api")],
    doctor: { directory_loaded: true },
  });
});

it("stops at a bad name, a bad directory, a stranger's Worker and a declined prompt", async () => {
  const site = ownSite();
  expect(await site.deploy(["--name", "../up"])).toMatchObject(refused(/--name is not valid/));
  expect(await site.deploy([], { SECRET_0: "" })).toMatchObject(refused(/configuration was refused/));
  expect(site.calls()).toEqual([]);
  site.directory.file("../account/blog.json", '{"secrets":{}}');
  expect(await site.deploy(["--name", "blog"])).toMatchObject(refused(/neither of Tollgate's secrets/));
  expect(site.uploads()).toEqual([]);
  expect(await site.deploy([], { STAND_IN_FAULT: "declined" })).toMatchObject(refused(/stopped without deploying/));
});

it("passes the real wrangler's dry run under another name, with a queue of its own", async () => {
  const site = ownSite({ venues: CLOUD });
  site.directory.file("wrangler.overrides.toml", '[env.containers.vars]\nOVERRIDDEN = "yes"\n');
  const { code, stdout, stderr } = await site.deploy(["--dry-run", "--name", "staging"], { TOLLGATE_WRANGLER: "" });
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/runtimes\.model\.url is on this machine/);
  for (const shown of ["env.STEPS (staging-steps)", "env.FLEET", "env.VERSION", "env.OVERRIDDEN"])
    expect(stdout).toContain(shown);
  expect(existsSync(join(site.directory.path, ".deployed"))).toBe(false);
});

it("hands `tollgate wrangler` its arguments, and takes its status", async () => {
  const env = { WRANGLER_HIDE_BANNER: "true", WRANGLER_SEND_METRICS: "false" };
  expect(await tollgate(["wrangler", "--version"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^\d+\.\d+/),
  });
  expect(await tollgate(["wrangler", "--no-such-flag"], { env })).toMatchObject(refused(/Unknown argument/));
});

it("adds an image from the overrides to the venue's own, and lets no override rename the Worker", () => {
  const { directory } = ownSite();
  const image = '[env.containers.containers.images.tools]\ndockerfile = "runner/image/Containerfile"\n';
  directory.file("wrangler.overrides.toml", `name = "other"\n${image}`);
  const { name, env } = workerConfig(directory.path, "mine");
  const ours = { dockerfile: join(ROOT, "runner/image/Containerfile") };
  expect([name, env.containers.name]).toEqual(["mine", "mine"]);
  expect(env.containers.containers).toMatchObject([{ class_name: "Job", images: { job: ours, tools: ours } }]);
  const withCodex = { ...ours, build_vars: { AGENTS: "codex" } };
  const [{ images }] = workerConfig(directory.path, "mine", {}, ["codex"]).env.containers.containers;
  expect(images).toEqual({ job: withCodex, tools: withCodex });
});
