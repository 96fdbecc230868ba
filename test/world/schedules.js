import { accountViolations, PRICES, prepay, TARIFFS } from "./accounts.js";
import { unexplainedNotices } from "./causes.js";
import { BUDGETS, CHANGES, carryOut } from "./changes.js";
import { CHANNELS } from "./channels.js";
import { randomFrom } from "./random.js";
import { REQUESTS } from "./requests.js";
import { MODEL_APIS, RUNTIMES } from "./runtimes.js";
import { STORES } from "./stores.js";
import { atBoundary, count, TROUBLES } from "./troubles.js";
import { DAY, HOUR, MINUTE, SECOND, simulate } from "./world.js";

export { randomFrom, TROUBLES };

const TENANTS = ["acme", "globex", "initech"];
const DRIVERS = [...Object.keys(CHANNELS), "api"];
const WATCHDOG_MS = 16 * MINUTE;
const KINDS = Object.entries(REQUESTS).flatMap(([kind, { weight }]) => Array(weight).fill(kind));
/** About as many as one quick turn crosses. */
const BOUNDARIES_A_TURN = 50;

/** `troubleMs` is short enough that a turn which suffers all of it still ends within its ten minutes. */
const SIZES = {
  small: (random) => ({
    tenants: random.pick([1, 1, 1, 1, 2]),
    channels: () => Array(random.pick([1, 1, 1, 2])).fill(random.pick(DRIVERS)),
    storeShare: 0.15,
    tickShare: 0.12,
    bursts: 2,
    mostInBurst: 4,
    spreadMs: random.pick([1, 3 * SECOND, 8 * SECOND]),
    troubleMs: random.pick([10 * SECOND, 45 * SECOND, 2 * MINUTE]),
    troubleShare: 0.12,
    changeShare: 0.25,
    density: 3,
    idleCron: false,
  }),
  large: (random) => ({
    tenants: 3,
    channels: () => [...DRIVERS, random.pick(Object.keys(CHANNELS))],
    storeShare: 0.67,
    tickShare: 0.2,
    bursts: 5,
    mostInBurst: 7,
    spreadMs: 90 * SECOND,
    troubleMs: 3 * MINUTE,
    troubleShare: 0.4,
    changeShare: 0.6,
    density: 1,
    idleCron: true,
  }),
};

/**
 * Everything follows from the seed, unless `fixed` names the size, troubles, changes, runtime, store, channels, tariff,
 * history, kinds of request, habits of the API's callers, or number of notes.
 * One whose troubles are named is large and has no changes, unless those are named too.
 */
export function runSchedule(seed, fixed = {}) {
  const random = randomFrom(seed);
  const size = SIZES[fixed.size ?? (fixed.troubles || random.chance(0.01) ? "large" : "small")](random);
  const changes = fixed.changes ?? (fixed.troubles ? [] : chooseChanges(random, size));
  const troubles = fixed.troubles ?? chooseTroubles(random, size, changes);
  const tenant = () => ({
    runtime: fixed.runtime ?? (random.chance(0.3) ? "ironclaw" : random.pick(Object.keys(RUNTIMES))),
    fallback: !fixed.runtime && random.chance(0.25) ? random.pick(MODEL_APIS) : undefined,
    transcription: "openai",
    channels: fixed.channels ?? size.channels(),
    store: fixed.store ?? (random.chance(size.storeShare) ? random.pick(Object.keys(STORES)) : undefined),
    // Past a full lane's one notice, a message is owed nothing.
    limits: { open_per_lane: 100 },
    budget: random.chance(0.35) ? random.pick(BUDGETS) : undefined,
    history: (fixed.history ?? random.chance(changes.includes("forgetting") ? 0.8 : 0.2)) ? { keep: "30d" } : undefined,
  });
  const names = TENANTS.slice(0, Math.max(size.tenants, changes.includes("room moved") ? 2 : 1));
  const tenants = Object.fromEntries(names.map((name) => [name, tenant()]));
  const isSold = () => fixed.tariff || random.chance(changes.includes("credit") ? 0.9 : 0.2);
  const tariffs = names.filter(isSold).map((name) => ({ name, ...(fixed.tariff ?? random.pick(TARIFFS)) }));
  function prepare(world) {
    if (tariffs.length > 0) world.deployment.prices = PRICES;
    for (const { name, billing } of tariffs) world.deployment.tenants[name].billing = billing;
    for (const room of world.rooms.filter(({ driver }) => driver !== "api"))
      if (random.chance(size.tickShare)) world.schedule(room, 5 * SECOND + random.below(size.spreadMs));
  }

  return simulate({ tenants, prepare, reuseStorage: true, queueEveryStep: fixed.queueEveryStep }, async (world) => {
    for (const tariff of tariffs) await prepay(world, tariff.name, tariff);
    const ticksEndAtMs = Date.now() + 6 * SECOND + size.spreadMs;
    const awaitsTick = () => world.requests.some((each) => each.kind === "tick" && world.shown(each).length === 0);
    const spareIdleCron = () => {
      world.faults.dropsCron = () => !size.idleCron && !world.isBusy && !awaitsTick();
    };
    world.faults.latencyMs = () => random.below(30);
    for (const name of troubles) TROUBLES[name].begin(world, random, size.density);
    spareIdleCron();
    const asked = planRequests(world, random, size, { ...fixed, troubles: [...troubles, ...changes] });
    const makeChanges = planChanges(world, random, changes, asked);
    await world.run(size.troubleMs);
    world.stopFaults();
    spareIdleCron();
    makeChanges();
    await world.run(Math.max(0, ...asked.map(({ afterMs }) => afterMs - size.troubleMs)));
    await world.run(Math.max(0, ticksEndAtMs - Date.now()));
    // A tick whose alarm was dropped is nobody's open work until the watchdog comes.
    if (troubles.includes("alarms") && awaitsTick()) await world.run(WATCHDOG_MS);

    const causes = [...troubles.map((name) => TROUBLES[name]), ...changes.map((name) => CHANGES[name])];
    const excuses = Object.assign({}, ...causes.map((cause) => cause.excuses));
    const violations = await world.verdict(excuses);
    violations.push(...unexplainedNotices(world), ...(await accountViolations(world)));
    if (violations.length === 0) violations.push(...(await mendAfterwards(world, excuses, random, troubles)));
    const { trace, logs } = world.platform;
    return {
      troubles: [...troubles, ...changes],
      violations,
      trace,
      logs,
      bills: world.bills().length,
      tally: tally(world),
    };
  });
}

