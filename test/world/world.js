import { deepStrictEqual } from "node:assert";
import { openDatabase } from "../../durable-objects/storage.ts";
import book from "../../migrations/book/index.ts";
import registry from "../../migrations/registry/index.ts";
import tenant from "../../migrations/tenant/index.ts";
import { ApiClient } from "../../shared/api/client.ts";
import { ROUTES } from "../../shared/api/routes.ts";
import * as worker from "../../workers/index.ts";
import { mapValues } from "../support/map-values.js";
import { SERVICE } from "../support/service.js";
import { apiCallers } from "./api-callers.js";
import { CHANNELS } from "./channels.js";
import { noFaults, Platform } from "./fake/index.js";
import { trackSignals } from "./fake/signals.js";
import { violations } from "./promises.js";
import { answerTo, idIn, REQUESTS, roundOf } from "./requests.js";
import { MODEL_APIS, RUNTIMES } from "./runtimes.js";
import { speech } from "./speech.js";
import { STORES } from "./stores.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const keyOf = (byte) => Buffer.alloc(32, byte).toString("base64");
const PATIENCE_MS = 20 * MINUTE;
const ADMIN_TOKEN = "secret-token-of-the-operator-of-the-world";

const migrated = (migrations) => ({ shelf: [], prepare: (storage) => openDatabase(storage, migrations) });
const REUSABLE = {
  Book: migrated(book),
  Call: { shelf: [], prepare() {} },
  Registry: migrated(registry),
  Tenant: migrated(tenant),
};

/**
 * Runs `story` in a new world. Each tenant is `{ runtime, fallback, transcription, channels, store, …its settings }`,
 * with a room for each channel named. With a store it also has `desks`: the private rooms of its contributor.
 * `prepare` may change the world before it is first applied.
 * `code` runs in place of today's Worker.
 * With `reuseStorage` an object starts on a database that is empty but already migrated, which is much quicker.
 * `queueEveryStep` sets TOLLGATE_QUEUE_EVERY_STEP.
 * The globals are the world's until the story ends, so only one world can run at a time.
 * @param {any} setting
 */
export async function simulate(
  {
    tenants = { acme: {} },
    start = "2027-03-10T09:00:01Z",
    runtimes = {},
    prepare,
    reuseStorage = false,
    code = worker,
    queueEveryStep = false,
  },
  story,
) {
  const secrets = { TOLLGATE_KEY: keyOf(1), TOLLGATE_ADMIN_TOKEN: ADMIN_TOKEN };
  const platform = new Platform(code, secrets, Date.parse(start));
  platform.vars.TOLLGATE_QUEUE_EVERY_STEP = queueEveryStep;
  if (reuseStorage) platform.reusable = REUSABLE;
  const releaseSignals = trackSignals();
  try {
    const world = new World(platform, tenants, runtimes);
    prepare?.(world);
    await world.apply();
    const { items } = await world.activate();
    if (items.some(({ active }) => !active)) throw new Error(JSON.stringify(items));
    for (const [name, { store }] of Object.entries(world.tenants)) await world.stores[store]?.stock(name, world.admin);
    return await story(world);
  } finally {
    platform.close();
    releaseSignals();
  }
}

/** The production Worker on the fake platform, with people on one side and paid runtimes on the other. */
class World {
  requests = [];
  tenants = {};
  /** What `apply` sends. A story may change it. */
  deployment = { channels: {}, runtimes: {}, services: { assistant: SERVICE }, tenants: {} };
  /** How many faults of each kind came while work was in flight. */
  injected = {};
  /** The faults that can cost a question its answer, each as `{ kind, firstRequestAfter }`. */
  mishaps = [];
  #rooms = 0;
  #errands = 0;
  #credentials = [];

