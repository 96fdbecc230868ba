// What every venue must do. On Cloudflare, `ctx.container` is a stand-in, and the rest is as real as for the runner.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { afterAll, describe, expect, it } from "vitest";
import { bash } from "../../simulators/scripted-agent.ts";
import { serve } from "../../simulators/serve.ts";
import { Gateway } from "../support/gateway.js";
import { startGitea } from "../support/gitea.js";
import { prepareJobImage } from "../support/job-image.js";
import { ask, containersOf, PATIENCE_MS, PUSH_WORK, startStack, stepsBilled, until } from "../support/job-stack.js";
import { startNpmRegistry } from "../support/npm-registry.js";

const { image, skip: noImage } = await prepareJobImage();
const gitea = noImage ? { skip: noImage } : await startGitea();
const registry = await startNpmRegistry();
const registries = { [registry.scope]: { url: registry.url, token: registry.token } };
afterAll(() => Promise.all([gitea.stop?.(), registry.close()]));

const podman = (...args) => execFileSync("podman", args, { encoding: "utf8" }).trim();
const OPTIONS = { concurrent: true, timeout: 2 * PATIENCE_MS };
const skipped = gitea.skip ? ` (skipped: ${gitea.skip})` : "";

/** How an operator follows each venue's advice about an image that it lacks. */
const FOLLOW_ADVICE = {
  async runner({ gateway }, name, log) {
    const [, command] = /lacks Tollgate's job program.* run: tollgate (.*)/.exec(log);
    expect(command).toBe(`runner build --engine podman --for ${name}`);
    const { code, stdout, stderr } = await gateway.run(command.split(" "));
    expect(code, stderr).toBe(0);
    return /^Built (.*)\.$/m.exec(stdout)[1];
  },
  cloudflare({ platform }, name, log) {
    expect(log).toContain(`[env.containers.containers.images."${name}"]`);
    expect(log).toContain("wrangler deploy --env containers");
    platform.images[name] = image;
  },
};

