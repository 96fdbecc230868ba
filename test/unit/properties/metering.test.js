import assert from "node:assert/strict";
import * as fc from "fast-check";
import { afterEach, describe, vi } from "vitest";
import { textOf } from "../../../shared/domain/chat/content.ts";
import { anthropic } from "../../../shared/runtimes/anthropic/index.ts";
import { callModel } from "../../../shared/runtimes/model-api/call.ts";
import { openai } from "../../../shared/runtimes/openai/index.ts";
import { openaiCompatible } from "../../../shared/runtimes/openai-compatible/index.ts";
import { ModelApiSimulator } from "../../../simulators/model-apis/index.ts";
import { relayReply } from "../../../workers/broker/model-stream.ts";
import { holds } from "./holds.js";
import { AWKWARD, chunkSizes, chunksOf, soup } from "./inputs.js";

const answerOf = (result) => result?.parts && textOf(result.parts);
const messages = [{ role: "user", content: "A question" }];
const DIALECTS = [
  ["anthropic", anthropic, "/v1/messages", { messages, max_tokens: 4096, cache_control: { type: "ephemeral" } }],
  ["responses", openai, "/v1/responses", { input: "A question" }],
  ["chat-completions", openaiCompatible, "/v1/chat/completions", { messages, stream_options: { include_usage: true } }],
];

const stream = {
  answer: soup([AWKWARD, ["a", "data: ", "[DONE]", '"']], 8).map((text) => `a${text}`.toWellFormed()),
  newline: fc.constantFrom("\n", "\r\n", "\r"),
  opening: fc.constantFrom("", "\ufeff", ": ping\n\n"),
  field: fc.constantFrom("data: ", "data:", ": ping\nid: 1\ndata: "),
  chunkSizes,
};

afterEach(() => vi.unstubAllGlobals());

describe.each(DIALECTS)("a stream of %s", (api, { wire }, path, body) => {
  /** The bytes of an answer, in any of the spellings that the standard allows, and what it was billed as. */
  async function generate({ answer, newline, opening, field }) {
    const simulator = new ModelApiSimulator({ answer: () => answer });
    const request = {
      method: "POST",
      headers: { "anthropic-version": "2023-06-01" },
      body: JSON.stringify({ model: "model", stream: true, ...body }),
    };
    const frames = await (await simulator.fetch(new Request(`https://model.test${path}`, request))).text();
    const { inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens } = simulator.runs[0].usage;
    return {
      bytes: Buffer.from((opening + frames.replace(/(?<=^|\n)data: /g, field)).replaceAll("\n", newline)),
      billed: { input: inputTokens, cacheRead: cacheReadTokens, cacheWrite: cacheWriteTokens, output: outputTokens },
    };
  }

  /** What the broker settles with, and what it passes on to the agent. */
  async function relay(chunks) {
    let result;
    vi.stubGlobal("fetch", async () => new Response(ReadableStream.from(chunks)));
    const request = { key: "key", signal: new AbortController().signal };
    const call = (observer) => callModel(wire, { url: "https://model.test" }, request, observer);
    const relayed = relayReply(api, call, async (read) => {
      result = read;
    });
    const passed = await (await relayed.response).bytes();
    return { result, passed };
  }

  holds("gives the answer and the bill, whatever its chunks and line endings", 40, stream, async (made) => {
    const { bytes, billed } = await generate(made);
    const { result, passed } = await relay(chunksOf(bytes, made.chunkSizes));
    assert.deepEqual([answerOf(result), result?.usage], [made.answer, billed]);
    assert.deepEqual((await relay([passed])).result, result);
  });

  holds(
    "gives the whole bill or none, wherever it is cut",
    40,
    { ...stream, lost: fc.oneof(fc.nat(300), fc.nat(3000)) },
    async (made) => {
      const { bytes, billed } = await generate(made);
      const { result } = await relay(
        chunksOf(bytes.subarray(0, Math.max(0, bytes.length - made.lost)), made.chunkSizes),
      );
      assert.deepEqual([answerOf(result) ?? made.answer, result?.usage ?? billed], [made.answer, billed]);
    },
  );
});
