// What becomes of a job whose model call is refused or cut, or whose gateway restarts.
import { expect, it } from "vitest";
import { inDoubtFaults } from "../../../simulators/model-apis/index.ts";
import { MINUTE, SECOND } from "../world.js";
import { claim, post, withSite } from "./story.js";

const priced = ({ world }) => Object.assign(world.deployment, { prices: { "test-model": { input: 3, output: 15 } } });
const stepsBilled = ({ bills }) => bills.map(({ input }) => Number(/step (\d+)/.exec(input)[1]));
const statementOf = async (world) => (await world.call("listStatements", { month: today().slice(0, 7) })).items[0];
const today = () => new Date(Date.now()).toISOString();
const CUTS = [...inDoubtFaults.filter((fault) => fault !== "stall"), "error-in-stream", "abnormal-finish"];

it.each([
  ["rate-limit", 10, [0, 1]],
  ["overloaded", 10, [0, 1]],
  ["500", 2, [0, 1]],
  ["cut-stream", 3, [0, 0, 0, 0, 1]],
  ...CUTS.map((fault) => [fault, 1, [0, 0, 1]]),
])("carries on after the provider's %s, met %i times", (fault, times, steps) =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    site.provider.faults.next("create", fault, times);
    startRunner();
    const request = ask();
    await world.run(20 * MINUTE);
    expect([stepsBilled(site), said(request)]).toEqual([steps, [expect.stringContaining("Pull request")]]);
    expect((await world.status()).alarms).toEqual([]);
  }),
);

it("makes a lost call again three times at most, and keeps the job's work", () =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    site.provider.faults.next("create", "cut-stream", 4);
    startRunner();
    const request = ask();
    await world.run(5 * MINUTE);
    expect(stepsBilled(site)).toEqual([0, 0, 0, 0]);
    expect(said(request)).toEqual([expect.stringMatching(/lost 4 times.*4 model calls · at most/s)]);
    expect(request.repo.git.pushes).toHaveLength(1);
    expect((await world.status()).alarms).toMatchObject([{ cause: "call-in-doubt" }]);
  }));

it("reserves each repeat against the job's cap, and says which cap stopped it", () =>
  withSite(
    async ({ world, site, ask, said, startRunner }) => {
      site.provider.faults.next("create", "cut-stream", 2);
      startRunner();
      const request = ask();
      await world.run(5 * MINUTE);
      expect(stepsBilled(site)).toEqual([0, 0]);
      expect(said(request)).toEqual([
        expect.stringMatching(/its limit of \$0\.05\. It had used \$0\.04, .* could have taken \$0\.02 .*`usd\.job`/),
      ]);
    },
    { arrange: priced, settings: { budget: { usd: { job: 0.05 } } } },
  ));

it("spends no repeat on a server that is down", () =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    site.provider.down = true;
    startRunner();
    const request = ask();
    await world.run(3 * MINUTE);
    site.provider.down = false;
    await world.run(MINUTE);
    expect([stepsBilled(site), said(request)]).toEqual([
      [0, 1],
      [expect.stringMatching(/Pull request.*3 model calls/s)],
    ]);
  }));

it.each([[[]], [["fetch"]]])("makes again a call that was cut by the death of %j", (kinds) =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    startRunner();
    const request = ask();
    await world.until(() => site.bills.length === 2);
    world.platform.kill(...kinds);
    await world.run(MINUTE);
    expect([stepsBilled(site), said(request)]).toEqual([[0, 1, 1], [expect.stringContaining("Pull request")]]);
  }),
);

it.each([1, 2])("outlasts %i restarts of five minutes in a row", (restarts) =>
  withSite(async ({ world, site, ask, said }) => {
    const request = ask();
    await world.run(SECOND);
    const { token } = await (await world.finish(claim(world))).json();
    for (let left = restarts; left > 0; left--) {
      world.platform.kill();
      world.platform.jumpClock(5 * MINUTE);
      await world.run(6 * SECOND);
    }
    const heartbeat = async () => (await world.finish(post(world, token, "/job/heartbeat"))).status;
    expect([await heartbeat(), site.bills]).toEqual([204, []]);
    await world.run(MINUTE);
    expect([await heartbeat(), said(request).length]).toEqual([401, 1]);
  }),
);