describe.skipIf(gitea.skip).each(["runner", "cloudflare"])(`a %s venue${skipped}`, OPTIONS, (kind) => {
  const start = (test, options) => startStack(test, { gitea, image, kind, ...options });

  it("turns a labelled issue into a tested pull request, and says what it cost", async (test) => {
    const usage = { inputTokens: 2000, outputTokens: 100 };
    const { repo, model, gateway, ...stack } = await start(test, {
      files: {
        "package.json": JSON.stringify({ scripts: { test: "node test.js" } }),
        "greet.js": "module.exports = () => null;\n",
        "test.js": 'require("assert").equal(require("./greet.js")("you"), "Hello, you"); console.log("It passes");',
      },
      jobs: { registries, verify: "npm test" },
      script: [
        bash("npm test"),
        bash(`npm install ${registry.name}`),
        {
          tool: "edit",
          args: { path: "greet.js", edits: [{ oldText: "() => null", newText: `require("${registry.name}")` }] },
        },
        bash("npm test"),
        ask("pull_request", { title: "Greet by name", body: "The test passes." }),
        { text: "It greets now." },
      ].map((step) => ({ ...step, usage })),
    });
    const issue = await stack.labelNewIssue();
    const said = await stack.saidOn(issue);

    const results = model.calls.at(-1).toolResults;
    expect([results[0], results[3]]).toEqual([
      expect.stringContaining("AssertionError"),
      expect.stringContaining("It passes"),
    ]);
    const pulls = await repo.pulls();
    const branch = `pi/issue-${issue}`;
    expect(pulls).toMatchObject([
      { title: "Greet by name", state: "open", head: { ref: branch }, base: { ref: "main" } },
    ]);
    expect(pulls[0].body).toContain(`Closes #${issue}.`);
    const changed = await repo.api("owner", "GET", `/pulls/${pulls[0].number}/files`);
    expect(changed.map(({ filename }) => filename)).toEqual(["greet.js", "package-lock.json", "package.json"]);
    expect(await repo.readFile("package-lock.json", branch)).toContain(`"${registry.tarballUrl}"`);
    expect(said).toEqual([expect.stringContaining(pulls[0].html_url)]);
    expect(said[0]).toContain("6 model calls · 12,600 tokens · $0.0150");
    expect(stepsBilled(model)).toEqual([0, 1, 2, 3, 4, 5]);
    expect(await stack.logOn(issue)).toMatch(/== Verifying.*It passes/s);
    await stack.containersGone();
    expect(readdirSync(gateway.directory.path)).not.toContain("oom");
  });

  it("carries on to one pull request, with each call paid for once, when the gateway is killed", async (test) => {
    const waitForRestart = "until git ls-remote --exit-code origin restarted; do sleep 0.5; done";
    const { repo, model, gateway, ...stack } = await start(test, {
      script: [bash(`${PUSH_WORK} && ${waitForRestart}`), bash("echo more >> work.txt")],
    });
    const issue = await stack.labelNewIssue();
    await until(() => stack.hasBranch(`pi/issue-${issue}`));
    await gateway.kill();
    await gateway.start();
    await repo.api("owner", "POST", "/branches", { new_branch_name: "restarted" });

    expect(await stack.saidOn(issue)).toEqual([expect.stringMatching(/Pull request.*3 model calls/s)]);
    expect(stepsBilled(model)).toEqual([0, 1, 2]);
    expect(await repo.pulls()).toHaveLength(1);
    expect(await repo.readFile("work.txt", `pi/issue-${issue}`)).toBe("work\nmore\n");
  });

  it("loses its container when it is cancelled, by a comment or by the operator", async (test) => {
    const { repo, model, gateway, name, ...stack } = await start(test, { script: [bash("sleep 600")] });
    const ways = [
      (issue) => repo.comment("writer", issue, "@pi cancel"),
      async (issue) => gateway.run(["cancel", name, await stack.jobOn(issue)]),
    ];
    const issues = [await stack.labelNewIssue(), await stack.labelNewIssue()];
    await until(() => model.calls.length === 2);
    expect(containersOf(name)).toHaveLength(2);
    await Promise.all(ways.map((cancel, index) => cancel(issues[index])));
    for (const issue of issues) expect(await stack.saidOn(issue)).toEqual([expect.stringContaining("Cancelled")]);
    await stack.containersGone();
    expect(stepsBilled(model)).toEqual([0, 0]);
  });

  it("keeps to its cap on running jobs, shows each only its own routes, and reports one that dies", async (test) => {
    const visits = [];
    const bystander = await serve({ fetch: async ({ url }) => Response.json(visits.push(new URL(url).pathname)) });
    test.onTestFinished(bystander.close);
    const status = (url, method) =>
      `await fetch('${url}', { method: '${method}', headers: { authorization: 'Bearer $JOB_TOKEN' } }).then((r) => r.status, () => 'unreachable')`;
    const requests = [
      status("$BROKER_URL/broker/job/log/9999", "PUT"),
      status("$BROKER_URL/broker/job/heartbeat", "POST"),
      status("$BROKER_URL/admin/v1/tenants", "GET"),
      status(`${bystander.url}/from-inside`, "GET"),
    ];
    const firstMayDie = Promise.withResolvers();
    const { model, name, ...stack } = await start(test, {
      maxRunning: 1,
      script: [
        bash(`node --no-warnings -e "console.log([${requests}].join())"`),
        () => firstMayDie.promise.then(() => bash("kill -KILL $PPID")),
      ],
    });
    const issues = [await stack.labelNewIssue(), await stack.labelNewIssue()];
    await until(() => model.calls.length >= 2);
    expect(containersOf(name)).toHaveLength(1);
    firstMayDie.resolve();

    for (const issue of issues) {
      expect(await stack.saidOn(issue, 2)).toEqual([expect.stringMatching(/Stopped early.*2 model calls/s)]);
      expect(await stack.logOn(issue)).toContain("exited with status 137 and sent no result");
    }
    expect(stepsBilled(model)).toEqual([0, 1, 0, 1]);
    expect(model.calls[1].toolResults[0].trim()).toBe("204,403,403,unreachable");
    await fetch(`${bystander.url}/from-the-host`);
    expect(visits).toEqual(["/from-the-host"]);
    await stack.containersGone();
  });

  it("says how to get a rule's image, and then runs the rule unchanged", async (test) => {
    // The job image's own base under another name, so that building on it finds every layer in the cache.
    const toolchain = `localhost/toolchain-${crypto.randomUUID()}:1`;
    podman("tag", podman("images", "--quiet", "localhost/tollgate-test-base").split("\n")[0], toolchain);
    test.onTestFinished(() => podman("untag", toolchain, toolchain));
    const stack = await start(test, { run: { image: toolchain }, script: [bash("touch work.txt")] });
    const refused = await stack.labelNewIssue();
    expect(await stack.saidOn(refused)).toEqual([expect.stringContaining("Failed")]);
    expect(stack.model.calls).toEqual([]);

    const built = await FOLLOW_ADVICE[kind](stack, toolchain, await stack.logOn(refused));
    if (built) test.onTestFinished(() => podman("untag", built, built));
    expect(await stack.saidOn(await stack.labelNewIssue(), 2)).toEqual([expect.stringContaining("Pull request")]);
  });
});

