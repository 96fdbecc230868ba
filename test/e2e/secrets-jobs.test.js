import { afterAll, beforeAll, expect, it } from "vitest";
import { randomKey } from "../../shared/platform/crypto.ts";
import { azure } from "../support/forges/azure.js";
import { githubWithToken } from "../support/forges/github.js";
import { gitlab } from "../support/forges/gitlab.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis } from "../support/services.js";
import { askForWork, ClaimedJob } from "../support/stand-in-runner.js";

const DRIVERS = { github: githubWithToken, gitlab, azure };
const [oldKey, newKey] = [randomKey(), randomKey()];
const hookSecret = (name, age) => `whsec_${btoa(`the ${age} secret of ${name}`.padEnd(32))}`;
let sites;
let model;
let gateway;

const config = (age) => {
  const each = (value, key = (name) => name) => Object.fromEntries(sites.map((site) => [key(site.name), value(site)]));
  const triggersOf = ({ name, repo }) => {
    const run = { kind: name, flow: "fix", repository: name === "azure" ? repo.name.split("/")[1] : undefined };
    return JSON.stringify({ triggers: [{ on: { type: "comment", phrase: "@pi" }, run }] });
  };
  return {
    channels: each(({ name, forge, tokens }) => ({
      ...forge.settings,
      token: tokens[age],
      webhook_secret: hookSecret(name, age),
    })),
    venues: each(({ name }) => ({ kind: "runner", token: `${age}-runner-${name}` })),
    runtimes: { model: { ...model.settings.anthropic, key: `${age}-model-key` } },
    tenants: each(({ name, repo }) => ({ rooms: [`${name}:${repo.name}`], jobs: { runtime: "model", venue: name } })),
    files: each(triggersOf, (name) => `tenants/${name}/triggers.json`),
  };
};
const everySite = (work) => Promise.all(sites.map(work));

/** Gives the issue, and the status that the delivery of its comment got. */
async function ask({ forge, repo, hook }) {
  const issue = await repo.openIssue("stranger");
  await repo.comment("writer", issue, "@pi");
  await forge.model.hooks.settled();
  return { issue, status: hook.attempts.at(-1).status };
}

beforeAll(async () => {
  model = await startModelApis({ key: "old-model-key" });
  sites = await Promise.all(
    Object.entries(DRIVERS).map(async ([name, driver]) => {
      const forge = await driver.start();
      const tokens = { old: forge.settings.token, new: await forge.createToken("bot") };
      return { name, forge, tokens, repo: await forge.createRepo(), jobs: [], issues: [] };
    }),
  );
  gateway = await Gateway.start(config("old"), { env: { TOLLGATE_KEY: oldKey } });
  await everySite(async (site) => {
    await site.repo.addHook(`${gateway.url}/hooks/${site.name}`, { secret: hookSecret(site.name, "old") });
    site.hook = site.forge.model.hooks.all.at(-1);
  });
}, 120_000);
afterAll(() => Promise.all([gateway?.close(), model.close(), ...sites.map(({ forge }) => forge.stop())]));

it("rotates every secret of a forge, a runner, a model and the gateway while jobs are at work", async () => {
  const startJobs = (age) =>
    everySite(async (site) => {
      const { issue, status } = await ask(site);
      expect(status).toBe(202);
      site.issues.push(issue);
      site.jobs.push(await ClaimedJob.claim(gateway.url, site.name, `${age}-runner-${site.name}`));
    });
  const callModel = async () => {
    for (const job of sites.flatMap(({ jobs }) => jobs)) expect(await job.callModel()).toBe(200);
  };
  const restartWith = async (keys) => {
    await gateway.kill("SIGTERM");
    gateway.extraEnv.TOLLGATE_KEY = keys;
    await gateway.start();
  };
  await startJobs("old");
  await callModel();

  expect(await gateway.apply(config("new"))).toMatchObject({ code: 0 });
  model.key = "new-model-key";
  await everySite(({ forge, tokens }) => expect(forge.model.tokens.delete(tokens.old)).toBe(true));
  await startJobs("old");
  expect((await gateway.run(["secret", "end-overlap"])).stdout).toMatch(/channels.azure.*venues.gitlab/);
  await everySite(async (site) => {
    expect((await ask(site)).status).toBe(401);
    expect((await askForWork(gateway.url, site.name, `old-runner-${site.name}`)).status).toBe(401);
    // Otherwise the gateway would ask for that delivery again, once the forge has the new secret.
    site.hook.attempts.length = 0;
    site.hook.secret = hookSecret(site.name, "new");
  });
  await startJobs("new");

  await restartWith(`${newKey},${oldKey}`);
  expect(await gateway.run(["secret", "reseal"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("azure (3)"),
  });
  await callModel();
  await everySite(({ jobs }) => Promise.all(jobs.map((job) => job.finish({ summary: "All done." }))));
  expect(await gateway.run(["secret", "reseal"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("dropped"),
  });
  await everySite(({ name }) => gateway.settled(name, 3));

  await restartWith(newKey);
  await everySite(async ({ name, repo, issues }) => {
    const jobs = (await gateway.entries(name)).filter(({ billing }) => billing !== null);
    expect(jobs.map(({ outcome }) => outcome)).toEqual(["answered", "answered", "answered"]);
    for (const issue of issues) {
      const said = (await repo.comments(issue)).filter(({ body }) => body.includes("All done."));
      expect(said).toHaveLength(1);
    }
  });
  expect(model.runs.map(({ key }) => key)).toEqual([
    ...Array(3).fill("old-model-key"),
    ...Array(9).fill("new-model-key"),
  ]);
}, 240_000);
