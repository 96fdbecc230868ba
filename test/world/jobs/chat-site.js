// Tenants that have both a chat and a repository, and the people who start jobs from the one in the other.
import { SERVICE } from "../../support/service.js";
import { randomFrom } from "../random.js";
import { idIn } from "../requests.js";
import { MODEL_APIS } from "../runtimes.js";
import { SECOND, simulate } from "../world.js";
import { startRunner } from "./runner.js";
import { Site } from "./site.js";

/** Speakers. Only the first two are in `from_chat`. */
export const [LISTED, COLLEAGUE, UNLISTED] = [1, 2, 3];

/**
 * Runs `story` with a site. Each tenant is `{ channels, language, limits, jobs }`, and its jobs make two calls and push.
 * @param {any} setting
 */
export function atChatSite(
  {
    tenants = { acme: {} },
    forge = "github",
    api = "anthropic",
    turnMs = 5 * SECOND,
    conducts = ["works"],
    random = randomFrom(1),
    arrange = (_site) => {},
    ...setting
  },
  story,
) {
  let site;
  function prepare(world) {
    site = new ChatSite(world, { forge, api, turnMs, conducts }, random);
    for (const [name, { jobs }] of Object.entries(tenants)) site.addTenant(name, jobs ?? {});
    arrange(site);
  }
  const chats = Object.entries(tenants).map(([name, { jobs, ...own }]) => [
    name,
    { runtime: "anthropic", budget: jobs?.budget, ...own },
  ]);
  const world = { reuseStorage: true, ...setting, tenants: Object.fromEntries(chats), prepare };
  return simulate(world, () => story(site)).finally(() => site?.stop());
}

class ChatSite extends Site {
  constructor(world, setting, random) {
    super(world, setting);
    this.random = random;
    world.deployment.services.assistant = { ...SERVICE, capabilities: { ...SERVICE.capabilities, tools: "confirmed" } };
    const useTools = (input, { rounds }) => {
      const calls = rounds.length === 0 && world.requests[idIn(input)]?.calls;
      return calls ? { calls } : undefined;
    };
    for (const name of MODEL_APIS) world.runtimes[name].simulator.useTools = useTools;
  }

  addTenant(name, jobs) {
    const { channels, tenants } = this.world;
    const people = tenants[name].rooms.flatMap(({ channel, driver }) =>
      [LISTED, COLLEAGUE].map((speaker) => `${channel}:${channels[driver].actor(speaker)}`),
    );
    super.addTenant(name, { from_chat: [...new Set(people)], ...jobs });
  }

  get settings() {
    return this.world.deployment.tenants.acme;
  }

  startRunner() {
    startRunner(this, this.random);
  }

  type(text, changes = {}) {
    return this.world.ask("new", { words: () => text, ...changes });
  }

  /** Types, and gives the reply. */
  async reply(text, changes = {}) {
    const before = this.said(changes.room).length;
    this.type(text, changes);
    await this.world.run(5 * SECOND);
    return this.said(changes.room)[before];
  }

  /** Records a job that is yet to be asked for. */
  expectJob(room = this.world.rooms[0], changes = {}) {
    const tenant = this.tenants[room.tenant];
    return this.expect("chat", tenant, this.random, { room, isAllowed: true, name: `${tenant.name}/shop`, ...changes });
  }

  /** `changes` are the message's. */
  order({ room, name, task } = this.expectJob(), changes = {}) {
    return this.type(`/job ${name} ${task}`, { room, ...changes });
  }

  /** Asks a question, to which the assistant answers by proposing these. */
  propose(orders, changes = {}) {
    const calls = orders.map(({ name, task, ...more }) => ({
      name: "start_job",
      arguments: { repository: name, task, ...more.extra },
    }));
    return this.world.ask("question", { room: orders[0].room, calls, ...changes });
  }

  /** The numbers of the requests for approval. */
  prompts(room) {
    return this.said(room).flatMap((text) => /[/!]approve (\d+)/.exec(text)?.[1] ?? []);
  }

  /** The number of the room's latest job. */
  jobIn(room) {
    return Number(
      this.said(room)
        .join()
        .match(/(?<=Job )\d+/g)
        ?.at(-1),
    );
  }

  /** The bot's messages in a room, oldest first, with the addresses of their links. */
  said(room = this.world.rooms[0]) {
    const channel = this.world.channels[room.driver];
    if (room.driver === "http")
      return channel.shown().flatMap(({ request, text }) => (request?.room === room ? text : []));
    return channel.simulator
      .botMessages()
      .filter((message) => (message.chat ?? message.channel) === room.id)
      .map(({ text, entities = [] }) => [text, ...entities.flatMap(({ url }) => url ?? [])].join(" "));
  }

  async change(deed) {
    deed(this.world.deployment.tenants);
    await this.world.apply();
    await this.world.activate();
  }
}
