import { createHmac } from "node:crypto";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { HangUp } from "../../../simulators/faults.ts";
import { SlackSimulator } from "../../../simulators/slack/index.ts";

const channel = "C1";
const metadata = { event_type: "delivery", event_payload: { id: "d1" } };
let slack;

beforeEach(() => {
  vi.useFakeTimers();
  slack = new SlackSimulator();
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

function request(path, body) {
  const headers = { authorization: `Bearer ${slack.token}`, "content-type": "application/json" };
  return slack.fetch(new Request(`https://slack.test/api/${path}`, { method: "POST", headers, body }));
}
const write = async (method, args) => (await request(method, JSON.stringify({ channel, ...args }))).json();
const read = async (method, args) => (await request(`${method}?${new URLSearchParams({ channel, ...args })}`)).json();
const post = (args) => write("chat.postMessage", args);

function listen(answer = () => new Response()) {
  const received = [];
  const startMs = Date.now();
  vi.stubGlobal("fetch", async (_url, { headers, body }) => {
    received.push({ headers, body, ...JSON.parse(body), second: (Date.now() - startMs) / 1000 });
    return answer(received.at(-1));
  });
  slack.pointEventsAt("https://gateway.test/hook");
  return received;
}

it.each([
  [{ twinOrder: "message-first" }, ["message", "app_mention"]],
  [{ twinOrder: "mention-first" }, ["app_mention", "message"]],
  [{ channel: "D1" }, ["message"]],
])("announces a mention with signed events (%o)", async (speech, types) => {
  const received = listen();
  const { ts } = slack.say({ channel, text: "<@UBOT> a/b", ...speech });
  await slack.delivered();
  expect(received.map(({ event }) => event)).toMatchObject(types.map((type) => ({ type, ts })));
  const [{ headers, body }] = received;
  const hmac = createHmac("sha256", slack.signingSecret).update(`v0:${headers["x-slack-request-timestamp"]}:${body}`);
  expect(headers["x-slack-signature"]).toBe(`v0=${hmac.digest("hex")}`);
  expect(body).toContain("a\\/b");
});

it("retries a silent receiver three times, then loses the event", async () => {
  const received = listen(() => new Promise(() => {}));
  slack.say({ channel, text: "hello" });
  await vi.runAllTimersAsync();
  expect(received.map(({ second }) => second)).toEqual([0, 3, 66, 369]);
  expect(received[3].headers).toMatchObject({ "x-slack-retry-num": "3", "x-slack-retry-reason": "http_timeout" });
  expect(slack.lostEvents).toEqual([received[0].body]);
});

it.each([
  ["lose-first-try", ["1"]],
  ["lose-ack", [undefined, "1"]],
  ["overlapping-retry", [undefined, "1"]],
])("sends a retry after %s", async (fault, numbers) => {
  const received = listen();
  slack.faults.next("event", fault);
  slack.say({ channel, text: "hello" });
  await slack.delivered();
  expect(received.map(({ headers }) => headers["x-slack-retry-num"])).toEqual(numbers);
});

it("echoes the bot's posts, and announces unfurls, edits and the uninstall", async () => {
  const received = listen(({ challenge }) => Response.json({ challenge }));
  expect(await slack.verifyUrl()).toBe(true);
  const root = slack.say({ channel, text: "https://a.example" });
  await post({ text: "hi", thread_ts: root.ts, metadata });
  slack.unfurl(root);
  slack.edit(root, "<@UBOT>");
  slack.uninstall();
  await slack.delivered();
  expect(received.slice(2).map(({ event }) => event)).toMatchObject([
    { bot_id: "B1", parent_user_id: "U1", metadata },
    { subtype: "message_changed", message: { ts: root.ts } },
    { subtype: "message_changed", message: { text: "<@UBOT>" } },
    { type: "app_mention", ts: root.ts, edited: {} },
    { type: "app_uninstalled" },
    { type: "tokens_revoked" },
  ]);
  expect(await post({ text: "hi" })).toEqual({ ok: false, error: "token_revoked" });
});

const rich = (...elements) => [{ type: "rich_text", elements: [{ type: "rich_text_section", elements }] }];

it.each([
  [{ text: "`<!here>` &lt;!channel&gt;" }, { text: "`<!here>` <!channel>", notified: ["here"] }],
  [
    { markdown_text: "3*4 + 5*6 \\\\a &amp; \\*\n\n7. a\n9. b\n\n+ 5" },
    { visible: "34 + 56 \\a & *\n7. a\n8. b\n• 5" },
  ],
  [{ text: "*a* 3*4*5 &lt;" }, { visible: "a 3*4*5 <" }],
  [{ text: "*a* &lt;", mrkdwn: false }, { visible: "*a* <" }],
  [{ markdown_text: "`<!here>` <@U2>\n```\n<!channel>&lt;\n```" }, { notified: ["U2"] }],
  [
    { text: "fallback", blocks: rich({ type: "text", text: "<!here>" }) },
    { text: "<!here>", notified: [] },
  ],
  [{ blocks: rich({ type: "broadcast", range: "here" }) }, { notified: ["here"] }],
  [{ text: "https://a.example", unfurl_links: false }, { unfurled: ["https://a.example"] }],
  [{ text: "https://a.example", unfurl_links: false, unfurl_media: false }, { unfurled: [] }],
  [{ text: "hi", metadata: { ...metadata, event_type: "a.b" } }, { metadata: undefined }],
])("records what a post shows, pings and fetches (%#)", async (args, seen) => {
  await post(args);
  expect(slack.botMessages(channel)).toMatchObject([seen]);
});

it.each([
  [{ markdown_text: "a".repeat(12_000) }, undefined],
  [{ markdown_text: "a".repeat(12_001) }, "msg_too_long"],
  [{ markdown_text: "😀".repeat(2000) }, "msg_blocks_too_long"],
  [{ markdown_text: "# a\nb\n".repeat(26) }, "invalid_blocks"],
  [{ markdown_text: "<!subteam^S1>" }, "invalid_blocks"],
  [{ markdown_text: "a", text: "a" }, "markdown_text_conflict"],
  [{}, "no_text"],
])("holds a post to Slack's limits (%#)", async (args, error) => {
  expect([(await post(args)).error, slack.posted.length]).toEqual([error, error ? 0 : 1]);
});

it("splits a long post, but refuses a long edit", async () => {
  const { ts } = await post({ text: "a".repeat(4001) });
  expect((await write("chat.update", { ts, text: "é".repeat(2001) })).error).toBe("msg_too_long");
  await write("chat.update", { ts, markdown_text: "done" });
  expect(slack.botMessages().map(({ text }) => text)).toEqual(["a".repeat(4000), "done"]);
});

it("lists a doubtful post late, and its payload only on request", async () => {
  const { ts } = slack.say({ channel, text: "hello" });
  const found = async (args) => (await read("conversations.replies", { ts, ...args })).messages[1]?.metadata;
  slack.faults.next("chat.postMessage", "stored-but-listed-late");
  expect((await post({ text: "hi", thread_ts: ts, metadata })).error).toBe("internal_error");
  expect(await found()).toBeUndefined();
  await vi.runAllTimersAsync();
  expect([await found(), await found({ include_all_metadata: true })]).toEqual([{ event_type: "delivery" }, metadata]);
  expect((await write("conversations.replies", { ts })).error).toBe("invalid_arguments");
});

it("posts at channel level once the root is deleted", async () => {
  const root = slack.say({ channel, text: "hello" });
  slack.deleteMessage(root);
  slack.faults.next("chat.postMessage", "store-then-hang-up");
  await expect(post({ text: "hi", thread_ts: root.ts })).rejects.toThrow(HangUp);
  expect((await read("conversations.replies", { ts: root.ts })).error).toBe("thread_not_found");
  expect((await read("conversations.history")).messages).toMatchObject([{ text: "hi" }]);
});

it("gives a distributed app 15 messages a minute", async () => {
  slack.limitedHistory = true;
  for (let number = 0; number < 16; number++) slack.say({ channel, text: `${number}` });
  const cursor = (await read("conversations.history")).response_metadata.next_cursor;
  expect((await read("conversations.history", { cursor })).error).toBe("ratelimited");
  vi.advanceTimersByTime(60_000);
  expect(await read("conversations.history", { cursor })).toMatchObject({ messages: [{ text: "0" }], has_more: false });
});

it("describes channels and people as far as its scopes allow", async () => {
  const user = slack.addUser({ kind: "outsider" });
  slack.setChannel(channel, { shared: true, member: false });
  expect((await read("conversations.info")).channel).toMatchObject({ is_ext_shared: true, is_member: false });
  expect((await post({ text: "hi" })).error).toBe("not_in_channel");
  expect((await read("users.info", { user })).user.is_stranger).toBe(true);
  slack.scopes = ["chat:write"];
  expect((await request("auth.test")).headers.get("x-oauth-scopes")).toBe("chat:write");
  expect(await read("users.info", { user })).toMatchObject({ error: "missing_scope", needed: "users:read" });
});
