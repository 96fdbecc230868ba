import { createHmac } from "node:crypto";
import { Agent, request } from "node:http";
import examples from "@octokit/webhooks-examples" with { type: "json" };
import { mapConcurrently, sleep } from "../../shared/platform/timing.ts";
import { githubWithToken } from "../../test/support/forges/github.js";
import { percentile, row, shareOfFloor } from "../report.js";
import { startWorker, withCleanUps } from "../rig.js";

const TENANTS = 32;
const STRANGERS = 50;
const SENDERS = 64;
/** Below the number of ungated events that a tenant takes, past which one is refused more cheaply than it is stored. */
const BURST = 1600;
const ROUNDS = 5;
const EVENT_BYTES = 12 * 1024;

const [EXAMPLE] = examples.find(({ name }) => name === "issue_comment").examples;
const RULE = { on: { type: "comment", phrase: "@pi" }, run: { kind: "github", flow: "fix" } };

export function events() {
  return withCleanUps(async (cleanUps) => {
    const forge = await githubWithToken.start();
    cleanUps.push(() => forge.stop());
    const strangers = await Promise.all(
      Array.from({ length: STRANGERS }, (_, index) => forge.createAccount(`stranger-${index}`)),
    );
    const sites = [];
    for (let index = 0; index < TENANTS; index++)
      sites.push({ name: `tenant-${index}`, secret: `secret-${index}`, repo: await forge.createRepo() });
    const config = configOf(forge, sites);
    const sides = {
      floor: await startWorker({ name: "floor", main: "floor-events.js", config }, cleanUps),
      tollgate: await startWorker({ name: "tollgate", config }, cleanUps),
    };

    const rows = [];
    let sent = 0;
    for (const count of [1, TENANTS]) {
      const rounds = { floor: [], tollgate: [] };
      // The first round only warms both sides up.
      for (let round = 0; round <= ROUNDS; round++) {
        const deliveries = Array.from({ length: BURST }, () =>
          deliveryOf(sites[sent % count], strangers[sent % STRANGERS], ++sent),
        );
        for (const [name, side] of Object.entries(sides)) rounds[name].push(await burst(side, forge, deliveries));
      }
      const median = (figure) => (all) =>
        percentile(
          all.slice(1).map((round) => round[figure]),
          0.5,
        );
      const label = count === 1 ? "one tenant" : `${count} tenants`;
      rows.push(
        row(`GitHub events acknowledged a second: ${label}`, rounds, median("acknowledged"), shareOfFloor(0.8)),
        row(`GitHub events gated a second: ${label}`, rounds, median("gated")),
      );
    }
    return {
      rows,
      notes: [
        `GitHub events: the median of ${ROUNDS} bursts of ${BURST} strangers' comments of 12 KB, from ${SENDERS} connections.`,
      ],
    };
  });
}

function configOf(forge, sites) {
  const each = (make) => Object.fromEntries(sites.map(make));
  return {
    channels: each(({ name, secret }) => [name, { ...forge.settings, webhook_secret: secret }]),
    runtimes: { model: { kind: "anthropic", key: "unused", model: "claude-sonnet-4-5" } },
    venues: { office: { kind: "runner", token: "unused-token" } },
    tenants: each(({ name, repo }) => [
      name,
      { rooms: [`${name}:${repo.name}`], jobs: { runtime: "model", venue: "office" } },
    ]),
    files: each(({ name }) => [`tenants/${name}/triggers.json`, JSON.stringify({ triggers: [RULE] })]),
  };
}

function deliveryOf({ name, secret, repo }, stranger, id) {
  const { issue, comment, repository, sender } = EXAMPLE;
  const user = { ...sender, id: Number(stranger.id), login: stranger.login };
  const payload = {
    ...EXAMPLE,
    issue: { ...issue, number: id, body: "" },
    comment: { ...comment, id, user, body: "@pi please look" },
    repository: { ...repository, id: Number(repo.id) },
    sender: user,
  };
  payload.issue.body = "It fails. ".repeat(Math.max(0, EVENT_BYTES - JSON.stringify(payload).length) / 10);
  const body = Buffer.from(JSON.stringify(payload));
  const signature = `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  return { name, body, headers: { "content-type": "application/json", "x-hub-signature-256": signature } };
}

/** Each side gates while it acknowledges, and the burst is over when the forge has been asked about every event. */
async function burst({ url }, { model }, deliveries) {
  const agent = new Agent({ keepAlive: true });
  const post = ({ name, body, headers }) =>
    new Promise((resolve, reject) => {
      const answered = (response) =>
        response.resume().statusCode === 202 ? resolve() : reject(new Error(`An event got ${response.statusCode}`));
      request(`${url}/hooks/${name}`, { method: "POST", headers, agent }, answered).on("error", reject).end(body);
    });
  model.calls.length = 0;
  const startMs = performance.now();
  const rate = () => (deliveries.length * 1000) / (performance.now() - startMs);
  await mapConcurrently(deliveries, SENDERS, post);
  const acknowledged = rate();
  while (model.calls.length < 2 * deliveries.length) {
    if (performance.now() - startMs > 60_000)
      throw new Error(`Acknowledged events were never gated: ${model.calls.length} calls for ${deliveries.length}`);
    await sleep(20);
  }
  const gated = rate();
  agent.destroy();
  await sleep(300);
  return { acknowledged, gated };
}
