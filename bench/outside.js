import assert from "node:assert/strict";
import { signedHeaders } from "../shared/channels/http/signing.ts";
import { within } from "../shared/timing.ts";
import { CallbackReceiver } from "../simulators/callback-receiver.ts";
import { served, startIronClaw, startModelApis, startTelegram } from "../test/support/services.js";

const GIVE_UP_MS = 40_000;
/** The most that Telegram allows. */
const WEBHOOK_CONNECTIONS = 100;
const TICKET = "ticket-";

/** A ticket ends each question and its answer. The last one counts, since an input may quote the turn before. */
function ticketIn(text) {
  const at = text.lastIndexOf(TICKET);
  return at < 0 ? undefined : Number.parseInt(text.slice(at + TICKET.length), 10);
}

/** All that one Worker talks to: the people who ask, their channels and the runtimes. */
export class Outside {
  #turns = [];
  #url;

  static async start() {
    const outside = new Outside();
    const turnOf = (text) => outside.#turns[ticketIn(text)];
    const model = { turnMs: (input) => turnOf(input).modelMs, answer: (input) => turnOf(input).answer };
    outside.telegram = await startTelegram();
    outside.receiver = await served(new CallbackReceiver());
    outside.claw = await startIronClaw(model);
    outside.apis = await startModelApis(model);
    outside.telegram.onChange = ({ text }) => turnOf(text)?.seen();
    outside.receiver.onDelivery = ({ body }) => turnOf(body.text)?.seen();
    return outside;
  }

  get channels() {
    const { url, secret } = this.receiver;
    return { telegram: this.telegram.settings, http: { kind: "http", webhook_secret: secret, callback_url: url } };
  }

  get runtimes() {
    return { ironclaw: this.claw.settings, "model-api": this.apis.settings["openai-compatible"] };
  }

  connect(url) {
    this.#url = url;
    this.telegram.pointWebhookAt(`${url}/hooks/telegram`, this.telegram.settings.webhook_secret, WEBHOOK_CONNECTIONS);
  }

  /** Gives the added latency: from the first webhook until the end of the answer is visible, less the model's time. */
  async ask(room, { question, answer, modelMs = 0 }) {
    const ticket = `${TICKET}${this.#turns.length}`;
    const { promise, resolve } = Promise.withResolvers();
    this.#turns.push({ answer: `${answer} ${ticket}`, modelMs, seen: () => resolve(performance.now()) });
    const [channel, id] = room.split(":");
    const text = `${question} ${ticket}`;
    const startMs = performance.now();
    if (channel === "telegram") this.telegram.paste({ chat: Number(id), text });
    else await this.#post(ticket, JSON.stringify({ text, room: id, thread: id }));
    const seenMs = await within(GIVE_UP_MS, promise, null);
    assert(seenMs !== null, `No answer came in ${room} within ${GIVE_UP_MS} ms`);
    return seenMs - startMs - modelMs;
  }

  checkEachAnsweredAndBilledOnce() {
    const asked = [...this.#turns.keys()];
    const tickets = (texts) =>
      texts
        .map(ticketIn)
        .filter((ticket) => ticket !== undefined)
        .sort((a, b) => a - b);
    const billed = [...this.claw.runs, ...this.apis.runs].map((run) => run.input);
    const shown = [...this.telegram.botMessages(), ...this.receiver.deliveries.map(({ body }) => body)];
    assert.deepEqual(tickets(billed), asked, "Each turn must be billed once");
    assert.deepEqual(tickets(shown.map(({ text }) => text)), asked, "Each turn must be answered once");
  }

  close() {
    return Promise.all([this.telegram, this.receiver, this.claw, this.apis].map((service) => service.close()));
  }

  async #post(id, body) {
    const headers = signedHeaders(this.receiver.secret, id, body);
    const response = await fetch(`${this.#url}/hooks/http`, { method: "POST", headers, body });
    assert.equal(response.status, 202, await response.text());
  }
}
