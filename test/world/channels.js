import { hash } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { SCOPES } from "../../shared/channels/slack/api.ts";
import { actKey } from "../../shared/domain/entry/admission.ts";
import { readAnswerEvents } from "../../shared/protocol/answer-events.ts";
import { CallbackReceiver } from "../../simulators/callback-receiver.ts";
import { downloadFaults } from "../../simulators/files.ts";
import { SlackSimulator, slackFaults } from "../../simulators/slack/index.ts";
import { TelegramSimulator, telegramFaults } from "../../simulators/telegram/index.ts";

const PLACEHOLDER = "…";
const RETRY_MS = 2000;
const SIGNATURE_LASTS_MS = 4 * 60_000;

/**
 * The people's side of each channel. A driver has:
 * - `room(tenant, number, isPrivate)`: a room, as `{ channel, settings, id }` and whatever else the driver needs;
 * - `actor(speaker)`: the channel's id for a speaker's number;
 * - `send(request)` and `forge(request)`, which go on trying as the real sender would, while `busy` is true;
 * - `shown()`: all that can be seen, as `{ request, text }`, with a null text for a placeholder. What replies to
 *   nobody has no request, and names its room in `unpromptedIn`;
 * - `press(request, speaker)`, which presses Retry under that request's reply, as its asker by default, and gives false
 *   if there is no such button. `told()` is what pressers were told, as `{ request, speaker, text }`;
 * - `misbehave(choose)`, which lets `choose` pick among the service's faults, and `secrets`.
 */
export const CHANNELS = { telegram, slack, http };

function telegram({ network, url }) {
  const simulator = new TelegramSimulator({ token: "7001:secret-bot-token" });
  const api_url = network.serve("telegram.test", simulator, (path) => /(sendMessage|editMessageText)$/.test(path));
  const settings = { kind: "telegram", token: simulator.token, webhook_secret: "secret-of-the-webhook", api_url };
  const hook = `${url}/hooks/telegram`;
  simulator.pointWebhookAt(hook, settings.webhook_secret);
  const asked = new Map();
  const presses = [];
  const requestOf = ({ chat, replyTo }) => asked.get(`${chat} ${replyTo}`);
  const addressed = ({ text }) => (text.startsWith("/") ? text : `@toll_bot ${text}`);
  const track = (request, message) => asked.set(`${message.chat.id} ${message.message_id}`, request);

  return {
    simulator,
    track,
    secrets: [settings.token, settings.webhook_secret],
    room: (_tenant, number, isPrivate) => ({
      channel: "telegram",
      settings,
      id: isPrivate ? 5000 + number : -1001000 - number,
    }),
    actor: String,
    get busy() {
      return simulator.pendingUpdates > 0;
    },
    send(request) {
      const speech = { chat: request.room.id, from: request.speaker, text: addressed(request) };
      const mediaGroup = request.files?.length > 1 ? `album-${request.id}` : undefined;
      const pieces =
        request.files?.map((file, index) =>
          simulator.say({ ...speech, ...(index > 0 && { text: undefined }), file, mediaGroup }),
        ) ?? simulator.paste(speech);
      for (const piece of pieces) track(request, piece);
      if (request.sentTwice) simulator.redeliver(pieces[0]);
    },
    forge({ id, room, text }) {
      const message = { message_id: id + 1, chat: { id: room.id, type: "private" }, from: { id: 1 }, text };
      const headers = { "x-telegram-bot-api-secret-token": "a-guess" };
      fetch(hook, { method: "POST", headers, body: JSON.stringify({ update_id: id, message }) }).catch(() => {});
    },
    press(request, speaker = request.speaker) {
      const message = simulator
        .botMessages()
        .findLast((each) => each.buttons.length > 0 && requestOf(each) === request);
      if (message) presses.push({ request, speaker, press: simulator.press(message, { from: speaker }) });
      return message !== undefined;
    },
    told: () => presses.flatMap(({ press, ...who }) => (press.told ? [{ ...who, text: press.told }] : [])),
    shown: () =>
      simulator.botMessages().map(({ chat, replyTo, text }) => ({
        request: requestOf({ chat, replyTo }),
        unpromptedIn: replyTo === undefined && `telegram:${chat}`,
        text: text === PLACEHOLDER ? null : text,
      })),
    misbehave(choose) {
      simulator.faults.decide = (method) => choose(telegramFaults[method === "webhook" ? "webhook" : "method"]);
      simulator.files.faults.decide = () => choose(downloadFaults);
    },
  };
}

