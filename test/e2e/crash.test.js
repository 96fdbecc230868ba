import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { until } from "../support/cli.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { startIronClaw, startModelApis, startTelegram } from "../support/services.js";

const TURNS = 100;
const KILLS = 5;
const TURN_MS = 300;
const CHATS = Array.from({ length: 10 }, (_, index) => -1001000 - index);

const question = (number) => `private-question-${number}.`;
/** The last one named, since a fresh thread also carries the question before. */
const numberIn = (input) => Number([...input.matchAll(/private-question-(\d+)\./g)].at(-1)[1]);
const answer = (input) => `private-answer-${numberIn(input)}.`;

async function startWith(runtime, settings, credential) {
  const telegram = await startTelegram();
  const gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { model: settings },
    tenants: { acme: { rooms: CHATS.map((chat) => `telegram:${chat}`), chat: { runtime: "model", credential } } },
  });
  onTestFinished(() => Promise.all([gateway.close(), telegram.close(), runtime.close()]));
  telegram.connect(gateway);
  const ask = (number) =>
    telegram.say({ chat: CHATS[number % CHATS.length], from: 100 + number, text: `@toll_bot ${question(number)}` });
  return { gateway, telegram, ask };
}

/** Each kill falls at another point of a turn, from its start to past its answer. */
async function askThroughKills({ gateway, telegram, ask }, runtime) {
  const asked = [];
  const askMore = (count) => asked.push(...Array.from({ length: count }, (_, index) => ask(asked.length + index)));
  const startedAtMs = [];
  runtime.onRun = () => startedAtMs.push(Date.now());
  let inFlightAtKills = 0;
  for (let kill = 0; kill < KILLS; kill++) {
    const before = runtime.runs.length;
    askMore(TURNS / KILLS - 2);
    await until(() => runtime.runs.length > before + 4);
    await new Promise((resolve) => setTimeout(resolve, kill * 0.3 * TURN_MS));
    const killedAtMs = Date.now();
    await gateway.kill();
    inFlightAtKills += startedAtMs.filter((atMs) => atMs > killedAtMs - TURN_MS - 100).length;
    askMore(2);
    await gateway.start();
  }
  const entries = await gateway.settled("acme", TURNS, 90_000);
  const endings = asked.map(({ chat, message_id }) =>
    telegram
      .botMessages(chat.id)
      .flatMap(({ replyTo, text }) => (replyTo === message_id && text !== "…" ? [text] : [])),
  );
  return { entries, endings, inFlightAtKills };
}

function expectNothingInClear(gateway, secrets) {
  const files = readdirSync(gateway.state, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join("");
  expect(stored).toContain(`telegram:${CHATS[0]}`);
  expect(gateway.log).toContain("ready http");
  for (const secret of [
    "private-question",
    "private-answer",
    "Member 1",
    "guidance of acme",
    ADMIN_TOKEN,
    ...secrets,
  ]) {
    for (const spelling of [secret, Buffer.from(secret, "utf16le").toString("latin1")]) {
      expect((stored + gateway.log).includes(spelling), secret).toBe(false);
    }
  }
}

it("with IronClaw, shows and bills each of 100 turns once through five kills, and keeps nothing in clear [E-11]", async () => {
  const claw = await startIronClaw({ turnMs: TURN_MS, answer });
  const world = await startWith(claw, claw.settings, claw.addMember().token);
  const { entries, endings, inFlightAtKills } = await askThroughKills(world, claw);

  expect(inFlightAtKills).toBeGreaterThan(0);
  expect(endings).toEqual(Array.from({ length: TURNS }, (_, number) => [answer(question(number))]));
  expect(claw.runs.map(({ input }) => numberIn(input)).sort((a, b) => a - b)).toEqual([...endings.keys()]);
  expect(entries.map(({ outcome }) => outcome)).toEqual(Array(TURNS).fill("answered"));
  expectNothingInClear(world.gateway, Object.values(world.gateway.directory.env));
}, 180_000);

it("with a model API, bills none of 100 turns twice through five kills, and ends each in its answer or a notice", async () => {
  const apis = await startModelApis({ turnMs: TURN_MS, answer });
  const world = await startWith(apis, apis.settings.anthropic);
  const { endings, inFlightAtKills } = await askThroughKills(world, apis);

  const billed = apis.runs.map(({ input }) => numberIn(input));
  expect(new Set(billed).size).toBe(billed.length);
  expect(endings.map((texts) => texts.length)).toEqual(Array(TURNS).fill(1));
  const notices = endings.filter(([text], number) => text !== answer(question(number))).flat();
  expect(notices.length).toBeGreaterThan(0);
  expect(notices.length).toBeLessThanOrEqual(inFlightAtKills);
  for (const notice of notices) expect(notice).toMatch(/was not run again/);
  expect((await world.gateway.status("acme")).alarms).toMatchObject([{ cause: "call-lost", count: notices.length }]);
  expectNothingInClear(world.gateway, Object.values(world.gateway.directory.env));
}, 180_000);

it("finishes the call in flight when asked to stop, and keeps what is queued for the next start [E-16]", async () => {
  const apis = await startModelApis({ turnMs: 1000, answer });
  const { gateway, telegram, ask } = await startWith(apis, apis.settings.openai);
  ask(0);
  ask(CHATS.length);
  await telegram.delivered();
  await until(() => apis.runs.length === 1);

  expect(await gateway.kill("SIGTERM")).toBe(0);
  expect(telegram.botMessages().map(({ text }) => text)).toEqual(["private-answer-0."]);
  await gateway.start();
  await gateway.settled("acme", 2);
  expect(telegram.botMessages().map(({ text }) => text)).toEqual(["private-answer-0.", "private-answer-10."]);
  expect(apis.runs).toHaveLength(2);
});
