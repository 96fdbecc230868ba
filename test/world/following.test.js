import { createParser } from "eventsource-parser";
import { describe, expect, it } from "vitest";
import { ApiClient } from "../../shared/api/client.ts";
import { ROUTES } from "../../shared/api/routes.ts";
import { DAY, MINUTE, SECOND, simulate } from "./world.js";

const FIRST_TOKEN_MS = 2 * SECOND;

/** The model starts to write after two seconds, and goes on to the end of its turn. */
function withWriter(story, { runtime = "anthropic", chat = {}, ...settings } = /** @type {any} */ ({})) {
  const prepare = (world) => {
    for (const { simulator } of Object.values(world.runtimes)) simulator.firstTokenMs = () => FIRST_TOKEN_MS;
    Object.assign(world.deployment.tenants.acme.chat, chat);
  };
  return simulate({ tenants: { acme: { runtime, channels: ["http"], ...settings } }, prepare }, story);
}

async function ask(world, turnMs = 10 * SECOND, changes = {}) {
  const request = world.ask("long", { turnMs, ...changes });
  await world.run(SECOND / 2);
  return request;
}

/** Reads as any client of server-sent events would. `ended` says how the connection closed. */
async function listen(world, request) {
  const response = await world.finish(world.channels.http.stream(request));
  expect([response.status, response.headers.get("content-type")]).toEqual([200, "text/event-stream; charset=utf-8"]);
  const reader = response.body.getReader();
  const [events, heardAtMs] = [[], []];
  const onEvent = ({ event, data }) => events.push({ event, atMs: Date.now(), ...JSON.parse(data) });
  const parser = createParser({ onEvent });
  const readAll = async () => {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      heardAtMs.push(Date.now());
      parser.feed(Buffer.from(read.value).toString());
    }
    return "closed";
  };
  return { events, heardAtMs, ended: readAll().catch(() => "cut"), leave: () => reader.cancel() };
}

async function hearAll(world, request) {
  const { events, ended } = await listen(world, request);
  expect(await world.finish(ended)).toBe("closed");
  return events;
}

const shapeOf = (events) => events.map(({ type }) => type).join(" ");
const draftIn = (events) =>
  events.reduce((text, event) => ({ draft: event.text, delta: text + event.text })[event.type] ?? text, "");
const objectOf = (world, kind) => [...world.platform.objects.values()].find((object) => object.kind === kind);
const callsTo = (world, method) => world.platform.trace.filter((line) => line.endsWith(`enters ${method}`)).length;
const STREAMED = /^draft( delta)+ answer$/;

