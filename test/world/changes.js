import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES } from "./runtimes.js";
import { keyOf, SECOND } from "./world.js";

const RETRY_MS = 5 * SECOND;

export const BUDGETS = [{ turns: { day: 1 } }, { turns: { day: 3 } }, { turns_per_speaker: { day: 1 } }];

/**
 * What an operator may do while turns are under way. Each is given the room of a request, and leaves in the `changes`
 * of that room or its tenant what the checker needs to know.
 */
export const CHANGES = {
  persona: {
    make({ deployment }, { tenant }) {
      deployment.tenants[tenant].guidance += " Be kind.";
      deployment.services = structuredClone(deployment.services);
      deployment.services.assistant.composition.parts.push("Be exact.");
    },
  },
  runtime: {
    make(world, { tenant }, random) {
      const runtime = random.pick(Object.keys(RUNTIMES));
      Object.assign(world.deployment.tenants[tenant].chat, { runtime, credential: world.enrol(tenant, runtime) });
      return recorded(world.tenants[tenant], "runtime", { to: runtime });
    },
  },
  credential: {
    make(world, { tenant }) {
      const { chat } = world.deployment.tenants[tenant];
      chat.credential = world.enrol(tenant, chat.runtime);
    },
  },
  budget: {
    make(world, { tenant }, random) {
      const budget = random.pick([undefined, ...BUDGETS]);
      world.deployment.tenants[tenant].budget = budget;
      return recorded(world.tenants[tenant], "budget", { to: budget });
    },
  },
  "room moved": {
    make(world, room, random) {
      const others = Object.keys(world.tenants).filter((name) => name !== room.tenant);
      // An HTTP channel is one tenant's, so its rooms can only be removed.
      return passOn(world, room, room.driver === "http" ? undefined : random.pick(others));
    },
  },
  "room removed": { make: (world, room) => passOn(world, room) },
  pause: { make: (world, room, random) => suspend(world, room, random, "paused") },
  suspension: { make: (world, room, random) => suspend(world, room, random, "suspended") },
  // A payment's webhook comes twice.
  credit: {
    async make(world, { tenant }) {
      const record = recorded(world.tenants[tenant], "credit", { usd: 0.25 });
      for (const _ of [1, 2])
        await insist(world, "POST", `/tenants/${tenant}/credits`, { usd: 0.25, reference: "more" });
      return record;
    },
  },
  forgetting: { make: forget },
  "key rotation": {
    excuses: { interruptions: true },
    async make(world) {
      const deploy = (...keys) => {
        world.platform.secrets.TOLLGATE_KEY = keys.map(keyOf).join(",");
        world.suffer("call killed");
        world.platform.kill();
      };
      deploy(2, 1);
      while ((await insist(world, "POST", "/resealings")).items.some(({ waitingFor }) => waitingFor !== 0))
        await sleep(4 * RETRY_MS);
      deploy(2);
    },
  },
};

/** Makes the change, and applies the deployment until all of it is in force, as an operator would through any fault. */
export async function carryOut(world, name, room, random) {
  const before = JSON.stringify(world.deployment);
  const record = await CHANGES[name].make(world, room, random);
  if (JSON.stringify(world.deployment) !== before) {
    const activations = Object.values(world.tenants).map((tenant) => recorded(tenant, "activation", {}));
    await insist(world, "PUT", "/deployment", world.deployment);
    while ((await insist(world, "POST", "/activations")).items.some(({ active }) => !active)) await sleep(RETRY_MS);
    for (const activation of activations) activation.firstRequestAfter = world.requests.length;
  }
  if (record) record.firstRequestAfter = world.requests.length;
}

function recorded(holder, kind, record) {
  holder.changes = { ...holder.changes, [kind]: record };
  return Object.assign(record, { firstRequestAfter: Number.POSITIVE_INFINITY });
}

function passOn(world, room, to) {
  const { tenants } = world.deployment;
  const from = tenants[room.tenant];
  // A schedule cannot be left without its room.
  if (room.changes || !from.rooms.includes(room.name) || from.schedules.some((each) => each.room === room.name)) return;
  from.rooms = from.rooms.filter((name) => name !== room.name);
  tenants[to]?.rooms.push(room.name);
  // While a sender is still trying, there is no telling which of its requests have been stored.
  const firstRequestUnheard = world.channels[room.driver].busy ? 0 : world.requests.length;
  return recorded(room, "room", { to, firstRequestUnheard });
}

/** What had been paid for when this began must go. Whatever else the speaker asks before it is done may. */
async function forget(world, { tenant, channel, driver }, random) {
  const speaker = 1 + random.below(3);
  const paidFor = world.bills().flatMap((bill) => (bill.tenant === tenant ? bill.request : []));
  const erased = paidFor.filter((request) => request.speaker === speaker && request.room.channel === channel);
  const record = recorded(world.tenants[tenant], "forgetting", { channel, speaker, erased });
  const body = { speaker: `${channel}:${world.channels[driver].actor(speaker)}` };
  // So small a journal is one page.
  while ((await insist(world, "POST", `/tenants/${tenant}/erasures`, body)).open > 0) await sleep(RETRY_MS);
  return record;
}

/** `watch` is called once the tenant has stopped, and what it gives just before the tenant is resumed. */
export async function suspend(world, { tenant }, random, suspension, watch = () => () => {}) {
  const path = `/lifecycles/${tenant}/suspension`;
  const record = recorded(world.tenants[tenant], suspension, {});
  await insist(world, "PUT", path, { suspension });
  const [firstRequestHeld, stopWatching] = [world.requests.length, watch()];
  await sleep(random.below(random.pick([SECOND, 40 * SECOND])));
  stopWatching();
  for (const bill of world.bills().filter((each) => each.tenant === tenant && each.request?.id >= firstRequestHeld))
    world.platform.breach(`paused: request ${bill.request.id} was paid for while ${tenant} was ${suspension}`);
  await insist(world, "PUT", path, { suspension: null });
  return record;
}

export async function insist(world, method, path, body) {
  for (;;) {
    const response = await world.askAdmin(method, path, JSON.stringify(body)).catch(() => null);
    if (response?.ok) return response.json();
    if (response?.status < 500) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    await sleep(RETRY_MS);
  }
}
