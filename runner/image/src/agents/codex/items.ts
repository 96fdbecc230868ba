// A conversation as Codex keeps it, in items of the Responses API, to and from a transcript's turns.

import type { Turn } from "../../../../../shared/jobs/protocol.ts";

type Part = { type: "input_text" | "output_text"; text: string } | { type: "input_image"; image_url?: string };
type Shown = Extract<Turn, { role: "user" }>["content"];
type Call = Extract<Turn["content"][number], { type: "call" }>;

interface CallItem {
  call_id: string;
  name: string;
  namespace?: string | null;
}

export type Item =
  | { type: "message"; id?: string; role: string; content: Part[] }
  | ({ type: "function_call"; arguments: string } & CallItem)
  | ({ type: "custom_tool_call"; input: string } & CallItem)
  | { type: "function_call_output" | "custom_tool_call_output"; call_id: string; output: string | Part[] };

/** A custom tool takes text and no arguments. A transcript has that text under this key. */
const TEXT_INPUT = "custom_tool_input";

/** Reasoning, tool searches and Codex's instructions are no part of a transcript. */
export function turnsOf(items: Item[]): Turn[] {
  const names = new Map<string, string>();
  return items.flatMap((item): Turn[] => {
    switch (item.type) {
      case "message": {
        const content = shownIn(item.content);
        if (item.role === "user") return [{ role: "user", content }];
        const said = content.filter((part) => part.type === "text");
        return item.role === "assistant" ? [{ role: "assistant", content: said }] : [];
      }
      case "function_call":
      case "custom_tool_call": {
        const name = item.namespace ? `${item.namespace}.${item.name}` : item.name;
        const input = item.type === "function_call" ? argumentsIn(item.arguments) : { [TEXT_INPUT]: item.input };
        names.set(item.call_id, name);
        return [{ role: "assistant", content: [{ type: "call", id: item.call_id, name, input }] }];
      }
      case "function_call_output":
      case "custom_tool_call_output": {
        const name = names.get(item.call_id);
        return name ? [{ role: "tool", id: item.call_id, name, content: shownIn(item.output), isError: false }] : [];
      }
      default:
        return [];
    }
  });
}

function shownIn(content: string | Part[]): Shown {
  if (typeof content === "string") return [{ type: "text", text: content }];
  return content.flatMap((part): Shown => {
    if ("text" in part) return [{ type: "text", text: part.text }];
    const [, mimeType, data] = /^data:([^;]+);base64,(.*)$/s.exec(part.image_url ?? "") ?? [];
    return mimeType && data ? [{ type: "image", mimeType, data }] : [];
  });
}

/** A model can write arguments that are no JSON object. */
function argumentsIn(text: string): Call["input"] {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : {};
  } catch {
    return {};
  }
}

export function itemsOf(turns: Turn[]): Item[] {
  const customCalls = new Set<string>();
  return turns.flatMap((turn): Item[] => {
    if (turn.role === "user") return [userItem(turn.content)];
    if (turn.role === "tool") {
      const type = customCalls.has(turn.id) ? "custom_tool_call_output" : "function_call_output";
      return [{ type, call_id: turn.id, output: turn.content.map(partOf) }];
    }
    return turn.content.map((part) => {
      if (part.type === "text")
        return { type: "message", role: "assistant", content: [{ type: "output_text", text: part.text }] };
      const item = callItem(part);
      if (item.type === "custom_tool_call") customCalls.add(part.id);
      return item;
    });
  });
}

export function userItem(content: Shown, id?: string): Item {
  return { type: "message", id, role: "user", content: content.map(partOf) };
}

function callItem({ id, name: fullName, input }: Call): Item {
  const [, namespace, name = ""] = /^(?:(.*)\.)?(.*)$/s.exec(fullName) ?? [];
  const call = { call_id: id, name, namespace };
  const text = input[TEXT_INPUT];
  return typeof text === "string"
    ? { type: "custom_tool_call", ...call, input: text }
    : { type: "function_call", ...call, arguments: JSON.stringify(input) };
}

function partOf(part: Shown[number]): Part {
  if (part.type === "text") return { type: "input_text", text: part.text };
  return { type: "input_image", image_url: `data:${part.mimeType};base64,${part.data}` };
}
