import * as worker from "../../workers/index.ts";
import { CHANNELS } from "./channels.js";
import { noFaults, Platform } from "./fake/index.js";
import { violations } from "./promises.js";
import { answerTo, idIn, REQUESTS } from "./requests.js";
import { RUNTIMES } from "./runtimes.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const keyOf = (byte) => Buffer.alloc(32, byte).toString("base64");
const ADMIN_TOKEN = "secret-token-of-the-operator";
const SERVICE = {
  service: "assistant",
  version: 1,
  responsibility: "Answers questions.",
  composition: { parts: ["Be brief."], guidance_heading: "# This team", safety_tail: "Be safe." },
  capabilities: { records: "none", writes: "none", egress: "none", outreach: "none", runtime_tools: "none" },
};

/**
 * Runs `story` in a new world. Each tenant is `{ runtime, channels, …its settings }`, with a room for each channel
 * named. The globals are the world's until the story ends, so only one world can run at a time.
 */
export async function simulate({ tenants = { acme: {} }, start = "2027-03-10T09:00:01Z", runtimes = {} }, story) {
  const secrets = { TOLLGATE_KEY: keyOf(1), TOLLGATE_ADMIN_TOKEN: ADMIN_TOKEN };
  const platform = new Platform(worker, secrets, Date.parse(start));
  try {
    const world = new World(platform, tenants, runtimes);
    await world.apply();
    const { items } = await world.activate();
    if (items.some(({ active }) => !active)) throw new Error(JSON.stringify(items));
    return await story(world);
  } finally {
    platform.close();
  }
}

/** The production Worker on the fake platform, with people on one side and paid runtimes on the other. */
class World {
  requests = [];
  tenants = {};
  /** What `apply` sends. A story may change it. */
  deployment = { channels: {}, runtimes: {}, services: { assistant: SERVICE }, tenants: {} };
  #rooms = 0;

  constructor(platform, tenants, runtimeSettings) {
    this.platform = platform;
    this.faults = platform.faults;
    const model = {
      turnMs: (input) => this.requests[idIn(input)]?.turnMs ?? 0,
      answer: (input) => this.requests[idIn(input)]?.answer ?? "Nobody asked that.",
    };
    this.channels = mapValues(CHANNELS, (connect) => connect(platform));
    this.runtimes = mapValues(RUNTIMES, (connect) => connect(platform, model));
    this.deployment.runtimes = mapValues(this.runtimes, ({ settings }, name) => ({
      ...settings,
      ...runtimeSettings[name],
    }));
    for (const [name, settings] of Object.entries(tenants)) this.#addTenant(name, settings);
    this.rooms = Object.values(this.tenants).flatMap(({ rooms }) => rooms);
  }

  get telegram() {
    return this.channels.telegram.simulator;
  }

  get ironclaw() {
    return this.runtimes.ironclaw.simulator;
  }

  get secrets() {
    return [
      ...Object.values(this.platform.secrets),
      ...Object.values(this.channels).flatMap(({ secrets }) => secrets),
      ...Object.values(this.tenants).map(({ credential }) => credential),
    ];
  }

  /** Somebody makes a request of a kind in the table. */
  ask(kind = "question", { room = this.rooms[0], ...changes } = {}) {
    const request = this.expect(kind, { room, ...changes });
    this.channels[room.driver][request.via](request);
    return request;
  }

  /** Only records the request, for a story that sends it in its own way. */
  expect(kind, { room, ...changes }) {
    const request = { ...REQUESTS[kind], kind, id: this.requests.length, speaker: 1, room, ...changes };
    if (request.elsewhere) request.room = this.#room(room.driver, room.tenant);
    request.text = request.words(request.id);
    if (request.paragraphs) request.answer ??= answerTo(request);
    this.requests.push(request);
    return request;
  }

  /** Asks, waits for everything to settle, and gives what was shown. */
  async converse(kind, changes) {
    const request = this.ask(kind, changes);
    await this.settle();
    return this.shown(request);
  }

