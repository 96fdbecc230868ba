// Where a job stands in the journal, and adding those that need no gate: an operator's, a rerun, a replica, a tick and a
// follow-up.

import { flowName } from "../../../shared/config/fields.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import type { JobEntry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { topicName, topicOf, type WebhookEvent } from "../../../shared/domain/forge/event.ts";
import type { RepositoryRef } from "../../../shared/domain/forge/repositories.ts";
import { aboutRequest } from "../../../shared/domain/jobs/about.ts";
import { untried } from "../../../shared/domain/jobs/job.ts";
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
import { append, type Transaction } from "../engine/transaction.ts";
import { withAbout } from "./about.ts";
import { jobOf } from "./payload.ts";

export type Enqueued = { entry: number } | { problem: string };

export const TENANT_CLOSED = { problem: "The tenant is suspended, or is being deprovisioned." };

export const operatorAct = (requestId: string) => `operator:${requestId}`;

export function jobLaneOf(room: string, repository: RepositoryRef, { line, replica }: LineOfWork): string {
  return digest(splitRoomName(room).channel, repository, line) + replica;
}

/** Every lane at the gate starts with this, and ends with its topic. */
export const GATE = "gate ";

/** Everybody's events on the same issue that are not yet through the gate. */
export function atTheGate({ entries }: Transaction, channel: string, webhook: WebhookEvent): OpenEntry[] {
  const topic = topicDigest(channel, webhook);
  return entries.inLanes(GATE).filter(({ lane }) => lane.endsWith(topic));
}

export function topicDigest(channel: string, { repository, subject }: WebhookEvent): string {
  return digest(channel, repository.id ?? repository.ownerId, topicName(topicOf(subject)));
}

/** The ledger counts a speaker's entries, and for a job the issue stands in that place. */
export function placeInJournal(room: string, { repository, origin }: JobRequest, key: string) {
  if (origin.kind === "follow-up")
    return { lane: jobLaneOf(room, repository, lineOfBranch(origin.branch)), speaker: null };
  if (origin.kind !== "event") return { lane: digest(key), speaker: null };
  const speaker = digest(splitRoomName(room).channel, repository, topicOf(origin.event.subject));
  return { lane: jobLaneOf(room, repository, lineOfWork(origin.event, origin.replica)), speaker };
}

export function storeRequest(
  { payloads, jobRequests, nowMs }: Transaction,
  entry: OpenEntry,
  request: JobRequest,
): void {
  const event = eventOf(request);
  const room = "id" in request.repository ? request.repository.id : "";
  const address = { room, thread: event && topicName(topicOf(event.subject)), replyTo: null };
  payloads.put(entry, { address, request });
  jobRequests.put(String(entry.id), request, nowMs + THREAD_KEPT_MS);
}

/** Adds a job that needs no gate. The same `act` again adds nothing. */
export function enqueue(tx: Transaction, act: string, room: string, request: JobRequest): number {
  const key = actKey(act);
  const known = tx.acts.get(key);
  if (known) return known.entry;
  const progress = untried("surveying", tx.nowMs);
  const entry = append(tx, {
    workflow: "job",
    kind: "job",
    key,
    room,
    ...placeInJournal(room, request, key),
    progress,
  });
  storeRequest(tx, entry, request);
  if (entry.workflow === "job") tx.entries.put(withAbout(tx, entry, aboutRequest(request)));
  return entry.id;
}

/** An operator's word needs no gate. `requestId` makes it safe to repeat. */
export function startByHand(
  tx: Transaction,
  requestId: string,
  asked: { repository: string; flow: string; task: string },
): Enqueued {
  if (takesNothingIn(tx.tenant.config)) return TENANT_CLOSED;
  const [found, other] = tx.tenant.forges.named(asked.repository);
  if (!found) return { problem: "That repository is not one of the tenant's rooms." };
  if (other) return { problem: `Say which is meant: ${found.name} or ${other.name}.` };
  const recipe = plainRecipe(asked.flow, asked.task);
  const request = { repository: found.repository, origin: { kind: "operator" } as const, recipe, isByHand: true };
  return { entry: enqueue(tx, operatorAct(requestId), found.room, request) };
}

/** A new job on the same frozen text. It is paid for like any other. */
export function rerunRequest(tx: Transaction, requestId: string, id: number): Enqueued {
  if (takesNothingIn(tx.tenant.config)) return TENANT_CLOSED;
  const earlier = tx.entries.get(id);
  const request = tx.jobRequests.get(String(id), tx.nowMs);
  if (!earlier || !request)
    return { problem: "There is no such job to run again. One that passed the permission check is kept for 14 days." };
  if (earlier.progress.phase !== "settled") return { problem: "That job has not ended. Cancel it first." };
  if (!tx.tenant.rooms.has(earlier.room)) return { problem: "Its repository is no longer one of the tenant's rooms." };
  return { entry: enqueue(tx, operatorAct(requestId), earlier.room, { ...request, isByHand: true }) };
}

const MAX_TASK_BYTES = 4 * KIB;

export function maxFollowUps(tx: Transaction, entry: JobEntry): number {
  const limits = tx.tenant.config.jobs?.followUps;
  return limits ? followUpsAllowed(jobOf(tx, entry).request, limits) : 0;
}

/** They carry on their parent's branch, in turn. Gives what became of them, for its log. */
export function startFollowUps(tx: Transaction, entry: JobEntry): string[] {
  const { request, result } = jobOf(tx, entry);
  const asked = result?.followUps ?? [];
  const most = maxFollowUps(tx, entry);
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
    return `Follow-up ${index + 1} is job ${enqueue(tx, `follow-up ${index} of ${entry.key}`, entry.room, child)}.`;
  });
  return asked.length > most
    ? [...fates, `Follow-ups refused: ${asked.length - most}. This job may ask for ${most}.`]
    : fates;
}