function chooseChanges(random, { changeShare }) {
  const changes = new Set();
  while (changes.size < 3 && random.chance(changeShare)) changes.add(random.pick(Object.keys(CHANGES)));
  return [...changes];
}

/** There is always something to suffer. */
function chooseTroubles(random, { troubleShare }, changes) {
  const sure =
    changes.length > 0
      ? null
      : random.pick(["crashes", "crashes", "queue", "stalls", "services", "replies", "overload"]);
  return Object.keys(TROUBLES).filter(
    (name) => random.chance(troubleShare / (TROUBLES[name].rarity ?? 1)) || name === sure,
  );
}

function planRequests(world, random, { bursts, mostInBurst, spreadMs }, fixed) {
  const asked = [];
  for (let burst = 0; burst < bursts; burst++) {
    const rooms = random.pick([[random.pick(world.rooms)], world.rooms]);
    const [startMs, lengthMs] = [random.below(spreadMs), random.pick([1, 2 * SECOND, Math.max(1, spreadMs / 3)])];
    for (let left = 1 + random.below(mostInBurst); left > 0; left--) {
      const roomsFor = (kind) => {
        const { only, needsRoom, needsSteadyClock } = REQUESTS[kind];
        if (needsSteadyClock && fixed.troubles.includes("clock")) return [];
        if (only) return world.rooms.filter(({ driver }) => driver === only);
        return rooms.filter(({ driver }) => !needsRoom || driver !== "api");
      };
      // A burst opens with something to pay for, so that a command has work to meet.
      const fits = (kind) => roomsFor(kind).length > 0 && (asked.length > 0 || REQUESTS[kind].owed === "answer");
      const kind = random.pick(fixed.kinds?.filter((each) => roomsFor(each).length > 0) ?? KINDS.filter(fits));
      if (!kind) continue;
      const { speaker = 1 + random.below(3) } = REQUESTS[kind];
      const [room, afterMs] = [random.pick(roomsFor(kind)), startMs + random.below(lengthMs)];
      const habits =
        room.driver === "api" ? { ...chooseHabits(random, kind, fixed.troubles), ...fixed.habits } : undefined;
      setTimeout(() => world.ask(kind, { room, speaker, habits }), afterMs);
      asked.push({ room, afterMs });
    }
  }
  async function contribute(desk) {
    for (let left = fixed.notes ?? 1 + random.below(2); left > 0; left--)
      await world.contribute(desk, random.pick([null, {}, {}, { sentTwice: true }]));
  }
  for (const { desks } of Object.values(world.tenants).filter(({ desks }) => desks.length > 0)) {
    const desk = random.pick(desks);
    setTimeout(() => contribute(desk), random.below(spreadMs));
  }
  return asked;
}

/**
 * A retry with no key is known by the clock. One with no mark at all is known only if word of its caller's leaving came
 * before the answer, which a fault of the platform can prevent.
 */
