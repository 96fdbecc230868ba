import type { JobResult } from "../../../shared/jobs/protocol.ts";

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
