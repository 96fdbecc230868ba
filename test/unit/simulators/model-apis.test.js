import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { HangUp } from "../../../simulators/faults.ts";
import { inDoubtFaults, ModelApiSimulator, notRunFaults } from "../../../simulators/model-apis/index.ts";

const messages = [{ role: "user", content: "héllo 😀" }];
const chat = { messages, stream_options: { include_usage: true } };
const APIS = {
  responses: { path: "/v1/responses", body: { input: "héllo 😀" } },
  "chat-completions": { path: "/v1/chat/completions", body: chat },
  "workers-ai": { path: "/client/v4/accounts/a1/ai/v1/chat/completions", body: chat },
  anthropic: { path: "/v1/messages", body: { messages, max_tokens: 100 } },
};
const headers = { authorization: "Bearer k", "anthropic-version": "2023-06-01", "idempotency-key": "same" };
let models;

beforeEach(() => {
  models = new ModelApiSimulator({ key: "k" });
});

function post(api, fields) {
  const body = JSON.stringify({ model: "m", ...APIS[api].body, ...fields });
  return models.fetch(new Request(`https://models.test${APIS[api].path}`, { method: "POST", headers, body }));
}
const json = async (api, fields) => (await post(api, fields)).json();

describe.each(Object.keys(APIS))("%s", (api) => {
  it("bills every POST, whatever its idempotency key", async () => {
    expect(await (await post(api)).text()).toContain("Simulated answer to: héllo 😀");
    await post(api);
    expect(models.runs).toMatchObject(Array(2).fill({ api, key: "k", input: "héllo 😀" }));
  });

  it("bills no clean refusal and every ambiguous failure", async () => {
    const faults = [...notRunFaults, ...inDoubtFaults];
    for (const fault of faults) models.faults.next("create", fault);
    // One of them never replies.
    for (const _ of faults) post(api, { stream: true }).catch(() => {});
    await vi.waitFor(() => expect(models.calls.create).toBe(faults.length));
    models.key = "another";
    expect((await post(api)).status).toBe(401);
    expect(models.runs.map(({ fault }) => fault)).toEqual(inDoubtFaults);
  });

  it("drops every connection while it is down, and bills nothing", async () => {
    const list = () => models.fetch(new Request("https://models.test/v1/models", { headers }));
    models.down = true;
    await expect(post(api)).rejects.toThrow(HangUp);
    await expect(list()).rejects.toThrow(HangUp);
    models.down = false;
    expect([(await post(api)).status, (await list()).status, models.runs.length]).toEqual([200, 200, 1]);
  });

  it("streams the same text and usage through awkward chunks", async () => {
    models.awkwardChunks = true;
    const chunks = await Array.fromAsync((await post(api, { stream: true })).body);
    expect(chunks.some((chunk) => chunk.at(-1) === 0xf0)).toBe(true);
    const events = Array.from(`${Buffer.concat(chunks)}`.matchAll(/^data: (\{.*)\r\n/gm), (line) =>
      JSON.parse(line[1]),
    );
    const deltas = events.map(({ delta, choices }) => choices?.[0]?.delta.content ?? delta?.text ?? delta);
    expect(deltas.filter((delta) => typeof delta === "string").join("")).toBe("Simulated answer to: héllo 😀");
    const usage = events.map((event) => (event.response ?? event).usage).findLast(Boolean);
    expect(usage.output_tokens ?? usage.completion_tokens).toBe(models.runs[0].usage.outputTokens);
  });

  it.each([true, false])("cuts a 200 short (stream: %s)", async (stream) => {
    models.faults.next("create", "cut-stream");
    const reader = (await post(api, { stream })).body.getReader();
    expect((await reader.read()).value.length).toBeGreaterThan(0);
    await expect(reader.read()).rejects.toThrow(HangUp);
  });
});

it("leaves usage out of a chat stream that did not ask for it", async () => {
  const response = await post("chat-completions", { stream: true, stream_options: undefined });
  expect(await response.text()).not.toContain("prompt_tokens");
});

it("continues a stored response until it is forgotten", async () => {
  models.faults.next("create", "commentary");
  const { id, output } = await json("responses");
  expect(output.map(({ phase }) => phase)).toEqual([undefined, "commentary", "final_answer"]);
  expect((await json("responses", { previous_response_id: id })).status).toBe("completed");
  models.forgetResponses();
  expect((await json("responses", { previous_response_id: id })).error.code).toBe("previous_response_not_found");
});

it("names a background response at once, runs it without its reader, and forgets it after ten minutes", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  models.turnMs = 5000;
  const reader = (await post("responses", { stream: true, background: true, store: false })).body.getReader();
  const [, id] = new TextDecoder().decode((await reader.read()).value).match(/"id":"(\w+)"/);
  await reader.cancel();
  const ask = (method, path = "") =>
    models.fetch(new Request(`https://models.test/v1/responses/${id}${path}`, { method, headers }));
  expect(await (await ask("GET")).json()).toMatchObject({ status: "in_progress" });
  vi.advanceTimersByTime(5000);
  expect(await (await ask("GET")).json()).toMatchObject({ status: "completed" });
  expect((await ask("POST", "/cancel")).status).toBe(400);
  vi.advanceTimersByTime(600_000);
  expect((await ask("GET")).status).toBe(404);
});

it("reads Anthropic's cache only for an exact prefix", async () => {
  const usageWith = async (text) =>
    (await json("anthropic", { system: [{ type: "text", text, cache_control: { type: "ephemeral" } }] })).usage;
  expect(await usageWith("be brief")).toMatchObject({ cache_creation_input_tokens: 2, cache_read_input_tokens: 0 });
  expect(await usageWith("be brief")).toMatchObject({ cache_creation_input_tokens: 0, cache_read_input_tokens: 2 });
  expect(await usageWith("Be brief")).toMatchObject({ cache_read_input_tokens: 0 });
});

it("requires and obeys Anthropic's max_tokens", async () => {
  expect((await post("anthropic", { max_tokens: undefined })).status).toBe(400);
  expect(await json("anthropic", { max_tokens: 2 })).toMatchObject({
    stop_reason: "max_tokens",
    usage: { output_tokens: 2 },
  });
});
