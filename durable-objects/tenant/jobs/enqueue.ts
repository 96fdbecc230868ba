import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { topicName, topicOf } from "../../../shared/domain/forge/event.ts";
import type { RepositoryRef } from "../../../shared/domain/forge/repositories.ts";
import {
  branchFor,
  depthOf,
  eventOf,
  followUpsAllowed,
  type JobRequest,
  type LineOfWork,
  lineOfBranch,
  lineOfWork,
  plainRecipe,
} from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { KIB, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import { flowName } from "../../../shared/jobs/flow-name.ts";
import type { Journal } from "../engine/journal.ts";
import { type JobPayload, payloadOf } from "./payload.ts";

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
  spool.put<JobPayload>(id, { address, request });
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

const MAX_TASK_BYTES = 4 * KIB;

export function maxFollowUps(journal: Journal, entry: OpenEntry): number {
  const limits = journal.setup.config.jobs?.followUps;
  return limits ? followUpsAllowed(payloadOf(journal, entry).request, limits) : 0;
}

/** They carry on their parent's branch, in turn. Gives what became of them, for its log. */
export function startFollowUps(journal: Journal, entry: OpenEntry): string[] {
  const { request, result } = payloadOf(journal, entry);
  const asked = result?.followUps ?? [];
  const most = maxFollowUps(journal, entry);
  const origin = {
    kind: "follow-up",
    branch: branchFor(request, entry.id),
    depth: depthOf(request.origin) + 1,
  } as const;
  const fates = asked.slice(0, most).map(({ flow, task }, index) => {
    if (!flowName.safeParse(flow).success || task.trim() === "" || byteLength(task) > MAX_TASK_BYTES)
      return `Follow-up ${index + 1} was refused: it needs a flow's name and a task of at most 4 KiB.`;
    const recipe = { ...request.recipe, work: { flow }, instructions: task };
    const child = { repository: request.repository, origin, recipe, isByHand: false };
    return `Follow-up ${index + 1} is job ${enqueue(journal, `follow-up ${index} of ${entry.key}`, entry.room, child)}.`;
  });
  return asked.length > most
    ? [...fates, `Follow-ups refused: ${asked.length - most}. This job may ask for ${most}.`]
    : fates;
}
