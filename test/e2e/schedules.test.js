import { afterAll, beforeAll, expect, it } from "vitest";
import { startCallbackReceiver } from "../support/channel-drivers.js";
import { until } from "../support/cli.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { Gateway } from "../support/gateway.js";
import { startTelegram } from "../support/services.js";
import { startSlack } from "../support/slack.js";

const ROOMS = { telegram: "-1001000", slack: "C1", http: "default" };
const questionIn = (channel) => `What is new in ${channel}?`;
const textOf = ({ text }) => text;

let gateway, model, services, config;

const withSchedules = (schedules) => ({ ...config, tenants: { acme: { ...config.tenants.acme, schedules } } });
const schedule = (channel, changes) => ({
  name: `${channel}-brief`,
  cron: "* * * * * *",
  time_zone: "Asia/Kolkata",
  room: `${channel}:${ROOMS[channel]}`,
  question: questionIn(channel),
  ...changes,
});

beforeAll(async () => {
  model = await startEchoModel();
  services = { telegram: await startTelegram(), slack: await startSlack(), http: await startCallbackReceiver() };
  config = {
    channels: Object.fromEntries(Object.entries(services).map(([name, { settings }]) => [name, settings])),
    runtimes: { model: model.settings.openai },
    tenants: { acme: { rooms: Object.entries(ROOMS).map((room) => room.join(":")), chat: { runtime: "model" } } },
  };
  gateway = await Gateway.start(withSchedules(Object.keys(ROOMS).map((channel) => schedule(channel))));
});
afterAll(() => Promise.all([gateway, model, ...Object.values(services)].map((each) => each.close())));

it("asks by itself in Telegram, Slack and by callback, and shows each tick that it paid for once", async () => {
  const bills = (channel) => model.billed().filter((question) => question === questionIn(channel));
  await until(() => Object.keys(ROOMS).every((channel) => bills(channel).length >= 2));
  expect(await gateway.apply(withSchedules([]))).toMatchObject({ code: 0 });
  await gateway.settled("acme", 6);

  const callbacks = services.http.deliveries.map(({ body }) => body);
  const shown = {
    telegram: services.telegram.botMessages(-1001000),
    slack: services.slack.botMessages("C1"),
    http: callbacks,
  };
  for (const channel of Object.keys(ROOMS)) expect(shown[channel].map(textOf)).toEqual(bills(channel).map(answerTo));
  expect(shown.slack[0].thread).toBeUndefined();
  expect(callbacks[0]).toMatchObject({ id: null, schedule: "http-brief", outcome: "answered" });
  expect(services.http.byId.size).toBe(callbacks.length);
});

it("names the key of each schedule that could not run as meant", async () => {
  const faults = [
    ["cron", "every Monday"],
    ["cron", "0 9 30 2 *"],
    ["cron", "Jan 1 2099 10:00 GMT"],
    ["time_zone", "Berlin"],
    ["question", " "],
  ];
  gateway.directory.write(
    withSchedules(faults.map(([key, value], index) => schedule("slack", { name: `s${index}`, [key]: value }))),
  );
  const { code, stdout, stderr } = await gateway.run(["check", gateway.directory.path]);
  expect(code).toBe(1);
  for (const [index, [key]] of faults.entries())
    expect(stdout + stderr).toMatch(new RegExp(`schedules\\W${index}\\W+${key}`));
});
