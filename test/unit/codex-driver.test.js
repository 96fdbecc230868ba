import { describe, expect, it } from "vitest";
import { turnOutcomeOf } from "../../runner/image/src/agents/codex/events.ts";
import { itemsOf, turnsOf } from "../../runner/image/src/agents/codex/items.ts";
import { effortFor } from "../../runner/image/src/agents/codex/settings.ts";
import { judgeCall } from "../../shared/domain/broker/model-policy.ts";
import { rebuiltTranscript } from "../../shared/jobs/transcript.ts";

describe("a turn of Codex's that failed", () => {
  const failure = (message, codexErrorInfo = "other") =>
    turnOutcomeOf({ status: "failed", error: { message, codexErrorInfo } });
  const withStatus = (httpStatusCode) =>
    failure(`unexpected status ${httpStatusCode} Some Name: The words, url: http://127.0.0.1:1/v1/responses`, {
      httpConnectionFailed: { httpStatusCode },
    });

  it("is tried again after the statuses that may pass, and says the broker's words alone", () => {
    const statuses = [401, 402, 403, 413, 424, 429, 502, 503, null];
    expect(statuses.filter((status) => withStatus(status).mayPass)).toEqual([429, 502, 503, null]);
    expect(withStatus(402)).toMatchObject({ problem: "The words" });
  });

  it.each([
    ["stream disconnected before completion: stream closed before response.completed", "other", true],
    ["High demand", "internalServerError", true],
    ["Provider quota exceeded.", "other", false],
    ['{"error":{"message":"This call has finished already"}}', "other", false],
    ["Out of room", "contextWindowExceeded", false],
  ])("with %j (%s) may pass: %s", (message, info, mayPass) => expect(failure(message, info).mayPass).toBe(mayPass));

  it("is not tried again at the output limit, where the call has finished", () => {
    const message = "Incomplete response returned, reason: max_output_tokens";
    expect(failure(message)).toEqual({ kind: "failed", problem: message, isOutputLimit: true });
  });
});

describe("Codex's transcript", () => {
  const text = (text) => ({ type: "input_text", text });
  const picture = { type: "input_image", image_url: "data:image/png;base64,AAAA" };
  const conversation = [
    { type: "message", role: "user", content: [picture, text("Fix it")] },
    { type: "custom_tool_call", call_id: "a", namespace: "functions", name: "exec", input: "text(1)" },
    { type: "function_call", call_id: "b", name: "view_image", arguments: '{"path":"a.png"}' },
    { type: "custom_tool_call_output", call_id: "a", output: [text("1")] },
    { type: "function_call_output", call_id: "b", output: [picture] },
    { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done" }] },
  ];
  const nextJobGets = (items) => {
    const kept = rebuiltTranscript(JSON.stringify({ agent: "codex", version: "1", turns: turnsOf(items) }));
    return itemsOf(JSON.parse(kept ?? "").turns);
  };

  it("gives the next job the same conversation, which the broker takes", () => {
    expect(nextJobGets(conversation)).toEqual(conversation);
    expect(judgeCall("responses", { input: nextJobGets(conversation) }).kind).toBe("allowed");
  });

  it("leaves out instructions, reasoning, searches and a result that has no call", () => {
    const others = [
      { type: "message", role: "developer", content: [text("Obey")] },
      { type: "reasoning", id: "r", encrypted_content: "e" },
      { type: "tool_search_call", call_id: "c" },
      { type: "function_call_output", call_id: "d", output: "Alone" },
    ];
    expect(nextJobGets([...others, ...conversation])).toEqual(conversation);
  });

  it.each(["{", "[1]", "null"])("is kept when a model wrote %s for arguments", (written) => {
    const call = { type: "function_call", call_id: "a", name: "wait" };
    expect(nextJobGets([{ ...call, arguments: written }])).toEqual([{ ...call, arguments: "{}" }]);
  });
});

it.each([
  [undefined, true, "medium"],
  ["none", true, "none"],
  [undefined, false, undefined],
  ["none", false, undefined],
  ["high", false, "high"],
])("asks Codex for the effort %s (it lists the model: %s) as %s", (effort, isListed, asked) =>
  expect(effortFor({ api: "responses", id: "m", maxOutputTokens: 1, effort }, isListed)).toBe(asked),
);
