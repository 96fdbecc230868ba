import { ourIdOf, repositoryIdOf } from "../../../shared/channels/forge/kind.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import { digest } from "../../../shared/domain/digest.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import type { ForgeEvent } from "../../../shared/domain/forge-event.ts";
import type { GateRefusal, JobRequest } from "../../../shared/domain/job.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/limits.ts";
import { isCancellation, mayMatch } from "../../../shared/domain/matcher.ts";
import { splitRoomName } from "../../../shared/domain/routing.ts";
import type { Journal } from "../journal.ts";
import { settleUnseen } from "../replies.ts";
import type { JobContents } from "./contents.ts";

/** Anybody can cause an event, so those not yet gated have caps of their own, and one stranger cannot fill them. */
const UNGATED_AN_ACTOR = 200;
const UNGATED_A_TENANT = 2000;
const GATE = "gate ";

export type EventAdmission = "accepted" | "duplicate" | "no-rule" | "not-mine";
export type Enqueued = { entry: number } | { problem: string };

/** One issue's jobs run one at a time. A job with no issue has a lane to itself. */
export function laneOfJob(room: string, { event, repositoryId }: JobRequest, key: string): string {
  return digest(splitRoomName(room).channel, repositoryId, event?.subject.number ?? key);
}

/** An event waits for its actor's last one on that issue, so that a cancellation cannot overtake its job. */
export function admitEvent(journal: Journal, channel: string, event: ForgeEvent, bodyDigest: string): EventAdmission {
  const { entries, setup, nowMs } = journal;
  const room = setup.roomOfRepository(channel, event.repository.id);
  if (!room) return "not-mine";
  const rules = setup.rulesIn(room);
  if (!mayMatch(rules, event)) return "no-rule";
  const key = deliveryKey(journal, `delivery:${channel}:${bodyDigest}`, event);
  if (entries.act(key)) return "duplicate";

  const actorLanes = `${GATE}${digest(channel, event.actor.id)} `;
  const isFlood =
    entries.countInLanes(actorLanes) >= UNGATED_AN_ACTOR || entries.countInLanes(GATE) >= UNGATED_A_TENANT;
  const isUs = event.actor.id === ourIdOf(setup.channelConfig(room).identity);
  const refusal: GateRefusal | null = isUs
    ? "own-identity"
    : event.actor.isBot
      ? "bot-actor"
      : isFlood
        ? "too-many-events"
        : null;
  const kind = isCancellation(rules, event) ? "command" : "job";
  const request = { repositoryId: event.repository.id, event, flow: "", instructions: null };
  const entry = journal.append(
    { key, kind, room, lane: actorLanes + laneOfJob(room, request, key), speaker: null },
    { phase: "gating", failures: 0, sinceMs: nowMs },
  );
  entries.claimAct(key, entry.id, "");
  if (refusal === "too-many-events") journal.alarm(refusal, room);
  if (refusal) journal.save(settleUnseen(journal, entry, refusal));
  else spoolRequest(journal, entry, request);
  return "accepted";
}

/** An operator's word needs no gate. `requestId` makes it safe to repeat. */
export function startByHand(
  journal: Journal,
  requestId: string,
  asked: { repository: string; flow: string; task: string },
): Enqueued {
  const { setup } = journal;
  const named = setup.config.rooms.filter((room) => [room, splitRoomName(room).room].includes(asked.repository));
  const [found, other] = named.flatMap((room) => {
    const repositoryId = repositoryIdOf(setup.channelConfig(room).identity, splitRoomName(room).room);
    return repositoryId ? [{ room, repositoryId }] : [];
  });
  if (!found) return { problem: "That repository is not one of the tenant's rooms." };
  if (other) return { problem: `Say which is meant: ${named.join(" or ")}.` };
  return enqueue(journal, requestId, found.room, {
    repositoryId: found.repositoryId,
    event: null,
    flow: asked.flow,
    instructions: asked.task,
  });
}

/** A new job on the same frozen text. It is paid for like any other. */
export function rerun(journal: Journal, requestId: string, id: number): Enqueued {
  const earlier = journal.entries.get(id);
  const request = journal.jobRequests.get(String(id), journal.nowMs);
  if (!earlier || !request)
    return { problem: "There is no such job to run again. One that passed the gate is kept for 14 days." };
  if (earlier.progress.phase !== "settled") return { problem: "That job has not ended. Cancel it first." };
  if (journal.setup.roomOfRepository(splitRoomName(earlier.room).channel, request.repositoryId) !== earlier.room) {
    return { problem: "Its repository is no longer one of the tenant's rooms." };
  }
  return enqueue(journal, requestId, earlier.room, request);
}

export function keepForRerun({ jobRequests, nowMs }: Journal, { id }: OpenEntry, request: JobRequest): void {
  jobRequests.put(String(id), request, nowMs + THREAD_KEPT_MS);
}

export function spoolRequest({ spool }: Journal, { id }: OpenEntry, request: JobRequest): void {
  const thread = request.event && String(request.event.subject.number);
  spool.put<JobContents>(id, { address: { room: request.repositoryId, thread, replyTo: null }, request });
}

/** Two label changes in one second can have the same bytes, so one that approved nothing gets a second look. */
function deliveryKey({ entries }: Journal, name: string, { act }: ForgeEvent): string {
  const first = entries.act(actKey(name));
  const progress = first && entries.get(first.entry)?.progress;
  const approvedNothing = progress?.phase === "settled" && progress.ending.reason === "not-triggered";
  return actKey(act.type === "labels" && approvedNothing ? `${name} again` : name);
}

function enqueue(journal: Journal, requestId: string, room: string, request: JobRequest): Enqueued {
  const key = actKey(`operator:${requestId}`);
  const known = journal.entries.act(key);
  if (known) return { entry: known.entry };
  if (!journal.setup.config.jobs) return { problem: "The tenant has no [jobs] in its tenant.toml." };
  const lane = laneOfJob(room, request, key);
  const entry = journal.append(
    { key, kind: "job", room, lane, speaker: lane },
    { phase: "surveying", failures: 0, sinceMs: journal.nowMs },
  );
  journal.entries.claimAct(key, entry.id, "");
  spoolRequest(journal, entry, request);
  keepForRerun(journal, entry, request);
  return { entry: entry.id };
}
