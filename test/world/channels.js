import { Webhook } from "standardwebhooks";
import { CallbackReceiver } from "../../simulators/callback-receiver.ts";
import { TelegramSimulator, telegramFaults } from "../../simulators/telegram/index.ts";

const PLACEHOLDER = "…";
const RETRY_MS = 2000;

/**
 * The people's side of each channel. A driver has:
 * - `room(tenant, number)`: a room, as `{ channel, settings, id }` and whatever else the driver needs;
 * - `send(request)` and `forge(request)`, which go on trying as the real sender would, while `busy` is true;
 * - `shown()`: all that can be seen, as `{ request, text }`, with a null text for a placeholder;
 * - `misbehave(choose)`, which lets `choose` pick among the service's faults, and `secrets`.
 */
export const CHANNELS = { telegram, http };

function telegram({ network, url }) {
  const simulator = new TelegramSimulator({ token: "7001:secret-bot-token" });
  const api_url = network.serve("telegram.test", simulator, (path) => /(sendMessage|editMessageText)$/.test(path));
  const settings = { kind: "telegram", token: simulator.token, webhook_secret: "secret-of-the-webhook", api_url };
  const hook = `${url}/hooks/telegram`;
  simulator.pointWebhookAt(hook, settings.webhook_secret);
  const asked = new Map();
  const addressed = ({ text }) => (text.startsWith("/") ? text : `@toll_bot ${text}`);
  const track = (request, message) => asked.set(`${message.chat.id} ${message.message_id}`, request);

  return {
    simulator,
    track,
    secrets: [settings.token, settings.webhook_secret],
    room: (_tenant, number) => ({ channel: "telegram", settings, id: -1001000 - number }),
    get busy() {
      return simulator.pendingUpdates > 0;
    },
    send(request) {
      const [message] = simulator.paste({ chat: request.room.id, from: request.speaker, text: addressed(request) });
      track(request, message);
      if (request.sentTwice) simulator.redeliver(message);
    },
    forge({ id, room, text }) {
      const message = { message_id: id + 1, chat: { id: room.id, type: "private" }, from: { id: 1 }, text };
      const headers = { "x-telegram-bot-api-secret-token": "a-guess" };
      fetch(hook, { method: "POST", headers, body: JSON.stringify({ update_id: id, message }) }).catch(() => {});
    },
    shown: () =>
      simulator.botMessages().map(({ chat, replyTo, text }) => ({
        request: asked.get(`${chat} ${replyTo}`),
        text: text === PLACEHOLDER ? null : text,
      })),
    misbehave(choose) {
      simulator.faults.decide = (method) => choose(telegramFaults[method === "webhook" ? "webhook" : "method"]);
    },
  };
}

function http({ network, url }) {
  const receivers = new Map();
  const asked = new Map();
  const secretOf = (name) => `whsec_${btoa(`the signing key of ${name}`)}`;
  const idOf = (request) => `request-${request.id}`;
  let sending = 0;

  function signed(request, secret, body) {
    const now = new Date(Date.now());
    return {
      "webhook-id": idOf(request),
      "webhook-timestamp": String(Math.floor(now / 1000)),
      "webhook-signature": new Webhook(secret).sign(idOf(request), now, body),
    };
  }

  async function post(request, secret) {
    const { room, text, speaker } = request;
    const body = JSON.stringify({ text, room: room.id, thread: "main", speaker: `Member ${speaker}` });
    const attempt = () =>
      fetch(`${url}/hooks/${room.channel}`, { method: "POST", headers: signed(request, secret, body), body });
    sending++;
    while (!((await attempt().catch(() => null))?.status < 500)) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    sending--;
  }

  return {
    receivers,
    get secrets() {
      return [...receivers.values()].map(({ secret }) => secret);
    },
    room(tenant, number) {
      const channel = `http-${tenant}`;
      const receiver = receivers.get(channel) ?? new CallbackReceiver({ secret: secretOf(channel) });
      receivers.set(channel, receiver);
      const callback_url = `${network.serve(`${channel}.test`, receiver, () => true)}/callback`;
      return { channel, settings: { kind: "http", webhook_secret: receiver.secret, callback_url }, id: `r${number}` };
    },
    get busy() {
      return sending > 0;
    },
    send(request) {
      asked.set(`${request.room.channel} ${idOf(request)}`, request);
      for (let copies = request.sentTwice ? 2 : 1; copies > 0; copies--) post(request, secretOf(request.room.channel));
    },
    forge: (request) => post(request, secretOf("a stranger")),
    collect: (request) =>
      fetch(`${url}/hooks/${request.room.channel}/answers/${idOf(request)}?wait=0`, {
        headers: signed(request, secretOf(request.room.channel), ""),
      }),
    // A repeat is harmless only with the same id and the same bytes.
    shown: () =>
      [...receivers].flatMap(([channel, { deliveries }]) =>
        [...new Map(deliveries.map(({ id, rawBody, body }) => [id + rawBody, body])).values()].map((body) => ({
          request: asked.get(`${channel} ${body.id}`),
          text: [body.text, ...body.notes].join("\n\n"),
        })),
      ),
    misbehave(choose) {
      for (const { faults } of receivers.values()) faults.decide = () => choose(["500", "store-then-hang-up"]);
    },
  };
}