function slack({ network, url }) {
  const simulator = new SlackSimulator({
    token: "xoxb-secret-bot-token",
    signingSecret: "secret-of-the-app",
    scopes: [...SCOPES],
  });
  const api_url = network.serve("slack.test", simulator, (path) => /chat\.(postMessage|update)$/.test(path));
  const settings = { kind: "slack", token: simulator.token, webhook_secret: simulator.signingSecret, api_url };
  const hook = `${url}/hooks/slack`;
  simulator.files.origin = network.serve("files.slack.test", simulator);
  const { teamId, botUserId } = simulator;
  const actor = (speaker) => `U${speaker}`.toUpperCase();
  for (const kind of /** @type {const} */ (["guest", "outsider"])) simulator.addUser({ kind, id: actor(kind) });
  // A refusal is final, and so is a second one of the formatting, so nothing could be owed after them.
  const passing = slackFaults.method.filter((fault) => !fault.startsWith("refuse"));
  const asked = new Map();
  const presses = [];
  const requestOf = (metadata) => asked.get(metadata?.event_payload?.id.replace(/-\d+$/, ""));
  let sending = 0;
  const awaitDelivery = () => {
    sending++;
    simulator.delivered().then(() => sending--);
  };

  return {
    simulator,
    actor,
    secrets: [settings.token, settings.webhook_secret],
    room(_tenant, number, isPrivate) {
      const id = `${isPrivate ? "D" : "C"}${number}`;
      // A channel's requests all go in one thread, so that they make a conversation.
      return { channel: "slack", settings, id, thread: isPrivate ? undefined : simulator.say({ channel: id }).ts };
    },
    get busy() {
      return sending > 0;
    },
    send(request) {
      const { room, speaker, text, sentTwice } = request;
      simulator.pointEventsAt(hook);
      const speech = { channel: room.id, thread: room.thread, user: actor(speaker), omitTeam: request.id % 2 === 0 };
      const message = simulator.say({ ...speech, files: request.files, text: `<@${botUserId}> ${text}` });
      // A reply in Slack names only its thread, so it is traced by the mark in its metadata.
      asked.set(actKey(`slack:${teamId}:${botUserId}:${room.id}:${message.ts}`), request);
      if (sentTwice) simulator.redeliver(message);
      awaitDelivery();
    },
    press(request, speaker = request.speaker) {
      const message = simulator
        .botMessages()
        .findLast(({ buttons, metadata }) => buttons.length > 0 && requestOf(metadata) === request);
      if (!message) return false;
      presses.push({ request, speaker, toldBefore: simulator.ephemerals.length });
      simulator.press(message, actor(speaker));
      awaitDelivery();
      return true;
    },
    // An ephemeral message names no press, so it is put down to its reader's latest one in that room.
    told: () =>
      simulator.ephemerals.map(({ channel, user, text }, index) => {
        const { request, speaker } = presses.findLast(
          (each) => each.toldBefore <= index && each.request.room.id === channel && actor(each.speaker) === user,
        );
        return { request, speaker, text };
      }),
    forge({ id, room, text }) {
      const event = {
        type: "app_mention",
        channel: room.id,
        user: "U1",
        ts: `${id}.0`,
        text: `<@${botUserId}> ${text}`,
      };
      const headers = {
        "x-slack-request-timestamp": String(Math.floor(Date.now() / 1000)),
        "x-slack-signature": "v0=a-guess",
      };
      const body = JSON.stringify({ type: "event_callback", team_id: teamId, event });
      fetch(hook, { method: "POST", headers, body }).catch(() => {});
    },
    shown: () =>
      simulator.botMessages().map((/** @type {any} */ { channel, thread, metadata, text }) => ({
        request: requestOf(metadata),
        unpromptedIn: thread === undefined && `slack:${channel}`,
        text: text === PLACEHOLDER ? null : text,
      })),
    misbehave(choose) {
      simulator.faults.decide = (method) => choose(method === "event" ? slackFaults.event : passing);
      simulator.files.faults.decide = () => choose(downloadFaults);
    },
  };
}

