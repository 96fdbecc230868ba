// Claude Code's lines of JSON: those that it reads, those that it prints, and those of a session's file.

import { randomUUID } from "node:crypto";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import { WORKSPACE } from "../../paths.ts";
import type { Activity, Outcome } from "../activity.ts";
import type { Message } from "../conversation.ts";

type Shown =
  { type: "text"; text: string } | { type: "image"; source: { type: "base64"; media_type: string; data: string } };
type Block =
  | Shown
  | { type: "tool_use"; id: string; name: string; input: Record<string, unknown> }
  | { type: "tool_result"; tool_use_id: string; content?: string | Shown[]; is_error?: boolean };
type ShownPart = Extract<Turn, { role: "user" }>["content"][number];

export type Event =
  /** With `error`, the words are Claude Code's own, and its result repeats them. */
  | { type: "assistant"; message: { content: Block[] }; error?: string }
  /** The Read tool's result has `file`. */
  | { type: "user"; message: { content: string | Block[] }; tool_use_result?: { file?: object } }
  | { type: "system"; subtype: string; error_status?: number | null }
  /** `subtype` says "success" even for an API's error. */
  | { type: "result"; is_error: boolean; result?: string; errors?: string[] };

/** Goes before the first message. */
export function systemLine(appendSystemPrompt: string): string {
  const request = { subtype: "initialize", appendSystemPrompt };
  return `${JSON.stringify({ type: "control_request", request_id: randomUUID(), request })}\n`;
}

export function inputLine({ text, images }: Message): string {
  const shown = images.map(({ type, base64 }) => blockOf({ type: "image", mimeType: type, data: base64 }));
  const message = { role: "user", content: [...shown, { type: "text", text }] };
  return `${JSON.stringify({ type: "user", message })}\n`;
}

export function readEvent(event: Event): (Activity | Outcome)[] {
  switch (event.type) {
    case "assistant":
      return event.error ? [] : event.message.content.flatMap(activityOf);
    case "user":
      return event.tool_use_result?.file ? [] : blocksOf(event.message.content).flatMap(outputOf);
    case "system":
      if (event.subtype !== "api_retry") return [];
      return [{ kind: "retry", problem: event.error_status ? `HTTP ${event.error_status}` : "No whole answer came." }];
    case "result": {
      if (!event.is_error) return [{ kind: "finished" }];
      const problem = event.result ?? event.errors?.join(" ") ?? "";
      return [{ kind: "failed", problem, isOutputLimit: /output token maximum/.test(problem) }];
    }
    default:
      return [];
  }
}

function activityOf(block: Block): Activity[] {
  if (block.type === "text") return [{ kind: "said", text: block.text }];
  if (block.type !== "tool_use") return [];
  const { name, input } = block;
  const detail = String(input.command ?? input.file_path ?? JSON.stringify(input));
  return [{ kind: "tool", name: name.replace(/^mcp__tollgate__/, ""), detail }];
}

function outputOf(block: Block): Activity[] {
  if (block.type !== "tool_result") return [];
  const texts = blocksOf(block.content ?? []).flatMap((each) => (each.type === "text" ? each.text : []));
  return [{ kind: "output", text: texts.join("\n") }];
}

/** What an event adds to the turns `before` it. */
export function turnsIn(event: Event, before: Turn[]): Turn[] {
  if (event.type === "assistant" && !event.error) {
    const content = event.message.content.flatMap((block): Extract<Turn, { role: "assistant" }>["content"] => {
      if (block.type === "tool_use") return [{ type: "call", id: block.id, name: block.name, input: block.input }];
      return block.type === "text" ? [{ type: "text", text: block.text }] : [];
    });
    return content.length > 0 ? [{ role: "assistant", content }] : [];
  }
  if (event.type !== "user") return [];
  const blocks = blocksOf(event.message.content);
  const results = blocks.flatMap((block): Turn[] => {
    if (block.type !== "tool_result") return [];
    const { tool_use_id: id, content = [], is_error: isError = false } = block;
    return [{ role: "tool", id, name: nameOfCall(id, before), content: blocksOf(content).flatMap(partOf), isError }];
  });
  const content = blocks.flatMap(partOf);
  return content.length > 0 ? [...results, { role: "user", content }] : results;
}

function nameOfCall(id: string, turns: Turn[]): string {
  for (const { content } of turns.toReversed()) {
    for (const part of content) if (part.type === "call" && part.id === id) return part.name;
  }
  return "";
}

/** A session that `--resume` opens. Entries with one message id are one reply, which Claude Code prints a block at a time. */
export function sessionFile(turns: Turn[], sessionId: string): string {
  const place = { sessionId, cwd: WORKSPACE, isSidechain: false, timestamp: new Date().toISOString() };
  let parentUuid: string | null = null;
  let replyId = "";
  const entries = turns.map((turn, at) => {
    const uuid = randomUUID();
    if (turns[at - 1]?.role !== "assistant") replyId = `msg_${uuid}`;
    const message = messageOf(turn, replyId);
    const entry = { type: message.role, uuid, parentUuid, ...place, message };
    parentUuid = uuid;
    return `${JSON.stringify(entry)}\n`;
  });
  return entries.join("");
}

function messageOf(turn: Turn, replyId: string) {
  if (turn.role === "user") return { role: "user", content: turn.content.map(blockOf) };
  if (turn.role === "tool") {
    const result = { tool_use_id: turn.id, content: turn.content.map(blockOf), is_error: turn.isError };
    return { role: "user", content: [{ type: "tool_result", ...result }] };
  }
  const content = turn.content.map((part) => (part.type === "call" ? { ...part, type: "tool_use" } : part));
  return { role: "assistant", type: "message", id: replyId, content };
}

function blocksOf(content: string | Block[]): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

function blockOf(part: ShownPart): Shown {
  if (part.type === "text") return part;
  return { type: "image", source: { type: "base64", media_type: part.mimeType, data: part.data } };
}

function partOf(block: Block): ShownPart[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  return block.type === "image" ? [{ type: "image", mimeType: block.source.media_type, data: block.source.data }] : [];
}
