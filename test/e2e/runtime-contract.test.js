import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { inDoubtFaults, modelApiFaults, passingFaults } from "../../simulators/model-apis/index.ts";
import { answerTo, intercept, Rooms, usageOf } from "../support/rooms.js";
import { startIronClaw, startModelApis } from "../support/services.js";

const MODEL_APIS = ["openai", "openai-compatible", "anthropic", "workers-ai"];
const THREAD_TURNS = 8;
const WITH_ADVICE = /^(The|That) .* (Please|Write \/retry)/;

let claw;
let apis;
let rooms;
let config;

beforeAll(async () => {
  [claw, apis] = await Promise.all([startIronClaw({ answer: answerTo }), startModelApis({ answer: answerTo })]);
  claw.retryAfterSeconds = apis.retryAfterSeconds = 0;
  const impatient = (kind) => [kind, { ...apis.settings[kind], first_byte_seconds: 5, idle_seconds: 5 }];
  const runtimes = { ironclaw: claw.settings, ...Object.fromEntries(MODEL_APIS.map(impatient)) };
  const tenants = Object.keys(runtimes).flatMap((runtime) =>
    [runtime, `${runtime}-neighbour`].map((name) => {
      const credential = runtime === "ironclaw" ? claw.addMember().token : undefined;
      return [name, { chat: { runtime, credential } }];
    }),
  );
  config = { runtimes, tenants: Object.fromEntries(tenants) };
  rooms = await Rooms.start(config);
});
afterAll(() => Promise.all([rooms?.close(), claw.close(), apis.close()]));
afterEach(() => {
  for (const runtime of [claw, apis]) Object.assign(runtime, { turnMs: 0 }).faults.clear();
  apis.awkwardChunks = false;
});

const alarmsOf = async (tenant) => (await rooms.gateway.status(tenant)).alarms.map(({ cause }) => cause);

function expectAnswered({ shown, answer, runs, entry }) {
  expect(shown).toBe(answer);
  expect(runs).toHaveLength(1);
  expect(entry).toMatchObject({ outcome: "answered", billing: "metered", usage: usageOf(runs[0]) });
}

const modelApi = {
  simulator: () => apis,
  credential: "key",
  faults: { throttle: "rate-limit", failure: "reasoning-only", reason: "output-limit" },
  fields: /^(model|instructions|system|input|messages|max_(output_)?tokens|stream(_options)?|store|cache_control)$/,
  read: (run) => run.rawBody,
  afterDoubt: "failed",
};
const KINDS = {
  ironclaw: {
    simulator: () => claw,
    credential: "operatorToken",
    faults: { throttle: "plain-429", failure: "failed", reason: "run-failed" },
    fields: /^(model|instructions|input|previous_response_id)$/,
    read: (run) =>
      claw.runs
        .slice(0, claw.runs.indexOf(run) + 1)
        .flatMap(({ threadId, message, input }) => (threadId === run.threadId ? [message, answerTo(input)] : []))
        .slice(0, -1)
        .join(),
    afterDoubt: "answered",
  },
  ...Object.fromEntries(MODEL_APIS.map((kind) => [kind, modelApi])),
};

