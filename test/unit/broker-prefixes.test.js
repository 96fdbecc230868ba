import { describe, expect, it } from "vitest";
import { judgeCall } from "../../shared/domain/broker/model-policy.ts";

const BIG = "x".repeat(100_000);
const MARK = { cache_control: { type: "ephemeral" } };
const user = (content) => ({ role: "user", content });
const assistant = (...content) => ({ role: "assistant", content });
const call = (input = {}) => ({ type: "tool_use", id: "t", name: "bash", input });
const result = (content = "ok") => user([{ type: "tool_result", tool_use_id: "t", content }]);
const thinking = { type: "thinking", thinking: "", signature: BIG };
const round = [assistant(call()), result()];

/** What `later` may add to the count that was reported for `earlier`. Undefined if it does not extend it. */
function added(earlier, later, { api = "anthropic", headers } = {}) {
  const { digest } = judgeCall(api, earlier).prefixes.at(-1);
  return judgeCall(api, later, headers).prefixes.find((prefix) => prefix.digest === digest)?.addedTokens;
}
const addedBy = (more, body) => added(body, { ...body, messages: [...body.messages, ...more] });

describe("a job's call that extends an earlier one", () => {
  const first = { system: BIG, tools: [{ name: "bash" }], messages: [user(BIG)] };

  it("adds only its new bytes and a preamble", () => {
    const bytes = JSON.stringify(round).length;
    expect(addedBy(round, first)).toBeGreaterThan(bytes);
    expect(addedBy(round, first)).toBeLessThan(bytes + 1100);
    expect(addedBy([], first)).toBe(0);
  });

  it("is known through moved cache marks, a string as a block, and another output limit", () => {
    const marked = {
      system: [{ type: "text", text: BIG, ...MARK }],
      tools: [{ name: "bash", ...MARK }],
      messages: [user([{ type: "text", text: BIG, ...MARK }])],
      max_tokens: 5,
      ...MARK,
    };
    expect(added(marked, { ...first, messages: [...first.messages, ...round] })).toBeLessThan(2000);
    // A server may put the spelling itself into the prompt.
    expect(added(first, marked)).toBeGreaterThan(4 * JSON.stringify(MARK).length - 10);
  });

  it("is known under other labels, whose bytes are added", () => {
    const labelled = (client_metadata) => ({ input: [user(BIG)], client_metadata });
    const tokens = added(labelled({ a: "1", b: "2" }), labelled({ b: "x".repeat(500), a: "1" }), { api: "responses" });
    expect(tokens).toBeGreaterThan(500);
    expect(tokens).toBeLessThan(600);
  });

  it.each([
    ["system prompt", { system: "other" }],
    ["tool", { tools: [{ name: "sh" }] }],
    ["unknown field", { chat_template_kwargs: { a: BIG } }],
    ["message", { messages: [user("other")] }],
    ["text hidden in a cache mark", { tools: [{ name: "bash", cache_control: { type: "ephemeral", a: BIG } }] }],
    ["text beside a block", { messages: [user([{ type: "text", text: BIG, citations: BIG }])] }],
  ])("is not taken for one with another %s", (_, change) => {
    expect(added(first, { ...first, ...change })).toBeUndefined();
  });

  it("is not taken for one with other headers, arguments or order of fields", () => {
    expect(added(first, first, { headers: { "anthropic-beta": "a" } })).toBeUndefined();
    const calling = (input) => ({ messages: [user("Go"), assistant(call(input))] });
    expect(added(calling({}), calling(MARK))).toBeUndefined();
    const [Messages, messages] = [[user(BIG)], [user("Go")]];
    expect(added({ Messages, messages }, { messages, Messages })).toBeUndefined();
  });

  it("adds an image's area", () => {
    const image = { type: "image", source: { type: "base64", data: "A" } };
    expect(addedBy([result([image])], first)).toBeGreaterThan(48_169);
  });

  it("adds a deferred tool, and again for every reference to it", () => {
    const body = { tools: [{ name: "big", description: BIG, defer_loading: true }], messages: [user("Go")] };
    const references = result(Array(5).fill({ type: "tool_reference", tool_name: "big" }));
    expect(addedBy(round, body)).toBeGreaterThan(BIG.length);
    expect(addedBy([references], body)).toBeGreaterThan(5 * BIG.length);
    expect(judgeCall("anthropic", { ...body, messages: [references] }).inputTokens).toBeGreaterThan(5 * BIG.length);
  });

  const thought = [user("Go"), assistant(thinking, call()), result()];
  it("does not count again the reasoning of the turn in hand", () => {
    expect(addedBy(round, { messages: thought })).toBeLessThan(2000);
  });

  it.each([
    ["reasoning before a later question", { messages: [...thought, user("And?")] }],
    ["reasoning that nothing followed", { messages: [user("Go"), assistant(thinking)] }],
    ["reasoning in a field", { messages: [user("Go"), { role: "assistant", reasoning_content: BIG }, user("And?")] }],
    ["tools that no question followed", { tools: [{ name: BIG }], messages: [{ role: "system", content: "Hi" }] }],
    ["a prompt that may have been truncated", { ...first, transforms: ["middle-out"] }],
  ])("counts again %s, which the provider may have dropped", (_, body) => {
    expect(addedBy(round, body)).toBeGreaterThan(BIG.length);
  });

  it("counts reasoning again where a low output limit may have turned thinking off", () => {
    const body = { thinking: { type: "enabled", budget_tokens: 2000 }, messages: thought };
    expect(added({ ...body, max_tokens: 1 }, body)).toBeGreaterThan(BIG.length);
  });

  it("is looked for at the last 64 messages, shortest first", () => {
    const { prefixes } = judgeCall("responses", { input: Array(1000).fill(user("a")) });
    const tokens = prefixes.map(({ addedTokens }) => addedTokens);
    expect(new Set(prefixes.map(({ digest }) => digest)).size).toBe(64);
    expect(tokens).toEqual(tokens.toSorted((a, b) => b - a));
  });
});