  shown(request) {
    const all = this.channels[request.room.driver].shown();
    return all.flatMap((each) => (each.request === request && each.text !== null ? [each.text] : []));
  }

  bills() {
    const all = Object.values(this.runtimes).flatMap((runtime) => runtime.bills());
    return all.map((bill) => ({ ...bill, request: this.requests[idIn(bill.input)] }));
  }

  storage(tenant = "acme") {
    return this.platform.object("Tenant", tenant).storage;
  }

  run(ms) {
    return this.platform.clock.run(ms);
  }

  async until(isDone, ms = HOUR) {
    if (!(await this.platform.clock.run(ms, isDone))) throw new Error(`Still waiting for ${isDone}`);
  }

  async finish(work) {
    let done = false;
    Promise.allSettled([work]).then(() => {
      done = true;
    });
    await this.until(() => done);
    return work;
  }

  /** Lets days pass quickly, by leaving out the cron until the last hour, in which it visits every tenant. */
  async skip(ms) {
    const resumesAtMs = Date.now() + ms - HOUR - MINUTE;
    this.faults.dropsCron = () => Date.now() < resumesAtMs;
    await this.run(ms);
  }

  /** Says whether every sender was heard and every entry settled in time. */
  async settle(ms = HOUR) {
    const endMs = Date.now() + ms;
    for (let stepMs = SECOND; Date.now() < endMs; stepMs = Math.min(1.5 * stepMs, MINUTE)) {
      await this.run(stepMs);
      if (!this.#isBusy()) return true;
    }
    return false;
  }

  stopFaults() {
    Object.assign(this.faults, noFaults());
    this.misbehave(() => undefined);
  }

  misbehave(choose) {
    for (const driver of Object.values({ ...this.channels, ...this.runtimes })) driver.misbehave(choose);
  }

  /** Lets everything settle and any straggler land, and then lists what was violated. */
  async verdict(excuses = {}) {
    const settled = await this.settle(2 * HOUR);
    await this.run(2 * MINUTE);
    return [...(settled ? [] : ["unsettled: work is open two hours on"]), ...violations(this, excuses)];
  }

  admin(method, path, body) {
    const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
    const call = async () => {
      const response = await fetch(`${this.platform.url}/admin/v1${path}`, { method, headers, body });
      if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
      return response.json();
    };
    return this.finish(call());
  }

  apply = () => this.admin("PUT", "/deployment", JSON.stringify(this.deployment));
  activate = () => this.admin("POST", "/activations");
  status = (tenant = "acme") => this.admin("GET", `/tenants/${tenant}`);
  entries = async (tenant = "acme") => (await this.admin("GET", `/tenants/${tenant}/entries`)).items;

  #isBusy() {
    const isOpen = (storage) => storage.count("entries", "outcome IS NULL") + storage.count("gatherings") > 0;
    return (
      Object.values(this.channels).some(({ busy }) => busy) ||
      Object.keys(this.tenants).some((tenant) => isOpen(this.storage(tenant)))
    );
  }

  #addTenant(name, { runtime = "ironclaw", channels = ["telegram"], ...settings }) {
    const rooms = channels.map((driver) => this.#room(driver, name));
    const credential = this.runtimes[runtime].enrol(name);
    this.tenants[name] = { rooms, runtime, credential, budget: settings.budget };
    for (const { channel, settings } of rooms) this.deployment.channels[channel] = settings;
    this.deployment.tenants[name] = {
      ...settings,
      rooms: rooms.map((room) => room.name),
      chat: { service: "assistant", runtime, credential },
      guidance: `<!-- tenant-guidance v1 slug: ${name} service: assistant -->\n${`Follow guidance-of-${name}. `.repeat(20)}`,
    };
  }

  #room(driver, tenant) {
    const room = this.channels[driver].room(tenant, this.#rooms++);
    return { ...room, driver, tenant, name: `${room.channel}:${room.id}` };
  }
}

function mapValues(table, change) {
  return Object.fromEntries(Object.entries(table).map(([name, value]) => [name, change(value, name)]));
}