  constructor(platform, tenants, runtimeSettings) {
    this.platform = platform;
    this.faults = platform.faults;
    const model = {
      turnMs: (input) => this.requests[idIn(input)]?.turnMs ?? 0,
      firstTokenMs: (input) => this.requests[idIn(input)]?.firstTokenMs,
      answer: (input) => this.requests[idIn(input)]?.answer ?? "Nobody asked that.",
      useTools: (input, tools) => this.requests[idIn(input)]?.useTools?.(roundOf(input, tools), tools),
    };
    this.channels = mapValues({ ...CHANNELS, api: apiCallers }, (connect) => connect(platform, this));
    this.runtimes = mapValues(RUNTIMES, (connect) => connect(platform, model));
    this.speech = speech(platform);
    this.stores = mapValues(STORES, (connect) => connect(platform));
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

  get slack() {
    return this.channels.slack.simulator;
  }

  get accounts() {
    return this.stores.http.simulator;
  }

  get ironclaw() {
    return this.runtimes.ironclaw.simulator;
  }

  get secrets() {
    return [
      ...Object.values(this.platform.secrets),
      ...[...Object.values(this.channels), ...Object.values(this.stores)].flatMap(({ secrets }) => secrets),
      ...this.speech.secrets,
      ...this.#credentials,
    ];
  }

  get isBusy() {
    const isOpen = (storage) => storage.count("entries", "outcome IS NULL") + storage.count("gatherings") > 0;
    return (
      this.#errands > 0 ||
      Object.values(this.channels).some(({ busy }) => busy) ||
      Object.keys(this.tenants).some((tenant) => isOpen(this.storage(tenant)))
    );
  }

  /** Gives a new credential for the tenant. */
  enrol(tenant, runtime) {
    this.#credentials.push(this.runtimes[runtime].enrol(tenant));
    return this.#credentials.at(-1);
  }

  suffer(kind) {
    this.mishaps.push({ kind, firstRequestAfter: this.requests.length });
  }

  /** The world is busy until `work` is done. */
  errand(work) {
    this.#errands++;
    return work.finally(() => this.#errands--);
  }

  /** Somebody makes a request of a kind in the table. */
  ask(kind = "question", { room = this.rooms[0], ...changes } = {}) {
    const request = this.expect(kind, { room, ...changes });
    this.channels[room.driver][request.via](request);
    return request;
  }

  /** Only records the request, for a story that sends it in its own way. */
  expect(kind, { room, ...changes }) {
    const request = { speaker: room.speaker ?? 1, ...REQUESTS[kind], kind, id: this.requests.length, room, ...changes };
    if (request.elsewhere) request.room = this.#room(room.driver, room.tenant);
    request.text = request.words(request.id);
    if (request.fileOf) request.files ??= [request.fileOf(request.id)];
    if (request.paragraphs) request.answer ??= answerTo(request);
    this.requests.push(request);
    return request;
  }

  /** Gives a room its one schedule, to be applied. It ticks once, in `afterMs`, unless `timing` says otherwise. */
  schedule(room, afterMs, timing = {}) {
    const request = this.expect("tick", { room });
    const [, month, day, hour, minute, second] = new Date(Date.now() + afterMs).toISOString().split(/\D/).map(Number);
    const cron = `${second} ${minute} ${hour} ${day} ${month} *`;
    // A callback names the schedule and not the room, so there the two have one name.
    const name = String(room.id).toLowerCase().replace("-", "");
    const settings = { name, cron, time_zone: "UTC", room: room.name, question: request.text, ...timing };
    this.deployment.tenants[room.tenant].schedules.push(settings);
    return Object.assign(request, { settings });
  }

  /** The contributor shares a note, reads the echo, and then makes the `confirmation` or leaves it at that. */
  async contribute(room, confirmation) {
    const note = this.ask("share", { room });
    if (note.reply.test(await this.errand(this.#read(note))) && confirmation)
      await this.errand(this.#read(this.ask("confirm", { room, note, ...confirmation })));
  }

  /** Asks, waits for everything to settle, and gives what was shown. */
  async converse(kind, changes) {
    const request = this.ask(kind, changes);
    await this.settle();
    return this.shown(request);
  }

  shown(request) {
    const all = this.allShown([this.channels[request.room.driver]]);
    return all.flatMap((each) => (each.request === request && each.text !== null ? [each.text] : []));
  }

  allShown(channels = Object.values(this.channels)) {
    const tickIn = (name) => this.requests.find(({ kind, room }) => kind === "tick" && room.name === name);
    const all = channels.flatMap((channel) => channel.shown());
    return all.map(({ request, unpromptedIn, text }) => ({ request: request ?? tickIn(unpromptedIn), text }));
  }

  notes() {
    return Object.values(this.stores).flatMap((store) => store.notes());
  }

  bills() {
    const all = Object.entries(this.runtimes).flatMap(([runtime, { bills }]) =>
      bills().map((bill) => ({ ...bill, runtime })),
    );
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
      if (!this.isBusy) return true;
    }
    return false;
  }

  stopFaults() {
    Object.assign(this.faults, noFaults());
    this.misbehave(() => undefined);
    for (const name of MODEL_APIS) this.runtimes[name].simulator.down = false;
  }

  misbehave(choose) {
    for (const driver of [this.channels, this.runtimes, this.stores].flatMap(Object.values)) driver.misbehave(choose);
    this.speech.misbehave(choose);
  }

  /** Lets everything settle and any straggler land, and then lists what was violated. */
  async verdict(excuses = {}) {
    const settled = await this.settle(2 * HOUR);
    await this.run(2 * MINUTE);
    return [...(settled ? [] : ["unsettled: work is open two hours on"]), ...violations(this, excuses)];
  }

  /** One attempt, which leaves running the clock to others. */
  askAdmin(method, path, body) {
    const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
    return fetch(`${this.platform.url}/admin/v1${path}`, { method, headers, body });
  }

  admin = (method, path, body) => {
    const call = async () => {
      const response = await this.askAdmin(method, path, body);
      if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
      return response.json();
    };
    return this.finish(call());
  };

  /** A route by its name. The reply is held to the schema that is published for it. */
  async call(name, input, token = ADMIN_TOKEN) {
    const reply = await this.finish(new ApiClient(this.platform.url, token).call(name, input));
    deepStrictEqual(ROUTES[name].reply.parse(reply), reply);
    return reply;
  }

  apply = () => this.admin("PUT", "/deployment", JSON.stringify(this.deployment));
  activate = () => this.admin("POST", "/activations");
  status = (tenant = "acme") => this.admin("GET", `/tenants/${tenant}`);
  entries = async (tenant = "acme") => (await this.admin("GET", `/tenants/${tenant}/entries`)).items;

  /** Gives the reply, unless its reader gave up first. */
  async #read(request) {
    const endMs = Date.now() + PATIENCE_MS;
    while (this.shown(request).length === 0 && Date.now() < endMs) {
      await new Promise((resolve) => setTimeout(resolve, 2 * SECOND));
    }
    return this.shown(request)[0];
  }

  #addTenant(name, { runtime = "ironclaw", fallback, transcription, channels = ["telegram"], store, ...settings }) {
    const rooms = channels.map((driver) => this.#room(driver, name));
    const credential = this.enrol(name, runtime);
    const speaker = 100 + this.#rooms;
    const bound = rooms.filter(({ settings }) => settings);
    const drivers = store ? [...new Set(bound.map(({ driver }) => driver))] : [];
    const desks = drivers.map((driver) => ({ ...this.#room(driver, name, true), speaker }));
    const contributors = desks.map((desk) => ({
      name: "one",
      room: desk.name,
      actor: this.channels[desk.driver].actor(speaker),
    }));
    this.tenants[name] = { rooms, desks, store, runtime, fallback, credential, budget: settings.budget, changes: {} };
    for (const { channel, settings } of bound) this.deployment.channels[channel] = settings;
    // A fallback has the key of its runtime, and a bill is traced to its tenant by the key.
    const spare = fallback && `fallback-of-${name}`;
    if (spare)
      this.deployment.runtimes[spare] = { ...this.deployment.runtimes[fallback], key: this.enrol(name, fallback) };
    const ears = transcription && `ears-of-${name}`;
    if (ears) this.deployment.runtimes[ears] = this.speech.settingsFor(name, transcription);
    this.deployment.tenants[name] = {
      schedules: [],
      records: store && { ...this.stores[store].enrol(name), contributors },
      ...settings,
      rooms: bound.map((room) => room.name),
      chat: { service: "assistant", runtime, credential, fallback: spare, transcription: ears },
      guidance: `<!-- tenant-guidance v1 slug: ${name} service: assistant -->\n${`Follow guidance-of-${name}. `.repeat(20)}`,
    };
  }

  #room(driver, tenant, isPrivate = false) {
    const room = this.channels[driver].room(tenant, this.#rooms++, isPrivate);
    return { ...room, driver, tenant, name: `${room.channel}:${room.id}` };
  }
}
