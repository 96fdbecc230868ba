// What a job's status comment says between its announcement and its ending, and how often that may change.

import { MINUTE_MS, SECOND_MS } from "../util/limits.ts";

/** Every edit is a call to the forge, and on some a line in the issue's history. */
const AFTER_NEWS_MS = 12 * SECOND_MS;
const AFTER_SPENDING_MS = MINUTE_MS;

export const WORK_STAGES = ["checkout", "setup", "agent", "verify", "push"] as const;
export type WorkStage = (typeof WORK_STAGES)[number];

/** Where a job stands. */
export interface Standing<Stage extends string = WorkStage | "no-runner"> {
  stage: Stage;
  /** Comments that wait for its agent. */
  unread: number;
  calls: number;
}

/** The latest progress that was wanted in a job's status comment, or in the chat that started it. */
export interface ProgressReport {
  /** Null if it may not have arrived. */
  standing: Standing<string> | null;
  /** Its one attempt is still to be made, or is under way. */
  isSending: boolean;
  /** When that attempt ended, or later if the forge asked for a rest. */
  atMs: number;
}

const DOING: Record<WorkStage, string> = {
  checkout: "The code is being checked out.",
  setup: "`setup` is running.",
  agent: "The agent is working.",
  verify: "`verify` is running.",
  push: "The work is being pushed.",
};

/** An image may report no stage, and a report may be lost. A model call shows that the agent has begun. */
export function stageOf(reported: WorkStage = "checkout", calls: number): WorkStage {
  return calls > 0 && (reported === "checkout" || reported === "setup") ? "agent" : reported;
}

/** How long a report of `now` has to wait. It is infinite if that would say nothing new. */
export function reportDueInMs(now: Standing<string>, last: Omit<ProgressReport, "isSending">, nowMs: number): number {
  const { standing, atMs } = last;
  if (standing?.stage !== now.stage || standing.unread !== now.unread) return atMs + AFTER_NEWS_MS - nowMs;
  return standing.calls === now.calls ? Number.POSITIVE_INFINITY : atMs + AFTER_SPENDING_MS - nowMs;
}

/** `work` names the flow, and `cost` is what has been spent. */
export function progressComment(id: number, { stage, unread }: Standing, work: string, cost: string): string {
  const promise = "This comment will say how it ends.";
  if (stage === "no-runner")
    return `**Job ${id} is waiting for a runner**, with ${work}. None is connected, or all are busy. Nothing has been spent, and it waits for up to a day. ${promise}`;
  const comments = unread > 0 ? ` ${unread === 1 ? "A new comment waits" : `${unread} new comments wait`} for it.` : "";
  return `**Job ${id} is under way**, with ${work}. ${DOING[stage]}${comments} ${promise}\n\nSo far: ${cost}`;
}
