import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { parse } from "smol-toml";
import { afterAll, describe, expect, it } from "vitest";
import { secretsFrom } from "../../cli/directory/references.ts";
import { github } from "../../shared/forges/github/index.ts";
import { spawnTollgate, tollgate, until } from "../support/cli.js";
import { APP_PERMISSIONS, githubWithToken } from "../support/forges/github.js";

const server = await githubWithToken.start();
const root = mkdtempSync(join(tmpdir(), "tollgate-github-app-"));
afterAll(async () => {
  await server.stop();
  rmSync(root, { recursive: true });
});

const ADDRESSES = ["--public-url", "https://gateway.example.test", "--api-url", server.url];
const ENTITIES = { quot: '"', amp: "&", lt: "<", gt: ">", "#39": "'" };

function directoryWith(files = {}) {
  const dir = mkdtempSync(join(root, "deployment-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return { dir, read: (name) => readFileSync(join(dir, name), "utf8") };
}

/** Starts the command, and does what a browser does as far as GitHub's redirect. */
async function begin(test, dir, ...args) {
  const run = spawnTollgate(["github", "app", "--dir", dir, ...ADDRESSES, ...args]);
  test.onTestFinished(() => run.child.kill());
  const start = new URL(
    await until(() => /http:\S+(?=\n)/.exec(args.includes("--json") ? run.stderr : run.stdout)?.[0]),
  );
  const page = await (await fetch(start)).text();
  const attribute = (name) => new RegExp(`${name}="(.*?)"`).exec(page)[1].replace(/&(#?\w+);/g, (_, e) => ENTITIES[e]);
  const [action, manifest] = [attribute("action"), attribute("value")];
  const answer = await fetch(action, { method: "POST", body: new URLSearchParams({ manifest }), redirect: "manual" });
  return { run, start, action, manifest: JSON.parse(manifest), back: new URL(answer.headers.get("location")) };
}

describe.concurrent("tollgate github app", () => {
  it("creates an App with the least rights, and prints a channel that signs in as it", async (test) => {
    const { dir, read } = directoryWith({ ".env": "KEPT=yes", ".gitignore": ".env\n" });
    const { run, action, manifest, back } = await begin(test, dir, "--name", '"><b>Gate');
    expect(action).toContain(`${server.url}/settings/apps/new?state=`);
    expect(manifest).toMatchObject({
      name: '"><b>Gate',
      public: false,
      hook_attributes: { url: "https://gateway.example.test/hooks/github" },
    });
    expect(manifest.default_permissions).toEqual(APP_PERMISSIONS);
    expect((await fetch(back)).status).toBe(200);
    expect(await run.exited).toBe(0);

    const printed = parse(/\[channels.*?\n\n/s.exec(run.stdout)[0]).channels.github;
    const app = server.simulator.apps.all.find(({ id }) => id === printed.app_id);
    const env = parseEnv(read(".env"));
    expect(env).toEqual({ KEPT: "yes", GITHUB_WEBHOOK_SECRET: app.hook.secret });
    expect(statSync(join(dir, "github-app.pem")).mode & 0o777).toBe(0o600);
    expect(read(".gitignore")).toBe(".env\ngithub-app.pem\n");
    expect(run.stdout).toContain(`${app.slug}/installations/new`);
    for (const secret of [app.hook.secret, "PRIVATE KEY"]) expect(run.stdout + run.stderr).not.toContain(secret);

    const settings = github.settings(secretsFrom(() => join(dir, "tollgate.toml"), env)).parse(printed);
    expect((await github.connect(settings, test.signal).whoAmI()).value.login).toBe(app.bot.login);
  });

  it("prints only JSON, and no secret, with --json", async (test) => {
    const { run, back } = await begin(test, directoryWith().dir, "--json");
    await fetch(back);
    expect(await run.exited).toBe(0);
    expect(JSON.parse(run.stdout)).toMatchObject({
      settings: { private_key: "file:github-app.pem", webhook_secret: "env:GITHUB_WEBHOOK_SECRET" },
      install_url: expect.stringMatching(/installations\/new$/),
    });
  });

  it("makes an organisation's App, and believes only the browser that has its state", async (test) => {
    const { dir } = directoryWith();
    const { run, start, action, manifest, back } = await begin(test, dir, "my-hub", "--org", "acme", "--shared");
    expect([new URL(action).pathname, manifest.public]).toEqual(["/organizations/acme/settings/apps/new", true]);
    const code = back.searchParams.get("code");
    for (const path of ["/", `/created?code=${code}`, `/created?code=${code}&state=another`])
      expect((await fetch(start.origin + path)).status).toBe(403);
    expect((await fetch(`${start.origin}/created${start.search}&code=../app`)).status).toBe(400);
    expect(readdirSync(dir)).toEqual([]);

    await fetch(back);
    expect(await run.exited).toBe(0);
    expect(run.stdout).toContain('webhook_secret = "env:MY_HUB_WEBHOOK_SECRET"');
    expect(statSync(join(dir, ".env")).mode & 0o777).toBe(0o600);
  });

  it("writes nothing when GitHub refuses the code", async (test) => {
    const { dir } = directoryWith();
    const { run, back } = await begin(test, dir);
    back.searchParams.set("code", "expired");
    await fetch(back);
    expect([await run.exited, readdirSync(dir)]).toEqual([1, []]);
    expect(run.stderr).toContain("GitHub refused the code");
  });

  it.for([
    [{ "github-app.pem": "old" }, [], "github-app.pem exists"],
    [{ ".env": "GITHUB_WEBHOOK_SECRET=old\n" }, [], "GITHUB_WEBHOOK_SECRET exists"],
    [{}, ["--dir", join(root, "missing")], "is not a directory"],
    [{}, ["--org", "acme/../other"], "--org"],
    [{}, ["--public-url", "http://gateway.example.test"], "--public-url"],
    [{}, ["../channel"], "not a channel's name"],
  ])("stops before it makes anything: %j %j", async ([files, args, message]) => {
    const { dir, read } = directoryWith(files);
    const { code, stdout, stderr } = await tollgate(["github", "app", "--dir", dir, ...ADDRESSES, ...args]);
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(message) });
    expect(Object.fromEntries(readdirSync(dir).map((name) => [name, read(name)]))).toEqual(files);
  });
});
