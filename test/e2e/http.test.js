import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { signed, signingSecret, startCallbackReceiver } from "../support/channel-drivers.js";
import { until } from "../support/cli.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { Gateway } from "../support/gateway.js";

const SECRETS = { api: signingSecret("first"), other: signingSecret("second") };
const MINUTE_MS = 60_000;

let receiver;
let model;
let gateway;
let id;

beforeAll(async () => {
  [receiver, model] = await Promise.all([startCallbackReceiver(SECRETS.api), startEchoModel()]);
  const chat = { runtime: "model" };
  gateway = await Gateway.start({
    channels: { api: receiver.settings, other: { kind: "http", webhook_secret: SECRETS.other } },
    runtimes: { model: model.settings.anthropic },
    tenants: {
      acme: { rooms: ["api:default", "api:second"], chat, limits: { open_per_lane: 2, open_per_tenant: 3 } },
      globex: { rooms: ["other:default"], chat },
    },
  });
});
afterAll(() => Promise.all([gateway?.close(), receiver.close(), model.close()]));
beforeEach(() => {
  id = randomUUID();
  model.runs.length = 0;
  receiver.deliveries.length = 0;
});

async function request(path, init) {
  const response = await fetch(`${gateway.url}/hooks/${path}`, init);
  return { status: response.status, body: await response.json() };
}

function post(fields, { as = id, channel = "api", at, headers } = {}) {
  const body = typeof fields === "string" ? fields : JSON.stringify(fields);
  return request(channel, { method: "POST", body, headers: headers ?? signed(SECRETS[channel], as, body, at) });
}

function get({ of = id, channel = "api", wait = 20, headers = signed(SECRETS[channel], of, "") } = {}) {
  return request(`${channel}/answers/${of}?wait=${wait}`, { headers });
}

const answer = (question) => ({ type: "answer", id, outcome: "answered", text: answerTo(question), notes: [] });
const statusOf = async (response) => (await response).status;
const settled = () => gateway.settled("acme", 0);

async function callbacks() {
  await settled();
  return receiver.deliveries.map(({ body }) => body);
}

it("takes a signed request, and signs the callback that answers it", async () => {
  expect(await post({ text: "hello", speaker: "Member 1" })).toEqual({ status: 202, body: { id, duplicate: false } });
  expect(await callbacks()).toEqual([answer("hello")]);
  expect(receiver).toMatchObject({ unverified: 0, deliveries: [{ path: "/answers" }] });
  expect(model.runOf("hello").input).toContain('SPEAKER: "Member 1"');
});

it("refuses a signature that is stale, early, another channel's, or for another body or id", async () => {
  const body = '{"text":"signed"}';
  const minutesAway = (minutes) => new Date(Date.now() + minutes * MINUTE_MS);
  for (const headers of [
    signed(SECRETS.api, id, body, minutesAway(-6)),
    signed(SECRETS.api, id, body, minutesAway(6)),
    signed(SECRETS.other, id, body),
    signed(SECRETS.api, id, '{"text":"other"}'),
    { ...signed(SECRETS.api, "other", body), "webhook-id": id },
  ]) {
    expect(await statusOf(post(body, { headers }))).toBe(401);
  }
  expect(await post(body, { at: minutesAway(-4) })).toMatchObject({ status: 202, body: { duplicate: false } });
  expect(await callbacks()).toEqual([answer("signed")]);
});

it("says 202 while the answer is pending, wakes every waiting GET, and can be asked again", async () => {
  const release = model.hold("patience");
  await post({ text: "patience" });
  const waiting = [get(), get()];
  for (const wait of [0, 0.2]) expect(await get({ wait })).toEqual({ status: 202, body: { type: "pending", id } });
  release();
  const collected = await Promise.all(waiting);
  await settled();

  expect([...collected, await get(), await get({ wait: 0 })]).toEqual(
    Array(4).fill({ status: 200, body: answer("patience") }),
  );
  expect(model.billed()).toEqual(["patience"]);
});

it("gives an answer only to a GET that is signed for its id, on its own channel", async () => {
  await post({ text: "mine" });
  expect(await get()).toEqual({ status: 200, body: answer("mine") });
  for (const [options, status] of [
    [{ headers: {} }, 401],
    [{ headers: signed(SECRETS.api, "another", "") }, 401],
    [{ headers: signed(SECRETS.other, id, "") }, 401],
    [{ headers: signed(SECRETS.api, id, "", new Date(Date.now() - 6 * MINUTE_MS)) }, 401],
    [{ of: "never-sent" }, 404],
    [{ channel: "other" }, 404],
    [{ wait: 26 }, 400],
    [{ wait: "soon" }, 400],
  ]) {
    expect(await statusOf(get(options)), JSON.stringify(options)).toBe(status);
  }
});

