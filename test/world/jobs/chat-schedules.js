import { carryOut } from "../changes.js";
import { CHANNELS } from "../channels.js";
import { randomFrom } from "../random.js";
import { MODEL_APIS } from "../runtimes.js";
import { TROUBLES as CHAT_TROUBLES, count } from "../troubles.js";
import { HOUR, MINUTE, SECOND } from "../world.js";
import { atChatSite, COLLEAGUE, LISTED, UNLISTED } from "./chat-site.js";
import { FORGES } from "./forges.js";
import { jobViolations } from "./promises.js";
import { CONDUCTS, weighted } from "./requests.js";
import { excusesFor, LIMITS, tally } from "./schedules.js";
import { MODEL_APIS as JOB_APIS } from "./site.js";
import { ASKING_MS, TROUBLES as JOB_TROUBLES } from "./troubles.js";

const LOOK_MS = 3 * SECOND;

const TROUBLES = {
  ...JOB_TROUBLES,
  services: {
    ...JOB_TROUBLES.services,
    begin(site, random) {
      JOB_TROUBLES.services.begin(site, random);
      CHAT_TROUBLES.services.begin(site.world, random);
    },
  },
  "late edits": { excuses: {}, begin: ({ world }, random) => CHAT_TROUBLES["late drafts"].begin(world, random) },
  "room moved": {
    excuses: {},
    begin: (site, random) =>
      site.later(random.below(3 * ASKING_MS), () => {
        count(site.world, "change: room moved");
        return carryOut(site.world, "room moved", random.pick(site.world.rooms), random);
      }),
  },
};

const ordered = (changes) => (site, request) => {
  request.wasAskedFor = true;
  site.order(request, changes);
};
const proposed = (site, request) => site.propose([request], { speaker: UNLISTED });

/** `decisions` answer a request for approval, and `stopper` writes `/stop` once the job's number is shown. */
const KINDS = {
  ordered: { make: ordered({}) },
  redelivered: { make: ordered({ sentTwice: true }) },
  stopped: { make: ordered({}), stopper: COLLEAGUE },
  heckled: { make: ordered({}), stopper: UNLISTED },
  unlisted: { make: ordered({ speaker: UNLISTED }), isAllowed: false },
  forged: { make: ordered({ via: "forge" }), isAllowed: false },
  approved: {
    make: proposed,
    decisions: [
      ["approve", LISTED],
      ["approve", COLLEAGUE],
    ],
  },
  denied: {
    make: proposed,
    isAllowed: false,
    decisions: [
      ["approve", UNLISTED],
      ["deny", LISTED],
    ],
  },
};

/** Jobs from a chat, each in a room of its own. Everything follows from the seed, unless `fixed` names the troubles or kinds. */
export function runChatJobSchedule(seed, fixed = {}) {
  const random = randomFrom(seed);
  const sure = random.pick([null, "crashes", "crashes", "queue", "stalls", "services", "replies", "restart"]);
  const troubles =
    fixed.troubles ?? Object.keys(TROUBLES).filter((name) => sure && (random.chance(0.08) || name === sure));
  const tenant = () => ({
    runtime: random.pick(MODEL_APIS),
    channels: Array.from({ length: 1 + random.below(2) }, () => random.pick(Object.keys(CHANNELS))),
    jobs: fixed.limits ?? random.pick(LIMITS),
  });
  const setting = {
    tenants: { acme: tenant(), ...(random.chance(0.3) && { globex: tenant() }) },
    forge: random.pick(Object.keys(FORGES)),
    api: random.pick(JOB_APIS),
    turnMs: random.pick([0, 4 * SECOND, 15 * SECOND]),
    conducts: fixed.conducts ?? weighted(CONDUCTS),
    start: "2027-03-10T09:00:50Z",
    queueEveryStep: fixed.queueEveryStep,
    random,
  };

  return atChatSite(setting, async (site) => {
    const { world } = site;
    world.faults.latencyMs = () => random.below(30);
    world.faults.dropsCron = () => !world.isBusy;
    for (const room of world.rooms) {
      const kinds = (fixed.kinds ?? Object.keys(KINDS)).filter(
        (name) => room.driver !== "http" || !KINDS[name].decisions,
      );
      const request = site.expectJob(room, KINDS[random.pick(kinds.length > 0 ? kinds : ["unlisted"])]);
      site.later(random.below(ASKING_MS), () => request.make(site, request));
    }
    for (const name of troubles) TROUBLES[name].begin(site, random);
    site.startRunner();
    for (let leftMs = MINUTE; leftMs > 0; leftMs -= LOOK_MS) {
      await world.run(LOOK_MS);
      for (const request of site.requests) react(site, request);
    }

    world.stopFaults();
    world.faults.dropsCron = () => !world.isBusy;
    for (const { faults } of [site.model, site.provider]) faults.clear();
    const isSettled = await world.settle(2 * HOUR);
    await world.run(2 * MINUTE);
    const violations = [
      ...(isSettled ? [] : ["unsettled: work is open two hours on"]),
      ...jobViolations(site, excusesFor(troubles, TROUBLES)),
      ...new Set(world.platform.breaches),
    ];
    const { trace, logs } = world.platform;
    return { troubles, violations, trace, logs, bills: site.bills.length, tally: tally(site) };
  });
}

/** What people do about what their room shows. */
function react(site, request) {
  const { room, decisions, stopper } = request;
  const [prompt] = site.prompts(room);
  if (decisions && prompt && !request.wasAskedFor) {
    request.wasAskedFor = true;
    for (const [decision, speaker] of decisions) site.type(`/${decision} ${prompt}`, { room, speaker });
  }
  const job = site.jobIn(room);
  if (stopper && job && !request.hasHeardStop) {
    Object.assign(request, { hasHeardStop: true, wasStopped: stopper !== UNLISTED });
    site.type(`/stop ${job}`, { room, speaker: stopper });
  }
  if (site.said(room).some((text) => /^Stopped job/.test(text))) request.billsWhenStopped ??= site.bills.length;
}
