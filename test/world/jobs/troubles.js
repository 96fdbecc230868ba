import { modelApiFaults } from "../../../simulators/model-apis/index.ts";
import { CHANGES as CHAT_CHANGES, insist, suspend } from "../changes.js";
import { TROUBLES as CHAT_TROUBLES, count } from "../troubles.js";
import { SECOND } from "../world.js";

/** Requests are made within this time, and a quick job is over soon after. */
export const ASKING_MS = 6 * SECOND;

/** What an operator may do to a tenant's settings while its jobs run. */
const CHANGES = {
  model: (_, { jobs }) => Object.assign(jobs, { model: "another-model" }),
  credential: (tenant, { jobs }) => Object.assign(jobs, { credential: `${tenant.credential}-new` }),
  concurrency: (_, { jobs }) => Object.assign(jobs, { concurrency: 1 }),
  "room removed"(tenant, settings) {
    tenant.hasLeft = true;
    settings.rooms = settings.rooms.map((room) => (room === tenant.room ? room.replace(/shop$/, "spare") : room));
    settings.jobs.folders = {};
    settings.triggers.triggers = settings.triggers.triggers.filter(({ on }) => on.type !== "cron");
  },
};

const asForChat = (name) => ({
  excuses: CHAT_TROUBLES[name].excuses,
  begin: ({ world }, random) => CHAT_TROUBLES[name].begin(world, random),
});

/** A trouble that strikes once, while jobs are likely to be under way. */
const once = (excuses, strike) => ({
  excuses,
  begin: (site, random) => site.later(random.below(2 * ASKING_MS), () => strike(site, random)),
});

/** Leaves with the tenant what had happened when it stopped, and which containers started until it was resumed. */
function watchStandstill({ requests, runs, polls }, tenant) {
  const made = requests.filter(
    ({ kind, wasAskedFor, deliveries }) => kind === "cron" || wasAskedFor || deliveries.length > 0,
  );
  const before = runs.length;
  return () => {
    tenant.standstill = { made, polls, runs: runs.slice(before) };
  };
}

/** As for chat, but `begin` is given the site. */
export const TROUBLES = {
  ...Object.fromEntries(
    ["crashes", "queue", "stalls", "alarms", "evictions", "replies"].map((name) => [name, asForChat(name)]),
  ),
  restart: once({ interruptions: true }, ({ world }, random) => {
    count(world, "restart");
    world.platform.kill(...random.pick([[], ["Tenant"], ["Venue"], ["fetch"]]));
  }),
  clock: once({ interruptions: true, lateness: true, clock: true }, ({ world, model }, random) => {
    const ms = random.pick([-1, 1]) * random.below(random.pick([5 * SECOND, 90 * SECOND]));
    count(world, ms < 0 ? "clock back" : "clock forward");
    world.platform.jumpClock(ms);
    // The forge has a clock of its own.
    model.now = () => Date.now() - ms;
  }),
  services: {
    excuses: { interruptions: true, failures: true },
    begin({ world, model, provider }, random) {
      const rate = random.pick([0.05, 0.2]);
      const choose = (faults) =>
        random.chance(rate) && count(world, "service fault") ? random.pick(faults) : undefined;
      provider.faults.decide = () => choose(modelApiFaults);
      model.faults.decide = (operation) => choose(["down", "lost", operation === "deliver" ? "doubled" : "throttled"]);
    },
  },
  change: once({}, async ({ world, tenants }, random) => {
    const [tenant, name] = [random.pick(Object.values(tenants)), random.pick(Object.keys(CHANGES))];
    count(world, `change: ${name}`);
    CHANGES[name](tenant, world.deployment.tenants[tenant.name]);
    await insist(world, "PUT", "/deployment", world.deployment);
    await insist(world, "POST", "/activations");
  }),
  suspension: once({}, async (site, random) => {
    const { world } = site;
    const tenant = random.pick(Object.values(site.tenants));
    const name = random.pick(["pause", "suspension"]);
    count(world, `change: ${name}`);
    tenant.wasSuspended = name === "suspension";
    const state = tenant.wasSuspended ? "suspended" : "paused";
    const record = await suspend(world, { tenant: tenant.name }, random, state, () => watchStandstill(site, tenant));
    record.firstRequestAfter = world.requests.length;
  }),
  "key rotation": once(CHAT_CHANGES["key rotation"].excuses, ({ world }) => {
    count(world, "change: key rotation");
    return CHAT_CHANGES["key rotation"].make(world);
  }),
};
