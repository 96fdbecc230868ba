import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import { digest } from "../../../shared/domain/digest.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { topicName, topicOf } from "../../../shared/domain/forge-event.ts";
import {
  eventOf,
  type JobRequest,
  type LineOfWork,
  lineOfBranch,
  lineOfWork,
  plainRecipe,
} from "../../../shared/domain/job-request.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/limits.ts";
import type { RepositoryRef } from "../../../shared/domain/repositories.ts";
import { splitRoomName } from "../../../shared/domain/routing.ts";
import type { Journal } from "../journal.ts";
import type { JobContents } from "./contents.ts";

export type Enqueued = { entry: number } | { problem: string };

export const TENANT_CLOSED = { problem: "The tenant is suspended, or is being deprovisioned." };

export const operatorAct = (requestId: string) => `operator:${requestId}`;

export function jobLaneOf(room: string, repository: RepositoryRef, { line, replica }: LineOfWork): string {
  return digest(splitRoomName(room).channel, repository, line) + replica;
}

/** The ledger counts a speaker's entries, and for a job the issue stands in that place. */
export function placeInJournal(room: string, { repository, origin }: JobRequest, key: string) {
  if (origin.kind === "follow-up")
    return { lane: jobLaneOf(room, repository, lineOfBranch(origin.branch)), speaker: null };
  if (origin.kind !== "event") return { lane: digest(key), speaker: null };
  const speaker = digest(splitRoomName(room).channel, repository, topicOf(origin.event.subject));
  return { lane: jobLaneOf(room, repository, lineOfWork(origin.event, origin.replica)), speaker };
}

export function spoolRequest({ spool, jobRequests, nowMs }: Journal, { id }: OpenEntry, request: JobRequest): void {
  const event = eventOf(request);
  const room = "id" in request.repository ? request.repository.id : "";
  const address = { room, thread: event && topicName(topicOf(event.subject)), replyTo: null };
  spool.put<JobContents>(id, { address, request });
  jobRequests.put(String(id), request, nowMs + THREAD_KEPT_MS);
}

/** Adds a job that needs no gate. The same `act` again adds nothing. */
export function enqueue(journal: Journal, act: string, room: string, request: JobRequest): number {
  const key = actKey(act);
  const known = journal.acts.get(key);
  if (known) return known.entry;
  const entry = journal.append(
    { key, kind: "job", room, ...placeInJournal(room, request, key) },
    { phase: "surveying", failures: 0, sinceMs: journal.nowMs },
  );
  journal.acts.claim(key, entry.id);
  spoolRequest(journal, entry, request);
  return entry.id;
}

/** An operator's word needs no gate. `requestId` makes it safe to repeat. */
export function startByHand(
  journal: Journal,
  requestId: string,
  asked: { repository: string; flow: string; task: string },
): Enqueued {
  if (takesNothingIn(journal.setup.config)) return TENANT_CLOSED;
  const [found, other] = journal.setup.forges.named(asked.repository);
  if (!found) return { problem: "That repository is not one of the tenant's rooms." };
  if (other) return { problem: `Say which is meant: ${found.name} or ${other.name}.` };
  const recipe = plainRecipe(asked.flow, asked.task);
  const request = { repository: found.repository, origin: { kind: "operator" } as const, recipe, isByHand: true };
  return { entry: enqueue(journal, operatorAct(requestId), found.room, request) };
}

/** A new job on the same frozen text. It is paid for like any other. */
export function rerunRequest(journal: Journal, requestId: string, id: number): Enqueued {
  if (takesNothingIn(journal.setup.config)) return TENANT_CLOSED;
  const earlier = journal.entries.get(id);
  const request = journal.jobRequests.get(String(id), journal.nowMs);
  if (!earlier || !request)
    return { problem: "There is no such job to run again. One that passed the gate is kept for 14 days." };
  if (earlier.progress.phase !== "settled") return { problem: "That job has not ended. Cancel it first." };
  if (!journal.setup.rooms.has(earlier.room))
    return { problem: "Its repository is no longer one of the tenant's rooms." };
  return { entry: enqueue(journal, operatorAct(requestId), earlier.room, { ...request, isByHand: true }) };
}
