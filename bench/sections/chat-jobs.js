import assert from "node:assert/strict";
import { signingSecret } from "../../test/support/channel-drivers.js";
import { until } from "../../test/support/cli.js";
import { startGitea } from "../../test/support/gitea.js";
import { createProject } from "../../test/support/job-stack.js";
import { ClaimedJob } from "../../test/support/stand-in-runner.js";
import { askOverHttp } from "../../test/support/streams.js";
import { figure } from "../report.js";
import { startWorker, withCleanUps } from "../rig.js";
import { p50 } from "../sampling.js";

const JOBS = 7;
const TASK_BYTES = [50, 32_000];
const SECRET = signingSecret("chat-jobs");

export async function chatJobs() {
  const gitea = await startGitea();
  if (gitea.skip) return { rows: [], notes: [`Jobs from a chat were not measured: ${gitea.skip}`] };
  return withCleanUps(async (cleanUps) => {
    const settings = { jobs: { from_chat: ["api:*"] }, budget: { jobs: { day: 1000 } } };
    const { name, repo, model, config } = await createProject(gitea, settings);
    cleanUps.push(() => gitea.stop(), model.close);
    const tenant = config.tenants[name];
    Object.assign(config.channels, { api: { kind: "http", webhook_secret: SECRET } });
    Object.assign(tenant, { rooms: [...tenant.rooms, "api:default"], chat: { runtime: "model" } });
    const { url } = await startWorker({ name: "tollgate", config }, cleanUps);

    async function runJob(task) {
      const claiming = ClaimedJob.claim(url, name, config.venues[name].token);
      const askedAtMs = performance.now();
      const { collect } = await askOverHttp(`${url}/hooks/api`, SECRET, { text: `/job ${repo.name} ${task}` });
      const job = await claiming;
      const startMs = performance.now() - askedAtMs;
      assert.equal(job.spec.instructions, task);
      await job.push();
      const finishedAtMs = performance.now();
      await job.finish({ pushed: true });
      const { pull_request } = await until(async () => (await collect()).job);
      assert.match(pull_request, /\/pulls\/\d+$/);
      return { startMs, endMs: performance.now() - finishedAtMs };
    }

    const rows = [];
    await runJob("Warm up");
    for (const bytes of TASK_BYTES) {
      const samples = [];
      for (let left = JOBS; left > 0; left--) samples.push(await runJob("Mend it.".padEnd(bytes, " Now.").trim()));
      rows.push(
        figure(`/job to a runner's claim, p50 ms: ${bytes} bytes`, p50(samples.map(({ startMs }) => startMs))),
        figure(`Result to the link, p50 ms: ${bytes} bytes`, p50(samples.map(({ endMs }) => endMs))),
      );
    }
    return { rows, notes: ["Over HTTP, against Gitea, with a runner that starts no container."] };
  });
}