// `read` gives all that the model had before it for a run.
describe.each(Object.entries(KINDS))("%s", (kind, { simulator, credential, faults, fields, read, afterDoubt }) => {
  const open = (tenant = kind) => rooms.open(tenant, simulator());
  const askWith = (fault, room = open()) => {
    simulator().faults.next("create", fault);
    return room.ask();
  };

  it("shows the answer, and books the usage that was billed", async () => {
    expectAnswered(await open().ask());
  });

  it("sends the instructions with every turn [C-4]", async () => {
    const room = open();
    for (const { runs } of [await room.ask(), await room.ask()]) {
      expect(runs[0].rawBody).toContain(`guidance of ${kind}.`);
    }
  });

  it("makes one request for a question, and offers the model no tools [A-3]", async () => {
    const before = simulator().calls.create;
    const { runs } = await open().ask("Use a tool. ");
    for (const field of Object.keys(JSON.parse(runs[0].rawBody))) expect(field).toMatch(fields);
    expect(simulator().calls.create).toBe(before + 1);
  });

  it("puts no credential where the model could read it [A-4]", async () => {
    const { runs, question } = await open().ask();
    const secrets = Object.values(rooms.gateway.directory.env);
    expect(secrets).toEqual(expect.arrayContaining([apis.key, config.tenants.ironclaw.chat.credential]));
    expect([question, ...secrets].filter((text) => runs[0].rawBody.includes(text))).toEqual([question]);
  });

  it("continues a thread past eight turns, unless the runtime keeps it: then it starts one from the last exchange", async () => {
    const room = open();
    const turns = [];
    while (turns.length <= THREAD_TURNS) turns.push(await room.ask());
    const remembered = ({ runs }) =>
      turns.filter(({ question, answer }) => read(runs[0]).includes(question) && read(runs[0]).includes(answer));

    turns.forEach(expectAnswered);
    expect(remembered(turns.at(-2))).toEqual(turns.slice(0, -2));
    expect(remembered(turns.at(-1))).toEqual(turns.slice(kind === "ironclaw" ? -2 : 0, -1));
  });

  it("waits out a throttle, and is billed once", async () => {
    const before = simulator().calls.create;
    expectAnswered(await askWith(faults.throttle));
    expect(simulator().calls.create).toBe(before + 2);
  });

  it("takes a dropped connection for a turn that may have run, and is never billed twice [E-6]", async () => {
    const room = open();
    const { entry, runs, shown, answer } = await askWith("run-then-hang-up", room);
    expect(runs).toHaveLength(1);
    expect(entry.outcome).toBe(afterDoubt);
    expect(entry.billing).not.toBe("released");
    expect(shown).toMatch(afterDoubt === "answered" ? answer : "was not run again");
    expectAnswered(await room.ask());
  });

  it("does not take a 200 for an answer: a failed or empty turn ends in a notice [G-1]", async () => {
    const room = open();
    for (const [fault, reason] of [
      [faults.failure, faults.reason],
      ["empty-answer", "empty-answer"],
    ]) {
      const { entry, runs, shown } = await askWith(fault, room);
      expect(runs).toHaveLength(1);
      expect(entry).toMatchObject({ outcome: "failed", reason });
      expect(shown).toMatch(WITH_ADVICE);
    }
    expectAnswered(await room.ask());
  });

  it("shows an answer that came without usage, and books an estimate", async () => {
    const tokensToday = async () => (await rooms.gateway.status(kind)).today.tokens;
    const before = await tokensToday();
    const { entry, runs, shown, answer } = await askWith("no-usage");
    expect(shown).toBe(answer);
    expect(entry).toMatchObject({ outcome: "answered", billing: "estimated", usage: null });
    const [estimated, real] = [entry.estimated_usage, runs[0].usage].map((usage) =>
      Object.values(usage).reduce((a, b) => a + b),
    );
    expect((await tokensToday()) - before).toBe(estimated);
    expect(estimated).toBeGreaterThan(real / 2);
  });

  // A refused member's questions are held for its replacement.
  if (kind !== "ironclaw")
    it("tells the operator, and not the room, that the credential was refused", async () => {
      const room = open();
      const valid = simulator()[credential];
      simulator()[credential] = "rotated";
      const { entry, runs, shown } = await room
        .ask()
        .finally(() => Object.assign(simulator(), { [credential]: valid }));
      expect(runs).toEqual([]);
      expect(entry).toMatchObject({ outcome: "failed", reason: "runtime-credential", billing: "released" });
      expect(shown).toMatch(/^The assistant is unavailable at the moment/);
      expect(shown).not.toMatch(/key|token|credential|401/i);
      expect(await alarmsOf(kind)).toContain("runtime-credential");
      expectAnswered(await room.ask());
    });

  it("ends a turn at /stop, and answers the next question", async () => {
    const room = open();
    simulator().turnMs = 600_000;
    const turn = room.start();
    await turn.running();
    expect((await room.command("/stop")).shown).toBe("Stopped 1 question.");
    const { entry, runs, shown } = await turn.ended();
    expect(runs).toHaveLength(1);
    expect(entry.outcome).toBe("cancelled");
    expect(entry.billing).not.toBe("released");
    expect(shown).toContain("was stopped");
    simulator().turnMs = 0;
    expectAnswered(await room.ask());
  });

  it("never shows the model one tenant's words in another's turn", async () => {
    const sides = await Promise.all(
      [kind, `${kind}-neighbour`].map(async (tenant) => {
        const room = open(tenant);
        const [first, second] = [await room.ask(), await room.ask()];
        return { words: [`guidance of ${tenant}.`, first.question, first.answer], seen: read(second.runs[0]) };
      }),
    );
    const everything = sides.flatMap(({ words }) => words);
    for (const { words, seen } of sides) expect(everything.filter((text) => seen.includes(text))).toEqual(words);
  });
});

