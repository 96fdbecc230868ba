import { violations as chatViolations } from "../promises.js";
import { randomFrom } from "../random.js";
import { MINUTE, SECOND, simulate } from "../world.js";
import { FORGES } from "./forges.js";
import { jobViolations } from "./promises.js";
import { REQUESTS, weighted } from "./requests.js";
import { startRunner } from "./runner.js";
import { MODEL_APIS, Site } from "./site.js";
import { ASKING_MS, TROUBLES } from "./troubles.js";

const TROUBLE_MS = MINUTE;
const WATCHDOG_MS = 16 * MINUTE;
const KINDS = weighted(REQUESTS);
export const LIMITS = [
  ...Array(4).fill({}),
  { concurrency: 1 },
  { max_turns: 3 },
  { budget: { jobs: { day: 1 } } },
  { budget: { tokens: { day: 13_000 } } },
  { budget: { tokens: { job: 11_000 } } },
  // The world starts ten seconds before it ends.
  { pause: { from: "08:00", to: "09:01" } },
];

/** Everything follows from the seed, unless `fixed` names the troubles, forge, kinds of request, conducts or limits. */
export async function runJobSchedule(seed, fixed = {}) {
  const random = randomFrom(seed);
  const sure = random.pick([null, "crashes", "crashes", "queue", "stalls", "services", "replies", "restart", "change"]);
  const troubles =
    fixed.troubles ??
    Object.keys(TROUBLES).filter((name) => sure && (random.chance(name === "alarms" ? 0.06 : 0.1) || name === sure));
  const names = random.chance(0.3) ? ["acme", "globex"] : ["acme"];
  const limits = names.map(() => fixed.limits ?? random.pick(LIMITS));
  const questions = random.chance(0.2) ? 1 + random.below(2) : 0;
  const chat = { acme: { runtime: random.pick(["ironclaw", "openai"]), budget: limits[0].budget } };
  let site;

  function prepare(world) {
    const forge = fixed.forge ?? random.pick(Object.keys(FORGES));
    const turnMs = random.pick([0, SECOND, 4 * SECOND]);
    site = new Site(world, { forge, api: random.pick(MODEL_APIS), turnMs, conducts: fixed.conducts });
    if (forge === "gitlab") Object.assign(site.simulator, { branchLagMs: 3 * turnMs });
    for (const [index, name] of names.entries()) site.addTenant(name, limits[index]);
    for (let left = random.pick([1, 1, 1, 2, 2, 3]); left > 0; left--) {
      const request = site.expect(random.pick(fixed.kinds ?? KINDS), site.tenants[random.pick(names)], random);
      if (request.kind === "cron") site.schedule(request, 2 * SECOND + random.below(ASKING_MS - 2 * SECOND));
    }
  }

  async function story(world) {
    world.faults.latencyMs = () => random.below(30);
    // The cron trigger costs as much as a job, so in most schedules it waits until the faults have stopped.
    const waitsForCalm = random.chance(0.75);
    world.faults.dropsCron = () => waitsForCalm;
    for (const name of troubles) TROUBLES[name].begin(site, random);
    for (let left = random.pick([1, 1, 2]); left > 0; left--) startRunner(site, random);
    for (const request of site.requests) site.later(random.below(ASKING_MS), () => request.make(site, request, random));
    for (let left = questions; left > 0; left--) site.later(random.below(ASKING_MS), () => world.ask());
    await world.run(ASKING_MS);
    await world.settle(TROUBLE_MS);

    world.stopFaults();
    for (const { faults } of [site.model, site.provider]) faults.clear();
    // A tick whose alarm was dropped, or whose clock was set back, is nobody's open work yet.
    const hasRun = (request) => request.kind !== "cron" || site.runs.some((run) => run.request === request);
    if (troubles.includes("alarms") || troubles.includes("clock"))
      await world.platform.clock.run(WATCHDOG_MS, () => site.requests.every(hasRun));
    const isSettled = await settleAndRedeliver(site);
    const excuses = excusesFor(troubles);
    const violations = [
      ...(isSettled ? [] : ["unsettled: work is open an hour on"]),
      ...jobViolations(site, excuses),
      ...chatViolations(world, excuses),
    ];
    const { trace, logs } = world.platform;
    return { troubles, violations, trace, logs, bills: site.bills.length + world.bills().length, tally: tally(site) };
  }

  const setting = {
    tenants: questions > 0 ? chat : {},
    start: "2027-03-10T09:00:50Z",
    prepare,
    reuseStorage: true,
    queueEveryStep: fixed.queueEveryStep,
  };
  return simulate(setting, story).finally(() => site?.stop());
}

export function excusesFor(troubles, table = TROUBLES) {
  const excuses = Object.assign({ delays: troubles.length > 0 }, ...troubles.map((name) => table[name].excuses));
  const ownFailures = troubles.some((name) => name !== "services" && table[name].excuses?.interruptions);
  return { ...excuses, ownFailures };
}

/** Somebody sends again what the forge's log shows as failed: cancellations first, which is the harder order. */
async function settleAndRedeliver(site) {
  const settle = () => !site.world.isBusy || site.world.settle();
  const isMissed = ({ deliveries }) =>
    deliveries.some(({ answers }) => !answers.some(({ status }) => status && status < 300));
  const requests = site.requests.filter(({ kind }) => kind !== "forged");
  if (!(await settle())) return false;
  for (const { tenant, cancellations } of requests)
    for (const cancellation of cancellations.filter(isMissed)) site.redeliver({ tenant, ...cancellation });
  if (!(await settle())) return false;
  for (const request of requests.filter(isMissed)) {
    request.billsWhenResent = site.bills.length;
    site.redeliver(request);
  }
  return settle();
}

export function tally({ world, requests, runs, bills, forge }) {
  const counted = (names) =>
    Object.fromEntries(Object.entries(Object.groupBy(names, String)).map(([name, group]) => [name, group?.length]));
  return {
    faults: world.injected,
    "requests by kind": counted([
      ...requests.map(({ kind }) => `job ${kind}`),
      ...world.requests.map(({ kind }) => kind),
    ]),
    "requests by channel": counted([...requests.map(() => forge), ...world.requests.map(({ room }) => room.driver)]),
    "bills by runtime": counted([...bills.map(() => "job"), ...world.bills().map(({ runtime }) => runtime)]),
    containers: counted(runs.map(({ fate }) => (fate ? `whose runner ${fate}` : "undisturbed"))),
  };
}
