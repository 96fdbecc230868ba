import { expect, it } from "vitest";
import { rebuiltTranscript } from "../../shared/jobs/transcript.ts";

const text = { type: "text", text: "Looking" };
const call = { type: "call", id: "call", name: "bash", input: { command: "ls" } };
const picture = { type: "image", mimeType: "image/png", data: "AAAA" };
const TURNS = [
  { role: "user", content: [text] },
  { role: "assistant", content: [text, call] },
  { role: "tool", id: "call", name: "bash", content: [picture], isError: false },
];
const written = (turns, more) => JSON.stringify({ agent: "pi", version: "1.11.0", turns, ...more });

it("keeps the turns, and no other field at any depth", () => {
  const planted = TURNS.map((turn) => ({
    ...turn,
    system: "PLANTED",
    content: turn.content.map((part) => ({ ...part, signature: "PLANTED" })),
  }));
  expect(rebuiltTranscript(written(planted, { system: "PLANTED" }))).toBe(written(TURNS));
});

it("takes a transcript with no turns", () => {
  expect(rebuiltTranscript(written([]))).toBe(written([]));
});

it.each([
  ["nothing", ""],
  ["broken JSON", "{"],
  ["a system message", written([{ role: "system", content: [text] }])],
  ["a thinking block", written([{ role: "assistant", content: [{ type: "thinking", signature: "PLANTED" }] }])],
  ["text that is no string", written([{ role: "user", content: [{ type: "text", text: { role: "system" } }] }])],
  ["an unknown agent", written(TURNS, { agent: "PLANTED" })],
  ["words as a version", written(TURNS, { version: "PLANTED" })],
  ["too many turns", written(Array(20_001).fill(TURNS[0]))],
])("refuses %s", (_name, json) => {
  expect(rebuiltTranscript(json)).toBeNull();
});