const refused = (reason) => ({ bills: 0, entry: { outcome: "failed", reason, billing: "released" } });
const failed = (reason, billing) => ({ entry: { outcome: "failed", reason, billing } });
const answered = (billing = "metered") => ({ entry: { outcome: "answered", billing } });
const lost = { entry: { outcome: "failed", reason: "call-lost", billing: "unmetered" } };
const broken = (billing) => ({ ...answered(billing), shows: /^answ.*cut short/s });
const each = (faults, ending) => Object.fromEntries(faults.map((fault) => [fault, ending]));
const ENDINGS = {
  ...each(passingFaults, { ...answered(), requests: 2 }),
  ...each(["quota", "quota-event"], refused("runtime-quota")),
  ...each(["bad-request", "404-plain"], refused("runtime-rejected")),
  "request-too-large": refused("over-rate-limit"),
  ...each(inDoubtFaults, lost),
  "error-in-stream": broken("estimated"),
  "abnormal-finish": broken(),
  // Responses has no finish reason, and its last event repeats the whole text.
  ...each(["no-finish-reason", "unreadable-chunk"], { ...broken(), openai: answered() }),
  ...each(["left-open", "think-tags", "list-content", "reasoning-in-total"], answered()),
  "reasoning-only": failed("output-limit", "metered"),
  "no-usage": answered("estimated"),
  length: { ...answered(), shows: /^answ.*cut short/s },
  refusal: { ...failed("model-declined", "metered"), shows: /declined/ },
  "empty-answer": failed("empty-answer", "metered"),
  commentary: answered(),
};

describe.each(MODEL_APIS)("the %s dialect", (kind) => {
  it.each(modelApiFaults)("ends a turn as it should after the fault %s", async (fault) => {
    const { entry: expected, bills = 1, requests = 1, shows } = ENDINGS[fault][kind] ?? ENDINGS[fault];
    const before = apis.calls.create;
    apis.faults.next("create", fault);
    const { entry, runs, shown, answer } = await rooms.open(kind, apis).ask();

    expect(entry).toMatchObject(expected);
    expect([runs.length, apis.calls.create - before]).toEqual([bills, requests]);
    expect(entry.usage).toEqual(expected.billing === "metered" ? usageOf(runs[0]) : null);
    expect(shown).toMatch(shows ?? (expected.outcome === "answered" ? new RegExp(`^${answer}$`) : WITH_ADVICE));
    // Doubts in a row would hold the tenant's turns.
    if (expected === lost.entry) expectAnswered(await rooms.open(kind, apis).ask());
  });

  it("reads a stream that is cut inside characters and line endings", async () => {
    apis.awkwardChunks = true;
    expectAnswered(await rooms.open(kind, apis).ask());
  });

  it("starts each request with the bytes of the one before, so that a provider can cache them", async () => {
    const room = rooms.open(kind, apis);
    const turns = [await room.ask('"é" \\ '), await room.ask("two\nlines "), await room.ask()];
    const [first, second, third] = turns.map(({ runs }) => runs[0].rawBody.replace(/]}$/, ""));
    expect(second.slice(0, first.length + 1)).toBe(`${first},`);
    expect(third.slice(0, second.length + 1)).toBe(`${second},`);
  });
});

it("reads Anthropic's cache: the thread so far on a follow-up, and the instructions in a new room", async () => {
  const room = rooms.open("anthropic", apis);
  const [first, second] = [(await room.ask()).entry.usage, (await room.ask()).entry.usage];
  expect(second).toMatchObject({ input: 0, cacheRead: first.cacheRead + first.cacheWrite });
  const { entry } = await rooms.open("anthropic", apis).ask();
  expect(entry.usage.cacheRead).toBeGreaterThan(10 * entry.usage.cacheWrite);
});

