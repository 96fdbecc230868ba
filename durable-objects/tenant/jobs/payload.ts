import { type JobTally, NEW_TALLY } from "../../../shared/domain/billing/calls.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { WebhookEvent } from "../../../shared/domain/forge/event.ts";
import type { RepositoryRef } from "../../../shared/domain/forge/repositories.ts";
import type { JobRequest, JobResult } from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import type { PullRequest } from "../../../shared/forges/forge.ts";
import type { Survey } from "../../../shared/forges/requests.ts";
import type { JobProfile } from "../../../shared/jobs/plan.ts";
import type { Journal } from "../engine/journal.ts";
import type { Addressed } from "../store/payloads.ts";

/** A delivery at the gate. */
export interface GatePayload extends Addressed {
  heard: WebhookEvent;
  repository: RepositoryRef;
  /** For a work item: the rules' `repository` that it is being checked against. */
  ruleRepository: string | null;
}

/** Fixed when the budget is reserved, so that no later change but a new secret reaches a job that is under way. */
export interface Started {
  profile: JobProfile;
  survey: Survey;
  defaultSha: string;
}

/** A job's text in the spool. Its address is a repository's id and a topic. */
export interface JobPayload extends Addressed {
  request: JobRequest;
  /** Its status comment's first text. */
  announcement?: string;
  /** What the configuration knows its repository by, once the forge has said which it is. */
  names?: string[];
  started?: Started;
  result?: JobResult;
  pull?: PullRequest;
  reviewed?: true;
}

export function payloadOf({ spool }: Journal, { id }: OpenEntry): JobPayload {
  return spool.get<JobPayload>(id);
}

export function amend(journal: Journal, entry: OpenEntry, changes: Partial<JobPayload>): void {
  journal.spool.put<JobPayload>(entry.id, { ...payloadOf(journal, entry), ...changes });
}

export function startedOf(journal: Journal, entry: OpenEntry): JobPayload & { started: Started } {
  const { started, ...payload } = payloadOf(journal, entry);
  if (!started) throw new RangeError("A started job has no plan");
  return { ...payload, started };
}

/** A started job's room is not enough: another tenant may since have taken its repository out of an `owner/*`. */
export function isStillOurs(journal: Journal, entry: OpenEntry): boolean {
  const { repository } = startedOf(journal, entry).started.survey;
  return journal.setup.forges.roomOf(splitRoomName(entry.room).channel, repository) !== undefined;
}

export function tallyOf({ tally }: OpenEntry): JobTally {
  return tally ?? NEW_TALLY;
}