function http({ network, url }) {
  const receivers = new Map();
  const asked = new Map();
  const secretOf = (name) => `whsec_${btoa(`the signing key of ${name}`)}`;
  const idOf = (request) => `request-${request.id}`;
  const actor = (speaker) => `member-${speaker}`;
  const textOf = ({ text, notes }) => [text, ...notes].join("\n\n");
  const collected = new Map();
  const presses = [];
  let sending = 0;

  function signed(request, secret, body) {
    const now = new Date(Date.now());
    return {
      "webhook-id": idOf(request),
      "webhook-timestamp": String(Math.floor(Number(now) / 1000)),
      "webhook-signature": new Webhook(secret).sign(idOf(request), now, body),
    };
  }

  /** Tries again after no answer or a server's error, and if the signature went stale on the way. */
  async function insist(attempt) {
    for (;;) {
      const signedAtMs = Date.now();
      const response = await attempt().catch(() => null);
      const isStale = response?.status === 401 && Math.abs(Date.now() - signedAtMs) > SIGNATURE_LASTS_MS;
      if (response?.status < 500 && !isStale) return response;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  function collect(request, seconds = 0) {
    const { channel } = request.room;
    const headers = signed(request, secretOf(channel), "");
    return fetch(`${url}/hooks/${channel}/answers/${idOf(request)}?wait=${seconds}`, { headers });
  }

  function stream(request, signedFor = request) {
    const { channel } = request.room;
    const headers = signed(signedFor, secretOf(channel), "");
    return fetch(`${url}/hooks/${channel}/answers/${idOf(request)}/stream`, { headers });
  }

  /** Connects until it has the ending or is refused. It leaves its first connection after `leavesAfterMs`, if that is set. */
  async function follow(request) {
    request.drafts = [];
    for (let { leavesAfterMs } = request; ; leavesAfterMs = undefined) {
      const response = await insist(() => stream(request));
      if (!response.ok) return;
      const signal = leavesAfterMs && AbortSignal.timeout(leavesAfterMs);
      const events = response.body.pipeThrough(new TransformStream(), { signal });
      const ending = await readAnswerEvents(events, (text) => request.drafts.push(text));
      if (ending) return collected.set(request, ending);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  function upload(request, body, { secret = secretOf(request.room.channel), sha256 = hash("sha256", body) } = {}) {
    const headers = signed(request, secret, sha256);
    return fetch(`${url}/hooks/${request.room.channel}/files/${sha256}`, { method: "PUT", headers, body });
  }

  async function post(request, secret) {
    const { room, text, speaker, collects } = request;
    const files = request.files?.map(({ name, bytes }) => ({ name, sha256: hash("sha256", bytes) }));
    const asking = { text, files, room: room.id, thread: "main", speaker: actor(speaker), callback: !collects };
    const body = JSON.stringify(asking);
    sending++;
    for (const { bytes } of request.files ?? []) await insist(() => upload(request, bytes, { secret }));
    let response = await insist(() =>
      fetch(`${url}/hooks/${room.channel}`, { method: "POST", headers: signed(request, secret, body), body }),
    );
    if (request.pressed && !response.ok) request.told = (await response.json()).detail;
    else if (response.status === 403) request.declined = (await response.json()).reason;
    if (request.follows && response.status === 202) await follow(request);
    else while (collects && response.status === 202) response = await insist(() => collect(request, 25));
    if (response.status === 200) collected.set(request, await response.json());
    sending--;
  }

  /** A repeat is harmless only with the same id and the same bytes. */
  const calledBack = () =>
    [...receivers].flatMap(([channel, { deliveries }]) =>
      [...new Map(deliveries.map(({ id, rawBody, body }) => [id + rawBody, body])).values()].map((body) => ({
        request: asked.get(`${channel} ${body.id}`),
        unpromptedIn: body.schedule && `${channel}:${body.schedule}`,
        text: textOf(body),
        offersRetry: body.retry === true,
      })),
    );
  const requestOf = ({ request }) => request?.pressed ?? request;
  const replies = () => [
    ...calledBack(),
    ...[...collected].map(([request, body]) => ({ request, text: textOf(body), offersRetry: body.retry === true })),
  ];

  return {
    receivers,
    actor,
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
    collect,
    upload,
    stream,
    /** With no buttons, a press is `/retry` in the thread. What answers it is shown as a reply to the request. */
    press(request, speaker = request.speaker) {
      if (!replies().some((reply) => reply.offersRetry && requestOf(reply) === request)) return false;
      const { room, collects } = request;
      const press = { id: `press-${presses.length}`, text: "/retry", room, speaker, collects, pressed: request };
      presses.push(press);
      asked.set(`${room.channel} ${idOf(press)}`, press);
      post(press, secretOf(room.channel));
      return true;
    },
    told: () =>
      presses.flatMap(({ pressed, speaker, told }) => (told ? [{ request: pressed, speaker, text: told }] : [])),
    shown: () => replies().map(({ offersRetry, ...reply }) => ({ ...reply, request: requestOf(reply) })),
    misbehave(choose) {
      for (const { faults } of receivers.values()) faults.decide = () => choose(["500", "store-then-hang-up"]);
    },
  };
}