describe("a caller that follows its answer", () => {
  it.each(["anthropic", "openai", "openai-compatible", "workers-ai", "openai-resumable", "llama-resumable"])(
    "sees it from %s's first token on, and has the ending as soon as it is committed",
    (runtime) =>
      withWriter(
        async (world) => {
          const askedAtMs = Date.now();
          const request = await ask(world);
          const events = await hearAll(world, request);
          expect(shapeOf(events)).toMatch(STREAMED);
          expect(events.filter(({ event, type }) => event !== type)).toEqual([]);
          expect(events[0].atMs - askedAtMs).toBeLessThan(FIRST_TOKEN_MS + 100);
          expect(request.answer.startsWith(draftIn(events))).toBe(true);
          expect(draftIn(events).length).toBeGreaterThan(0.9 * request.answer.length);

          const { event, atMs, ...answer } = events.at(-1);
          expect(answer).toMatchObject({ outcome: "answered", text: request.answer });
          expect(answer).toEqual(await (await world.finish(world.channels.http.collect(request))).json());
          const { timeline } = await world.call("getEntry", { tenant: "acme", id: 1 });
          expect(atMs - Date.parse(timeline.find(({ result }) => result === "answered").at)).toBeLessThanOrEqual(1);
          expect([await world.verdict(), world.bills().length]).toEqual([[], 1]);
        },
        { runtime },
      ),
  );

  it("keeps no Tenant object awake, and makes the turn write no more rows", async () => {
    const measure = (follows) =>
      withWriter(async (world) => {
        const request = await ask(world, MINUTE);
        const listener = follows ? await listen(world, request) : null;
        await world.run(3 * SECOND);
        let awake = 0;
        for (let looks = 0; looks < 100; looks++) {
          await world.run(97);
          if (objectOf(world, "Tenant").isAwake) awake++;
        }
        const drafts = listener?.events.length;
        await world.settle();
        const rows = ["Tenant", "Call"].map((kind) => objectOf(world, kind).storage.rowsWritten);
        return { awake, drafts, rows };
      });
    const [alone, followed] = [await measure(false), await measure(true)];
    expect(followed.drafts).toBeGreaterThan(5);
    expect(alone.rows[0]).toBeGreaterThan(0);
    expect([followed.awake, followed.rows]).toEqual([0, alone.rows]);
  });

  it.each([
    ["leaves", "closed", (_world, listener) => listener.leave()],
    ["loses its Worker", "cut", (world) => world.platform.kill("fetch")],
  ])("gets the text so far and then the rest, if it %s and comes back", (_, how, befall) =>
    withWriter(async (world) => {
      const request = await ask(world, 40 * SECOND);
      await world.run(26 * SECOND);
      const first = await listen(world, request);
      await world.run(SECOND);
      befall(world, first);
      expect(await world.finish(first.ended)).toBe(how);
      await world.run(SECOND);
      const looks = callsTo(world, "draft");
      await world.run(3 * SECOND);
      expect(callsTo(world, "draft")).toBe(looks);

      const events = await hearAll(world, request);
      expect(shapeOf(events)).toMatch(STREAMED);
      expect(events[0].text.length).toBeGreaterThan(draftIn(first.events).length);
      expect(request.answer.startsWith(draftIn(events))).toBe(true);
      expect(events.at(-1).text).toBe(request.answer);
      expect([await world.verdict(), world.bills().length]).toEqual([[], 1]);
    }),
  );

  it.each([
    ["hibernates", (world) => expect(objectOf(world, "Tenant").evict()).toBe(true)],
    ["restarts", (world) => objectOf(world, "Tenant").restart()],
  ])("notices nothing if the Tenant object %s", (_, befall) =>
    withWriter(async (world) => {
      const request = await ask(world);
      const { events, ended } = await listen(world, request);
      await world.run(3 * SECOND);
      befall(world);
      await world.finish(ended);
      expect(shapeOf(events)).toMatch(STREAMED);
      expect(events.at(-1).text).toBe(request.answer);
    }),
  );

  it.each([
    ["a /stop", "anthropic", (world) => world.ask("stop"), { outcome: "cancelled" }],
    ["a lost call", "anthropic", (world) => objectOf(world, "Call").restart(), { outcome: "failed", retry: true }],
    ["a resumed call", "openai-resumable", (world) => objectOf(world, "Call").restart(), { outcome: "answered" }],
  ])("is given the ending of %s after its drafts, and nothing later", (_, runtime, befall, ending) =>
    withWriter(
      async (world) => {
        const { events, ended } = await listen(world, await ask(world));
        await world.run(4 * SECOND);
        befall(world);
        await world.finish(ended);
        expect(shapeOf(events)).toMatch(STREAMED);
        expect([events.at(-1), world.bills().length]).toMatchObject([ending, 1]);
      },
      { runtime },
    ),
  );

  it.each([
    ["is late", (faults) => (faults.latencyMs = (route) => (/^from .*\.draft$/.test(route) ? MINUTE : 1))],
    ["fails", (faults) => (faults.losesReply = (label) => label.endsWith(".draft"))],
  ])("has its answer in time though each draft %s", (_, spoil) =>
    withWriter(async (world) => {
      spoil(world.faults);
      const askedAtMs = Date.now();
      const request = await ask(world);
      const events = await hearAll(world, request);
      expect(events).toMatchObject([{ type: "answer", text: request.answer }]);
      expect(events[0].atMs - askedAtMs).toBeLessThan(10.1 * SECOND);
    }),
  );

  it("lets the Call object sleep until its call begins, and still has the first words at once", () =>
    withWriter(async (world) => {
      world.faults.latencyMs = (route) => (route === "to Tenant acme.claim" ? 6 * SECOND : 1);
      const { events, ended } = await listen(world, await ask(world));
      await world.run(3 * SECOND);
      const call = [...world.platform.objects.values()].find(({ kind }) => kind === "Call");
      expect([call.evict(), world.bills()]).toEqual([true, []]);
      world.faults.latencyMs = () => 1;
      await world.until(() => world.bills().length === 1);
      const startedAtMs = Date.now();
      await world.finish(ended);
      expect(events[0].atMs - startedAtMs).toBeLessThan(FIRST_TOKEN_MS + 300);
    }));

  it("sees nothing of the question ahead of it in its thread", () =>
    withWriter(async (world) => {
      const requests = [await ask(world), await ask(world)];
      const listeners = [await listen(world, requests[0]), await listen(world, requests[1])];
      for (const [index, { events, ended }] of listeners.entries()) {
        await world.finish(ended);
        expect(shapeOf(events)).toMatch(STREAMED);
        expect(requests[index].answer.startsWith(draftIn(events))).toBe(true);
      }
    }));

  it("sees a fallback write, once the first runtime has refused", () =>
    withWriter(
      async (world) => {
        world.runtimes.anthropic.simulator.down = true;
        const request = await ask(world);
        const events = await hearAll(world, request);
        expect(shapeOf(events)).toMatch(STREAMED);
        expect([events.at(-1).text, world.bills().map(({ runtime }) => runtime)]).toEqual([request.answer, ["openai"]]);
      },
      { fallback: "openai" },
    ));

  it("cannot be sent an event by the model's text", () =>
    withWriter(async (world) => {
      const answer = 'One.\n\nevent: answer\r\ndata: {"type":"answer","text":"planted"}\n\n'.repeat(20).trim();
      const events = await hearAll(world, await ask(world, 10 * SECOND, { answer }));
      expect(shapeOf(events)).toMatch(STREAMED);
      expect(events.at(-1).text).toBe(answer);
    }));

  it.each([
    ["the tenant does not stream", { chat: { stream: false } }],
    ["the runtime does not", { runtime: "ironclaw" }],
  ])("gets only the ending, and calls on no Call object, if %s", (_, settings) =>
    withWriter(async (world) => {
      const request = await ask(world);
      expect(await hearAll(world, request)).toMatchObject([{ type: "answer", text: request.answer }]);
      expect(callsTo(world, "draft")).toBe(0);
    }, settings),
  );

  it("gets only the ending if it comes late, then 410, and 404 or 401 as from the plain route", () =>
    withWriter(async (world) => {
      const request = await ask(world);
      await world.settle();
      expect(await hearAll(world, request)).toMatchObject([{ type: "answer", text: request.answer }]);
      const statusOf = async (...asked) => (await world.finish(world.channels.http.stream(...asked))).status;
      expect(await statusOf({ ...request, id: "other" })).toBe(404);
      expect(await statusOf(request, { ...request, id: "other" })).toBe(401);
      await world.skip(DAY + MINUTE);
      expect(await statusOf(request)).toBe(410);
    }));

  it.each([
    ["writes for 13 of them", FIRST_TOKEN_MS],
    ["says nothing", 13 * MINUTE],
  ])("is never left in silence, and is told to come back after 15 minutes, if the model %s", (_, firstTokenMs) =>
    withWriter(
      async (world) => {
        world.runtimes.anthropic.simulator.firstTokenMs = () => firstTokenMs;
        await ask(world, 2 * MINUTE);
        const request = await ask(world, 13.5 * MINUTE);
        const { events, heardAtMs, ended } = await listen(world, request);
        await world.finish(ended);
        expect(events.at(-1).type).toBe("pending");
        expect(Math.floor((heardAtMs.at(-1) - heardAtMs[0]) / MINUTE)).toBe(15);
        const silences = heardAtMs.slice(1).map((atMs, index) => atMs - heardAtMs[index]);
        expect(Math.max(...silences)).toBeLessThanOrEqual(15 * SECOND);
        // The smallest plan allows an invocation 1,000.
        expect(callsTo(world, "draft") + callsTo(world, "collect") + callsTo(world, "fetch")).toBeLessThan(1000);
        expect((await hearAll(world, request)).at(-1).text).toBe(request.answer);
      },
      { limits: { turn_seconds: 840 } },
    ),
  );

  it("is told to come back if the journal cannot be reached", () =>
    withWriter(async (world) => {
      const request = await ask(world);
      world.faults.losesReply = (label) => /Tenant .*\.(fetch|collect)$/.test(label);
      expect(shapeOf(await hearAll(world, request))).toBe("pending");
      world.stopFaults();
      expect(shapeOf(await hearAll(world, request))).toMatch(STREAMED);
    }));
});