describe.skipIf(gitea.skip)(`Cloudflare Containers${skipped}`, OPTIONS, () => {
  it("is refused, with the fix, by a gateway that was deployed without it", async () => {
    const started = Gateway.start({ venues: { cloud: { kind: "cloudflare" } }, tenants: {} });
    await expect(started).rejects.toThrow(/venues\.cloud.*wrangler deploy --env containers/s);
  });

  it("waits out a shortage, holds no token of use outside, and is not paid for twice by a second boot", async (test) => {
    const { model, gateway, platform, name, ...stack } = await startStack(test, {
      gitea,
      image,
      kind: "cloudflare",
      script: [bash("sleep 600")],
    });
    platform.shortages = 1;
    const issue = await stack.labelNewIssue();
    await until(() => model.calls.length);
    expect(platform.starts).toMatchObject(Array(2).fill({ image, instance: "standard-1", enableInternet: false }));

    const headers = { authorization: `Bearer ${platform.starts[1].env.JOB_TOKEN}` };
    const post = async (path, init) =>
      (await fetch(`${gateway.url}/broker${path}`, { method: "POST", ...init })).status;
    expect(await post("/job/log/9999", { method: "PUT", headers })).toBe(401);
    expect([await post(`/venues/${name}/claims`, { headers }), await post(`/venues/${name}/claims`)]).toEqual([
      401, 401,
    ]);

    await platform.rebootAll();
    expect(await stack.saidOn(issue)).toEqual([expect.stringMatching(/Stopped early.*1 model call/s)]);
    expect(await stack.logOn(issue)).toContain("exited with status 1 and sent no result");
    expect(stepsBilled(model)).toEqual([0]);
    await stack.containersGone();
  });
});

describe.skipIf(gitea.skip)(`tollgate sandbox${skipped}`, OPTIONS, () => {
  it("opens a finished or cancelled job's workspace, with no token and no way out", async (test) => {
    const search =
      "{ env; cat /proc/[0-9]*/{environ,cmdline}; find /tmp /run /etc /dev/shm /workspace -type f ! -name '*.gz' -exec cat {} +; } 2>&1 | grep -ac";
    const { repo, model, gateway, runner, name, ...stack } = await startStack(test, {
      gitea,
      image,
      files: { ".gitignore": "ignored.txt\n" },
      script: [
        bash("echo kept > ignored.txt; ln -s /etc/hostname link; echo $JOB_TOKEN"),
        bash(`${search} $JOB_TOKEN`),
      ],
    });
    const sandbox = (job, args, input) =>
      gateway.run(["sandbox", job, "--workspaces", runner.workspaces, ...args], { input });
    const kept = (job) => until(() => new RegExp(`${name}-${job}-\\w+: its workspace is kept`).test(runner.stdout));
    const finished = await stack.jobOn(await stack.labelNewIssue());
    await kept(finished);
    const [token, timesInJob] = model.calls.at(-1).toolResults.map((text) => text.trim());
    expect(Number(timesInJob)).toBeGreaterThan(0);

    const look = `cat ignored.txt; readlink link; git branch --show-current; id -u; ls /sys/class/net /run/tollgate | xargs
      read -r token; ${search} -f <(echo "$token"); rm ignored.txt; exit 3`;
    const seen = await sandbox(finished, ["--", "bash", "-c", look], `${token}\n`);
    expect(seen).toEqual({
      code: 3,
      stdout: "kept\n/etc/hostname\npi/issue-1\n10001\n/run/tollgate: /sys/class/net: lo\n0\n",
      stderr: "",
    });
    expect(await sandbox(finished, [], "cat ignored.txt")).toMatchObject({ code: 0, stdout: "kept\n" });
    expect(await sandbox("999", [])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no workspace of job 999"),
    });

    model.script = [bash(`echo half > half.txt; git push -q origin HEAD; sleep 600`)];
    const issue = await stack.labelNewIssue();
    const cancelled = await stack.jobOn(issue);
    await until(() => stack.hasBranch(`pi/issue-${issue}`));
    await repo.comment("writer", issue, "@pi cancel");
    await kept(cancelled);
    expect(await sandbox(cancelled, ["--", "cat", "half.txt"])).toMatchObject({ code: 0, stdout: "half\n" });
    await stack.containersGone();
  });
});
