import type { JobResult } from "../../../shared/jobs/protocol.ts";

export type Ending = Pick<JobResult, "status" | "stage" | "stoppedBy" | "summary">;

/** What a job's result is until its work adds to it. */
export function nothingDone(): JobResult {
  return {
    status: "done",
    summary: "",
    pushed: false,
    verified: null,
    pullRequest: null,
    comments: [],
    review: null,
    followUps: [],
  };
}

export function isFinished({ status, question }: JobResult): boolean {
  return status === "done" && question === undefined;
}

export function stoppedBy(cause: NonNullable<JobResult["stoppedBy"]>): Omit<Ending, "summary"> {
  if (cause === "model" || cause === "output-limit") return { status: "failed", stage: "agent", stoppedBy: cause };
  return { status: cause === "time" ? "timed-out" : "stopped", stoppedBy: cause };
}

export function interruptedBy(stop: AbortSignal): Omit<Ending, "summary"> {
  return stoppedBy(stop.reason === "shutdown" ? "shutdown" : "time");
}