describe("servers with habits of their own", () => {
  const stream = (...events) =>
    new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""), {
      headers: { "content-type": "text/event-stream" },
    });
  const json = (status, body) => Response.json(body, { status });
  const delta = (content, finish_reason, usage) => ({ choices: [{ delta: { content }, finish_reason }], usage });
  const counted = (prompt_tokens, completion_tokens) => ({ prompt_tokens, completion_tokens });
  const opening = (usage) => [
    { type: "message_start", message: { usage } },
    { type: "content_block_delta", delta: { type: "text_delta", text: "Six" } },
  ];
  const closing = (usage) => ({ type: "message_delta", delta: { stop_reason: "end_turn" }, usage });
  const six = (shown, usage = { input: 9, cacheRead: 0, cacheWrite: 0, output: 3 }) => ({ shown, entry: { usage } });
  const because = (reason) => ({ entry: { reason, billing: "released" } });
  const overflow = { code: "context_length_exceeded", message: "Too many tokens." };

  function askServed(room, response) {
    const restore = intercept(apis, async (request, simulate) =>
      request.method === "GET" ? simulate(request) : response,
    );
    onTestFinished(restore);
    return room.ask().finally(restore);
  }

  it.each([
    [
      "workers-ai",
      "sends digits as numbers",
      stream(delta("Room "), delta(6), delta(0, "stop"), { choices: null, usage: counted(9, 3) }),
      six("Room 60"),
    ],
    [
      "workers-ai",
      "counts each chunk, and gives no total",
      stream(delta("S", null, counted(9, 1)), delta("ix", "stop", counted(0, 1))),
      six("Six", null),
    ],
    [
      "openai-compatible",
      "does not stream",
      json(200, { choices: [{ message: { content: "Six" }, finish_reason: "stop" }], usage: counted(9, 3) }),
      six("Six"),
    ],
    [
      "anthropic",
      "spreads its counts over several events",
      stream(
        ...opening({ input_tokens: 1, output_tokens: 1 }),
        closing({ input_tokens: 9, output_tokens: 2 }),
        closing({ input_tokens: null, output_tokens: 3 }),
      ),
      six("Six"),
    ],
    ["anthropic", "never counts the input", stream(...opening(), closing({ output_tokens: 3 })), six("Six", null)],
    [
      "openai",
      "gives a long id of its own",
      stream({
        type: "response.completed",
        response: {
          id: `resp_${"a".repeat(200)}==`,
          status: "completed",
          output: [{ type: "message", content: [{ type: "output_text", text: "Six" }] }],
        },
      }),
      six("Six", null),
    ],
    [
      "openai-compatible",
      "refuses a key in one word",
      json(401, { error: "Unauthorized" }),
      because("runtime-credential"),
    ],
    [
      "openai-compatible",
      "moderates",
      json(403, { error: { message: "Input flagged." } }),
      because("runtime-rejected"),
    ],
    [
      "anthropic",
      "reports a spending limit as a bad request",
      json(400, { error: { message: "Your credit balance is too low." } }),
      because("runtime-quota"),
    ],
    [
      "openai-compatible",
      "sends an endless reply",
      json(400, { error: "x".repeat(9 * 2 ** 20) }),
      because("runtime-rejected"),
    ],
  ])("%s: one that %s", async (kind, _habit, response, expected) => {
    expect(await askServed(rooms.open(`${kind}-neighbour`, apis), response)).toMatchObject(expected);
  });

  it("never sends half a character back as history", async () => {
    const room = rooms.open("openai-compatible-neighbour", apis);
    await askServed(room, stream(delta("Six \ud83d", "length")));
    expect((await room.ask()).runs[0].body.messages[2].content).toBe("Six \ufffd");
  });

  it.each([
    ["anthropic", "a 400", json(400, { error: { message: "prompt is too long: 9000 tokens" } })],
    ["openai-compatible", "a 500", json(500, { error: { code: 500, message: "Context size has been exceeded." } })],
    ["openai-compatible", "a 200", json(200, { error: overflow })],
    ["openai-compatible", "an event", stream({ error: overflow })],
    ["openai", "an event", stream({ type: "response.created" }, { type: "error", error: overflow })],
  ])("%s: asks again with less history after an overflow that came as %s", async (kind, _form, response) => {
    const room = rooms.open(`${kind}-neighbour`, apis);
    const [first, second] = [await room.ask(), await room.ask()];
    const refusals = [response];
    onTestFinished(
      intercept(apis, (request, simulate) => (request.method === "POST" && refusals.pop()) || simulate(request)),
    );
    const { entry, runs } = await room.ask();
    expect([entry.outcome, runs.length]).toEqual(["answered", 1]);
    const { rawBody } = runs[0];
    expect([first, second].filter(({ question }) => rawBody.includes(question))).toEqual([second]);
  });
});