it.each([
  ["nothing", (_platform) => {}],
  ["an eviction", (platform) => platform.kill("Tenant")],
  ["a stall in which no report could be heard", (platform) => platform.jumpClock(40 * SECOND)],
])("never forwards again a call that is in flight and then finishes, after %s", (_, trouble) =>
  withSite(async ({ world, site, ask }) => {
    site.provider.turnMs = 30 * SECOND;
    ask();
    await world.run(SECOND);
    const { token } = await (await world.finish(claim(world))).json();
    async function call(content) {
      const body = JSON.stringify({ max_tokens: 1024, messages: [{ role: "user", content }] });
      const headers = { authorization: `Bearer ${token}`, "anthropic-version": "2023-06-01" };
      return (await fetch(`${world.platform.url}/broker/job/model/v1/messages`, { method: "POST", headers, body }))
        .status;
    }
    const calls = [call("step 0")];
    await world.run(SECOND);
    trouble(world.platform);
    await world.run(SECOND);
    calls.push(call("step 0"), call("step 1"));
    for (let beats = 0; beats < 8; beats++)
      await world.finish(post(world, token, "/job/heartbeat")).then(() => world.run(5 * SECOND));
    expect([await Promise.all(calls), stepsBilled(site)]).toEqual([
      [200, 400, 200],
      [0, 1],
    ]);
  }),
);

it("states a job's known usage as metered, and its lost call apart until that is released", () =>
  withSite(
    async ({ world, site, ask, said, startRunner }) => {
      const since = today();
      site.provider.faults.next("create", "cut-stream");
      startRunner();
      const request = ask();
      await world.run(MINUTE);
      const tokens = site.bills[1].tokens + site.bills[2].tokens;
      expect(said(request)[0]).toMatch(`3 model calls · ${tokens} tokens · $`);
      expect(said(request)[0]).toMatch("No usage was reported for 1 of the calls, which adds at most $");
      const before = await statementOf(world);
      expect(before).toMatchObject({ jobs: 1, tokens, unmetered_jobs: 0 });
      expect(Math.min(before.usd, before.unmetered_usd)).toBeGreaterThan(0);
      expect((await world.status()).today.tokens).toBe(tokens + before.unmetered_tokens);
      const [total] = (await world.call("listJobTotals", { tenant: "acme", by: "issue" })).items;
      expect(total.unmetered_usd).toBe(before.unmetered_usd);
      expect(total.usd).toBeCloseTo(before.usd + before.unmetered_usd, 6);

      await world.call("releaseReservations", { tenant: "acme", body: { since } });
      expect(await statementOf(world)).toEqual({ ...before, unmetered_tokens: 0, unmetered_usd: 0 });
    },
    { arrange: priced },
  ));

it.each([
  ["quota", "runtime-quota", /out of credit \(HTTP 429, \w+\)\./],
  ["quota-event", "runtime-quota", /out of credit/],
  ["bad-request", "runtime-rejected", /rejected a request \(HTTP 400, invalid_request_error\)/],
  ["request-too-large", "over-rate-limit", /larger than the provider's rate limit/],
  ["500", "runtime-unavailable", /turned every try away \(HTTP 500, api_error\)/],
  ["rate-limit", "runtime-unavailable", /turned every try away \(HTTP 429, rate_limit_error\)/],
])("gives the provider's lasting %s as %s on the issue, in the log and as an alarm", (fault, cause, words) =>
  withSite(async ({ world, site, ask, said, startRunner }) => {
    site.provider.faults.decide = () => fault;
    startRunner();
    const request = ask();
    await world.run(10 * MINUTE);
    expect([site.bills, said(request)]).toEqual([[], [expect.stringMatching(words)]]);
    expect(said(request)[0]).toMatch(/\n(When an operator|To carry on when)[^.]*, write a comment with `@pi`\./);
    expect(said(request)[0]).not.toMatch(/ask again/i);
    expect(JSON.stringify(await world.call("getJob", { tenant: "acme", id: 1 }))).toMatch(words);
    expect((await world.status()).alarms).toMatchObject([{ cause, subject: "coder" }]);
    const entry = await world.call("getEntry", { tenant: "acme", id: 1 });
    expect(entry).toMatchObject({ reason: cause, explanation: expect.stringContaining("provider") });
  }),
);
