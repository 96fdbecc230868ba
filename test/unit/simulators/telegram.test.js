import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { HangUp } from "../../../simulators/faults.ts";
import { TelegramSimulator } from "../../../simulators/telegram/index.ts";

const chat = -1001000000001;
let telegram;

beforeEach(() => {
  vi.useFakeTimers();
  telegram = new TelegramSimulator();
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

function post(method, args = {}) {
  const url = `https://telegram.test/bot${telegram.token}/${method}`;
  return telegram.fetch(new Request(url, { method: "POST", body: JSON.stringify(args) }));
}
const call = async (method, args) => (await post(method, args)).json();
const send = (args) => call("sendMessage", { chat_id: chat, text: "hello", ...args });
const poll = async (args) => (await call("getUpdates", args)).result;

function webhook(statusFor = () => 200) {
  const received = [];
  const startMs = Date.now();
  vi.stubGlobal("fetch", async (_url, { body }) => {
    const { message } = JSON.parse(body);
    received.push({ body, text: message.text, second: Math.round((Date.now() - startMs) / 1000) });
    return new Response(null, { status: statusFor(message) });
  });
  telegram.pointWebhookAt("https://gateway.test/hook", "secret");
  return received;
}

it("holds up only the failing chat, backs off, and drops the update after a day", async () => {
  const received = webhook(({ text }) => (text === "stuck" ? 500 : 200));
  telegram.say({ chat, text: "stuck" });
  telegram.say({ chat: 5, text: "elsewhere" });
  await vi.advanceTimersByTimeAsync(63_000);
  telegram.say({ chat, text: "behind" });
  expect(received.map(({ second }) => second)).toEqual([0, 0, 0, 2, 6, 14, 30, 62]);
  await vi.advanceTimersByTimeAsync(24 * 3_600_000);
  await telegram.delivered();
  expect(received.at(-1).text).toBe("behind");
});

it("repeats the same bytes after a lost acknowledgement and on request", async () => {
  const received = webhook();
  telegram.faults.next("webhook", "lose-ack");
  telegram.redeliver(telegram.say({ chat, text: "hello" }));
  await vi.runAllTimersAsync();
  expect(received.map(({ body }) => body)).toEqual(Array(3).fill(received[0].body));
});

it("hides mentions and implicit topic replies in privacy mode", async () => {
  telegram.privacyMode = true;
  const hidden = telegram.say({ chat, topic: 7, text: "😀 @toll_bot hi" });
  expect(hidden).toMatchObject({ entities: [{ type: "mention", offset: 3 }], reply_to_message: { message_id: 7 } });
  telegram.say({ chat, text: "/ask@other_bot hi" });
  telegram.say({ chat, text: "/ask@toll_bot hi" });
  telegram.say({ chat, text: "thanks", replyTo: (await send()).result });
  expect((await poll()).map(({ message }) => message.text)).toEqual(["/ask@toll_bot hi", "thanks"]);
});

it("confirms by offset, but ignores one from before an id restart", async () => {
  telegram.say({ chat, text: "before" });
  const offset = (await poll())[0].update_id + 1;
  expect(await poll({ offset })).toEqual([]);
  telegram.restartUpdateIds();
  telegram.say({ chat, text: "after" });
  await poll({ offset });
  expect(await poll({ offset })).toMatchObject([{ message: { text: "after" } }]);
});

it("ends the earlier long poll with a conflict and wakes the later one", async () => {
  const earlier = call("getUpdates", { timeout: 25 });
  const later = poll({ timeout: 25 });
  expect((await earlier).error_code).toBe(409);
  telegram.say({ chat, text: "hello" });
  expect(await later).toHaveLength(1);
});

it("is left without a webhook by a rejected setWebhook", async () => {
  expect((await call("setWebhook", { url: "https://gateway.test/a" })).ok).toBe(true);
  expect((await call("setWebhook", { url: "https://gateway.test/b" })).error_code).toBe(429);
  vi.advanceTimersByTime(1000);
  expect((await call("setWebhook", { url: "http://gateway.test/b" })).error_code).toBe(400);
  expect((await call("getWebhookInfo")).result.url).toBe("");
});

it("measures text in code points and entities in UTF-16 units", async () => {
  expect((await send({ text: "😀".repeat(4096) })).ok).toBe(true);
  expect((await send({ text: "😀".repeat(4097) })).description).toMatch("too long");
  expect((await send({ text: "😀", entities: [{ type: "bold", offset: 0, length: 1 }] })).description).toMatch(
    "entity",
  );
  expect((await send({ entities: [{ type: "text_link", offset: 0, length: 1, url: "/a" }] })).ok).toBe(false);
  await send({ text: "  @quiet @loud\r\n", entities: [{ type: "code", offset: 2, length: 6 }] });
  expect(telegram.posted.at(-1)).toMatchObject({
    text: "@quiet @loud",
    entities: [{ offset: 0 }],
    notified: ["@loud"],
  });
});

it("tells a repeated edit from a lost message", async () => {
  const { message_id } = (await send()).result;
  const edit = () => call("editMessageText", { chat_id: chat, message_id, text: "answer" });
  await edit();
  expect((await edit()).description).toMatch("not modified");
  expect(telegram.botMessages(chat)).toMatchObject([{ text: "answer", edits: 1 }]);
  telegram.deleteBotMessage(chat, message_id);
  expect((await edit()).description).toMatch("not found");
});

it("refuses chats that moved or that the bot was removed from", async () => {
  telegram.migrate(-5, chat, "new-first");
  expect((await poll()).map(({ message }) => message.chat.id)).toEqual([chat, -5]);
  expect((await send({ chat_id: -5 })).parameters).toEqual({ migrate_to_chat_id: chat });
  telegram.kick(chat);
  expect((await send()).error_code).toBe(403);
});

it.each([
  ["store-then-500", 500, 1, 1],
  ["store-then-hang-up", expect.any(HangUp), 1, 1],
  ["hang-then-store-late", expect.any(HangUp), 0, 1],
  ["502-nothing-stored", 502, 0, 0],
  ["429", 429, 0, 0],
  ["refuse-entities", 400, 0, 0],
])("stores what the fault %s says it does", async (fault, outcome, storedAtOnce, storedLater) => {
  telegram.hangMs = 0;
  telegram.faults.next("sendMessage", fault);
  const args = { chat_id: chat, text: "hello", entities: [{ type: "bold", offset: 0, length: 5 }] };
  const reply = await post("sendMessage", args).catch((error) => error);
  expect(reply.status ?? reply).toEqual(outcome);
  expect(telegram.posted).toHaveLength(storedAtOnce);
  await vi.runAllTimersAsync();
  expect(telegram.posted).toHaveLength(storedLater);
});
