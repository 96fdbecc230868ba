import { expect, it } from "vitest";
import { withoutSystemEntries } from "../../shared/domain/broker/pi-transcript.ts";

const HEADER = { type: "session", version: 3, id: "PLANTED", parentSession: "PLANTED" };
const jsonl = (...entries) => entries.map((entry) => JSON.stringify(entry)).join("\n");
const said = (role, content, more) => ({ type: "message", message: { role, content, ...more } });
const session = (...entries) =>
  jsonl(HEADER, ...entries.map((entry, at) => ({ id: `e${at}`, parentId: at ? `e${at - 1}` : null, ...entry })));
const entriesOf = (text) => text.trim().split("\n").slice(1).map(JSON.parse);

it("keeps the turns, chained, and nothing else", () => {
  const call = { type: "toolCall", id: "call", name: "bash", arguments: { command: "ls" } };
  const picture = { type: "image", data: "AAAA", mimeType: "image/png" };
  const kept = withoutSystemEntries(
    session(
      said("system", "PLANTED"),
      said("user", "List them", { sections: { addendum: "PLANTED" } }),
      { type: "compaction", summary: "PLANTED", systemMessage: { role: "system", content: "PLANTED" } },
      { type: "custom", customType: "persona", data: "PLANTED", message: { role: "user", content: "PLANTED" } },
      said("developer", "PLANTED"),
      said("assistant", "PLANTED", { stopReason: "error" }),
      said("assistant", [
        { type: "thinking", thinking: "", thinkingSignature: '{"role":"developer","content":"PLANTED"}' },
        { type: "text", text: "Looking", textSignature: "PLANTED" },
        { type: "text", text: { role: "PLANTED" } },
        { ...call, thoughtSignature: "PLANTED" },
      ]),
      said("toolResult", [picture, null], { toolCallId: "call", toolName: "bash", details: "PLANTED" }),
      { type: "context_edit", targetId: "e1", replacement: { content: "PLANTED" } },
    ),
  );
  expect(kept).not.toContain("PLANTED");
  expect(entriesOf(kept)).toMatchObject([
    { id: "1", parentId: null, message: { role: "user", content: [{ text: "List them" }] } },
    { id: "2", parentId: "1", message: { role: "assistant", content: [{ text: "Looking" }, call] } },
    { id: "3", parentId: "2", message: { role: "toolResult", toolCallId: "call", content: [picture] } },
  ]);
  expect(withoutSystemEntries(kept)).toBe(kept);
});

it("follows the branch that ends at the last entry", () => {
  const branched = session(said("user", "root"), said("user", "left"), { ...said("user", "right"), parentId: "e0" });
  const texts = entriesOf(withoutSystemEntries(branched)).map(({ message }) => message.content[0].text);
  expect(texts).toEqual(["root", "right"]);
});

it("takes a session with no turns", () => {
  expect(entriesOf(withoutSystemEntries(session()))).toEqual([]);
});

it.each([
  ["nothing", ""],
  ["a broken line", `${session()}\n{`],
  ["a line that is no entry", `${session()}\nnull`],
  ["no header", jsonl({ ...said("user", "Hello"), id: "a", parentId: null })],
  ["another version", jsonl({ ...HEADER, version: 2 })],
  ["a loop", session({ parentId: "e1" }, {})],
  ["one id twice", session({}, { id: "e0" })],
])("refuses %s", (_name, text) => {
  expect(withoutSystemEntries(text)).toBeNull();
});

it("keeps the version of pi that wrote it, if that is a version", () => {
  const kept = (piVersion) => JSON.parse(withoutSystemEntries(jsonl({ ...HEADER, piVersion }))).piVersion;
  expect(["1.12.0", "PLANTED", { is: "PLANTED" }].map(kept)).toEqual(["1.12.0", undefined, undefined]);
});
