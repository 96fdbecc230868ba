import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { AGENT_FACTS, bareRun, runtimeFor } from "../../test/support/agents.js";
import { until } from "../../test/support/cli.js";
import { startGitea } from "../../test/support/gitea.js";
import { prepareJobImage } from "../../test/support/job-image.js";
import { containersOf, createProject, startRunner } from "../../test/support/job-stack.js";
import { peakHeapDuring, residentRiseDuring } from "../heap.js";
import { atMost, row, timesFloor } from "../report.js";
import { startWorker, withCleanUps } from "../rig.js";
import { interleaved, p50 } from "../sampling.js";

const STARTS = { warmUp: 2, counted: 9 };
const CALLS = { warmUp: 30, counted: 100 };
const REQUEST_KB = [6, 400];
const START_TARGET = timesFloor(1.2);
const ADDED_TARGET_MS = 15;
const PUSH_MB = 80;
const MB = 1e6;
const HEARTBEAT_MS = 5000;
const PLENTY = { jobs: { day: 1000 }, usd: { job: 1e4, day: 1e6 }, tokens: { day: 1e12 } };

const run = promisify(execFile);

export const jobStarts = () => timeStarts(true);
/** As for a runner's first job, or one that comes before the next spare container is ready. */
export const coldJobStarts = () => timeStarts(false);

function timeStarts(hasSpare) {
  const note =
    "Job start: from the webhook's arrival until the model is called. The floor is podman run, git clone and the agent's own command, in the same image, on the host's network and with no limits.";
  return withGitea(note, async (gitea, image) => {
    const rows = [];
    for (const agent of Object.keys(AGENT_FACTS)) {
      const measure = (project, cleanUps) => starts(project, { agent, image, hasSpare }, cleanUps);
      rows.push(await withProject(gitea, agent, measure));
    }
    return rows;
  });
}

export function jobs() {
  const note = "First byte: the floor calls the model directly. Neither side goes through a runner's relay.";
  return withGitea(note, (gitea) =>
    withProject(gitea, "pi", async (project, cleanUps) => {
      const job = await claimJob(project, cleanUps);
      return [...(await firstBytes(project, job)), ...(await push(project, job))];
    }),
  );
}

async function withGitea(note, measure) {
  const { image, skip } = await prepareJobImage();
  const gitea = skip ? { skip } : await startGitea();
  if (gitea.skip) return { rows: [], notes: [`Jobs were not measured: ${gitea.skip}`] };
  try {
    return { rows: await measure(gitea, image), notes: [note] };
  } finally {
    await gitea.stop();
  }
}

function withProject(gitea, agent, measure) {
  return withCleanUps(async (cleanUps) => {
    const project = await createProject(gitea, { jobs: { agent, max_turns: 1000 }, budget: PLENTY });
    cleanUps.push(project.model.close);
    const runtime = runtimeFor(agent, project.model);
    Object.assign(project.config, {
      runtimes: { model: runtime },
      prices: { [runtime.model]: { input: 1, output: 5 } },
    });
    const worker = await startWorker({ name: "tollgate", config: project.config, inspect: true }, cleanUps);
    const hooks = await gitea.startReceiver();
    await project.repo.addHook(hooks.url);
    return measure({ ...project, gitea, worker, hooks }, cleanUps);
  });
}

/** The webhook is caught and then sent on, which leaves out the time that it spends in the forge's queue. */
async function labelAnIssue({ repo, hooks, worker }) {
  const number = await repo.openIssue("writer");
  await repo.label("writer", number, "pi:fix");
  const isTheLabel = ({ json }) => json.issue?.number === number && json.action === "label_updated";
  const { headers, body } = await until(() => hooks.deliveries.find(isTheLabel));
  headers.delete("content-length");
  const sentAtMs = Date.now();
  const response = await fetch(`${worker.url}/hooks/forge`, { method: "POST", headers, body });
  assert(response.ok, await response.text());
  return { number, sentAtMs };
}