it("calls a repeat a duplicate, and gives 409 to an id reused for another request", async () => {
  const first = { text: "original" };
  await post(first);
  expect(await post(first)).toEqual({ status: 202, body: { id, duplicate: true } });
  for (const change of [{ text: "changed" }, { room: "second" }, { thread: "t" }, { speaker: "Member 2" }]) {
    expect(await statusOf(post({ ...first, ...change }))).toBe(409);
  }
  expect(await callbacks()).toEqual([answer("original")]);
  expect(model.billed()).toEqual(["original"]);
});

it("lets two channels use one id, and serves one that has no callback address", async () => {
  await post({ text: "for acme" });
  await post({ text: "for globex" }, { channel: "other" });
  expect((await get({ channel: "other" })).body).toEqual(answer("for globex"));
  expect(await callbacks()).toEqual([answer("for acme")]);
});

it.each([
  ["an unknown channel", 404, /no such channel/, { text: "hi" }, { channel: "nowhere", headers: {} }],
  ["an unknown room", 404, /room/, { text: "hi", room: "third" }],
  ["an unknown field", 400, /treads/, { text: "hi", treads: "t" }],
  ["a blank question", 400, /question/, { text: " \n" }],
  ["an id with a dot", 400, /webhook-id/, { text: "hi" }, { as: "a.b" }],
  ["a question over the limit", 413, /32 KiB/, { text: "é".repeat(16_385) }],
])("refuses %s with %i, says why, and leaves the id free", async (_what, status, detail, fields, options) => {
  expect(await post(fields, options)).toMatchObject({ status, body: { detail: expect.stringMatching(detail) } });
  await post({ text: "mended" });
  expect(await callbacks()).toEqual([answer("mended")]);
  expect(model.billed()).toEqual(["mended"]);
});

it("gives 429 past a thread's or the tenant's limit, and takes the same request once there is room", async () => {
  const release = model.hold("crowd");
  const fill = (thread) => statusOf(post({ text: "crowd", thread }, { as: randomUUID() }));
  const late = { text: "late", thread: "full" };
  expect([await fill("full"), await fill("full")]).toEqual([202, 202]);
  expect(await post(late)).toMatchObject({ status: 429, body: { reason: "lane-full" } });
  expect(await fill("spare")).toBe(202);
  expect(await post({ text: "late" })).toMatchObject({ status: 429, body: { reason: "tenant-full" } });

  release();
  await settled();
  expect(await statusOf(post(late))).toBe(202);
  expect(await callbacks()).toContainEqual(answer("late"));
  expect(model.billed()).toEqual(["crowd", "crowd", "crowd", "late"]);
});

it("runs requests with no thread side by side, and remembers nothing between them", async () => {
  const release = model.hold("alone-");
  for (const text of ["alone-1", "alone-2"]) await post({ text }, { as: randomUUID() });
  await until(() => model.runs.length === 2);
  release();
  await settled();
  await post({ text: "after" });
  await settled();
  expect(model.runOf("after").rawBody).not.toContain("alone-");
});

it("repeats a callback under one webhook-id until it is taken, and gives the next answer another", async () => {
  receiver.faults.next("callback", "store-then-hang-up");
  receiver.faults.next("callback", "500");
  await post({ text: "repeated" });
  expect(await callbacks()).toEqual([answer("repeated"), answer("repeated")]);
  await post({ text: "repeated" }, { as: randomUUID() });
  await settled();

  const [first, repeat, next] = receiver.deliveries.map((delivery) => delivery.id);
  expect(repeat).toBe(first);
  expect(next).not.toBe(first);
  expect(model.runs).toHaveLength(2);
});

it("stops calling back after a 410, and the answer can still be collected", async () => {
  receiver.faults.next("callback", "410");
  await post({ text: "gone" });
  expect(await callbacks()).toEqual([]);
  expect((await settled()).at(-1)).toMatchObject({ outcome: "needs-operator", reason: "send-refused" });
  expect((await get()).body).toEqual(answer("gone"));
});

it("sends no callback when asked not to", async () => {
  await post({ text: "quiet", callback: false });
  expect((await get()).body).toEqual(answer("quiet"));
  expect(await callbacks()).toEqual([]);
});

it("refuses its own callback, played back as a request or as a GET", async () => {
  await post({ text: "echo" });
  await settled();
  const [callback] = receiver.deliveries;
  const headers = Object.entries(callback.headers).filter(([name]) => name.startsWith("webhook-"));

  expect(await statusOf(post(callback.rawBody, { headers }))).toBe(400);
  expect(await statusOf(get({ headers }))).toBe(401);
  expect(await callbacks()).toEqual([answer("echo")]);
  expect(model.billed()).toEqual(["echo"]);
});
