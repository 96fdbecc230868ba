import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { signedHeaders } from "../shared/channels/http/signing.ts";
import { orTimeout, sleep } from "../shared/platform/timing.ts";
import { CallbackReceiver } from "../simulators/callback-receiver.ts";
import { served, startIronClaw, startModelApis, startTelegram } from "../test/support/services.js";
import { startSlack } from "../test/support/slack.js";
import { isDraft, isNotice, tally, ticketIn, ticketOf } from "./tickets.js";

const GIVE_UP_MS = 40_000;
/** The most that Telegram allows. An HTTP caller is given as many. */
const WEBHOOK_CONNECTIONS = 100;
const RETRY_MS = 500;

/** All that one Worker talks to: the people who ask, their channels and the runtimes. */
export class Outside {
  /** By the name of their HTTP channel. */
  receivers = new Map();
  /** By room, the token and the tenant with which its questions may go over the OpenAI-compatible API instead. */
  apiKeys = new Map();
  #turns = [];
  /** By room, the newest turn that a notice would end. */
  #awaitingReply = new Map();
  #noticed = new Set();
  #collected = [];
  #slackThreads = new Map();
  #agent = new Agent({ keepAlive: true, maxSockets: WEBHOOK_CONNECTIONS });
  /** An API caller holds its connection for the whole turn. */
  #apiAgent = new Agent({ keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY, timeout: 4000 });
  #url;
  #isClosed = false;
  /** How far the gateway's clock has been put forward. A signature must be of its time. */
  aheadMs = 0;

  /** By room, how long after its newest question the first draft was seen. */
  firstDraftMs = new Map();
  drafts = 0;

  static async start() {
    const outside = new Outside();
    const turnOf = (text) => outside.#turns[ticketIn(text)];
    const model = {
      turnMs: (input) => turnOf(input).modelMs,
      firstTokenMs: (input) => turnOf(input).firstTokenMs,
      answer: (input) => turnOf(input).answer,
      useTools: (input, { rounds }) => turnOf(input).rounds[rounds.length],
    };
    outside.telegram = await startTelegram();
    outside.slack = await startSlack();
    outside.callbacks = await served({
      fetch: (request) => outside.receivers.get(request.url.split("/").at(-1)).fetch(request),
    });
    outside.claw = await startIronClaw(model);
    outside.apis = await startModelApis(model);
    outside.telegram.onChange = (message) => outside.#see(fromTelegram(message));
    outside.slack.onChange = (message) => outside.#see(fromSlack(message));
    return outside;
  }

