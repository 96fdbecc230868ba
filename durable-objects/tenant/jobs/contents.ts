import type { PullRequest } from "../../../shared/channels/forge/forge.ts";
import type { Survey } from "../../../shared/channels/forge/questions.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { type JobRequest, type JobTally, NEW_TALLY } from "../../../shared/domain/job.ts";
import type { JobResult } from "../../../shared/domain/job-result.ts";
import type { JobsPlan } from "../../../shared/jobs/settings.ts";
import type { Journal } from "../journal.ts";
import type { Addressed } from "../spool.ts";

/** Fixed when the budget is reserved, so that no later change reaches a job that is under way. */
export interface Started {
  jobs: JobsPlan;
  survey: Survey;
  defaultSha: string;
}

/** A job's text in the spool. Its address is a repository's id and an issue's number. */
export interface JobContents extends Addressed {
  request: JobRequest;
  started?: Started;
  result?: JobResult;
  pull?: PullRequest;
  reviewed?: true;
}

export function contentsOf({ spool }: Journal, { id }: OpenEntry): JobContents {
  return spool.get<JobContents>(id);
}

export function startedOf(journal: Journal, entry: OpenEntry): JobContents & { started: Started } {
  const { started, ...contents } = contentsOf(journal, entry);
  if (!started) throw new RangeError("A started job has no plan");
  return { ...contents, started };
}

export function tallyOf({ tally }: OpenEntry): JobTally {
  return tally ?? NEW_TALLY;
}
