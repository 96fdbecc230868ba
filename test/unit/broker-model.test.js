import { beforeEach, describe, expect, it, vi } from "vitest";
import { judgeCall, pinCall } from "../../shared/domain/broker/model-policy.ts";
import { ModelApiSimulator } from "../../simulators/model-apis/index.ts";
import { HOSTS, useProxies, useService } from "../support/broker-proxies.js";

const KEY = "sk-the-real-key";
const said = (...content) => ({ messages: [{ role: "user", content }] });
const hello = { messages: [{ role: "user", content: "Hello" }] };
const APIS = {
  anthropic: { path: "messages", kind: "anthropic", limit: "max_tokens", body: hello, end: "message_stop" },
  responses: {
    path: "responses",
    kind: "openai",
    limit: "max_output_tokens",
    body: { input: "Hello" },
    end: "response.completed",
  },
  "chat-completions": {
    path: "chat/completions",
    kind: "openai-compatible",
    limit: "max_tokens",
    body: hello,
    end: "[DONE]",
  },
};
const LITE = "x-openai-internal-codex-responses-lite";
const PIXEL = "data:image/png;base64,AAAA";
const tool = { name: "read", input_schema: { properties: { file_id: {}, content: { type: "file" } } } };
const addition = (definition) => said({ type: "tool_addition", tool: { type: "tool_definition", definition } });
const inResult = (source) => said({ type: "tool_result", content: [{ type: "image", source }] });
const items = (...input) => ({ input });
const group = (...tools) => ({ tools: [{ type: "namespace", name: "functions", tools }] });

