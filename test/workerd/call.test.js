import { abortAllDurableObjects, runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { NO_USAGE } from "../../shared/domain/billing/price.ts";
import { DAY_MS, THREAD_KEPT_MS } from "../../shared/domain/util/limits.ts";
import { Vault } from "../../shared/platform/crypto.ts";
import { reach } from "../../shared/protocol/release.ts";
import { ModelApiSimulator } from "../../simulators/model-apis/index.ts";

const TARGET = { kind: "openai-compatible", url: "https://model.example/v1", credential: "private-key" };
const PATIENT_MS = 20_000;
const ANSWER = "private-answer";
const ANSWERED = { kind: "answered", parts: [{ kind: "text", text: ANSWER }] };
const LOST = { kind: "stuck", cause: "call-lost" };

let apis;
let lane;
/** While true, a request is billed and its reply is kept back. */
let holding;

beforeEach(() => {
  apis = new ModelApiSimulator({ key: TARGET.credential, answer: () => ANSWER });
  lane = crypto.randomUUID();
  holding = false;
  vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const response = await apis.fetch(new Request(url, init));
    // A promise made by the test cannot be awaited inside the object, so this looks at a flag.
    while (holding) await scheduler.wait(5, { signal: init.signal });
    return response;
  });
});
afterEach(() => {
  holding = false;
  vi.restoreAllMocks();
});

const stub = () => env.CALL.getByName(lane);
/** @returns {any} */
const call = () => reach(env, env.CALL, lane);
const turn = (entry = 1, deadlineMs = Date.now() + 60_000) => ({
  key: `key${entry}`,
  body: JSON.stringify({ model: "m", stream: true, messages: [{ role: "user", content: "private-question" }] }),
  lane,
  entry,
  call: 0,
  deadlineMs,
  threadId: null,
});
const submit = (submission = turn(), waitMs = PATIENT_MS) => call().submit(TARGET, submission, waitMs);
const stored = () => runInDurableObject(stub(), (_call, { storage }) => [...storage.kv.list()].map(([, row]) => row));
const untilStored = () => vi.waitUntil(async () => (await stored())[0].state === "finished", PATIENT_MS);

async function startHeld() {
  holding = true;
  expect(await submit(turn(), 0)).toEqual({ kind: "running", id: "key1" });
  await vi.waitUntil(() => apis.runs.length === 1, PATIENT_MS);
}

it("lets its text be followed from before the call starts, without the reasoning", async () => {
  Object.assign(apis, { turnMs: 1500, firstTokenMs: () => 0 });
  apis.faults.decide = () => "think-tags";
  expect(await call().draft(1, 0, PATIENT_MS)).toBe("unstarted");
  const first = call().draft(1, 0, PATIENT_MS);
  const result = submit();
  const drafts = [await first];
  while (!drafts.at(-1).isOver) drafts.push(await call().draft(1, drafts.at(-1).text.length, PATIENT_MS));
  expect(drafts[0].text).not.toBe("");
  expect(drafts.filter(({ text }) => !ANSWER.startsWith(text))).toEqual([]);
  expect([drafts[0].isOver, drafts.at(-1).text]).toEqual([false, ANSWER]);
  expect(await result).toMatchObject(ANSWERED);
  await call().collected(turn());
  expect(await call().draft(1, 0, PATIENT_MS)).toBeNull();
});

it("asks for one attempt, and for nothing from a cache", async () => {
  expect(await submit()).toMatchObject(ANSWERED);
  const [[url, init]] = vi.mocked(fetch).mock.calls;
  const { headers, cache } = new Request(url, init);
  expect([headers.get("cf-aig-max-attempts"), cache]).toEqual(["1", "no-store"]);
});

