// Between pi's messages and a transcript's turns.

import type { Message } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Transcript, Turn } from "../../../../../shared/jobs/protocol.ts";

/** The version that wrote every session which names none. */
const UNNAMED_VERSION = "1.11.0";
const NOTHING = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
/** pi replays a provider's own ids only to the model that made them, and those are no good without its thinking. */
const EARLIER_MODEL = {
  api: "earlier",
  provider: "earlier",
  model: "earlier",
  usage: { ...NOTHING, totalTokens: 0, cost: { ...NOTHING, total: 0 } },
};

/**
 * Earlier turns join each request, and stay out of pi's session: resuming that would put the system prompt after them,
 * where it shares no cache with other jobs.
 */
export function sendEarlierTurns({ agent }: AgentSession, earlier: () => Turn[]): void {
  const { convertToLlm } = agent;
  agent.convertToLlm = async (messages) => {
    const own = await convertToLlm(messages);
    return own.toSpliced(own[0]?.role === "system" ? 1 : 0, 0, ...earlier().map(messageOf));
  };
}

function messageOf(turn: Turn): Message {
  if (turn.role === "user") return { ...turn, timestamp: 0 };
  if (turn.role === "tool") {
    const { id, name, content, isError } = turn;
    return { role: "toolResult", toolCallId: id, toolName: name, content, isError, timestamp: 0 };
  }
  const content = turn.content.map((part) =>
    part.type === "text" ? part : { type: "toolCall" as const, id: part.id, name: part.name, arguments: part.input },
  );
  const stopReason = content.some(({ type }) => type === "toolCall") ? "toolUse" : "stop";
  return { role: "assistant", content, ...EARLIER_MODEL, stopReason, timestamp: 0 } as Message;
}

export function turnsOf(messages: Message[]): Turn[] {
  return messages.flatMap((message): Turn | Turn[] => {
    switch (message.role) {
      case "user": {
        const { content } = message;
        return { role: "user", content: typeof content === "string" ? [{ type: "text", text: content }] : content };
      }
      case "toolResult": {
        const { toolCallId: id, toolName: name, content, isError } = message;
        return { role: "tool", id, name, content, isError };
      }
      case "assistant": {
        if (message.stopReason === "error" || message.stopReason === "aborted") return [];
        const content = message.content.flatMap((part): Extract<Turn, { role: "assistant" }>["content"] => {
          if (part.type === "toolCall") return [{ type: "call", id: part.id, name: part.name, input: part.arguments }];
          return part.type === "text" ? [{ type: "text", text: part.text }] : [];
        });
        return { role: "assistant", content };
      }
      default:
        return [];
    }
  });
}

/** A gateway may still hold a transcript in the form of pi's sessions, which it kept as one straight branch. */
export function readTranscript(text: string): Transcript {
  const [first, ...entries] = text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  if (first.type !== "session") return first;
  const turns = turnsOf(entries.map(({ message }) => message));
  return { agent: "pi", version: first.piVersion ?? UNNAMED_VERSION, turns };
}
