import { CALL_FAULTS, REVISIONS } from "../../support/ticket-server.js";
import { mayGoUnanswered } from "../causes.js";
import { CHANNELS } from "../channels.js";
import { named } from "../promises.js";
import { randomFrom } from "../random.js";
import { MODEL_APIS } from "../runtimes.js";
import { count, TROUBLES } from "../troubles.js";
import { HOUR, MINUTE, SECOND } from "../world.js";
import { atSite, creating, searching, titleOf } from "./site.js";

/** Who decides, in order, and how. Speaker 1 is the asker. */
const CONDUCTS = {
  approves: [["approve", 1]],
  insists: [
    ["approve", 1],
    ["approve", 1],
    ["approve", 1],
  ],
  wavers: [
    ["approve", 1],
    ["deny", 1],
  ],
  denies: [
    ["approve", 2],
    ["deny", 1],
  ],
  ignores: [["approve", 2]],
};

/** Questions that each want one write. Everything follows from the seed, unless `fixed` names the troubles or the conduct. */
export function runToolSchedule(seed, fixed = {}) {
  const random = randomFrom(seed);
  const sure = random.pick(["crashes", "crashes", "stalls", "replies", "queue", "services"]);
  const troubles = fixed.troubles ?? Object.keys(TROUBLES).filter((name) => name === sure || random.chance(0.1));
  const tenant = () => ({ runtime: random.pick(MODEL_APIS), channels: [random.pick(Object.keys(CHANNELS))] });
  const tenants = { acme: tenant(), ...(random.chance(0.2) && { globex: tenant() }) };

  return atSite({ tenants, revision: random.pick(REVISIONS), queueEveryStep: fixed.queueEveryStep }, async (site) => {
    const { world, server } = site;
    const seen = new Set();
    const decideOnNew = () => {
      for (const prompt of world.rooms.flatMap((room) => site.prompts(room))) {
        const name = `${prompt.room.name} ${prompt.id}`;
        if (seen.has(name)) continue;
        seen.add(name);
        for (const [decision, speaker] of CONDUCTS[fixed.conduct ?? random.pick(Object.keys(CONDUCTS))])
          site.decide(prompt, decision, speaker, { typed: random.chance(0.3) });
      }
    };
    world.faults.latencyMs = () => random.below(30);
    world.faults.dropsCron = () => !world.isBusy;
    // Half of the schedules spend all their faults on what follows a decision.
    const beginTroubles = () => {
      for (const name of troubles) TROUBLES[name].begin(world, random, 3);
      if (troubles.includes("services"))
        server.faults.decide = (operation) =>
          random.chance(0.3) && count(world, "tool fault")
            ? random.pick(operation === "call" ? CALL_FAULTS : ["502", "hang-up"])
            : undefined;
    };
    const isLate = random.chance(0.5);
    if (!isLate) beginTroubles();
    for (let left = 1 + random.below(3); left > 0; left--) {
      const looksFirst = random.chance(0.3);
      const plan = (request) => [...(looksFirst ? [[searching("it")]] : []), [creating(titleOf(request))]];
      site.ask(plan, { room: random.pick(world.rooms) });
    }
    await world.run(10 * SECOND);
    if (isLate) beginTroubles();
    if (random.chance(0.15)) setTimeout(() => site.type("/stop"), random.below(SECOND));
    for (let looks = 0; looks < 6; looks++) {
      decideOnNew();
      await world.run(10 * SECOND);
    }
    world.stopFaults();
    server.faults.clear();
    world.faults.dropsCron = () => !world.isBusy;
    await world.settle(HOUR);
    // Slack sends a press only once, so somebody whose press got no answer presses again.
    for (const { prompt, decision, speaker } of [...site.decisions])
      if (prompt.room.driver === "slack" && prompt.message.buttons.length > 0) site.decide(prompt, decision, speaker);
    decideOnNew();
    const isSettled = await world.settle(2 * HOUR);
    await world.run(2 * MINUTE);

    const violations = [
      ...(isSettled ? [] : ["unsettled: work is open two hours on"]),
      ...site.violations(),
      ...paidAndAnsweredOnce(site),
    ];
    const { trace, logs } = world.platform;
    const tally = { faults: world.injected, writes: { "asked for": seen.size, run: server.created.length } };
    return { troubles, violations, trace, logs, bills: site.runs.length, tally };
  });
}

/** A question is answered after its write is decided. Nobody here presses Retry, so no call may be made twice. */
function* paidAndAnsweredOnce(site) {
  const { world, decisions, runs } = site;
  if (new Set(runs.map(({ rawBody }) => rawBody)).size < runs.length) yield "paid twice: a call was made again";
  for (const request of world.requests.filter(({ rounds }) => rounds)) {
    const { length: times } = site.said(request.room).filter(({ text }) => text.includes(request.answer));
    const prompt = site.prompts(request.room).findLast(({ title }) => title === titleOf(request));
    const isDecided = decisions.some(
      (each) => each.prompt.id === prompt?.id && each.prompt.room === request.room && each.speaker === 1,
    );
    const mayBeStopped = world.requests.some(({ text, room }) => text === "/stop" && room === request.room);
    if (times > 1) yield `doubled: ${named(request)} was answered ${times} times`;
    if (times === 0 && (!prompt || isDecided) && !mayBeStopped && !mayGoUnanswered(request, world))
      yield `unanswered: ${named(request)} met no fault`;
  }
}
