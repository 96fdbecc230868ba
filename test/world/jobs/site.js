import { ModelApiSimulator } from "../../../simulators/model-apis/index.ts";
import { FORGES } from "./forges.js";
import { MemoryGit } from "./git.js";
import { CONDUCTS, LABEL, PHRASE, REQUESTS, TASKS, taskOf, weighted } from "./requests.js";

export const VENUE = { name: "office", token: "secret-of-the-runners" };
const MODEL_PATHS = { anthropic: "", openai: "/v1", "openai-compatible": "/v1" };
export const MODEL_APIS = Object.keys(MODEL_PATHS);
const ALL_CONDUCTS = weighted(CONDUCTS);

/** All that a world needs for jobs: a forge with its people and repositories, and a model that bills every call. */
export class Site {
  requests = [];
  tenants = {};
  /** Every container that was started, in order. */
  runs = [];
  /** How often the runners have asked for work. */
  polls = 0;
  /** Every model call that was paid for, as `{ key, input, tokens, fault, atMs, request, run }`. */
  bills = [];
  secrets = [VENUE.token];
  /** @type {any} */
  #acting = null;
  #conducts;

  constructor(world, { forge, api, turnMs, conducts = ALL_CONDUCTS }) {
    const { platform, deployment } = world;
    this.world = world;
    this.forge = forge;
    this.#conducts = conducts;
    this.simulator = new FORGES[forge].Simulator();
    this.model = this.simulator.model;
    this.model.newGit = () => new MemoryGit();
    const roles = ["owner", "writer", "colleague", "reader", "stranger"];
    this.people = Object.fromEntries(roles.map((role) => [role, this.model.addAccount(role)]));
    this.forgeUrl = platform.network.serve("forge.test", this.simulator) + FORGES[forge].path;
    this.#watchDeliveries();

    this.provider = new ModelApiSimulator({ turnMs, answer: () => "Done." });
    this.provider.onRun = (run) => this.#bill(run);
    const url = platform.network.serve("model.test", this.provider) + MODEL_PATHS[api];
    deployment.runtimes.coder = { kind: api, url, model: "test-model" };
    deployment.venues = { [VENUE.name]: { kind: "runner", token: VENUE.token } };
  }

  /** Gives the tenant a channel and a repository. Every bot may write everywhere, so only the gateway keeps them apart. */
  addTenant(name, { budget, pause, ...jobs }) {
    const { model, people, forge } = this;
    const { deployment, platform } = this.world;
    const { secret, opened, onIssues } = FORGES[forge];
    const bot = model.addAccount(`bot-of-${name}`);
    const owner = model.addOwner(name, people.owner);
    const [repo] = ["shop", "spare"].map((each) => model.addRepo(owner, each));
    model.commit(people.owner, repo, { "README.md": `code-of-${name}.` });
    repo.protectedBranches.add("main");
    repo.grants.set(people.writer, "write").set(people.colleague, "write").set(people.reader, "triage");

    const channel = `forge-${name}`;
    const secrets = { token: model.addToken(bot), webhook_secret: secret(name) };
    const hookToken = forge === "gitlab" ? { hook_token: model.addToken(people.owner) } : {};
    const credential = `secret-model-key-of-${name}`;
    this.secrets.push(...Object.values({ ...secrets, ...hookToken }), credential);
    deployment.channels[channel] = { kind: forge, api_url: this.forgeUrl, ...secrets, ...hookToken };
    const hook = model.hooks.add(repo, `${platform.url}/hooks/${channel}`, secrets.webhook_secret);
    this.tenants[name] = { name, bot, repo, hook, credential, budget, pause, jobs, room: `${channel}:${name}/shop` };
    for (const one of Object.values(this.tenants)) {
      for (const other of Object.values(this.tenants)) one.repo.grants.set(other.bot, "admin");
    }

    const { room } = this.tenants[name];
    const fix = { kind: forge, flow: "fix", ...onIssues };
    const triggers = [
      { on: { type: "label", any: [LABEL] }, run: fix },
      { on: { type: "comment", phrase: PHRASE }, run: fix },
      { on: { type: "pull_request", action: [opened] }, run: { kind: forge, flow: "review" } },
    ];
    this.world.tenants[name] ??= { rooms: [], changes: {} };
    const forChat = deployment.tenants[name];
    deployment.tenants[name] = {
      ...forChat,
      rooms: [...(forChat?.rooms ?? []), room],
      budget,
      jobs: { runtime: "coder", venue: VENUE.name, credential, folders: { "/shop": room }, ...jobs },
      triggers: { triggers },
      pause_windows: pause && { windows: [{ scope: "*", ...pause }] },
    };
  }

