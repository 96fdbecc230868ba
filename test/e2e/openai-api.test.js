import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, streamText } from "ai";
import OpenAI from "openai";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { until } from "../support/cli.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { Gateway } from "../support/gateway.js";

let model;
let gateway;
let apiKey;

beforeAll(async () => {
  model = await startEchoModel();
  gateway = await Gateway.start({
    channels: {},
    runtimes: { model: model.settings.anthropic },
    tenants: { acme: { rooms: [], chat: { runtime: "model" } } },
  });
  const { stdout } = await gateway.run(["token", "create", "app", "--scope", "ask", "--tenant", "acme"]);
  [apiKey] = /tga_[\w-]+/.exec(stdout);
});
afterAll(() => Promise.all([gateway?.close(), model.close()]));
beforeEach(() => {
  model.runs.length = 0;
});

const asking = (content) => ({ model: "acme", messages: [{ role: /** @type {const} */ ("user"), content }] });
const vercel = (modelAt) => ({
  whole: async (baseURL, prompt) => (await generateText({ model: modelAt(baseURL), prompt })).text,
  streamed: (baseURL, prompt) => streamText({ model: modelAt(baseURL), prompt }).text,
});
const SDKS = {
  openai: {
    async whole(baseURL, text) {
      const { choices } = await new OpenAI({ baseURL, apiKey }).chat.completions.create(asking(text));
      return choices[0].message.content;
    },
    streamed: (baseURL, text) => new OpenAI({ baseURL, apiKey }).chat.completions.stream(asking(text)).finalContent(),
  },
  "ai with @ai-sdk/openai": vercel((baseURL) => createOpenAI({ baseURL, apiKey }).chat("acme")),
  "ai with @ai-sdk/openai-compatible": vercel((baseURL) =>
    createOpenAICompatible({ name: "t", baseURL, apiKey })("acme"),
  ),
};

/** A wire to the gateway, whose connections can be cut. */
async function startWire() {
  const sockets = [];
  const server = createServer((near) => {
    const far = connect(Number(new URL(gateway.url).port), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cut = () => {
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  onTestFinished(() => {
    cut();
    server.close();
  });
  return { baseURL: `http://127.0.0.1:${/** @type {any} */ (server.address()).port}/v1`, cut };
}

describe.each(Object.entries(SDKS))("%s", (name, sdk) => {
  it("gets whole and streamed answers, and pays for each", async () => {
    for (const ask of [sdk.whole, sdk.whole, sdk.streamed, sdk.streamed])
      expect(await ask(`${gateway.url}/v1`, name)).toBe(answerTo(name));
    expect(model.billed()).toEqual(Array(4).fill(name));
  });

  it.each([
    ["whole", "has ended"],
    ["streamed", "is still running"],
  ])("retries a %s answer whose connection was cut into one bill, when the turn %s", async (form, state) => {
    const question = `${form} cut for ${name}`;
    const wire = await startWire();
    const release = model.hold(question);
    const answering = sdk[form](wire.baseURL, question);
    await until(() => model.runs.length > 0);
    wire.cut();
    setTimeout(release, state === "has ended" ? 50 : 2500);
    expect([await answering, model.billed()]).toEqual([answerTo(question), [question]]);
  });
});

it("streams words before the model has finished, and replays them under a key to a caller that left", async () => {
  const client = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey });
  const [question, options] = ["halves", { headers: { "Idempotency-Key": "halves-1" } }];
  const release = model.holdHalf(question);
  let heard = "";
  for await (const { choices } of await client.chat.completions.create(
    { ...asking(question), stream: true },
    options,
  )) {
    heard += choices[0].delta.content;
    if (heard) break;
  }
  expect(answerTo(question).slice(0, -1)).toContain(heard);
  const again = client.chat.completions.stream(asking(question), options).finalContent();
  release();
  expect([await again, model.billed()]).toEqual([answerTo(question), [question]]);
});

it("tells a caller of the Responses API what to use instead", async () => {
  const options = { baseURL: `${gateway.url}/v1`, apiKey };
  await expect(generateText({ model: createOpenAI(options)("acme"), prompt: "Hello" })).rejects.toThrow(
    '.chat("acme")',
  );
  const responding = new OpenAI(options).responses.create({ model: "acme", input: "Hello" });
  await expect(responding).rejects.toMatchObject({
    status: 404,
    message: expect.stringMatching("chat.completions.create"),
  });
  expect(model.runs).toEqual([]);
});

it("lists the model, takes a picture, reports usage, and gives errors that the SDK knows", async () => {
  const client = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey });
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(["acme"]);
  const picture = readFileSync(new URL("../fixtures/files/screenshot.png", import.meta.url)).toString("base64");
  const image = { type: "image_url", image_url: { url: `data:image/png;base64,${picture}` } };
  const { usage } = await client.chat.completions.create(asking([{ type: "text", text: "What is it?" }, image]));
  expect(model.runs[0].files).toHaveLength(1);
  expect(usage.completion_tokens).toBe(model.runs[0].usage.outputTokens);

  const hot = client.chat.completions.create({ ...asking("hot"), temperature: 2 });
  await expect(hot).rejects.toMatchObject({ status: 400, param: "temperature", code: "unsupported_parameter" });
  await expect(client.withOptions({ apiKey: "wrong" }).models.list()).rejects.toThrow(OpenAI.AuthenticationError);
  expect(model.runs).toHaveLength(1);
});
