// `npm start -- --job`: a labelled issue becomes a pull request. The gateway is real, and nothing leaves this machine.

import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findEngine } from "../../runner/engine.ts";
import { DEFAULT_IMAGE, findJobImage } from "../../runner/images.ts";
import { runRunner } from "../../runner/index.ts";
import type { EntryView } from "../../shared/api/views.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import type { ForgeModel } from "../../simulators/forge/model.ts";
import type { Repo } from "../../simulators/forge/types.ts";
import { GitHubSimulator } from "../../simulators/github/index.ts";
import { runOneJob } from "../../simulators/runner.ts";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { serve } from "../../simulators/serve.ts";
import { SMALL_BUG } from "../../simulators/small-bug.ts";
import { JOB_STARTER, writeJobStarter } from "../directory/job-starter.ts";
import { loadDirectory } from "../directory/load.ts";
import type { AdminClient } from "../gateway/client.ts";
import { startGateway } from "../local/gateway.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, printable, stateOf } from "../terminal/output.ts";

const REPOSITORY = { owner: "acme", name: "widgets" };
const LOOK_MS = 100;
const say = (text: string) => console.log(printable(text));
const indented = (text: string) => text.trimEnd().replace(/^(?=.)/gm, "    ");

export async function demoJob(options: { state: string; image?: string }): Promise<void> {
  if (spawnSync("git", ["--version"]).status !== 0) throw new UserError("The job demo needs git. Install it first.");
  const image = await usableImage(options.image);
  const github = new GitHubSimulator();
  mkdirSync(options.state, { recursive: true });
  // The forge is new at each start, so the gateway must be too.
  const state = mkdtempSync(resolve(options.state, "job-"));
  process.on("exit", () => {
    github.model.stop();
    rmSync(state, { recursive: true, force: true, maxRetries: 3 });
  });

  const { repo, token, maintainer, reporter } = populate(github.model);
  const model = new ScriptedAgent({ key: randomKey(), script: SMALL_BUG.fix });
  const [forgeServer, modelServer] = await Promise.all([serve(github), serve(model)]);
  const directory = join(state, "config");
  const tenant = REPOSITORY.name;
  const secrets = writeJobStarter(
    directory,
    tenant,
    { forge: "github", apiUrl: forgeServer.url, ...REPOSITORY },
    { kind: "anthropic", url: modelServer.url, key: "env:MODEL_KEY", model: "simulated" },
    { verify: SMALL_BUG.verify },
  );
  // None of the person's own variables, so no real key can be used.
  const env = { ...secrets, FORGE_TOKEN: token, MODEL_KEY: model.key };
  const { url, admin, stopping, stop } = await startGateway(loadDirectory(directory, env), env, {
    port: 0,
    state,
    quiet: true,
  });
  github.model.hooks.add(repo, `${url}/hooks/${JOB_STARTER.channel}`, secrets.FORGE_WEBHOOK_SECRET);

  say(`Tollgate is running at ${url}`);
  say("Forge and model: SIMULATED. The model follows a script, and nothing is paid for.");
  say(
    image
      ? `Agent: the real one, in a container of ${image}.`
      : "Agent and container: SIMULATED. For the real ones, run `tollgate runner build` first.",
  );
  const issue = github.model.openIssue(reporter, repo, SMALL_BUG.issue);
  say(`\nIssue #${issue.number} in ${REPOSITORY.owner}/${REPOSITORY.name}: ${issue.title}\n${indented(issue.body)}`);
  say(`\nA maintainer adds the label ${JOB_STARTER.label}.\n`);
  github.model.setLabels(maintainer, issue, [JOB_STARTER.label]);

  const ending = new AbortController();
  const { signal } = ending;
  void stopping.then(() => ending.abort());
  const runner = { url, venue: JOB_STARTER.venue, token: secrets.RUNNER_TOKEN, signal };
  const working = image
    ? runRunner({ ...runner, image, concurrency: 1 })
    : runOneJob(url, runner.venue, runner.token, join(state, "clone"), signal);
  let entry: EntryView;
  try {
    const following = followJob(admin, tenant, signal);
    // The job can end with no runner, and a runner can fail before the job ends.
    entry = await Promise.race([following, working.then(() => following)]);
  } catch (error) {
    throw signal.aborted ? new UserError("Stopped before the job was done.") : error;
  } finally {
    ending.abort();
    await working.catch(() => {});
    await stop();
  }
  showPullRequest(repo, entry);
  say(`\nThe scripted model was called ${plural(model.calls.length, "time")}.`);
  say("To do this on a repository of your own: tollgate init my-gateway --jobs --repo ADDRESS");
}

/** Null where there is no engine, or the usual image was never built. An image that was asked for must be there. */
async function usableImage(asked: string | undefined): Promise<string | null> {
  const image = asked ?? DEFAULT_IMAGE;
  try {
    await findJobImage({ engine: await findEngine(), image }, null);
    return image;
  } catch (error) {
    if (asked === undefined && error instanceof UserError) return null;
    throw error;
  }
}

function populate(forge: ForgeModel) {
  const bot = forge.addAccount("bot");
  // As the owner it may read the hooks' logs, which spares the demo an alarm about missed deliveries.
  const repo = forge.addRepo(forge.addOwner(REPOSITORY.owner, bot), REPOSITORY.name);
  const maintainer = forge.addAccount("maintainer");
  repo.grants.set(maintainer, "write");
  forge.commit(maintainer, repo, SMALL_BUG.files);
  repo.protectedBranches.add(repo.defaultBranch);
  return { repo, token: forge.addToken(bot), maintainer, reporter: forge.addAccount("reporter") };
}

/** Prints the log of the tenant's one job, until that ends. */
async function followJob(admin: AdminClient, tenant: string, signal: AbortSignal): Promise<EntryView> {
  for (let shown = 0; ; await sleep(LOOK_MS, null, { signal })) {
    const [found] = (await admin.call("listEntries", { tenant })).items;
    if (!found) continue;
    const { entry, log } = await admin.call("getJob", { tenant, id: found.id });
    if (log.length > shown) say(indented(log.slice(shown)));
    shown = log.length;
    if (!entry.open) return entry;
  }
}

/** All of it is read from the forge, as a person would find it there. */
function showPullRequest(repo: Repo, entry: EntryView): void {
  const [pull] = repo.pulls;
  if (!pull) throw new UserError(`The job opened no pull request: ${stateOf(entry)}.`);
  const { title, head, base, body, isDraft } = pull;
  say(
    `\n[simulated] ${isDraft ? "Draft pull" : "Pull"} request #${pull.number}, ${head.branch} into ${base}: ${title}`,
  );
  const withoutMarks = body.replace(/<!--.*?-->\s*/gs, "");
  say(`${indented(withoutMarks)}\n`);
  for (const { path, hunks } of repo.git.diff(base, head.sha).files)
    say(`diff --git a/${path} b/${path}\n--- a/${path}\n+++ b/${path}\n${hunks}`);
}
