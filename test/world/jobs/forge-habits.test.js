// Whole jobs on forges that lag, or whose plans and rules differ.
import { KeyObject, sign } from "node:crypto";
import { expect, it, onTestFinished, vi } from "vitest";
import { APP_PERMISSIONS } from "../../support/forges/github.js";
import { MINUTE, SECOND } from "../world.js";
import { withSite } from "./story.js";

const PULL = /Pull request/;

/** Asks for one job, and gives `check` what it came to. */
function afterOneJob(options, check, waitMs = 2 * MINUTE) {
  return withSite(async ({ world, site, ask, said, startRunner }) => {
    startRunner();
    const request = ask();
    await world.run(waitMs);
    const spec = site.runs[0]?.seen.find((text) => text.includes('"secondsLeft"'));
    const { pulls } = site.tenants.acme.repo;
    check({ site, said: said(request), bills: site.bills.length, pulls: pulls.length, spec: spec && JSON.parse(spec) });
  }, options);
}

it.each([
  [40 * SECOND, 1, PULL],
  [60 * MINUTE, 0, /could not be opened/],
])("waits some minutes at most for GitLab to see a branch, which takes %i ms", (branchLagMs, pulls, ending) =>
  afterOneJob(
    { forge: "gitlab", arrange: ({ simulator }) => Object.assign(simulator, { branchLagMs }) },
    (job) => expect(job).toMatchObject({ bills: 2, pulls, said: [expect.stringMatching(ending)] }),
    7 * MINUTE,
  ),
);

it("finishes a job though GitHub refuses each new token for 3 s, and mints no kind of token twice", () => {
  // WebCrypto works on another thread, which the simulated clock would not wait for.
  const signing = vi
    .spyOn(crypto.subtle, "sign")
    .mockImplementation(async (_, key, data) => sign("sha256", data, KeyObject.from(key)));
  onTestFinished(() => signing.mockRestore());
  function arrange({ simulator: { apps }, tenants: { acme }, world }) {
    const app = apps.create("bot", { ...APP_PERMISSIONS });
    apps.install(app, acme.repo.owner);
    apps.tokenLagMs = 3 * SECOND;
    const { token, ...channel } = world.deployment.channels["forge-acme"];
    world.deployment.channels["forge-acme"] = { ...channel, app_id: app.id, private_key: app.pem };
  }
  return afterOneJob({ arrange }, ({ site, spec, ...job }) => {
    expect(job).toEqual({ bills: 2, pulls: 1, said: [expect.stringMatching(PULL)] });
    const { grants, all } = site.simulator.apps;
    // The first finds the repository by its name.
    const kinds = grants.slice(1).map(({ permissions }) => JSON.stringify(permissions));
    expect(kinds).toEqual([...new Set(kinds)]);
    expect(spec.committer).toEqual({ name: "bot[bot]", email: `${all[0].bot.id}+bot[bot]@users.noreply.forge.test` });
  });
});

const inRepository = (name) => ({ repos: { [`forge-acme:acme/${name}`]: { allow_unprotected: true } } });
const REFUSED = { bills: 0, said: [expect.stringMatching(/Refused.*`allow_unprotected = true`/)] };
const DONE = { bills: 2, said: [expect.stringMatching(PULL)] };

it.each([
  ["no setting", {}, REFUSED],
  ["the repository's setting", inRepository("shop"), DONE],
  [
    "the tenant's setting, which the repository turns off",
    { allow_unprotected: true, repos: { "forge-acme:acme/shop": { allow_unprotected: false } } },
    REFUSED,
  ],
])("with an unprotected branch and %s", (_, settings, outcome) =>
  afterOneJob({ settings, arrange: ({ tenants }) => tenants.acme.repo.protectedBranches.clear() }, (job) =>
    expect(job).toMatchObject(outcome),
  ),
);

it("never lets a job's own branch be an unprotected default branch", () => {
  function arrange({ model, people, tenants: { acme } }) {
    acme.repo.defaultBranch = "pi/issue-1";
    model.commit(people.owner, acme.repo, { "README.md": "Moved" });
  }
  return afterOneJob({ settings: inRepository("shop"), arrange }, (job) => expect(job).toMatchObject(REFUSED));
});

it.each([
  [["branch_name_pattern", "deletion"], REFUSED],
  [["deletion", "pull_request"], DONE],
])("with a GitHub ruleset of %j as the only protection", (rules, outcome) => {
  function arrange({ simulator, tenants }) {
    tenants.acme.repo.protectedBranches.clear();
    simulator.rules.set("main", rules);
  }
  return afterOneJob({ arrange }, (job) => expect(job).toMatchObject(outcome));
});

const OURS = { name: "Acme's Robot", email: "robot@acme.test" };
it.each([
  [
    "github",
    {},
    { name: "bot-of-acme", email: expect.stringMatching(/^\d+\+bot-of-acme@users\.noreply\.forge\.test$/) },
  ],
  ["gitlab", {}, { name: expect.any(String), email: expect.stringMatching(/^\d+-bot-of-acme@users\.noreply\./) }],
  ["azure", {}, { name: "BOT-OF-ACME", email: expect.stringMatching(/^bot-of-acme@/) }],
  ["gitlab", { committer: OURS }, OURS],
])("names the committer on %s with the settings %j", (forge, settings, committer) =>
  afterOneJob({ forge, settings }, ({ spec }) => expect(spec.committer).toEqual(committer)),
);

it.each([
  ["writer", { bills: 0, said: [] }],
  ["colleague", DONE],
])("with the %s a Stakeholder on Azure, answers the writer or not", (role, outcome) =>
  afterOneJob({ forge: "azure", arrange: ({ simulator, people }) => simulator.stakeholders.add(people[role]) }, (job) =>
    expect(job).toMatchObject(outcome),
  ),
);
