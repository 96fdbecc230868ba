// What Codex's notices mean for the log, and for how a turn ended.

import type { Activity, Outcome } from "../activity.ts";
import type { Item } from "./items.ts";

type Step =
  | { type: "agentMessage"; text: string }
  | { type: "commandExecution"; command: string; commandActions: { command: string }[]; aggregatedOutput?: string }
  | { type: "fileChange"; changes: { path: string }[] }
  | { type: "imageView"; path: string }
  | { type: "contextCompaction" }
  | { type: "mcpToolCall"; tool: string; arguments: unknown; result?: { content: { text?: string }[] } };

interface Failure {
  message: string;
  /** A name, or an object with one key under which the HTTP status is. */
  codexErrorInfo?: string | Record<string, { httpStatusCode?: number | null }> | null;
}

export interface EndedTurn {
  status: "completed" | "interrupted" | "failed";
  error?: Failure | null;
}

export type Notice =
  | { method: "item/started" | "item/completed"; params: { item: Step } }
  /** An item has joined the conversation, as the model will get it. */
  | { method: "rawResponseItem/completed"; params: { item: Item } }
  /** A model call has finished. */
  | { method: "rawResponse/completed" }
  | { method: "turn/completed"; params: { turn: EndedTurn } };

export function activityOf(notice: Notice): Activity | null {
  if (notice.method === "item/started") return beginningOf(notice.params.item);
  return notice.method === "item/completed" ? resultOf(notice.params.item) : null;
}

function beginningOf(step: Step): Activity | null {
  const tool = (name: string, detail: string) => ({ kind: "tool" as const, name, detail });
  switch (step.type) {
    case "commandExecution": {
      // `command` has the shell around it. Codex also gives the parts, of which one is the command as it was written.
      const [only, second] = step.commandActions;
      return tool("bash", only && !second ? only.command : step.command);
    }
    case "fileChange":
      return tool("apply_patch", step.changes.map(({ path }) => path).join(" "));
    case "imageView":
      return tool("view_image", step.path);
    case "contextCompaction":
      return tool("compact", "the conversation, which is nearly too long for the model");
    case "mcpToolCall":
      return tool(step.tool, JSON.stringify(step.arguments ?? {}));
    default:
      return null;
  }
}

function resultOf(step: Step): Activity | null {
  switch (step.type) {
    case "agentMessage":
      return { kind: "said", text: step.text };
    case "commandExecution":
      return { kind: "output", text: step.aggregatedOutput ?? "" };
    case "mcpToolCall":
      return { kind: "output", text: step.result?.content.map(({ text }) => text).join("\n") ?? "" };
    default:
      return null;
  }
}

const BROKEN_STREAM = /^stream disconnected before completion: /;
const PASSING_FAULTS = new Set(["internalServerError", "serverOverloaded", "rateLimitExceeded"]);

/** `mayPass` is set if the same call is worth making again. The broker still decides whether it is sent. */
export function turnOutcomeOf({ status, error }: EndedTurn): Outcome & { mayPass?: boolean } {
  if (status === "completed") return { kind: "finished" };
  const message = error?.message ?? `Codex's turn was ${status}.`;
  const problem = message
    .replace(BROKEN_STREAM, "")
    .replace(/^unexpected status [^:]*: /, "")
    .replace(/, url: \S+$/, "");
  if (/^Incomplete response.*max_output_tokens/.test(problem)) return { kind: "failed", problem, isOutputLimit: true };
  return { kind: "failed", problem, mayPass: BROKEN_STREAM.test(message) || mayPass(error?.codexErrorInfo) };
}

function mayPass(info: Failure["codexErrorInfo"]): boolean {
  if (!info || typeof info === "string") return PASSING_FAULTS.has(info ?? "");
  // With no status, the broker was not reached.
  const status = Object.values(info)[0]?.httpStatusCode;
  return status === null || status === 429 || (status ?? 0) >= 500;
}
