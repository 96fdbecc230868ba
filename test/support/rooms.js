import { until } from "./cli.js";
import { Gateway } from "./gateway.js";
import { startTelegram } from "./services.js";

const ROOMS_A_TENANT = 80;

/** The last one, since a fresh thread also carries the exchange before. */
export const answerTo = (input) => `answer-${[...input.matchAll(/question-(\d+)/g)].at(-1)?.[1]} é🙂`;

/** What a simulator billed for a run, in the journal's terms. */
export function usageOf({ usage: { inputTokens, cacheReadTokens, cacheWriteTokens = 0, outputTokens } }) {
  return { input: inputTokens, cacheRead: cacheReadTokens, cacheWrite: cacheWriteTokens, output: outputTokens };
}

/** A gateway on Telegram whose tenants have rooms to spare, so that each test gets a thread of its own. */
export class Rooms {
  telegram;
  gateway;
  #chats = new Map();
  #opened = 0;
  #questions = 0;

  static async start(config, options) {
    const rooms = new Rooms();
    rooms.telegram = await startTelegram();
    rooms.gateway = await Gateway.start(rooms.#withRooms(config), options);
    rooms.telegram.connect(rooms.gateway);
    return rooms;
  }

  apply(config) {
    return this.gateway.apply(this.#withRooms(config));
  }

  close() {
    return Promise.all([this.gateway.close(), this.telegram.close()]);
  }

  /** `runtime` is the simulator whose bills are reported with each turn. */
  open(tenant, runtime) {
    const chats = this.#chats.get(tenant);
    const chat = chats.all[chats.used++];
    const from = ++this.#opened;
    const entries = async () => (await this.gateway.entries(tenant)).filter(({ room }) => room === `telegram:${chat}`);
    let said = 0;
    const say = (text, speech) => {
      const position = said++;
      const { message_id } = this.telegram.say({ chat, from, text, ...speech });
      return async () => {
        const entry = await until(async () => {
          const found = (await entries())[position];
          return found?.open === false && found;
        });
        const replies = this.telegram.botMessages(chat).filter(({ replyTo }) => replyTo === message_id);
        return { entry, shown: replies.map((reply) => reply.text).join("\n") };
      };
    };
    const start = (words = "", speech = {}) => {
      const question = `question-${++this.#questions}.`;
      const answer = answerTo(question);
      const ending = say(`@toll_bot ${words}${question}`, speech);
      const runs = () => runtime?.runs.filter(({ input }) => answerTo(input) === answer);
      return {
        running: () => until(() => runs()[0]),
        ended: async () => ({ ...(await ending()), question, answer, runs: runs() }),
      };
    };
    return { start, ask: (...asked) => start(...asked).ended(), command: (text) => say(text)() };
  }

  #withRooms({ tenants, ...config }) {
    const withRooms = Object.entries(tenants).map(([name, settings]) => {
      const first = -1001000 - this.#chats.size * ROOMS_A_TENANT;
      const all = Array.from({ length: ROOMS_A_TENANT }, (_, index) => first - index);
      if (!this.#chats.has(name)) this.#chats.set(name, { all, used: 0 });
      return [name, { rooms: this.#chats.get(name).all.map((chat) => `telegram:${chat}`), ...settings }];
    });
    return { ...config, channels: { telegram: this.telegram.settings }, tenants: Object.fromEntries(withRooms) };
  }
}

/** Puts `handle(request, simulate)` in front of a served simulator, until the returned function is called. */
export function intercept(simulator, handle) {
  const { fetch } = simulator;
  simulator.fetch = (request) => handle(request, fetch);
  return () => {
    simulator.fetch = fetch;
  };
}