async function starts(project, { agent, image, hasSpare }, cleanUps) {
  const { gitea, name, repo, model, worker, config } = project;
  const env = { TOLLGATE_URL: worker.url, TOLLGATE_RUNNER_TOKEN: config.venues[name].token };
  const runner = await startRunner([name, "--image", image, ...(hasSpare ? [] : ["--no-spare"])], { env });
  cleanUps.push(() => runner.stop());
  const bare = await bareRun(agent, { image, model, url: `${gitea.url}/${repo.name}.git` });
  const calledAtMs = () => {
    assert.equal(model.calls.length, 1, "Each start must call the model once");
    return model.calls.pop().arrivedAtMs;
  };
  const samples = await interleaved(STARTS, {
    async floor() {
      const startMs = Date.now();
      await run("podman", bare, { cwd: worker.directory.root });
      return calledAtMs() - startMs;
    },
    async tollgate() {
      const { number, sentAtMs } = await labelAnIssue(project);
      await until(() => model.calls.length);
      await until(async () => (await repo.comments(number))[0].body.includes("No change needed"));
      await until(() => containersOf(name).length === 0);
      // Its start must not take the CPU from the floor.
      if (hasSpare) await until(() => runner.stdout.endsWith("waiting for the next job\n"));
      return calledAtMs() - sentAtMs;
    },
  });
  return row(`Job start ms, p50: ${agent}${hasSpare ? "" : ", no spare container"}`, samples, p50, START_TARGET);
}

/** Takes a job as a runner would, to use its token with no container. */
async function claimJob(project, cleanUps) {
  const { name, worker, config } = project;
  const post = (path, token) =>
    fetch(`${worker.url}/broker${path}`, { method: "POST", headers: { authorization: `Bearer ${token}` } });
  const { number } = await labelAnIssue(project);
  const { token } = await (await post(`/venues/${name}/claims`, config.venues[name].token)).json();
  const heartbeat = setInterval(() => post("/job/heartbeat", token), HEARTBEAT_MS);
  cleanUps.push(() => clearInterval(heartbeat));
  return { token, url: `${worker.url}/broker/job`, branch: `pi/issue-${number}` };
}

async function firstBytes({ model }, job) {
  const rows = [];
  for (const kb of REQUEST_KB) {
    const request = requestOf(kb);
    const call = (url, key) => async () => {
      // The broker forwards no request twice.
      const body = request.replace("Fix it.", randomBytes(8).toString("hex"));
      const startMs = performance.now();
      const response = await fetch(`${url}/v1/messages`, { method: "POST", headers: { "x-api-key": key }, body });
      assert.equal(response.status, 200);
      let firstMs;
      for await (const _ of response.body) firstMs ??= performance.now();
      assert.equal(model.calls.splice(0).length, 1, "Each call must be billed once");
      return firstMs - startMs;
    };
    const sides = { floor: call(model.url, model.key), tollgate: call(`${job.url}/model`, job.token) };
    const target = {
      text: `≤ floor + ${ADDED_TARGET_MS}`,
      isMet: ({ floor, tollgate }) => tollgate <= floor + ADDED_TARGET_MS,
    };
    rows.push(row(`First byte ms, p50: ${kb} KB model call`, await interleaved(CALLS, sides), p50, target));
  }
  return rows;
}

/** An agent's conversation: tool calls, each with 2 KB of code as its result. */
function requestOf(kb) {
  const content = '  const total = add("left", right); // One more line.\n'.repeat(33);
  const turns = Array.from({ length: kb / 2 }, (_, index) => [
    { role: "assistant", content: [{ type: "tool_use", id: `t${index}`, name: "read", input: { path: "sum.js" } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: `t${index}`, content }] },
  ]);
  const messages = [{ role: "user", content: "Fix it." }, ...turns.flat()];
  return JSON.stringify({ model: "scripted", max_tokens: 1024, stream: true, messages });
}

async function push({ repo, worker }, job) {
  const cwd = join(worker.directory.root, "clone");
  const settings = [
    `http.extraHeader=Authorization: Bearer ${job.token}`,
    "core.compression=0",
    "user.name=Bench",
    "user.email=",
  ];
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...args) => run("git", ["-C", cwd, ...args], { env });
  await run("git", ["clone", ...settings.map((setting) => `--config=${setting}`), `${job.url}/git`, cwd], { env });
  writeFileSync(join(cwd, "large.bin"), randomBytes(PUSH_MB * MB));
  await git("add", "large.bin");
  await git("commit", "-m", "Add a large file");

  const before = await peakHeapDuring(worker.inspector, () => {});
  let resident;
  const peak = await peakHeapDuring(worker.inspector, async () => {
    resident = await residentRiseDuring(worker.pid, () => git("push", "origin", `HEAD:refs/heads/${job.branch}`));
  });
  const { commit } = await repo.api("owner", "GET", `/branches/${job.branch}`);
  assert.equal(commit.id, (await git("rev-parse", "HEAD")).stdout.trim(), "The push must arrive");
  const notHeld = atMost(PUSH_MB / 2);
  return [
    { name: `Isolate's rise in MB: ${PUSH_MB} MB push`, tollgate: (peak - before) / MB, target: notHeld },
    { name: `workerd's rise in MB: ${PUSH_MB} MB push`, tollgate: resident / MB },
  ];
}