function chooseHabits(random, kind, troubles) {
  const leavesAfterMs = random.chance(0.4) ? 1 + random.below(random.pick([100, 800, 3 * SECOND, 20 * SECOND])) : 0;
  const isCalm = !troubles.some((name) => ["clock", "crashes", "stalls", "replies", "key rotation"].includes(name));
  const marks = ["key"];
  if (!troubles.includes("clock")) marks.push("count");
  if (isCalm && !troubles.includes("services") && leavesAfterMs < REQUESTS[kind].turnMs) marks.push("nothing");
  return {
    streams: random.chance(0.5),
    knownBy: random.pick(marks),
    leavesAfterMs,
    grants: random.pick([undefined, undefined, undefined, [], ["records"]]),
  };
}

/** They begin at a boundary, so in mid-turn. Gives a function that begins them if that boundary was never reached. */
function planChanges(world, random, changes, asked) {
  const waiting = [...changes];
  async function operate() {
    for (const name of waiting.splice(0)) {
      count(world, `change: ${name}`);
      await carryOut(world, name, random.pick(asked).room, random);
    }
  }
  // The operator is nobody's invocation, and does not die with the one that is at the boundary.
  const begin = () =>
    world.platform.clock.after(0, () =>
      world.errand(operate()).catch((error) => world.platform.breach(`refused change: ${error.message}`)),
    );
  let boundariesLeft = 1 + random.below((asked.length * BOUNDARIES_A_TURN) / 2);
  if (changes.length > 0) atBoundary(world, () => --boundariesLeft === 0 && begin());
  return begin;
}

/**
 * The operator sends again what could not be shown, which leaves no excuse for a lost post. Then askers press Retry
 * while the operator reruns what failed, under the same troubles, and no question may be paid for more than once more.
 */
async function mendAfterwards(world, excuses, random, troubles) {
  const resolveAll = async (action, outcomes) => {
    const body = JSON.stringify({ action, accept_cost: true, since: new Date(Date.now() - DAY).toISOString() });
    const results = [];
    for (const name of Object.keys(world.tenants))
      if (world.storage(name).count("entries", `outcome IN (${outcomes})`) > 0)
        results.push(...(await world.admin("POST", `/tenants/${name}/resolutions`, body)).items);
    const done = results.filter(({ refusal }) => refusal === null).length;
    if (done > 0) world.injected[`operator: ${action}`] = done;
    return { done, isBarred: results.some(({ refusal }) => refusal && !refusal.includes("allows only")) };
  };
  const resent = await resolveAll("resend", "'needs-operator'");
  const violations = resent.done > 0 ? await world.verdict({ ...excuses, lostPosts: resent.isBarred }) : [];

  const timesPaid = (request) => world.bills().filter((bill) => bill.request === request && !bill.round).length;
  const before = world.requests.map((request) => ({ request, paid: timesPaid(request), shown: world.shown(request) }));
  const pressed = world.requests.filter((request) => pressRetry(world, request, random));
  if (pressed.length > 0) {
    for (const name of troubles) TROUBLES[name].begin(world, random, 3);
    await world.run(random.below(20 * SECOND));
    world.stopFaults();
  }
  const { done: reruns } = await resolveAll("rerun", "'needs-operator', 'failed'");
  if (reruns + pressed.length === 0) return violations;
  if (!(await world.settle(HOUR))) violations.push("unsettled: a rerun is open an hour on");
  const paidAgain = before.flatMap((each) => Array(timesPaid(each.request) - each.paid).fill(each));
  const unasked = paidAgain.filter(({ request }) => !pressed.includes(request));
  const wasAnswered = ({ shown }) => shown.some((text) => text.includes("answer-"));
  if (unasked.length > reruns || new Set(paidAgain).size < paidAgain.length || unasked.some(wasAnswered))
    violations.push(`paid twice: ${reruns} reruns paid for ${paidAgain.map(({ request }) => request.id)}`);
  if (world.allShown().some(({ text }) => text?.includes("still trying"))) violations.push("lost: a sign still stands");
  return [...violations, ...world.platform.breaches];
}

/** Somebody else always tries first. Says whether the asker pressed. Over HTTP each `/retry` is a request of its own. */
function pressRetry(world, request, random) {
  const { driver } = request.room;
  const { press } = world.channels[driver];
  if (driver === "http" || !press(request, 9) || random.chance(0.3)) return false;
  for (let left = 1 + random.below(3); left > 0; left--) press(request);
  world.injected["asker: retry"] = (world.injected["asker: retry"] ?? 0) + 1;
  return true;
}

function tally(world) {
  const by = (items, keyOf) => {
    const counts = {};
    for (const item of items) counts[keyOf(item)] = (counts[keyOf(item)] ?? 0) + 1;
    return counts;
  };
  return {
    faults: world.injected,
    "requests by kind": by(world.requests, ({ kind }) => kind),
    "requests by channel": by(world.requests, ({ room }) => room.driver),
    "bills by runtime": by(world.bills(), ({ runtime }) => runtime),
  };
}
