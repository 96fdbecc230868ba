// What every driver turns its agent's events into, so that logs and endings read alike whichever agent ran.

import { clip } from "../log.ts";
import { type Ending, interruptedBy, stoppedBy } from "../result.ts";

const SUMMARY_CHARACTERS = 8000;

export type Activity =
  | { kind: "said"; text: string }
  /** `detail` is the command, the path, or else the arguments. */
  | { kind: "tool"; name: string; detail: string }
  | { kind: "output"; text: string }
  | { kind: "retry"; problem: string };

export type Outcome =
  | { kind: "finished" }
  /** `problem` is the error as the agent gave it. */
  | { kind: "failed"; problem: string; isOutputLimit?: boolean };

/** Empty if there is nothing to show. */
export function logLine(activity: Activity): string {
  switch (activity.kind) {
    case "said":
      return activity.text.trim();
    case "tool":
      return `> ${activity.name} ${clip(activity.detail, 1000)}`;
    case "output":
      return activity.text.trim() && clip(activity.text.trim(), 2000).replace(/^/gm, "  ");
    case "retry":
      return `The model call failed, and will be tried again: ${clip(wordsOf(activity.problem), 300)}`;
  }
}

export function endingOf(outcome: Outcome | undefined, lastWords: string, stop: AbortSignal): Ending {
  const summary = clip(lastWords, SUMMARY_CHARACTERS);
  if (stop.aborted) return { ...interruptedBy(stop), summary };
  if (outcome?.kind === "finished") return { status: "done", summary };
  if (outcome?.isOutputLimit)
    return { ...stoppedBy("output-limit"), summary: "A reply reached the model's output limit." };
  // The broker's words for any cap.
  if (/quota exceeded/i.test(outcome?.problem ?? "")) return { ...stoppedBy("refused"), summary };
  const problem = wordsOf(outcome?.problem || "The agent gave no answer.");
  return { ...stoppedBy("model"), summary: clip(problem, SUMMARY_CHARACTERS) };
}

/** An API's client puts the whole body of an error into its message, and a person needs only the sentence in it. */
function wordsOf(error: string): string {
  return /"message":\s*"((?:[^"\\]|\\.)*)"/.exec(error)?.[1]?.replace(/\\(["\\])/g, "$1") ?? error;
}
