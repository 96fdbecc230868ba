import { LEASE_MS } from "../../shared/domain/limits.ts";
import { CHANNELS } from "./channels.js";
import { REQUESTS } from "./requests.js";
import { RUNTIMES } from "./runtimes.js";
import { STORES } from "./stores.js";
import { MINUTE, SECOND, simulate } from "./world.js";

const TENANTS = ["acme", "globex", "initech"];
const BURSTS = 5;
/** Short enough that a turn which suffers all of it still ends within its ten minutes. */
const TROUBLE_MS = 3 * MINUTE;
const WATCHDOG_MS = 16 * MINUTE;
const KINDS = Object.entries(REQUESTS).flatMap(([kind, { weight }]) => Array(weight).fill(kind));

/** What can go wrong. Each seed takes some of these, and `excuses` is what the checker must then let pass. */
export const TROUBLES = {
  crashes: {
    excuses: { interruptions: true },
    begin({ faults, platform }, random) {
      const rate = random.pick([0.003, 0.01, 0.04]);
      faults.atBoundary = (actor) => {
        if (!random.chance(rate)) return;
        if (random.chance(0.8)) actor.kill();
        else platform.kill(...random.pick([[], ["Tenant"], ["Call"], ["Registry"], ["queue"]]));
      };
    },
  },
  queue: {
    excuses: {},
    begin({ faults }, random) {
      const delay = () => random.below(random.pick([5, 5, 300, 40 * SECOND]));
      faults.queueDelays = () => Array.from({ length: random.pick([0, 1, 1, 2, 3]) }, delay);
      faults.failsQueueSend = () => random.chance(0.1);
    },
  },
  // A call to an object that takes longer than a lease makes a step that is presumed dead and is not.
  stalls: {
    excuses: { interruptions: true },
    begin({ faults }, random) {
      const rate = random.pick([0.03, 0.1]);
      // The last lands just as the lease has passed on, while the next step is still at work.
      const stall = () =>
        random.pick([random.below(15 * SECOND), random.below(45 * SECOND), LEASE_MS + random.below(300)]);
      faults.latencyMs = (route) => (!route.startsWith("fetch") && random.chance(rate) ? stall() : random.below(30));
    },
  },
  // The watchdog may come only after a turn's time is up.
  alarms: {
    excuses: { failures: true },
    begin({ faults }, random) {
      faults.dropsAlarm = () => random.chance(0.3);
    },
  },
  services: {
    excuses: { interruptions: true, failures: true, lostPosts: true },
    begin(world, random) {
      const rate = random.pick([0.05, 0.25]);
      world.misbehave((faults) => (random.chance(rate) ? random.pick(faults) : undefined));
    },
  },
};

/** Everything follows from the seed, unless `fixed` names the troubles, runtime, store, kinds of request or number of notes. */
export function runSchedule(seed, fixed = {}) {
  const random = randomFrom(seed);
  const troubles =
    fixed.troubles ?? Object.keys(TROUBLES).filter((name) => random.chance(name === "alarms" ? 0.25 : 0.55));
  const tenant = () => ({
    runtime: fixed.runtime ?? (random.chance(0.5) ? "ironclaw" : random.pick(Object.keys(RUNTIMES))),
    channels: [...Object.keys(CHANNELS), random.pick(Object.keys(CHANNELS))],
    store: fixed.store ?? random.pick([undefined, ...Object.keys(STORES)]),
    // Past a full lane's one notice, a message is owed nothing.
    limits: { open_per_lane: 100 },
    budget: random.pick([undefined, undefined, { turns: { day: 3 } }, { turns_per_speaker: { day: 1 } }]),
  });

  const tenants = Object.fromEntries(TENANTS.map((name) => [name, tenant()]));
  function prepare(world) {
    for (const room of world.rooms)
      if (random.chance(0.2)) world.schedule(room, 5 * SECOND + random.below(TROUBLE_MS / 2));
  }
  async function contribute(world, desk) {
    for (let count = fixed.notes ?? 1 + random.below(2); count > 0; count--) {
      await world.contribute(desk, random.pick([null, {}, {}, { sentTwice: true }]));
    }
  }

  return simulate({ tenants, prepare }, async (world) => {
    world.faults.latencyMs = () => random.below(30);
    for (const name of troubles) TROUBLES[name].begin(world, random);
    for (let burst = 0; burst < BURSTS; burst++) {
      const rooms = random.pick([[random.pick(world.rooms)], world.rooms]);
      const [startMs, lengthMs] = [random.below(TROUBLE_MS / 2), random.pick([1, 2 * SECOND, 30 * SECOND])];
      for (let count = 1 + random.below(7); count > 0; count--) {
        const kind = random.pick(fixed.kinds ?? KINDS);
        const { only, speaker = 1 + random.below(3) } = REQUESTS[kind];
        const room = random.pick(only ? world.rooms.filter(({ driver }) => driver === only) : rooms);
        setTimeout(() => world.ask(kind, { room, speaker }), startMs + random.below(lengthMs));
      }
    }
    for (const { desks } of Object.values(world.tenants).filter(({ store }) => store)) {
      const desk = random.pick(desks);
      setTimeout(() => contribute(world, desk), random.below(TROUBLE_MS / 2));
    }
    await world.run(TROUBLE_MS);
    world.stopFaults();
    // A tick whose alarm was dropped is nobody's open work until the watchdog comes.
    if (troubles.includes("alarms")) await world.run(WATCHDOG_MS);
    const violations = await world.verdict(Object.assign({}, ...troubles.map((name) => TROUBLES[name].excuses)));
    return { troubles, violations, trace: world.platform.trace, bills: world.bills().length };
  });
}

/** A counter passed through MurmurHash3's finalizer. */
export function randomFrom(seed) {
  const mix = (value) => {
    const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return (twice ^ (twice >>> 16)) >>> 0;
  };
  let counter = mix(seed);
  const next = () => {
    counter = (counter + 0x9e3779b9) | 0;
    return mix(counter) / 2 ** 32;
  };
  const below = (limit) => Math.floor(next() * limit);
  return { below, chance: (share) => next() < share, pick: (options) => options[below(options.length)] };
}