describe("the rules for a call", () => {
  it.each([
    ["a hosted tool", "anthropic", { tools: [tool, { type: "web_search_20250305" }] }, { tools: [tool] }],
    ["a hosted tool added later", "anthropic", addition({ type: "web_fetch_20250910" }), addition(tool)],
    ["remote MCP", "anthropic", { mcp_servers: [{ name: "a" }] }, { mcp_servers: [] }],
    ["a container", "anthropic", { container: "c" }, { container: null }],
    ["a thread", "anthropic", { thread: { type: "continue" } }, { novel: { type: "continue" } }],
    ["a fast speed", "anthropic", { speed: "fast" }, { speed: "standard" }],
    ["an hour's cache", "anthropic", { cache_control: { ttl: "1h" } }, { cache_control: { type: "ephemeral" } }],
    ["an image by address", "anthropic", inResult({ type: "url", url: "u" }), inResult({ type: "base64", data: "AA" })],
    ["a document", "anthropic", said({ type: "document" }), said({ type: "tool_use", input: { type: "document" } })],
    ["an MCP tool", "responses", { tools: [{ type: "mcp" }] }, { tools: [{ type: "function" }] }],
    [
      "a hosted tool in an item",
      "responses",
      items({ type: "additional_tools", tools: [{ type: "shell" }] }),
      items({ type: "additional_tools", tools: [{ type: "custom" }] }),
    ],
    ["a hosted tool in a group", "responses", group({ type: "web_search" }), group({ type: "function" })],
    [
      "a hosted tool in a group in an item",
      "responses",
      items({ type: "tool_search_output", ...group({ type: "namespace", tools: [{ type: "mcp" }] }) }),
      items({ type: "tool_search_output", ...group({ type: "namespace", tools: [{ type: "custom" }] }) }),
    ],
    [
      "the provider's tool search",
      "responses",
      { tools: [{ type: "tool_search" }] },
      { tools: [{ type: "tool_search", execution: "client" }] },
    ],
    [
      "an edit of the context",
      "anthropic",
      { context_management: { edits: [{ type: "compact_20260112" }] } },
      { context_management: { edits: [{ keep: "all", type: "clear_thinking_20251015" }] } },
    ],
    ["background mode", "responses", { background: true }, { background: false }],
    ["an earlier response", "responses", { previous_response_id: "r" }, { previous_response_id: null }],
    ["a conversation", "responses", { conversation: "c" }, { prompt_cache_key: "c" }],
    ["a stored prompt", "responses", { prompt: { id: "p" } }, { instructions: "p" }],
    ["an item reference", "responses", items({ type: "item_reference", id: "m" }), items({ type: "message", id: "m" })],
    ["an untyped reference", "responses", items({ id: "m" }), items({ role: "user", content: "m" })],
    [
      "stored reasoning",
      "responses",
      items({ type: "reasoning", id: "r" }),
      items({ type: "reasoning", id: "r", encrypted_content: "e" }),
    ],
    [
      "a file id",
      "responses",
      items({ type: "function_call_output", output: [{ type: "input_image", file_id: "f", image_url: PIXEL }] }),
      items({ type: "function_call_output", output: [{ type: "input_image", image_url: PIXEL }] }),
    ],
    ["a priced tier", "responses", { service_tier: "priority" }, { service_tier: "default" }],
    ["a long cache", "responses", { prompt_cache_options: { ttl: "12h" } }, { prompt_cache_options: { ttl: "30m" } }],
    ["a dearer mode", "responses", { reasoning: { mode: "pro" } }, { reasoning: { effort: "high" } }],
    ["several answers", "chat-completions", { n: 2 }, { n: 1 }],
    ["a field in another case", "chat-completions", { N: 2 }, { N: 1 }],
    ["web search", "chat-completions", { web_search_options: {} }, { tools: [{ type: "function" }] }],
    ["fallback models", "chat-completions", { models: ["b"] }, { model: "b" }],
    [
      "an image by address",
      "chat-completions",
      said({ type: "image_url", image_url: { url: "https://example.com/a" } }),
      said({ type: "image_url", image_url: { url: PIXEL } }),
    ],
    ["endless nesting", "chat-completions", { a: JSON.parse("[".repeat(5000) + "]".repeat(5000)) }, { a: [[[]]] }],
  ])("refuses %s (%s)", (_, api, refused, allowed) => {
    expect([refused, allowed].map((body) => judgeCall(api, body).kind)).toEqual(["refused", "allowed"]);
  });

  describe("a repeat", () => {
    const first = {
      system: "Be brief",
      tools: [tool],
      messages: [{ role: "user", content: "Hello" }],
      stream: true,
      max_tokens: 9000,
    };
    const isRepeat = (change) =>
      judgeCall("anthropic", { ...first, ...change }).conversation === judgeCall("anthropic", first).conversation;

    it.each([
      ["without a stream", { stream: false, max_tokens: 4000, thinking: { type: "disabled" } }],
      ["with other labels", { metadata: { user_id: "u" }, client_metadata: { turn_id: "t" }, prompt_cache_key: "k" }],
      ["for another model", { model: "smaller" }],
      ["with less effort", { output_config: { effort: "low" }, text: { verbosity: "low" } }],
      [
        "with its cache mark spelled out",
        said({ type: "text", text: "Hello", cache_control: { ttl: "5m", type: "ephemeral" } }),
      ],
      ["with its keys in another order", { messages: [{ content: "Hello", role: "user" }] }],
      ["with a cache mark", said({ type: "text", text: "Hello", cache_control: { type: "ephemeral" } })],
    ])("is known %s", (_, change) => expect(isRepeat(change)).toBe(true));

    it.each([
      ["message", { messages: [...first.messages, ...first.messages] }],
      ["system prompt", { system: "Be long" }],
      ["list of tools", { tools: [] }],
      ["input", { input: "Hello" }],
      ["tool that it must call", { tool_choice: { type: "tool", name: "read" } }],
      ["schema for its answer, as Anthropic has it", { output_config: { format: { type: "json_schema" } } }],
      ["schema for its answer, as Responses has it", { text: { format: { type: "json_schema" } } }],
      ["schema for its answer, as Chat Completions has it", { response_format: { type: "json_schema" } }],
    ])("is not seen in a call with another %s", (_, change) => expect(isRepeat(change)).toBe(false));

    it("is known after the reasoning of a reply that broke off, and not after more", () => {
      const asked = (...more) => judgeCall("responses", items(...hello.messages, ...more)).conversation;
      const reasoning = { type: "reasoning", encrypted_content: "e" };
      expect(asked(reasoning, reasoning)).toBe(asked());
      expect(asked(reasoning, { role: "assistant", content: "First," })).not.toBe(asked());
    });
  });

  it("reserves for an image's area, whatever its bytes", () => {
    const tokensFor = (data) => judgeCall("anthropic", inResult({ type: "base64", data })).inputTokens;
    expect(tokensFor("A")).toBeGreaterThan(48_169);
    expect(tokensFor("A".repeat(1e6))).toBe(tokensFor("A"));
  });

  it.each([
    [8000, { type: "enabled", budget_tokens: 5000 }],
    [4096, { type: "enabled", budget_tokens: 2048 }],
    [1025, { type: "enabled", budget_tokens: 1024 }],
    [1024, { type: "disabled" }],
  ])("leaves one model, one limit of %i and a thinking budget under it", (outputTokens, thinking) => {
    const asked = {
      Model: "b",
      fallbacks: [{ model: "c" }],
      n_predict: -1,
      thinking: { type: "enabled", budget_tokens: 5000 },
    };
    const pins = { model: "a", outputLimitField: "max_tokens", outputTokens };
    expect(pinCall("anthropic", judgeCall("anthropic", asked).body, pins)).toEqual({
      model: "a",
      max_tokens: outputTokens,
      thinking,
    });
  });
});