it("restarts for a later upload only once its call has ended, and keeps the answer", async () => {
  const { now } = Date;
  const VERSION = { id: "later", timestamp: new Date(now() + DAY_MS).toISOString() };
  /** @type {any} */
  const fromLater = reach({ VERSION }, env.CALL, lane);
  const instances = new Set();
  const countStarts = () => runInDurableObject(stub(), (instance) => instances.add(instance).size);
  await startHeld();
  await countStarts();
  vi.spyOn(Date, "now").mockImplementation(() => now() + 15_000);

  expect(await fromLater.result(turn(), 0)).toMatchObject({ kind: "running" });
  expect(await countStarts()).toBe(1);
  holding = false;
  await untilStored();
  expect(await fromLater.result(turn(), 0)).toMatchObject(ANSWERED);
  expect(await countStarts()).toBe(2);
  expect(apis.runs).toHaveLength(1);
});

it("runs once for submissions that overlap or are repeated, and again for the next turn", async () => {
  await startHeld();
  const overlapping = Promise.all([submit(), submit(), call().result(turn(), PATIENT_MS)]);
  holding = false;
  expect([...(await overlapping), await submit()]).toMatchObject(Array(4).fill(ANSWERED));
  expect(apis.runs).toHaveLength(1);
  expect(await submit(turn(2))).toMatchObject(ANSWERED);
  expect(apis.runs).toHaveLength(2);
});

it("runs an entry's second call once, and starts nothing for a late replay of its first", async () => {
  const second = { ...turn(), call: 1, key: "second" };
  await submit();
  expect(await Promise.all([submit(second), submit(second)])).toMatchObject([{ id: "second" }, { id: "second" }]);
  expect(await submit()).toMatchObject(LOST);
  await call().collected(turn());
  expect(await call().cancel(turn())).toBeNull();
  await untilStored();
  await abortAllDurableObjects();
  expect([await submit(), await submit(second)]).toMatchObject([LOST, { ...ANSWERED, id: "second" }]);
  expect(apis.runs).toHaveLength(2);

  expect([await submit(turn(2)), await submit({ ...second, call: 2 })]).toMatchObject([ANSWERED, LOST]);
  expect(apis.runs).toHaveLength(3);
});

it("takes a submission with no call number for the entry's first call", async () => {
  const { call: _, ...unnumbered } = turn();
  expect([await submit(unnumbered), await submit()]).toMatchObject([ANSWERED, ANSWERED]);
  await submit({ ...turn(), call: 1 });
  expect(await submit(unnumbered)).toMatchObject(LOST);
  expect(apis.runs).toHaveLength(2);
});

it("finishes a call that its caller has left, and keeps the result through a reset", async () => {
  await startHeld();
  holding = false;
  await untilStored();
  await abortAllDurableObjects();
  expect(await submit()).toMatchObject(ANSWERED);
  expect(apis.runs).toHaveLength(1);
});

it("never runs a turn again after a reset in mid-call", async () => {
  await startHeld();
  await abortAllDurableObjects();
  holding = false;
  expect([await submit(), await call().result(turn(), 0)]).toMatchObject([LOST, LOST]);
  expect(apis.runs).toHaveLength(1);
  expect(await submit(turn(2))).toMatchObject(ANSWERED);
});

it("never stores a result that is collected at once, and still refuses its replay", async () => {
  expect(await submit()).toMatchObject(ANSWERED);
  await call().collected(turn());
  await scheduler.wait(700);
  expect(await stored()).toEqual([{ entry: 1, call: 0, state: "calling", atMs: expect.any(Number) }]);
  await abortAllDurableObjects();
  expect(await submit()).toMatchObject(LOST);
  expect(apis.runs).toHaveLength(1);
});

it("stores any other result sealed, and erases it once it is collected", async () => {
  await submit();
  await untilStored();
  const [{ sealed, ...clear }] = await stored();
  expect(sealed.length).toBeGreaterThan(ANSWER.length);
  expect(JSON.stringify(clear) + new TextDecoder().decode(sealed.buffer)).not.toContain("private");

  await call().collected(turn(0));
  expect(await submit()).toMatchObject(ANSWERED);
  await call().collected(turn());
  expect(await stored()).toEqual([{ entry: 1, call: 0, state: "closed", atMs: expect.any(Number) }]);
  expect(await submit()).toMatchObject(LOST);
  expect(apis.runs).toHaveLength(1);
});

