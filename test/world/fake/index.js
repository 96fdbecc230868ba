import { readFileSync } from "node:fs";
import { parse } from "smol-toml";
import { Actor, acting, PlatformError } from "./actor.js";
import { Clock } from "./clock.js";
import { FixedLengthStream, Network } from "./network.js";
import { ObjectHost } from "./objects.js";
import { Queue } from "./queue.js";
import { SOCKET_GLOBALS } from "./sockets.js";

/** @type {any} */
const wrangler = parse(readFileSync(/** @type {any} */ (new URL("../../../wrangler.toml", import.meta.url)), "utf8"));
/** Work in the background is cancelled after 30 s, and a step must end well before that. */
const BACKGROUND_MS = 30_000;
const STEP_MS = 25_000;
const BRIEF_REQUEST_MS = 2000;
const CRON_MS = 60_000;
const ISOLATES = 2;
const RELAYS = /\/broker\/job\/(model|git)\//;

/**
 * What the platform does when nothing goes wrong. A test replaces any of these.
 * @returns {Record<string, (...args: any[]) => any>}
 */
export const noFaults = () => ({
  /** Called with the actor and a label at every boundary. It may kill anybody. */
  atBoundary: () => {},
  latencyMs: () => 1,
  /** These two come after the request has taken effect. */
  replyDelayMs: () => 0,
  losesReply: () => false,
  /** One delay for each time that the message is delivered. */
  queueDelays: () => [1],
  failsQueueSend: () => false,
  dropsAlarm: () => false,
  dropsCron: () => false,
});

/** As much of Cloudflare as the Worker uses, with the limits that production enforces and workerd does not. */
export class Platform {
  faults = noFaults();
  network = new Network(this);
  queue = new Queue(this, wrangler.queues.consumers[0].max_batch_size);
  objects = new Map();
  actors = new Set();
  logs = [];
  breaches = [];
  /** For each class of object whose databases are used again, the options of its `Storage`. */
  reusable = {};
  /** Every boundary crossed, in order. */
  trace = [];
  #module;
  #isolates = [];
  #invocations = 0;
  #replaced = [];

  /** Beside those of wrangler.toml. */
  vars = {};

