import { randomUUID } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { actKey } from "../../shared/domain/entry/admission.ts";
import { CallbackReceiver } from "../../simulators/callback-receiver.ts";
import { failure, showReply } from "./buttons.js";
import { served, startTelegram } from "./services.js";
import { signedBySlack, startSlack } from "./slack.js";

/**
 * One driver a channel, for the contract suite. Starting one gives:
 * - `settings`, its entry under [channels], and `close()`
 * - `room(number)`: a room's id
 * - `say({ room, thread, text })`: the act of saying it to us, undelivered. `thread` is a small number or undefined,
 *   and a text that starts with a slash is a command. The act has `id` and `bodies`, one for each webhook.
 * - `proof(id, body, { forged })`: the headers of a webhook
 * - `shown(act)`: the texts that its speaker can read in answer, without placeholders
 * - `doubtSends()`: each kind of send is next carried out, and its reply lost
 * - `throttleSends()`: each kind of send is next told to wait a second
 * - `press(room)`, where there are buttons: shows a Retry button there that no tenant offered, and gives the act of
 *   pressing it, undelivered. The act also has `told()`, for its presser, and `posts()`, the room's count of messages
 * - `junk`: authentic bodies that ask nothing
 * - `answersCaller`: whether a refusal is the webhook's own 4xx. A chat service must always get a 2xx.
 */
export const channelDrivers = { telegram: startTelegramDriver, slack: startSlackDriver, http: startHttpDriver };

async function startTelegramDriver() {
  const telegram = await startTelegram();
  const failSends = (fault) => {
    for (const method of ["sendMessage", "editMessageText"]) telegram.faults.next(method, fault);
  };
  let updateId = 0;
  return {
    settings: telegram.settings,
    close: telegram.close,
    room: (number) => String(-1002000 - number),
    say({ room, thread, text }) {
      const addressed = text.startsWith("/") ? `${text}@toll_bot` : `@toll_bot ${text}`;
      const messages = telegram.paste({ chat: Number(room), topic: thread && 10 + thread, text: addressed });
      const bodies = messages.map((message) => JSON.stringify({ update_id: ++updateId, message }));
      return { id: messages[0].message_id, room, bodies };
    },
    async press(room) {
      await showReply(telegram.settings, { room, thread: null, replyTo: null }, failure());
      const press = telegram.press(telegram.botMessages(Number(room)).at(-1));
      return {
        bodies: [JSON.stringify({ update_id: ++updateId, callback_query: press.query })],
        told: () => (press.told ? [press.told] : []),
        posts: () => telegram.botMessages(Number(room)).length,
      };
    },
    proof: (_id, _body, { forged }) => ({
      "x-telegram-bot-api-secret-token": forged ? "another-secret" : telegram.settings.webhook_secret,
    }),
    shown: ({ id, room }) =>
      telegram.botMessages(Number(room)).flatMap(({ replyTo, text }) => (replyTo === id && text !== "…" ? [text] : [])),
    doubtSends: () => failSends("store-then-hang-up"),
    throttleSends: () => failSends("429"),
    junk: ["", "{", "null", '{"update_id":1,"poll":{}}', '{"update_id":2,"message":{"chat":"none"}}'],
    answersCaller: false,
  };
}

async function startSlackDriver() {
  const slack = await startSlack();
  const failSends = (fault) => {
    for (const method of ["chat.postMessage", "chat.update"]) slack.faults.next(method, fault);
  };
  const roots = new Map();
  return {
    settings: slack.settings,
    close: slack.close,
    room: (number) => `C${2000 + number}`,
    say({ room, thread = 0, text }) {
      const place = `${room} ${thread}`;
      const message = slack.say({ channel: room, thread: roots.get(place), text: `<@UBOT> ${text}` });
      roots.set(place, message.thread_ts ?? message.ts);
      return { id: message.ts, room, root: roots.get(place), bodies: slack.eventsOf(message) };
    },
    async press(room) {
      await showReply(slack.settings, { room, thread: null, replyTo: null }, failure());
      return {
        bodies: [slack.press(slack.botMessages(room).at(-1))],
        told: () => slack.ephemerals.flatMap(({ channel, text }) => (channel === room ? [text] : [])),
        posts: () => slack.botMessages(room).length,
      };
    },
    proof: (_id, body, { forged }) => signedBySlack(forged ? "another-secret" : slack.signingSecret, body),
    // A reply names only its thread, so its metadata is the one sign of which message it answers.
    shown: ({ id, room, root }) =>
      slack
        .botMessages(room)
        .filter(({ metadata }) => metadata.event_payload.id.startsWith(actKey(`slack:T1:UBOT:${room}:${id}`)))
        .flatMap(({ thread, text }) => (thread === root && text !== "…" ? [text] : [])),
    doubtSends: () => failSends("store-then-hang-up"),
    throttleSends: () => failSends("429"),
    junk: ["", "{", "null", '{"type":"app_rate_limited"}', '{"type":"event_callback","event":{"type":"message"}}'],
    answersCaller: false,
  };
}

export const signingSecret = (name) => `whsec_${btoa(`signing key of the ${name} caller`)}`;

export function signed(secret, id, body, at = new Date()) {
  return {
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(at.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign(id, at, body),
  };
}

/** `settings` is the entry under [channels] of an HTTP caller that it receives for. */
export async function startCallbackReceiver(secret = signingSecret("test")) {
  const receiver = await served(new CallbackReceiver({ secret }));
  return Object.assign(receiver, {
    settings: { kind: "http", webhook_secret: secret, callback_url: `${receiver.url}/answers` },
  });
}

async function startHttpDriver() {
  const receiver = await startCallbackReceiver();
  return {
    settings: receiver.settings,
    close: receiver.close,
    room: (number) => `room-${number}`,
    say: ({ room, thread = 0, text }) => ({
      id: randomUUID(),
      bodies: [JSON.stringify({ room, thread: `thread-${thread}`, text })],
    }),
    proof: (id, body, { forged }) => signed(forged ? signingSecret("wrong") : receiver.secret, id, body),
    shown: ({ id }) => [...receiver.byId.values()].flatMap(({ body }) => (body.id === id ? [body.text] : [])),
    doubtSends: () => receiver.faults.next("callback", "store-then-hang-up", 2),
    throttleSends: () => receiver.faults.next("callback", "429"),
    junk: ["", "{", "null", '{"text":7}', '{"question":"Why?"}'],
    answersCaller: true,
  };
}
