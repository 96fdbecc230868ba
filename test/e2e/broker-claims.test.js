import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startGitea } from "../support/gitea.js";
import { eventually, JobSites, rule } from "../support/job-sites.js";
import { askForWork } from "../support/stand-in-runner.js";

const gitea = await startGitea();
const sites = new JobSites(gitea, "claims");

describe.skipIf(gitea.skip).concurrent(`the broker${gitea.skip ? ` (skipped: ${gitea.skip})` : ""}`, () => {
  beforeAll(() => sites.start());
  afterAll(() => Promise.all([sites.close(), gitea.stop()]));

  const restarted = sites.add();
  it("gives no job to a runner that has stopped waiting", async () => {
    const { gateway, name, runnerToken } = restarted;
    await expect(askForWork(gateway.url, name, runnerToken, AbortSignal.timeout(1000))).rejects.toThrow();
    await restarted.ask();
    await eventually(async () => /offering|working/.test((await restarted.entries())[0]?.phase));
    await sleep(500);
    expect(await restarted.entries()).toMatchObject([{ phase: "offering" }]);
    await restarted.work();
    expect(await restarted.endings()).toEqual(["answered"]);
  });

  const resuming = sites.add({ rules: [rule({ type: "comment", phrase: "@pi" }, "fix", { resume: true })] });
  it("parses no transcript that would fill its memory, and no large body of a job that is over", async () => {
    await resuming.ask();
    const job = await resuming.claim();
    const status = async (...request) => (await job.request(...request)).status;
    const upload = (turns) => status("PUT", "/transcript", JSON.stringify({ agent: "pi", version: "1", turns }));
    const turns = (length, content) => Array.from({ length }, () => ({ role: "assistant", content }));
    expect(await upload(turns(1000, [{ type: "text", text: "Words. ".repeat(100) }]))).toBe(204);
    expect.soft(await upload(turns(1, Array(600_000).fill({})))).toBe(413);
    expect.soft(await upload(turns(50_000, []))).toBe(400);

    const nonsense = "?".repeat(1_000_000);
    const routes = ["PUT /transcript", "POST /result", "POST /exit", "POST /model/v1/messages"];
    const answers = () => Promise.all(routes.map((route) => status(...route.split(" "), nonsense)));
    expect(await answers()).toEqual([400, 400, 400, 400]);
    await job.finish();
    expect(await answers()).toEqual([401, 401, 401, 401]);
  });
});