  /** Records a request of a kind in the table, which is yet to be made. */
  expect(kind, tenant, random, changes) {
    const id = this.requests.length;
    const conduct = CONDUCTS[random.pick(this.#conducts)];
    const known = { id, kind, tenant, repo: tenant.repo, task: taskOf(id), conduct, deliveries: [], cancellations: [] };
    const request = { ...REQUESTS[kind], ...known, ...changes };
    this.requests.push(request);
    return request;
  }

  /** Gives the request a cron rule that ticks once. */
  schedule({ id, tenant, task }, afterMs) {
    const [, month, day, hour, minute, second] = new Date(Date.now() + afterMs).toISOString().split(/\D/).map(Number);
    this.world.deployment.tenants[tenant.name].triggers.triggers.push({
      on: { type: "cron", id: `rule-${id}`, pattern: `${second} ${minute} ${hour} ${day} ${month} *` },
      run: { kind: "local", folder: "/shop", flow: "fix", task },
    });
  }

  /** The last one named, since a comment comes after its issue's title. */
  requestIn(text) {
    return this.requests[[...text.matchAll(TASKS)].at(-1)?.[1]];
  }

  /** Does something on the forge, and adds what that sends to `act.deliveries`. */
  act(act, deed) {
    this.#acting = act;
    deed();
    this.#acting = null;
  }

  /** What the forge sends meanwhile is signed by somebody who does not know the secret. */
  forging({ tenant: { hook } }, deed) {
    const { hooks } = this.model;
    const { all } = hooks;
    all[all.indexOf(hook)] = { ...hook, secret: FORGES[this.forge].secret("a-guess"), attempts: [] };
    deed();
    all[all.findIndex(({ id }) => id === hook.id)] = hook;
  }

  /** Nothing that the forge sends meanwhile arrives. */
  undelivered(deed) {
    const { faults } = this.model;
    const { decide } = faults;
    faults.decide = () => "down";
    const done = deed();
    faults.decide = decide;
    return done;
  }

  redeliver({ tenant, deliveries }) {
    for (const { delivery } of deliveries) this.model.hooks.send(tenant.hook, delivery, true);
  }

  /** The world is not settled until `work` has been done. */
  later(ms, work) {
    this.world.errand(new Promise((resolve) => setTimeout(resolve, ms)).then(work));
  }

  stop() {
    this.simulator.stop?.();
    this.model.stop();
  }

  /** Keeps each status that the gateway gave, with its time, beside the delivery. */
  #watchDeliveries() {
    const { hooks } = this.model;
    const send = hooks.send.bind(hooks);
    const answers = new Map();
    hooks.send = async (hook, delivery, isResend) => {
      if (!answers.has(delivery)) answers.set(delivery, []);
      this.#acting?.deliveries.push({ delivery, answers: answers.get(delivery) });
      const attempt = await this.world.errand(send(hook, delivery, isResend));
      answers.get(delivery).push({ status: attempt.status, atMs: Date.now() });
      return attempt;
    };
  }

  #bill({ key, input, usage, fault }) {
    const tokens = Object.values(usage).reduce((sum, count) => sum + count);
    const run = this.runs[input.match(/run-(\d+)\./)?.[1]];
    this.bills.push({ key, input, tokens, fault, atMs: Date.now(), request: run?.request, run });
  }
}
