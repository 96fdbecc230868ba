import { LEASE_MS } from "../../shared/domain/util/limits.ts";
import { passingFaults } from "../../simulators/model-apis/index.ts";
import { idIn } from "./requests.js";
import { MODEL_APIS } from "./runtimes.js";
import { SPEECH } from "./speech.js";
import { MINUTE, SECOND } from "./world.js";

const MODEL_CALLS = /^fetch (?!ironclaw|telegram|slack|files|http-|accounts)/;

/**
 * What can go wrong. `excuses` is what the checker must then let pass.
 * One with a `rarity` is chosen so many times less often.
 * `density` multiplies the rates, so that a schedule with little work still meets its faults.
 */
export const TROUBLES = {
  crashes: {
    excuses: { interruptions: true },
    begin(world, random, density = 1) {
      const rate = density * random.pick([0.003, 0.01, 0.04]);
      atBoundary(world, (actor) => {
        if (!random.chance(Math.min(rate, 0.06))) return;
        const isAlone = random.chance(0.8);
        count(world, isAlone ? "crash" : "restart");
        const kinds = isAlone
          ? [actor.kind]
          : random.pick([[], ["Tenant"], ["Call"], ["Registry"], ["queue", "fetch"]]);
        if (kinds.length === 0 || kinds.includes("Call")) world.suffer("call killed");
        if (isAlone) actor.kill();
        else world.platform.kill(...kinds);
      });
    },
  },
  queue: {
    excuses: {},
    begin(world, random) {
      const delay = () => random.below(random.pick([5, 5, 300, 40 * SECOND]));
      world.faults.queueDelays = () => {
        const length = random.pick([0, 1, 1, 2, 3]);
        if (length !== 1) count(world, length === 0 ? "queue message lost" : "queue message repeated");
        return Array.from({ length }, delay);
      };
      world.faults.failsQueueSend = () => random.chance(0.1) && count(world, "queue send failed");
    },
  },
  // A call to an object that takes longer than a lease makes a step that is presumed dead and is not.
  stalls: {
    excuses: { interruptions: true },
    begin(world, random, density = 1) {
      const rate = Math.min(0.15, density * random.pick([0.03, 0.1]));
      // The last lands just as the lease has passed on, while the next step is still at work.
      const stall = () =>
        random.pick([random.below(15 * SECOND), random.below(45 * SECOND), LEASE_MS + random.below(300)]);
      world.faults.latencyMs = (route) =>
        !route.startsWith("fetch") && random.chance(rate) && count(world, "stall") ? stall() : random.below(30);
    },
  },
  // The watchdog may come only after a turn's time is up.
  alarms: {
    excuses: { lateness: true },
    begin(world, random) {
      world.faults.dropsAlarm = () => random.chance(0.3) && count(world, "alarm dropped");
    },
  },
  services: {
    excuses: { interruptions: true, failures: true },
    begin(world, random, density = 1) {
      const rate = Math.min(0.35, density * random.pick([0.05, 0.25]));
      world.misbehave((faults, body) =>
        random.chance(rate) && count(world, "service fault") ? meet(world, body, random.pick(faults)) : undefined,
      );
    },
  },
  // None of these is billed or lasts, so every question is still owed its answer. A third 500 in a row would be final.
  overload: {
    excuses: {},
    begin(world, random) {
      const rate = random.pick([0.5, 1]);
      const faults = passingFaults.filter((fault) => fault !== "500");
      for (const { faults: planned } of modelApis(world, random)) {
        const { decide } = planned;
        planned.decide = (operation, body) =>
          random.chance(rate) && count(world, "provider overloaded") ? random.pick(faults) : decide?.(operation, body);
      }
    },
  },
  // A call that meets a server which has only just gone down cannot be told from one that was cut.
  down: {
    excuses: { interruptions: true },
    rarity: 2,
    begin(world, random) {
      const servers = modelApis(world, random);
      let boundariesLeft = 1 + random.below(60);
      atBoundary(world, () => {
        if (--boundariesLeft === 0 && count(world, "provider down")) for (const server of servers) server.down = true;
      });
    },
  },
  evictions: {
    excuses: {},
    begin(world, random, density = 1) {
      const rate = density * random.pick([0.002, 0.01]);
      atBoundary(world, () => {
        if (random.chance(rate) && random.pick([...world.platform.objects.values()]).evict()) count(world, "eviction");
      });
    },
  },
  // The request has taken effect, and its sender does not learn that in time.
  replies: {
    excuses: { interruptions: true, lateness: true },
    begin(world, random, density = 1) {
      const rate = density * random.pick([0.01, 0.04]);
      world.faults.losesReply = (label) =>
        random.chance(rate) && count(world, MODEL_CALLS.test(label) ? "model's reply lost" : "reply lost");
      world.faults.replyDelayMs = () =>
        random.chance(2 * rate) && count(world, "reply slow") ? random.below(random.pick([10, 40]) * SECOND) : 0;
    },
  },
  // Chance seldom loses one reply's placeholder many times in a row.
  placeholders: {
    excuses: { interruptions: true },
    rarity: 3,
    begin(world) {
      const [{ losesReply }, { decide }] = [world.faults, world.slack.faults];
      const lose = () => count(world, "placeholder lost");
      world.faults.losesReply = (label) => (label.endsWith("sendMessage") && lose()) || losesReply(label);
      // On Slack, one that was posted would be found again.
      world.slack.faults.decide = (method) =>
        method === "chat.postMessage" && lose() ? "502-nothing-stored" : decide?.(method);
    },
  },
  // An edit hangs, and lands long after the answer is whole.
  "late drafts": {
    excuses: {},
    begin(world, random) {
      for (const [{ faults }, edit] of [
        [world.telegram, "editMessageText"],
        [world.slack, "chat.update"],
      ]) {
        const { decide } = faults;
        faults.decide = (method) =>
          method === edit && random.chance(0.3) && count(world, "edit landed late")
            ? "hang-then-store-late"
            : decide?.(method);
      }
    },
  },
  // A jump forward can end a lease, or a turn's time.
  clock: {
    excuses: { interruptions: true, lateness: true },
    begin(world, random, density = 1) {
      let jumpsLeft = 1 + random.below(3);
      atBoundary(world, () => {
        if (jumpsLeft === 0 || !random.chance(density * 0.004)) return;
        jumpsLeft--;
        const ms = random.pick([-1, 1]) * random.below(random.pick([5 * SECOND, MINUTE, MINUTE, 12 * MINUTE]));
        count(world, ms < 0 ? "clock back" : "clock forward");
        world.platform.jumpClock(ms);
      });
    },
  },
};

/** Notes a provider's fault on the question whose call it meets, and gives it back. */
function meet({ requests }, body, fault) {
  const met =
    body === SPEECH ? requests.filter(({ kind }) => kind === "voice") : [requests[idIn(body ?? "")] ?? []].flat();
  for (const request of met) request.faults = [...(request.faults ?? []), fault];
  return fault;
}

/** Most of them, so that a tenant's fallback may be spared or not. */
function modelApis({ runtimes }, random) {
  return MODEL_APIS.filter(() => random.chance(0.75)).map((name) => runtimes[name].simulator);
}

/** Adds to whatever happens at each boundary already. */
export function atBoundary({ faults }, action) {
  const earlier = faults.atBoundary;
  faults.atBoundary = (actor, label) => {
    earlier(actor, label);
    action(actor, label);
  };
}

/** Counts a fault, unless it met nothing. It is always true, so that it can stand in a condition. */
export function count(world, kind) {
  world.suffer(kind);
  if (world.isBusy) world.injected[kind] = (world.injected[kind] ?? 0) + 1;
  return true;
}
