import { afterEach, expect, it, vi } from "vitest";
import { listPrices } from "../../cli/directory/prices.ts";
import { runtimeFrom } from "../../cli/directory/starter.ts";
import { checkModel } from "../../shared/config/model-check.ts";

const OPENAI = { kind: "openai", url: "https://api.openai.com/v1" };
const ANTHROPIC = { kind: "anthropic", url: "https://api.anthropic.com" };
const PROXY = { kind: "openai", url: "https://proxy.example/v1" };
const AZURE = { kind: "openai", url: "https://acme.openai.azure.com/openai/v1" };
const SERVER = { kind: "openai-compatible", url: "https://llm.example/v1" };
const OPENROUTER = { kind: "openai-compatible", url: "https://openrouter.ai/api/v1" };

const list = (...data) => ({ models: [200, { data: data.map((id) => (id.id ? id : { id })) }] });
const one = (status, body) => ({ "models/m": [status, body] });
const everywhere = (status, body) => ({ ...one(status, body), models: [status, body] });
const NOT_FOUND = { error: { code: "model_not_found", message: "The model 'm' does not exist" } };

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

it.each([
  ["a model that is served", OPENAI, one(200, { id: "m", shutdown_date: null }), null],
  ["an alias", ANTHROPIC, one(200, { id: "m-20260101" }), null],
  ["a model that will be shut down", OPENAI, one(200, { id: "m", shutdown_date: "2999-01-14" }), "doubtful model"],
  ["a model that was shut down", OPENAI, one(200, { id: "m", shutdown_date: "2020-12-11" }), "refused model"],
  ["an unknown model", OPENAI, one(404, NOT_FOUND), "refused model"],
  [
    "an unknown Claude",
    ANTHROPIC,
    one(404, { error: { type: "not_found_error", message: "model: m" } }),
    "refused model",
  ],
  ["an unknown model behind a proxy", PROXY, one(404, NOT_FOUND), "wrong model"],
  ["a proxy that only lists", PROXY, list("m"), null],
  ["an Azure deployment", AZURE, { ...one(404, NOT_FOUND), ...list("gpt") }, null],
  ["a wrong key", OPENAI, everywhere(401, { error: { code: "invalid_api_key" } }), "refused key"],
  [
    "Gemini's wrong key",
    SERVER,
    everywhere(400, [{ error: { message: "Please pass a valid API key" } }]),
    "refused key",
  ],
  ["a bare 401", SERVER, everywhere(401, { error: "Unauthorized" }), "doubtful key"],
  ["a key that may not list", OPENAI, everywhere(401, { error: { message: "Missing scopes" } }), "untold server"],
  ["a wrong key beside a public list", OPENROUTER, { ...list("m"), key: [401, {}] }, "refused key"],
  ["a right key beside a public list", OPENROUTER, { ...list("m"), key: [200, {}] }, null],
  ["no such route", SERVER, {}, "untold server"],
  ["a rate limit", OPENAI, everywhere(429, {}), "untold server"],
  ["an outage", OPENAI, everywhere(503, {}), "unreachable server"],
  ["a model that is not listed", SERVER, list("other"), "doubtful model"],
  ["a list with more pages", SERVER, { models: [200, { data: [{ id: "other" }], has_more: true }] }, null],
  ["llama.cpp", SERVER, list({ id: "file.gguf", owned_by: "llamacpp" }), null],
  ["Ollama's tag", SERVER, list("m:latest"), null],
  ["Gemini's prefix", SERVER, list("models/m"), null],
  ["Mistral's alias", SERVER, list({ id: "other", aliases: ["m"] }), null],
])("judges %s, by GETs alone", async (_what, runtime, routes, expected) => {
  const fetch = vi.spyOn(globalThis, "fetch").mockImplementation(async (url) => {
    const [status, body] = routes[String(url).split("/v1/")[1]] ?? [404, { detail: "Not Found" }];
    return Response.json(body, { status });
  });
  const trouble = await checkModel({ ...runtime, model: "m", credential: "key" }, new AbortController().signal);
  expect(trouble && `${trouble.kind} ${trouble.of}`).toBe(expected);
  expect(new Set(fetch.mock.calls.map(([, { method }]) => method))).toEqual(new Set(["GET"]));
});

const priceOf = (runtime) => Object.values(listPrices({ runtimes: { runtime }, tenants: {} }))[0];

it.each([{ OPENAI_API_KEY: "key" }, { ANTHROPIC_API_KEY: "key" }])("starts %j on a model that has a price", (env) => {
  expect(priceOf(runtimeFrom(env)).input).toBeGreaterThan(0);
});

it("guesses a model's name only for a server on this machine, or for OpenAI itself", () => {
  const at = (url, more) => runtimeFrom({ OPENAI_BASE_URL: url, OPENAI_API_KEY: "key", ...more });
  expect(at("http://localhost:8080/v1").model).toBe("local");
  expect(at(OPENAI.url)).toEqual(at(undefined));
  expect(() => at(AZURE.url)).toThrow("Set TOLLGATE_MODEL");
  expect(at(AZURE.url, { TOLLGATE_MODEL: "m" })).toMatchObject({
    model: "m",
    max_tokens_field: "max_completion_tokens",
  });
});

it.each(["02:30", "15:00"])("takes the dearest price of the day at %s", (time) => {
  vi.useFakeTimers({ now: new Date(`2027-01-04T${time}:00Z`) });
  const runtime = { kind: "openai-compatible", url: "https://api.deepseek.com", model: "deepseek-v4-pro" };
  expect(priceOf(runtime)).toMatchObject({ input: 1.32, output: 3.96 });
});
