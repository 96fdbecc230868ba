import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import type { Ending } from "../../result.ts";
import { type Activity, endingOf, type Outcome } from "../activity.ts";

function textOf(content: { type: string; text?: string }[] = []): string {
  return content
    .flatMap((part) => (part.type === "text" ? part.text : []))
    .join("\n")
    .trim();
}

export function activityOf(event: AgentSessionEvent): Activity | undefined {
  switch (event.type) {
    case "message_end":
      return event.message.role === "assistant" ? { kind: "said", text: textOf(event.message.content) } : undefined;
    case "tool_execution_start": {
      const detail = String(event.args?.command ?? event.args?.path ?? JSON.stringify(event.args));
      return { kind: "tool", name: event.toolName, detail };
    }
    case "tool_execution_end":
      if (event.toolName === "read" && !event.isError) return undefined;
      return { kind: "output", text: textOf(event.result?.content) };
    case "auto_retry_start":
      return { kind: "retry", problem: event.errorMessage };
    default:
      return undefined;
  }
}

/** pi does not throw when a model call fails, so only the last reply tells how the run ended. */
export function endingAfter(replies: AssistantMessage[], stop: AbortSignal): Ending {
  const last = replies.at(-1);
  const outcome: Outcome =
    last?.stopReason === "stop"
      ? { kind: "finished" }
      : { kind: "failed", problem: last?.errorMessage ?? "", isOutputLimit: last?.stopReason === "length" };
  return endingOf(outcome, replies.map(({ content }) => textOf(content)).findLast(Boolean) ?? "", stop);
}