  constructor(module, secrets, startMs) {
    this.#module = module;
    this.secrets = secrets;
    this.clock = new Clock(startMs);
    this.url = this.network.serve("gateway.test", { fetch: (request) => this.serve(request) });
    this.#replace(Date, { now: () => this.clock.nowMs });
    this.#replace(globalThis, {
      fetch: this.network.fetch,
      FixedLengthStream,
      setTimeout: (action, ms) => this.#setTimeout(action, ms),
      clearTimeout: (event) => {
        event?.actor?.timers?.delete(event);
        this.clock.cancel(event);
      },
      ...SOCKET_GLOBALS,
    });
    this.#replace(AbortSignal, { timeout: (ms) => this.#timeout(ms) });
    for (const level of ["log", "warn", "error"]) {
      const print = console[level];
      this.#replace(console, { [level]: (...parts) => (acting() ? this.#log(parts.join(" ")) : print(...parts)) });
    }
    this.#scheduleCron();
  }

  close() {
    for (const [target, originals] of this.#replaced) Object.assign(target, originals);
    for (const { storage } of this.objects.values()) storage.close();
  }

  object(kind, name) {
    const id = `${kind} ${name}`;
    if (!this.objects.has(id)) this.objects.set(id, new ObjectHost(this, this.#module[kind], name));
    return this.objects.get(id);
  }

  /** Kills every actor of these kinds. With none named it is a deploy: all die, and the isolates are new. */
  kill(...kinds) {
    for (const actor of [...this.actors]) if (kinds.length === 0 || kinds.includes(actor.kind)) actor.kill();
    if (kinds.length === 0) this.#isolates = [];
  }

  /** Sets the time of day forward or back under everybody who is at work. */
  jumpClock(ms) {
    for (const actor of this.actors) actor.sawClockJump = true;
    this.clock.jump(ms);
  }

  newEnv() {
    const namespaces = wrangler.durable_objects.bindings.map(({ name, class_name }) => [
      name,
      { getByName: (objectName) => this.object(class_name, objectName).stub() },
    ]);
    return {
      ...wrangler.vars,
      ...this.vars,
      ...this.secrets,
      ...Object.fromEntries(namespaces),
      STEPS: this.queue.binding,
    };
  }

  admit(actor) {
    this.actors.add(actor);
    actor.onDeath(() => this.actors.delete(actor));
    return actor;
  }

  /**
   * A boundary. It is an event of its own, so that nobody is killed halfway through synchronous code.
   * @returns {Promise<void>}
   */
  cross(actor, label) {
    return new Promise((resolve) => this.clock.after(0, () => this.#survives(actor, label) && resolve()));
  }

  travel(route) {
    return new Promise((resolve) => this.clock.after(this.faults.latencyMs(route), resolve));
  }

  /** `left` says that the client has closed its connection. */
  serve(request, left) {
    return this.#invoke("fetch", request, left);
  }

  consume(messages) {
    this.#invoke("queue", { messages }).catch(() => {});
  }

  breach(description) {
    this.breaches.push(description);
    return description;
  }

  checkOutsideCall(actor, label) {
    if (actor.kind === "Tenant") this.breach(`outside call: ${actor.name} called ${label}`);
  }

  noteThrown(actor, error) {
    if (!(error instanceof PlatformError)) this.breach(`thrown: in ${actor.name}, ${error.stack}`);
    return error;
  }

  #survives(actor, label) {
    if (!actor.alive) return false;
    this.trace.push(`${this.clock.nowMs} ${actor.name} ${label}`);
    this.faults.atBoundary(actor, label);
    return actor.alive;
  }

  #setTimeout(action, ms) {
    const actor = acting();
    if (!actor) return this.clock.after(ms, action);
    const timer = this.clock.after(ms, () => {
      actor.timers?.delete(timer);
      if (this.#survives(actor, "wakes")) actor.run(action);
    });
    actor.timers?.add(timer);
    return Object.assign(timer, { actor });
  }

  #timeout(ms) {
    const controller = new AbortController();
    this.#setTimeout(() => controller.abort(), ms);
    return controller.signal;
  }

  /** Gives the handler's result. The invocation goes on until its background work is done. */
  #invoke(handler, event, left) {
    const number = this.#invocations++;
    this.#isolates[number % ISOLATES] ??= this.newEnv();
    const env = this.#isolates[number % ISOLATES];
    const actor = this.admit(new Actor(handler, `${handler} ${number}`));
    const background = [];
    const ctx = { waitUntil: (work) => background.push(work.catch((error) => this.noteThrown(actor, error))) };
    return new Promise((resolve, reject) => {
      actor.onDeath(reject);
      if (left) {
        const told = new AbortController();
        event = new Request(event, { signal: told.signal });
        left.addEventListener("abort", () => {
          reject(left.reason);
          this.cross(actor, "loses its client").then(() => actor.run(() => told.abort()));
        });
      }
      actor.run(async () => {
        try {
          await this.cross(actor, "starts");
          let result = await this.#module.default[handler](event, env, ctx);
          if (handler === "fetch" && RELAYS.test(event.url)) result = await relayed(result);
          if (handler === "fetch") await this.cross(actor, "responds");
          if (result?.headers?.get("content-type")?.startsWith("text/event-stream") && !RELAYS.test(event.url))
            await streamed(actor, result, resolve);
          else resolve(result);
        } catch (error) {
          reject(this.noteThrown(actor, error));
        }
        const overrun = () =>
          actor.alive && !actor.sawClockJump && this.breach(`long step: ${actor.name} ran past ${STEP_MS} ms`);
        actor.backgroundSinceMs = Date.now();
        const limit = this.clock.after(STEP_MS + 1, overrun);
        const cutOff = this.clock.after(BACKGROUND_MS, () => actor.kill());
        for (const work of background) await work;
        this.clock.cancel(limit);
        this.clock.cancel(cutOff);
        // Walking away from a request is not ending it. Only a typing indicator, which is brief, may be cut off.
        if (actor.awaitingHeaders.values().some(({ atMs }) => Date.now() - atMs > BRIEF_REQUEST_MS)) overrun();
        actor.kill();
      });
    });
  }

  #scheduleCron() {
    this.clock.after(CRON_MS - (this.clock.nowMs % CRON_MS), () => {
      this.#scheduleCron();
      if (!this.faults.dropsCron()) this.#invoke("scheduled", { scheduledTime: this.clock.nowMs }).catch(() => {});
    });
  }

  /** The product catches and logs its own bugs, which would hide them from a test. */
  #log(line) {
    this.logs.push(line);
    if (/"error":"(?!PlatformError")/.test(line)) this.breach(`thrown: ${line}`);
  }

  #replace(target, replacements) {
    this.#replaced.push([target, Object.fromEntries(Object.keys(replacements).map((key) => [key, target[key]]))]);
    Object.assign(target, replacements);
  }
}

/** An invocation lives for as long as its response streams, and its death cuts that off. */
async function relayed(response) {
  const body = await response.arrayBuffer().catch(() => Promise.reject(new PlatformError("The stream broke")));
  return new Response(body, response);
}

/** The same, for a caller that reads each piece as it comes. It ends when the body does, or when the caller leaves. */
async function streamed(actor, response, respond) {
  const reader = response.body.getReader();
  const left = Promise.withResolvers();
  /** @type {any} */
  let caller;
  const start = (controller) => {
    caller = controller;
  };
  respond(new Response(new ReadableStream({ start, cancel: () => left.resolve(null) }), response));
  const forget = actor.onDeath((error) => caller.error(error));
  for (;;) {
    const read = await Promise.race([left.promise, reader.read()]);
    if (!actor.alive) return;
    if (read?.done === false) caller.enqueue(read.value);
    else {
      forget();
      return read ? caller.close() : reader.cancel();
    }
  }
}