describe.each(HOSTS)("the model proxy in %s", (host) => {
  let model, script, reserved, settled, verdict, whileSettling;
  const provider = useService((request) => (script ?? model.fetch)(request));
  const broker = useProxies(host, {
    async reserveCall(request) {
      if (verdict !== undefined) return verdict;
      const runtime = {
        kind: APIS[request.api].kind,
        url: `${provider.url}/v1`,
        model: "pinned",
        credential: KEY,
        max_tokens_field: "max_tokens",
      };
      return { kind: "granted", call: reserved.push(request), runtime, outputTokens: 500 };
    },
    async keepCall() {},
    async settleCall(_call, outcome) {
      await whileSettling?.();
      settled.push(outcome);
    },
  });
  beforeEach(() => {
    model = new ModelApiSimulator({ key: KEY, awkwardChunks: true });
    [reserved, settled, script, verdict, whileSettling] = [[], []];
    return () => model.stop();
  });
  const call = (api, extra, init) =>
    fetch(`${broker.url}/model/v1/${APIS[api].path}?beta=true`, {
      method: "POST",
      headers: {
        authorization: "Bearer job-token",
        "x-api-key": "job-token",
        "openai-project": "job-token",
        "anthropic-beta": "a,b",
        [LITE]: "true",
      },
      body: JSON.stringify({ model: "dearer", stream: true, ...APIS[api].body, ...extra }),
      ...init,
    });
  const billed = () =>
    model.runs.map(({ usage }) => ({
      input: usage.inputTokens,
      cacheRead: usage.cacheReadTokens,
      cacheWrite: usage.cacheWriteTokens,
      output: usage.outputTokens,
    }));

  describe.each(Object.keys(APIS))("%s", (api) => {
    const { limit, end } = APIS[api];

    it.each([true, false])("pins a call, adds the key and books what was billed (stream: %s)", async (stream) => {
      const response = await call(api, { stream, store: true, novel: 1, [limit]: 128_000 });
      expect(await response.text()).toContain(stream ? end : "Simulated answer to: Hello");
      const [{ body, headers, rawBody }] = model.runs;
      expect(body).toMatchObject({ model: "pinned", [limit]: 500, novel: 1 });
      expect(body.store).toBe(api === "responses" ? false : undefined);
      expect(JSON.stringify(headers)).not.toContain("job-token");
      expect(headers["anthropic-beta"]).toBe(api === "anthropic" ? "a,b" : undefined);
      expect(headers[LITE]).toBe(api === "responses" ? "true" : undefined);
      expect(reserved).toMatchObject([{ api, outputTokens: 128_000, prefixes: [{ digest: expect.any(String) }] }]);
      expect(reserved[0].inputTokens).toBeGreaterThan(rawBody.length);
      expect(settled).toEqual(billed());
    });

    it("streams the answer at once, and its end only when the call is settled", async () => {
      const gate = Promise.withResolvers();
      whileSettling = vi.fn(() => gate.promise);
      let seen = "";
      const { body } = await call(api);
      const reading = body.pipeThrough(new TextDecoderStream()).pipeTo(
        new WritableStream({
          write: (text) => {
            seen += text;
          },
        }),
      );
      await vi.waitFor(
        () => expect([whileSettling.mock.calls.length, seen]).toEqual([1, expect.stringContaining("Sim")]),
        5000,
      );
      expect(seen).not.toContain(end);
      gate.resolve();
      await reading;
      expect(seen).toContain(end);
    });

    it.each([
      ["rate-limit", 429, ["not-run"], "rate limit"],
      ["quota", 402, ["not-run"], "quota exceeded"],
      ["bad-request", 400, ["not-run"], "rejected"],
      ["500-timeout", 502, ["unmetered"], "Server error"],
      ["503-html", 429, ["not-run"], "overloaded"],
      ["request-too-large", 400, ["not-run"], "Lower max_output_tokens"],
      ["overload-event", 200, ["not-run"], "overloaded"],
      ["quota-event", 200, ["not-run"], "quota exceeded"],
      ["502-html", 502, ["unmetered"], "Server error"],
      ["run-then-hang-up", 502, ["unmetered"], "Server error"],
      ["cut-stream", 200, ["unmetered"], "no whole answer"],
      ["no-usage", 200, ["unmetered"], end],
    ])("frees the reservation only on proof: %s", async (fault, status, outcomes, words) => {
      model.faults.next("create", fault);
      const response = await call(api);
      expect([response.status, await response.text()]).toEqual([status, expect.stringContaining(words)]);
      expect([settled, model.calls.create]).toEqual([outcomes, 1]);
      expect(response.headers.get("retry-after")).toBe(fault === "rate-limit" ? "1" : null);
    });

    it("never lets a stream that ended abnormally reach the agent as whole, and books it", async () => {
      model.faults.next("create", "abnormal-finish");
      const text = await (await call(api)).text();
      expect(text).toContain("no whole answer");
      expect(text).not.toMatch(/message_stop|response\.(completed|incomplete)|\[DONE\]/);
      expect(settled).toEqual(billed());
    });

    it("ends at the end marker, though the provider stays connected", async () => {
      model.faults.next("create", "left-open");
      expect(await (await call(api)).text()).toContain(end);
      expect(settled).toEqual(billed());
    });

    it("words a failure in mid-stream itself", async () => {
      model.faults.next("create", "error-in-stream");
      const text = await (await call(api)).text();
      expect(text).toContain("Server error");
      expect(text).not.toContain("Simulated error");
    });

    it.each([
      [{ kind: "over-cap" }, 402, /quota exceeded/],
      [{ kind: "call-in-doubt" }, 400, /not sent again/],
      [{ kind: "wrong-api" }, 400, /another API/],
      [null, 401, /over/],
    ])("sends nothing when the desk says %j", async (answer, status, words) => {
      verdict = answer;
      const response = await call(api);
      const body = await response.json();
      expect([response.status, response.headers.get("x-should-retry"), model.calls.create]).toEqual([
        status,
        "false",
        0,
      ]);
      expect([body.type, body.error.message]).toEqual([
        api === "anthropic" ? "error" : undefined,
        expect.stringMatching(words),
      ]);
    });
  });

  it.each([
    [2, 200, 1],
    [3, 424, 0],
  ])("tries a quick 500 again, twice at most: %i of them", { timeout: 20_000 }, async (times, status, bills) => {
    model.faults.next("create", "500", times);
    const response = await call("anthropic");
    await response.text();
    expect([response.status, model.calls.create, reserved.length, model.runs.length]).toEqual([status, 3, 3, bills]);
    expect(settled).toEqual([...Array(times).fill("not-run"), ...billed()]);
  });

  it.each(["function_call", "custom_tool_call", "tool_search_call"])("passes on a reply of one %s", async (type) => {
    const response = { id: "r", status: "completed", output: [{ type }] };
    script = async () => new Response(`data: ${JSON.stringify({ type: "response.completed", response })}\n\n`);
    expect(await (await call("responses")).text()).toContain(type);
  });

  it.each([
    ["cut-stream", "server_error"],
    ["quota-event", "invalid_prompt"],
  ])("ends a Responses stream as failed, with a code that says whether to try again: %s", async (fault, code) => {
    model.faults.next("create", fault);
    const last = (await (await call("responses")).text()).split("data: ").at(-1);
    expect(JSON.parse(last)).toMatchObject({ type: "response.failed", response: { error: { code } } });
  });

  it("books a call whose client left in mid-stream", async () => {
    const gate = Promise.withResolvers();
    model.awkwardChunks = false;
    script = async (request) => {
      const whole = Buffer.from(await (await model.fetch(request)).arrayBuffer());
      const cut = whole.indexOf("\n\n") + 2;
      const parts = async function* () {
        yield whole.subarray(0, cut);
        await gate.promise;
        for (let at = cut; at < whole.length; at += 50)
          yield await new Promise((go) => setTimeout(go, 2, whole.subarray(at, at + 50)));
      };
      return new Response(ReadableStream.from(parts()), { headers: { "content-type": "text/event-stream" } });
    };
    const leaving = new AbortController();
    await (await call("anthropic", {}, { signal: leaving.signal })).body.getReader().read();
    leaving.abort();
    gate.resolve();
    await vi.waitFor(() => expect(settled).toHaveLength(1), 4000);
    expect(settled).toEqual(billed());
  });

  it.each([
    ["before any output", 0, "not-run"],
    ["in mid-answer", 3, "unmetered"],
  ])("tells the agent of an overflow that a stream reports %s", async (_, deltas, outcome) => {
    const events = [
      ...Array(deltas).fill({ choices: [{ delta: { content: "a" } }] }),
      { error: { message: "Context size exceeded" } },
    ];
    const frames = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
    script = async () => new Response(frames, { headers: { "content-type": "text/event-stream" } });
    expect(await (await call("chat-completions")).text()).toContain("prompt is too long");
    expect(settled).toEqual([outcome]);
  });

  it("reserves nothing for a request that it refuses", async () => {
    const statuses = [];
    for (const [extra, init] of [
      [{ background: true }],
      [{}, { body: "{" }],
      [{}, { method: "PUT" }],
      [{ input: "a".repeat(8 * 2 ** 20) }],
      [{ input: Array(300_000).fill({}) }],
    ]) {
      statuses.push((await call("responses", extra, init)).status);
    }
    expect([statuses, reserved]).toEqual([[400, 400, 404, 413, 413], []]);
  });

  it.each([401, 400, 307, 200])("shows nothing of a provider's %i error, and follows no redirect", async (status) => {
    const headers = { "x-key": KEY, location: `${provider.url}/elsewhere` };
    script = vi.fn(async () => Response.json({ error: { message: `Bad key ${KEY}` } }, { status, headers }));
    const response = await call("chat-completions");
    expect(`${[...response.headers]} ${await response.text()}`).not.toContain(KEY);
    expect([response.ok, script.mock.calls.length]).toEqual([false, 1]);
  });
});
