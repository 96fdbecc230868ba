import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { spawnTollgate, until as waitUntil } from "./cli.js";
import { ContainersGateway } from "./containers/gateway.js";
import { ContainerPlatform } from "./containers/platform.js";
import { Gateway } from "./gateway.js";
import { served } from "./services.js";

export const PATIENCE_MS = 120_000;
export const PUSH_WORK = "echo work > work.txt && git add -A && git commit -qm Work && git push -q origin HEAD";

export const until = (check) => waitUntil(check, PATIENCE_MS);
export const ask = (tool, args) => ({ tool: `request_${tool}`, args });
export const stepsBilled = (model) => model.calls.map(({ toolResults }) => toolResults.length);

const rulesWith = (commentFlow) => [
  [{ type: "label", any: ["pi:fix"] }, "fix"],
  [{ type: "pull_request", action: ["label_updated"], any: ["pi:review"] }, "review"],
  [{ type: "comment", phrase: "@pi" }, commentFlow],
];

/**
 * A new repository and a scripted model, with the `config` of a gateway that serves them. `name` is that of its one
 * tenant and its one venue, and no other has it, so runners on one machine leave each other's containers alone.
 */
export async function createProject(
  gitea,
  /** @type {any} */ {
    script,
    files,
    jobs,
    budget,
    run,
    venue,
    repo: given,
    rooms = [],
    commentFlow = "address-review",
  } = {},
) {
  const name = `t${randomUUID().slice(0, 8)}`;
  const repo = given ?? (await gitea.createRepo({ files }));
  const model = await served(new ScriptedAgent({ key: `key-${randomUUID()}`, script }));
  const triggers = rulesWith(commentFlow).map(([on, flow]) => ({ on, run: { kind: "forgejo", flow, ...run } }));
  const config = {
    channels: { forge: gitea.settings },
    runtimes: { model: { kind: "anthropic", url: model.url, key: model.key, model: "scripted" } },
    prices: { scripted: { input: 1, output: 5 } },
    venues: { [name]: venue ?? { kind: "runner", token: `runner-${randomUUID()}` } },
    tenants: {
      [name]: {
        rooms: [repo, ...rooms].map((each) => `forge:${each.name}`),
        jobs: { runtime: "model", venue: name, ...jobs },
        budget,
      },
    },
    files: { [`tenants/${name}/triggers.json`]: JSON.stringify({ triggers }) },
  };
  return { name, repo, model, config };
}

/** `tollgate runner` as a process, once it is ready. */
export async function startRunner(args, options) {
  const workspaces = mkdtempSync(join(tmpdir(), "tollgate-workspaces-"));
  const run = Object.assign(spawnTollgate(["runner", ...args, "--workspaces", workspaces], options), { workspaces });
  run.exited = run.exited.finally(() => rmSync(workspaces, { recursive: true }));
  await until(() => {
    if (run.child.exitCode !== null) throw new Error(`tollgate runner exited:\n${run.stderr}`);
    return /^ready/m.test(run.stdout);
  });
  run.kill = (signal) => {
    run.child.kill(signal);
    return run.exited;
  };
  /** Signals until it has gone, so that it does not wait for its jobs to finish. */
  run.stop = () => {
    const again = setInterval(() => run.child.kill("SIGTERM"), 500);
    return run.kill("SIGTERM").finally(() => clearInterval(again));
  };
  return run;
}

/**
 * A project, a gateway and a venue of the test's own, of either `kind`. A runner has every secret in its environment,
 * as in the guide.
 */
export async function startStack({ onTestFinished, onTestFailed }, options) {
  const { gitea, image, kind = "runner", maxRunning = 2, ...project } = options;
  const venue = kind === "cloudflare" ? { kind, max_running: maxRunning } : undefined;
  const { name, repo, model, config } = await createProject(gitea, { ...project, venue });
  onTestFinished(model.close);
  const platform = venue && (await served(new ContainerPlatform({ job: image }, `tollgate.venue=${name}`)));
  if (platform) onTestFinished(() => platform.stop().then(platform.close));
  const gateway = platform ? new ContainersGateway(config, platform) : new Gateway(config);
  onTestFinished(() => gateway.close());
  onTestFailed(() => console.error(gateway.log, stack.runner?.stderr));
  const botComments = async (number) =>
    (await repo.comments(number)).filter(({ user }) => user.login === "bot").map(({ body }) => body);
  const stack = {
    name,
    repo,
    model,
    gateway,
    platform,
    async startRunner() {
      const args = ["--dir", ".", "--image", image, "--concurrency", String(maxRunning)];
      const runner = await startRunner(args, { env: gateway.env, cwd: gateway.directory.path });
      onTestFinished(() => runner.stop());
      stack.runner = runner;
    },
    async labelNewIssue() {
      const number = await repo.openIssue("stranger", { title: "Greet people" });
      await repo.label("writer", number, "pi:fix");
      return number;
    },
    /** What the bot has said there, once that many of the tenant's events have been dealt with. */
    async saidOn(number, events = 1) {
      await gateway.settled(name, events, PATIENCE_MS);
      return botComments(number);
    },
    jobOn: (number) => until(async () => /Job (\d+)/.exec((await botComments(number))[0])?.[1]),
    logOn: async (number) => (await gateway.run(["logs", name, await stack.jobOn(number)])).stdout,
    hasBranch: async (branch) => (await repo.branches()).includes(branch),
    containersGone: () => until(() => containersOf(name).length === 0),
  };
  await gateway.start();
  await Promise.all([repo.addHook(`${gateway.url}/hooks/forge`), platform ?? stack.startRunner()]);
  return stack;
}

function namesIn(venue) {
  const args = ["ps", "--all", "--format={{.Names}}", `--filter=label=tollgate.venue=${venue}`];
  return execFileSync("podman", args, { encoding: "utf8" }).split("\n").filter(Boolean);
}
const isSpare = (name) => name.startsWith("tollgate-job-spare-");

/** Those that have, or had, a job. */
export const containersOf = (venue) => namesIn(venue).filter((name) => !isSpare(name));
