import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { channelDrivers } from "../support/channel-drivers.js";
import { until } from "../support/cli.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { Gateway } from "../support/gateway.js";

const KIB = 1024;
const ROOMS = 30;

describe.each(Object.entries(channelDrivers))("the %s channel", (_name, startDriver) => {
  let driver;
  let model;
  let gateway;
  let room;
  let roomsUsed = 0;

  beforeAll(async () => {
    [driver, model] = await Promise.all([startDriver(), startEchoModel()]);
    const rooms = Array.from({ length: ROOMS }, (_, number) => `tested:${driver.room(number)}`);
    gateway = await Gateway.start({
      channels: { tested: driver.settings },
      runtimes: { model: { ...model.settings.anthropic, max_output_tokens: 8192 } },
      tenants: { acme: { rooms, chat: { runtime: "model" } } },
    });
  });
  afterAll(() => Promise.all([gateway?.close(), driver.close(), model.close()]));
  beforeEach(() => {
    room = driver.room(roomsUsed++);
    model.runs.length = 0;
  });

  const say = (text, place) => driver.say({ room, text, ...place });
  const settled = () => gateway.settled("acme", 0);
  const entries = async () => (await settled()).filter((entry) => entry.room === `tested:${room}`);

  async function post(id, body, { forged = false, chunked = false, headers } = {}) {
    const response = await fetch(`${gateway.url}/hooks/tested`, {
      method: "POST",
      // A server that refuses a body unread may drop the connection, which must not fail the next request.
      headers: { connection: "close", ...(headers ?? driver.proof(id, body, { forged })) },
      body: chunked ? new Blob([body]).stream() : body,
      duplex: "half",
    });
    return { ok: response.ok, status: response.status, text: await response.text() };
  }

  async function deliver(act, options) {
    let response;
    for (const body of act.bodies) response = await post(act.id, body, options);
    return response;
  }

  async function send(text, place) {
    const act = say(text, place);
    expect(await deliver(act)).toMatchObject({ ok: true });
    return act;
  }

  async function ending(act) {
    await settled();
    return driver.shown(act);
  }

  const ask = async (text, place) => ending(await send(text, place));

  it("answers a question once, and pays once", async () => {
    expect(await ask("Où est le café ☕?")).toEqual(["Answer: Où est le café ☕?"]);
    expect(model.billed()).toEqual(["Où est le café ☕?"]);
  });

  it("pays once for deliveries that overlap, that come during the turn, and that come after it", async () => {
    const release = model.hold("again");
    const act = say("again");
    const responses = await Promise.all(Array.from({ length: 8 }, () => deliver(act)));
    await until(() => model.runs.length > 0);
    responses.push(await deliver(act));
    release();
    await settled();
    responses.push(await deliver(act));

    expect(responses.map(({ ok }) => ok)).toEqual(Array(10).fill(true));
    expect(await ending(act)).toEqual([answerTo("again")]);
    expect(model.billed()).toEqual(["again"]);
  });

  it("gives 401 to a wrong or missing proof, and leaves the act free for its real delivery", async () => {
    const act = say("real");
    expect(await deliver(act, { forged: true })).toMatchObject({ status: 401 });
    expect(await deliver(act, { headers: {} })).toMatchObject({ status: 401 });
    expect(await entries()).toEqual([]);

    await deliver(act);
    expect(await ending(act)).toEqual([answerTo("real")]);
    expect(model.billed()).toEqual(["real"]);
  });

  it.each([
    ["of a stated length", false],
    ["sent in chunks", true],
  ])("takes a body of 1 MiB %s, and gives 413 to one byte more", async (_how, chunked) => {
    const act = say("padded");
    const padded = (bytes) => post(act.id, act.bodies[0].padEnd(bytes), { chunked });
    expect(await padded(KIB * KIB + 1)).toMatchObject({ status: 413, text: expect.stringContaining("1 MiB") });
    expect(await entries()).toEqual([]);

    await padded(KIB * KIB);
    expect(await ending(act)).toEqual([answerTo("padded")]);
  });

  it("records nothing for authentic junk, and never asks for it again", async () => {
    const before = await settled();
    for (const body of driver.junk) {
      expect((await post("junk", body)).status, body).toBe(driver.answersCaller ? 400 : 200);
    }
    expect(await settled()).toEqual(before);
    expect(await ask("sense")).toEqual([answerTo("sense")]);
  });

  it("spends nothing on an unbound room, although there is only one tenant [B-5]", async () => {
    const stranger = say("stranger", { room: driver.room(ROOMS) });
    expect((await deliver(stranger)).status).toBe(driver.answersCaller ? 404 : 200);
    expect(await ask("member")).toEqual([answerTo("member")]);
    if (driver.answersCaller) expect(driver.shown(stranger)).toEqual([]);
    else await until(() => driver.shown(stranger)[0]?.includes("not set up to answer here"));
    expect(model.billed()).toEqual(["member"]);
  });

  it("checks a press like any webhook, and in an unbound room tells only the presser", async ({ skip }) => {
    skip(!driver.press, "It has no buttons");
    const before = await settled();
    const act = await driver.press(driver.room(ROOMS + 1));
    expect(await deliver(act, { forged: true })).toMatchObject({ status: 401 });
    expect(await settled()).toEqual(before);
    expect(act.told()).toEqual([]);

    expect(await deliver(act)).toEqual({ ok: true, status: 200, text: "" });
    await until(() => act.told().length > 0);
    expect(act.told()).toEqual(["There is no failed question of yours to retry here."]);
    expect([act.posts(), await settled()]).toEqual([1, before]);
  });

  it("runs a thread's questions one at a time and in order, while another thread goes ahead", async () => {
    const release = model.hold("first-in-line");
    const questions = ["first-in-line", "second", "third"];
    const acts = [];
    for (const question of questions) acts.push(await send(question));
    await until(() => model.runs.length > 0);
    const aside = await send("aside", { thread: 1 });
    await until(() => driver.shown(aside).length > 0);
    expect(model.billed()).toEqual(["first-in-line", "aside"]);

    release();
    await settled();
    expect(model.billed().slice(2)).toEqual(["second", "third"]);
    expect(acts.flatMap(driver.shown)).toEqual(questions.map(answerTo));
  });

  it("remembers each thread apart, and /new forgets only its own", async () => {
    const remembered = async (thread) => {
      await ask("recall", { thread });
      return ["apples", "pears"].filter((word) => model.runOf("recall").rawBody.includes(word));
    };
    await ask("apples", { thread: 1 });
    await ask("pears", { thread: 2 });
    expect(await remembered(1)).toEqual(["apples"]);

    expect(await ask("/new", { thread: 1 })).toEqual(["Started a fresh conversation."]);
    expect(await remembered(1)).toEqual([]);
    expect(await remembered(2)).toEqual(["pears"]);
    expect(model.runs).toHaveLength(5);
  });

  it("/stop ends the running and the waiting question, and the waiting one is never paid for", async () => {
    const release = model.hold("endless");
    const acts = [await send("endless"), await send("waiting")];
    await until(() => model.runs.length > 0);
    expect(await ask("/stop")).toEqual(["Stopped 2 questions."]);
    release();

    expect(await ask("/stop")).toEqual(["There is nothing to stop."]);
    expect(await ask("next")).toEqual([answerTo("next")]);
    expect(acts.map(driver.shown)).toEqual(Array(2).fill(["This question was stopped before it was answered."]));
    expect(model.billed()).toEqual(["endless", "next"]);
  });

  it("shows a long answer whole and in order, even when sends are left in doubt", async () => {
    const words = Array.from({ length: 2000 }, (_, number) => `w${number}😀`);
    model.scripted.set("long", words.join(" "));
    expect((await ask("long")).join(" ").split(/\s+/)).toEqual(words);
    driver.doubtSends();
    expect((await ask("long")).join(" ").split(/\s+/)).toEqual(words);
  });

  it("never doubles an answer whose sends were left in doubt", async () => {
    driver.doubtSends();
    expect(await ask("doubt")).toEqual([answerTo("doubt")]);
    expect(await entries()).toMatchObject([{ outcome: "answered" }]);
    expect(model.billed()).toEqual(["doubt"]);
  });

  it("waits as long as it is told to when throttled, and then answers once", async () => {
    driver.throttleSends();
    const startedAtMs = Date.now();
    expect(await ask("throttled")).toEqual([answerTo("throttled")]);
    expect(Date.now() - startedAtMs).toBeGreaterThanOrEqual(1000);
    expect(model.billed()).toEqual(["throttled"]);
  });

  it("takes a question of 32 KiB, and names the limit to one that is a byte longer", async () => {
    const longest = "x".repeat(32 * KIB);
    const act = say(`${longest.slice(1)}é`);
    const response = await deliver(act);
    expect(response.status).toBe(driver.answersCaller ? 413 : 200);
    const told = driver.answersCaller ? [response.text] : await ending(act);
    expect(told).toEqual([expect.stringContaining("limit of 32 KiB")]);

    expect(await ask(longest)).toEqual([answerTo(longest)]);
    expect(model.billed().map((question) => question === longest)).toEqual([true]);
  });

  it("tells the room of a failure in one plain sentence, and the operator why [D-6]", async () => {
    model.faults.next("create", "bad-request");
    expect(await ask("doomed")).toEqual([
      expect.stringMatching(
        /^The assistant is unavailable at the moment: the model's provider refused it, and its operator has to fix that\. Write `?\/retry/,
      ),
    ]);
    expect(await entries()).toMatchObject([{ outcome: "failed", reason: "runtime-rejected" }]);
    expect((await gateway.status("acme")).alarms).toMatchObject([{ cause: "runtime-rejected" }]);
  });
});
