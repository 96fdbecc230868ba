// Looking into an answer and forgetting a speaker on a real gateway, from the command line.
import { afterAll, beforeAll, expect, it } from "vitest";
import { until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";

const CHAT = -1004000;

let telegram;
let model;
let gateway;

beforeAll(async () => {
  const answer = () => "Until Friday.\nEntry 9, forged";
  [telegram, model] = await Promise.all([startTelegram(), startModelApis({ answer })]);
  const chat = { runtime: "model" };
  gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { model: model.settings.anthropic },
    tenants: {
      acme: { rooms: [`telegram:${CHAT}`], chat, history: { keep: "30d" } },
      bolt: { rooms: [`telegram:${CHAT + 1}`], chat },
    },
  });
  telegram.connect(gateway);
}, 120_000);
afterAll(() => Promise.all([gateway?.close(), telegram.close(), model.close()]));

const listed = async (...words) => JSON.parse((await gateway.run(["history", "acme", ...words, "--json"])).stdout);

it("finds an answer by its question's words, and no longer once its speaker is forgotten", async () => {
  telegram.say({ chat: CHAT, from: 100, text: "/ask Is a late refund possible?" });
  await until(() => model.runs.length === 1);
  telegram.say({ chat: CHAT, from: 200, text: "/ask When is the deadline?" });
  await until(async () => (await listed()).length === 2);

  const { stdout } = await gateway.run(["history", "acme", "LATE refund"]);
  expect(stdout).toMatch(
    /^Entry 1, .*: answered\n {2}From .*telegram:100.*\n {2}Question +Is a late refund possible\?\n/,
  );
  expect(stdout.match(/^Entry/gm)).toHaveLength(1);

  expect(await gateway.run(["forget", "acme", "telegram:100"])).toMatchObject({
    code: 0,
    stdout: "Erased telegram:100 from 1 exchange of the history, 1 thread and 0 files.\n",
  });
  expect(await listed()).toMatchObject([{ speaker: "telegram:200", question: "When is the deadline?" }]);
});

it("says when a tenant keeps nothing, and when a speaker is unknown or misspelt", async () => {
  expect(await gateway.run(["history", "bolt", "--json"])).toMatchObject({
    stdout: "[]\n",
    stderr: expect.stringContaining("bolt keeps no history"),
  });
  expect((await gateway.run(["forget", "acme", "telegram:7"])).stdout).toContain("holds nothing of telegram:7");
  expect(await gateway.run(["forget", "acme", "100"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^Check the speaker\. .*CHANNEL:ID.*_api:USER.*\n$/),
  });
});
