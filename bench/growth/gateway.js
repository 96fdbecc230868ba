import assert from "node:assert/strict";
import { withForge } from "../../test/world/forge.js";
import { claimJob, crowd, packCounter, webhookOf } from "../../test/world/loads.js";
import { MINUTE, SECOND, simulate } from "../../test/world/world.js";
import { costOf, growthOf, growthRows, leastOf } from "./cost.js";

const [KIB, MIB] = [1024, 1024 * 1024];
const SHORT_MS = 20;
const PLENTY = { day: 1e9 };

const inChat = (settings, story) => simulate({ tenants: { acme: { runtime: "openai", ...settings } } }, story);
const answered = async (world, changes) => assert.match((await world.converse("instant", changes))[0], /^answer-/);
const questionOf = (bytes) => ({ words: (id) => `question-${id}.`.padEnd(bytes, " and so on") });

function inJob(options, story) {
  return withForge(options, async (world, ask) => {
    ask();
    await world.run(SECOND);
    return story(world, await claimJob(world));
  });
}

async function posting(world, channel, bytes, status) {
  const send = webhookOf(world, channel, bytes);
  return costOf(async () => assert.equal((await send()).status, status));
}

/** A name, the usual size, and what a size costs. */
const LOADS = [
  [
    "Chat webhook of 100 KiB and 1,000",
    100 * KIB,
    (bytes) => inChat({}, (world) => posting(world, "telegram", bytes, 200)),
  ],
  [
    "Forge webhook of 500 KiB and 5,000",
    500 * KIB,
    (bytes) => withForge({}, (world) => posting(world, "hub", bytes, 204)),
  ],
  [
    "Question of 3.2 KiB and 32",
    3276,
    (bytes) => inChat({ channels: ["http"] }, (world) => costOf(() => answered(world, questionOf(bytes)))),
  ],
  [
    "Lane of 20 and 200, answered",
    20,
    (count) =>
      inChat({ channels: ["http"], limits: { open_per_lane: count }, budget: { turns_per_speaker: PLENTY } }, (world) =>
        costOf(async () => {
          for (let asked = 0; asked < count; asked++) world.ask();
          await world.settle();
          assert.equal(world.runtimes.openai.simulator.runs.length, count);
        }),
      ),
  ],
  [
    "Backlog of 1,000 and 10,000, admitted and woken twice",
    1000,
    (count) =>
      inChat({ channels: ["http"] }, (world) =>
        costOf(async () => {
          world.faults.queueDelays = () => [];
          await crowd(world, count, 3);
          await world.run(32 * SECOND);
          assert.equal(world.storage().count("entries", "state ->> '$.schedule.wakes' > 0"), count);
        }),
      ),
  ],
  [
    "IronClaw turn of 1 minute and 10",
    59 * SECOND,
    (turnMs) => inChat({ runtime: "ironclaw" }, (world) => costOf(() => answered(world, { turnMs }))),
  ],
  [
    "Job of 3 minutes and 30",
    3 * MINUTE - SECOND,
    (ms) => inJob({}, (_world, job) => costOf(() => job.workUntil(Date.now() + ms))),
  ],
  [
    "Job of 3 model turns and 30",
    3,
    (calls) =>
      inJob({}, (_world, job) =>
        costOf(async () => {
          for (let call = 0; call < calls; call++) assert.equal((await job.callModel()).status, 200);
        }),
      ),
  ],
  [
    "Push of 9.5 MB and 95",
    9.5e6,
    async (bytes) => {
      const { sizes, receivePack } = packCounter();
      const cost = await inJob({ receivePack }, (_world, job) => costOf(() => job.push(bytes)));
      assert.deepEqual(sizes, [bytes]);
      return cost;
    },
  ],
  [
    "Budget of 50 turns and 500, spent by as many speakers",
    50,
    (count) =>
      inChat({ channels: ["http"] }, (world) =>
        costOf(async () => {
          for (let speaker = 0; speaker < count; speaker++) {
            world.ask("instant", { speaker });
            await world.run(100);
          }
          assert.equal(world.runtimes.openai.simulator.runs.length, count);
        }),
      ),
  ],
];

/** From a question to its notice. */
const refusing = (world, words, changes) =>
  costOf(async () => {
    const request = world.ask("instant", changes);
    await world.run(100);
    assert.match(world.shown(request)[0], words);
  });

async function refusingAfter(world, waiting, words) {
  world.faults.queueDelays = ({ entry }) => (entry > waiting ? [1] : []);
  await world.run(100);
  return refusing(world, words);
}

const REFUSALS = {
  "a chat webhook of 10 MiB": () => inChat({}, (world) => posting(world, "telegram", 10 * MIB, 413)),
  "a forge webhook of 50 MiB": () => withForge({}, (world) => posting(world, "hub", 50 * MIB, 413)),
  "a question over 32 KiB": () =>
    inChat({ channels: ["slack"] }, (world) => refusing(world, /32 KiB/, questionOf(33 * KIB))),
  "the 21st in a lane": () =>
    inChat({}, (world) => {
      for (let asked = 0; asked < 20; asked++) world.ask();
      return refusingAfter(world, 20, /limit of 20/);
    }),
  "the 1,001st in a tenant that allows 1,000": () =>
    inChat({ limits: { open_per_tenant: 1000 } }, async (world) => {
      world.faults.queueDelays = () => [];
      await crowd(world, 1000);
      return refusingAfter(world, 1000, /limit of 1000/);
    }),
  "a turn over budget": () => inChat({ budget: { turns: { day: 0 } } }, (world) => refusing(world, /question budget/)),
  "the 31st model turn": () =>
    inJob({}, async (_world, job) => {
      for (let call = 0; call < 30; call++) await job.callModel();
      return costOf(async () => assert.equal((await job.callModel()).status, 402));
    }),
  "a push of 950 MB": () =>
    inJob(packCounter(), (_world, job) =>
      costOf(async () => assert.match((await job.push(950e6)).text, /95 MB at most/)),
    ),
};

export async function gatewayRows() {
  const rows = [];
  for (const [name, usual, costAt] of LOADS) {
    const small = await leastOf(3, () => costAt(usual));
    // One collection can double a short measurement.
    const large = await leastOf(small.ms < SHORT_MS ? 3 : 1, () => costAt(10 * usual));
    rows.push(...growthRows(name, growthOf(small, large)));
  }
  for (const [name, refuse] of Object.entries(REFUSALS))
    rows.push({ name: `Refusing ${name}, ms`, tollgate: (await leastOf(2, refuse)).ms });
  return rows;
}