  /** The settings of the channels that these rooms are on. Any but `telegram` and `slack` is an HTTP channel. */
  channelsFor(rooms) {
    const names = [...new Set(rooms.map((room) => room.split(":")[0]))];
    const chats = { telegram: this.telegram.settings, slack: this.slack.settings };
    return Object.fromEntries(names.map((name) => [name, chats[name] ?? this.#addReceiver(name)]));
  }

  get runtimes() {
    const { openai, anthropic, "openai-compatible": compatible } = this.apis.settings;
    const resumable = {
      "openai-resumable": { ...openai, resume: true },
      "llama-resumable": { ...compatible, resume: true },
    };
    return { ironclaw: this.claw.settings, "model-api": compatible, openai, anthropic, ...resumable };
  }

  connect(url) {
    this.#url = url;
    this.telegram.pointWebhookAt(`${url}/hooks/telegram`, this.telegram.settings.webhook_secret, WEBHOOK_CONNECTIONS);
    this.slack.pointEventsAt(`${url}/hooks/slack`);
  }

  /** Gives the added latency: from the first webhook until the end of the answer is visible, less the model's time. */
  async ask(room, input) {
    const { patienceMs = GIVE_UP_MS + (input.modelMs ?? 0) } = input;
    const addedMs = await orTimeout(patienceMs, this.#send(room, input), null);
    assert(addedMs !== null, `No answer came in ${room} within ${patienceMs} ms`);
    return addedMs;
  }

  /** For when things go wrong. It also ends with a notice, and gives null if nothing comes in time. */
  attempt(room, input, patienceMs) {
    const reply = this.#send(room, input);
    this.#awaitingReply.set(room, this.#turns.at(-1));
    return orTimeout(patienceMs, reply, null);
  }

  tally() {
    const rooms = this.#turns.map(({ room }) => room);
    const later = this.apis.runs.filter(({ tools }) => tools.rounds.length > 0);
    const repeated =
      later.length - new Set(later.map((run) => `${ticketIn(run.input)} ${run.tools.rounds.length}`)).size;
    return { ...tally(rooms, this.#shown(), this.#billed()), laterRounds: later.length, laterRoundsRepeated: repeated };
  }

  checkEachAnsweredAndBilledOnce() {
    const asked = [...this.#turns.keys()];
    const tickets = (texts) =>
      texts
        .map(ticketIn)
        .filter((ticket) => ticket !== undefined)
        .sort((a, b) => a - b);
    assert.deepEqual(tickets(this.#billed()), asked, "Each turn must be billed once");
    assert.deepEqual(tickets(this.#shown().map(({ text }) => text)), asked, "Each turn must be answered once");
  }

  close() {
    this.#isClosed = true;
    this.#agent.destroy();
    this.#apiAgent.destroy();
    const services = [this.telegram, this.slack, this.callbacks, this.claw, this.apis];
    return Promise.all(services.map((service) => service.close()));
  }

  #billed() {
    const firstRounds = this.apis.runs.filter(({ tools }) => tools.rounds.length === 0);
    return [...this.claw.runs, ...firstRounds].flatMap(({ input, steered = [] }) => [input, ...steered]);
  }

  /** A callback may be repeated under its id, which is how its receiver knows to pass it over. */
  #shown() {
    return [
      ...this.telegram.botMessages().map(fromTelegram),
      ...this.slack.botMessages().map(fromSlack),
      ...this.#collected,
      ...[...this.receivers].flatMap(([name, { byId }]) =>
        [...byId.values()].map((each) => this.#fromHttp(name, each)),
      ),
    ];
  }

  #addReceiver(name) {
    const receiver = new CallbackReceiver({ secret: `whsec_${randomBytes(32).toString("base64")}` });
    receiver.onDelivery = (delivery) => this.#see(this.#fromHttp(name, delivery));
    this.receivers.set(name, receiver);
    return { kind: "http", webhook_secret: receiver.secret, callback_url: `${this.callbacks.url}/${name}` };
  }

  /** A callback names its request, whose id is the ticket. */
  #fromHttp(channel, { id, body }) {
    return { id: `${channel} ${id}`, room: this.#turns[ticketIn(body.id ?? body.text)].room, text: body.text };
  }

  #see({ id, room, text }) {
    if (isDraft(text)) {
      this.drafts++;
      const { startMs } = this.#turns.findLast((turn) => turn.room === room);
      if (!this.firstDraftMs.has(room)) this.firstDraftMs.set(room, performance.now() - startMs);
      return;
    }
    this.#turns[ticketIn(text)]?.seen();
    if (!isNotice(text) || !this.#awaitingReply.has(room) || this.#noticed.has(id)) return;
    this.#noticed.add(id);
    this.#awaitingReply.get(room).seen();
  }

  #send(
    room,
    {
      question,
      answer,
      file,
      modelMs = 0,
      firstTokenMs = undefined,
      rounds = [],
      collects = false,
      overApi = undefined,
    },
  ) {
    const ticket = ticketOf(this.#turns.length);
    const { promise, resolve, reject } = Promise.withResolvers();
    const [channel, id] = room.split(":");
    const isGroup = channel === "telegram" && Number(id) < 0;
    const text = `${isGroup ? "@toll_bot " : ""}${question} ${ticket}`;
    const startMs = performance.now();
    const seen = () => resolve(performance.now() - startMs - modelMs);
    this.#turns.push({ room, answer: `${answer} ${ticket}`, modelMs, firstTokenMs, rounds, startMs, seen });
    this.firstDraftMs.delete(room);
    if (overApi) this.#complete(room, text, startMs, overApi).catch(reject);
    else if (file) this.telegram.say({ chat: Number(id), text, file });
    else if (channel === "telegram") this.telegram.paste({ chat: Number(id), text });
    else if (channel === "slack") this.#mention(id, text);
    else if (collects) this.#askAndCollect(channel, ticket, { text, room: id, thread: id }).catch(reject);
    else this.#call(channel, ticket, JSON.stringify({ text, room: id, thread: id })).catch(reject);
    return promise;
  }

  /** A room's questions all go in the thread of its first, so that they make a conversation. */
  #mention(channel, text) {
    const thread = this.#slackThreads.get(channel);
    const { ts } = this.slack.say({ channel, thread, text: `<@${this.slack.botUserId}> ${text}` });
    this.#slackThreads.set(channel, thread ?? ts);
  }

  #sign(channel, id, body) {
    return signedHeaders(this.receivers.get(channel).secret, id, body, [], new Date(Date.now() + this.aheadMs));
  }

  async #askAndCollect(channel, id, question) {
    await this.#call(channel, id, JSON.stringify({ ...question, callback: false }));
    for (;;) {
      const headers = this.#sign(channel, id, "");
      const response = await fetch(`${this.#url}/hooks/${channel}/answers/${encodeURIComponent(id)}`, { headers });
      assert(response.ok, `Collecting on ${channel} got ${response.status}`);
      const body = await response.json();
      if (response.status === 202) continue;
      this.#collected.push(this.#fromHttp(channel, { id, body }));
      return this.#see(this.#collected.at(-1));
    }
  }

  /** `isDirect` sends the same request to the model itself. */
  async #complete(room, content, startMs, { earlier = [], isWhole = false, isDirect = false }) {
    const { token, tenant } = this.apiKeys.get(room);
    const direct = this.runtimes["model-api"];
    const [url, key, model] = isDirect ? [direct.url, direct.key, direct.model] : [`${this.#url}/v1`, token, tenant];
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    const body = JSON.stringify({ model, stream: !isWhole, messages: [...earlier, { role: "user", content }] });
    const sent = request(`${url}/chat/completions`, { method: "POST", headers, agent: this.#apiAgent }).end(body);
    const [response] = await once(sent, "response");
    let heard = "";
    for await (const piece of response.setEncoding("utf8")) {
      heard += piece;
      if (!this.firstDraftMs.has(room) && /"content":"[^"]/.test(heard))
        this.firstDraftMs.set(room, performance.now() - startMs);
    }
    assert.equal(response.statusCode, 200, heard);
    const choices = heard.match(/\{.*/g).flatMap((json) => JSON.parse(json).choices);
    this.#collected.push({ room, text: choices.map(({ delta, message }) => (delta ?? message).content).join("") });
    this.#see(this.#collected.at(-1));
  }

  /** Tries again until it is heard, as an HTTP caller must. */
  async #call(channel, id, body) {
    while (!this.#isClosed) {
      const headers = this.#sign(channel, id, body);
      const status = await new Promise((resolve) =>
        request(`${this.#url}/hooks/${channel}`, { method: "POST", headers, agent: this.#agent })
          .on("response", (response) => resolve(response.resume().statusCode))
          .on("error", () => resolve(null))
          .end(body),
      );
      if (status !== null && status < 500) return assert(status < 300, `A question on ${channel} got ${status}`);
      await sleep(RETRY_MS);
    }
  }
}

const fromTelegram = ({ chat, id, text }) => ({ id: `${chat} ${id}`, room: `telegram:${chat}`, text });
const fromSlack = ({ channel, ts, text }) => ({ id: ts, room: `slack:${channel}`, text });