it("reads a record with no call number and an answer stored as text", async () => {
  const rest = { kind: "answered", id: "key1", cutShort: true, usage: NO_USAGE };
  await runInDurableObject(stub(), (_call, { id, storage }) => {
    const sealed = Vault.fromKeyList(env.TOLLGATE_KEY, id.toString()).encrypt("1", { ...rest, text: ANSWER });
    storage.kv.put("call", { entry: 1, state: "finished", atMs: Date.now(), sealed });
    return storage.sync();
  });
  await abortAllDurableObjects();
  expect(await submit()).toEqual({ ...rest, ...ANSWERED });
  expect(apis.runs).toEqual([]);
});

it("refuses a replay of an older turn, and gives it nothing of the newer one's", async () => {
  await submit();
  await submit(turn(2));
  expect(await submit()).toEqual({ ...LOST, usage: null });
  await call().cancel(turn());
  expect(await submit(turn(2))).toMatchObject(ANSWERED);
  expect(apis.runs).toHaveLength(2);
});

it.each([
  ["a day after its result was collected", DAY_MS, () => call().collected(turn())],
  ["14 days after a result that nobody collected", THREAD_KEPT_MS, untilStored],
])("forgets a lane %s, and still starts nothing for a replay from before", async (_when, keptMs, end) => {
  const old = turn();
  await submit(old);
  await end();
  const nowMs = Date.now();
  vi.spyOn(Date, "now").mockReturnValue(nowMs + keptMs - 60_000);
  await runDurableObjectAlarm(stub());
  expect(await stored()).toHaveLength(1);

  Date.now.mockReturnValue(nowMs + keptMs + 1);
  await runDurableObjectAlarm(stub());
  expect(await stored()).toEqual([]);
  expect(await submit(old)).toEqual({ kind: "deferred" });
  expect(apis.runs).toHaveLength(1);
});

it("makes no call twice, not even one that was throttled", async () => {
  apis.faults.next("create", "rate-limit");
  apis.faults.next("create", "502-html");
  const next = { ...turn(), call: 1 };
  const results = [await submit(), await submit(), await submit(next), await submit(next)];
  const throttled = { kind: "deferred", retryAfterMs: 1000 };
  expect(results).toMatchObject([throttled, throttled, LOST, LOST]);
  expect(apis.calls.create).toBe(2);
});

it("drops the connection at a cancel, and does not claim to know what was used", async () => {
  await startHeld();
  expect(await call().cancel(turn())).toBeNull();
  expect(await submit()).toMatchObject(LOST);
  expect(fetch.mock.calls).toHaveLength(1);
  expect(holding).toBe(true);
});

it.each([
  ["overtook its submission", () => {}],
  ["follows a throttle", () => apis.faults.next("create", "rate-limit") ?? submit()],
  ["follows a refusal", () => apis.faults.next("create", "quota") ?? submit()],
])("reports no usage, and lets nothing run, for a cancel that %s", async (_when, before) => {
  await before();
  expect(await call().cancel(turn())).toEqual(NO_USAGE);
  expect(await submit()).toMatchObject(LOST);
  expect(apis.runs).toEqual([]);
});

it("does not follow a redirect, which would take the key to another host", async () => {
  const asked = [];
  // Follows unless told not to, as the platform does.
  fetch.mockImplementation(async (url, init) => {
    asked.push(url);
    const elsewhere = "https://elsewhere.example/v1/chat/completions";
    if (url === elsewhere) return apis.fetch(new Request(url, init));
    return init.redirect === "manual" ? Response.redirect(elsewhere, 307) : fetch(elsewhere, init);
  });
  expect(await submit()).toMatchObject(LOST);
  expect(asked).toEqual([`${TARGET.url}/chat/completions`]);
});
