import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { clip } from "./log.ts";
import { type Ending, interruptedBy, stoppedBy } from "./result.ts";

const SUMMARY_CHARACTERS = 8000;

function textOf(content: { type: string; text?: string }[] = []): string {
  return content
    .flatMap((part) => (part.type === "text" ? part.text : []))
    .join("\n")
    .trim();
}

/** An API's client puts the whole body of an error into its message, and a person needs only the sentence in it. */
function wordsOf(error: string | undefined): string | undefined {
  return /"message":\s*"((?:[^"\\]|\\.)*)"/.exec(error ?? "")?.[1]?.replace(/\\(["\\])/g, "$1") ?? error;
}

/** The event as a person would want to read it in the log, or nothing. */
export function describe(event: AgentSessionEvent): string | undefined {
  switch (event.type) {
    case "message_end":
      return event.message.role === "assistant" ? textOf(event.message.content) : undefined;
    case "tool_execution_start":
      return `> ${event.toolName} ${clip(String(event.args?.command ?? event.args?.path ?? JSON.stringify(event.args)), 1000)}`;
    case "tool_execution_end":
      if (event.toolName === "read" && !event.isError) return undefined;
      return clip(textOf(event.result?.content), 2000).replace(/^/gm, "  ");
    case "auto_retry_start":
      return `The model call failed, and will be tried again: ${clip(wordsOf(event.errorMessage) ?? "", 300)}`;
    default:
      return undefined;
  }
}

/** pi does not throw when a model call fails, so only the last reply tells how the run ended. */
export function endingOf(replies: AssistantMessage[], stop: AbortSignal): Ending {
  const last = replies.at(-1);
  const lastWords = clip(replies.map(({ content }) => textOf(content)).findLast(Boolean) ?? "", SUMMARY_CHARACTERS);
  if (stop.aborted) return { ...interruptedBy(stop), summary: lastWords };
  if (last?.stopReason === "stop") return { status: "done", summary: lastWords };
  if (/quota exceeded/i.test(last?.errorMessage ?? "")) return { ...stoppedBy("refused"), summary: lastWords };
  const problem =
    last?.stopReason === "length" ? "A reply reached the model's output limit." : wordsOf(last?.errorMessage);
  return {
    ...stoppedBy(last?.stopReason === "length" ? "output-limit" : "model"),
    summary: clip(problem ?? "The agent gave no answer.", SUMMARY_CHARACTERS),
  };
}