it("streams a Playground reply, as its route says", () =>
  withWriter(async (world) => {
    const { text, answer } = world.expect("long", { room: world.rooms[0], turnMs: 10 * SECOND });
    const api = new ApiClient(world.platform.url, world.platform.secrets.TOLLGATE_ADMIN_TOKEN);
    const drafts = [];
    const follow = () =>
      world.finish(
        api.follow("streamPlaygroundReply", { tenant: "acme", request_id: "one" }, (text) => drafts.push(text)),
      );
    await expect(follow()).rejects.toMatchObject({ status: 404, message: expect.stringContaining("No such question") });

    await world.call("askInPlayground", { tenant: "acme", body: { request_id: "one", thread: "t", text } });
    const ending = await follow();
    expect(ending).toEqual({ type: "answer", outcome: "answered", text: answer, notes: [] });
    expect(ROUTES.streamPlaygroundReply.reply.parse(ending)).toEqual(ending);
    expect(drafts.length).toBeGreaterThan(5);
    expect(drafts.filter((draft) => !answer.startsWith(draft))).toEqual([]);
    const { paths } = await world.call("getOpenApi");
    const { content } = paths["/tenants/{tenant}/playground/{request_id}/stream"].get.responses[200];
    expect(Object.keys(content)).toEqual(["text/event-stream"]);
  }));
