// The production Worker, with `ctx.container` filled in. It runs in workerd, and asks platform.js for everything.
import { env as workerEnv } from "cloudflare:workers";
import production, { Job as ProductionJob } from "../../../workers/index.ts";

export * from "../../../workers/index.ts";

/** What each loopback binding was made from, so that an intercept can outlive this process as a real one does. */
const recipes = new WeakMap();

class Container {
  running = false;
  images = {};
  #id;
  #started = Promise.resolve();

  constructor(id) {
    this.#id = id;
  }

  async attach() {
    Object.assign(this, await this.#ask("attach"));
  }

  start(options) {
    if (this.running) throw new Error("start() cannot be called on a container that is already running.");
    this.running = true;
    this.#started = this.#ask("start", options);
  }

  async monitor() {
    await this.#started;
    const { message, exitCode } = await this.#ask("wait");
    this.running = false;
    if (exitCode !== 0) throw Object.assign(new Error(message), { exitCode });
  }

  async destroy() {
    await this.#started;
    await this.#ask("destroy");
    this.running = false;
  }

  async setInactivityTimeout(ms) {
    await this.#started;
    await this.#ask("keep", ms);
  }

  async interceptOutboundHttp(host, binding) {
    await this.#ask("intercept", { host, recipe: recipes.get(binding) });
  }

  async #ask(what, argument = /** @type {any} */ (null)) {
    const body = JSON.stringify(argument);
    return (
      await fetch(`${/** @type {any} */ (workerEnv).PLATFORM_URL}/${this.#id}/${what}`, { method: "POST", body })
    ).json();
  }
}

export class Job extends ProductionJob {
  constructor(ctx, env) {
    const container = new Container(ctx.id.toString());
    ctx.blockConcurrencyWhile(() => container.attach());
    const exports = new Proxy(ctx.exports, {
      get: (real, name) => (options) => {
        const binding = real[name](options);
        recipes.set(binding, { name, options });
        return binding;
      },
    });
    Object.defineProperties(ctx, { container: { value: container }, exports: { value: exports } });
    super(ctx, env);
  }
}

export default {
  ...production,
  fetch(request, env, ctx) {
    const recipe = JSON.parse(request.headers.get("x-intercepted-for"));
    return recipe ? ctx.exports[recipe.name](recipe.options).fetch(request) : production.fetch(request, env, ctx);
  },
};
