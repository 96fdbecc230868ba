import { isJson, type Json } from "../util/text.ts";

const SESSION_VERSION = 3;
/** Rebuilding makes a tiny entry several times larger. No context holds this many real ones. */
const MAX_LINES = 20_000;
const EPOCH = new Date(0).toISOString();
const HEADER = { type: "session", version: SESSION_VERSION, id: "resumed", timestamp: EPOCH, cwd: "/workspace" };

const NOTHING = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
/** pi replays a provider's own ids only to the model that made them, and those are no good without its thinking. */
const EARLIER_MODEL = {
  api: "earlier",
  provider: "earlier",
  model: "earlier",
  usage: { ...NOTHING, totalTokens: 0, cost: { ...NOTHING, total: 0 } },
};

/**
 * A job writes its own transcript, so it must not get to write the next job's system prompt. This rebuilds the session
 * from the text, images and tool calls of its current branch, field by field. Null if it is not a pi session.
 *
 * pi reads system text from more than `system` messages: a compaction carries one, an extension may build one from its
 * own entries, and a thinking block's signature goes to the Responses API as an input item of any role.
 */
export function withoutSystemEntries(jsonl: string): string | null {
  const [header, ...entries] = objectsIn(jsonl) ?? [];
  const branch = header?.type === "session" && header.version === SESSION_VERSION && currentBranch(entries);
  if (!branch) return null;
  const kept = branch
    .flatMap((entry) => (entry.type === "message" && isJson(entry.message) ? turnOf(entry.message) : []))
    .map((turn, index) => ({
      type: "message",
      id: String(index + 1),
      parentId: index === 0 ? null : String(index),
      timestamp: EPOCH,
      message: { ...turn, timestamp: 0 },
    }));
  const { piVersion } = header;
  const writer = typeof piVersion === "string" && /^\d[\w.+-]{0,39}$/.test(piVersion) ? { piVersion } : {};
  try {
    return [{ ...HEADER, ...writer }, ...kept].map((entry) => `${JSON.stringify(entry)}\n`).join("");
  } catch {
    // A tool call's arguments can nest deeper than the stack.
    return null;
  }
}

/** From the root to the last entry. Null unless each entry has an id of its own and comes after its parent. */
function currentBranch(entries: Json[]): Json[] | null {
  const byId = new Map<unknown, Json>();
  for (const entry of entries) {
    if (typeof entry.id !== "string" || byId.has(entry.id)) return null;
    if (entry.parentId !== null && !byId.has(entry.parentId)) return null;
    byId.set(entry.id, entry);
  }
  const branch: Json[] = [];
  for (let entry = entries.at(-1); entry; entry = byId.get(entry.parentId)) branch.push(entry);
  return branch.reverse();
}

function turnOf({ role, content, stopReason, toolCallId, toolName, isError }: Json): Json[] {
  const given = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const blocks = Array.isArray(given) ? given.filter(isJson) : [];
  if (role === "assistant") {
    if (stopReason === "error" || stopReason === "aborted") return [];
    const said = blocks.flatMap((block) => [...text(block), ...toolCall(block)]);
    return [{ role, content: said, ...EARLIER_MODEL, stopReason: stopReason === "toolUse" ? stopReason : "stop" }];
  }
  const shown = blocks.flatMap((block) => [...text(block), ...image(block)]);
  if (role === "user") return [{ role, content: shown }];
  if (role !== "toolResult" || !areStrings(toolCallId, toolName)) return [];
  return [{ role, toolCallId, toolName, content: shown, isError: isError === true }];
}

function text({ type, text }: Json): Json[] {
  return type === "text" && areStrings(text) ? [{ type, text }] : [];
}

function image({ type, data, mimeType }: Json): Json[] {
  return type === "image" && areStrings(data, mimeType) ? [{ type, data, mimeType }] : [];
}

function toolCall({ type, id, name, arguments: given }: Json): Json[] {
  return type === "toolCall" && areStrings(id, name) && isJson(given) ? [{ type, id, name, arguments: given }] : [];
}

function areStrings(...values: unknown[]): boolean {
  return values.every((value) => typeof value === "string");
}

function objectsIn(jsonl: string): Json[] | null {
  const lines = jsonl.split("\n", MAX_LINES + 1);
  if (lines.length > MAX_LINES) return null;
  try {
    const values: unknown[] = lines.flatMap((line) => (line.trim() ? [JSON.parse(line)] : []));
    return values.every(isJson) ? values : null;
  } catch {
    return null;
  }
}
