import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { spawnTollgate, until } from "./cli.js";
import { served } from "./services.js";

const RULES = [
  [{ type: "label", any: ["pi:fix"] }, "fix"],
  [{ type: "pull_request", action: ["label_updated"], any: ["pi:review"] }, "review"],
  [{ type: "comment", phrase: "@pi" }, "address-review"],
];

/**
 * A new repository and a scripted model, with the `config` of a gateway that serves them. `name` is that of its one
 * tenant and its one venue, and no other has it, so runners on one machine leave each other's containers alone.
 */
export async function createProject(gitea, { script, files, jobs, budget } = {}) {
  const name = `t${randomUUID().slice(0, 8)}`;
  const repo = await gitea.createRepo({ files });
  const model = await served(new ScriptedAgent({ key: `key-${randomUUID()}`, script }));
  const triggers = RULES.map(([on, flow]) => ({ on, run: { kind: "forgejo", flow } }));
  const config = {
    channels: { forge: gitea.settings },
    runtimes: { model: { kind: "anthropic", url: model.url, key: model.key, model: "scripted" } },
    prices: { scripted: { input: 1, output: 5 } },
    venues: { [name]: { kind: "runner", token: `runner-${randomUUID()}` } },
    tenants: { [name]: { rooms: [`forge:${repo.name}`], jobs: { runtime: "model", venue: name, ...jobs }, budget } },
    files: { [`tenants/${name}/triggers.json`]: JSON.stringify({ triggers }) },
  };
  return { name, repo, model, config };
}

/** `tollgate runner` as a process, once it is ready. */
export async function startRunner(args, options) {
  const run = spawnTollgate(["runner", ...args], options);
  await until(() => {
    if (run.child.exitCode !== null) throw new Error(`tollgate runner exited:\n${run.stderr}`);
    return /^ready/m.test(run.stdout);
  }, 60_000);
  run.kill = (signal) => {
    run.child.kill(signal);
    return run.exited;
  };
  return run;
}

export function containersOf(venue) {
  const args = ["ps", "--all", "--quiet", `--filter=label=tollgate.venue=${venue}`];
  return execFileSync("podman", args, { encoding: "utf8" }).split("\n").filter(Boolean);
}
