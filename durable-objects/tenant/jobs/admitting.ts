import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import { digest } from "../../../shared/domain/digest.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { type Heard, topicName, topicOf } from "../../../shared/domain/forge-event.ts";
import { actorRefusal, deliveryName } from "../../../shared/domain/job.ts";
import { likelyMatch } from "../../../shared/domain/matcher.ts";
import { predates } from "../../../shared/domain/restoring.ts";
import type { Journal } from "../journal.ts";
import { settleUnseen } from "../replies.ts";
import type { GateContents } from "./contents.ts";

/** Anybody can cause an event, so those not yet gated have caps of their own, and one stranger cannot fill them. */
const UNGATED_AN_ACTOR = 200;
const UNGATED_A_TENANT = 2000;
const GATE = "gate ";

export type EventAdmission = "accepted" | "duplicate" | "no-rule" | "suspended" | "not-mine";

/** An event waits for its actor's last one on that issue, so that a cancellation cannot overtake its job. */
export function admitEvent(journal: Journal, channel: string, heard: Heard, bodyDigest: string): EventAdmission {
  const { acts, entries, setup, nowMs } = journal;
  const room = setup.forges.likelyRoom(channel, heard.repository);
  if (!room) return "not-mine";
  if (takesNothingIn(setup.config)) return "suspended";
  const likely = likelyMatch(setup.forges.rulesOn(channel), heard);
  if (!likely) return "no-rule";
  const key = deliveryKey(journal, deliveryName(channel, bodyDigest), heard);
  if (acts.get(key)) return "duplicate";

  const { repository, actor } = heard;
  const actorLanes = `${GATE}${digest(channel, actor?.id)} `;
  const isFlood =
    entries.openCount >= UNGATED_AN_ACTOR &&
    (entries.countInLanes(actorLanes) >= UNGATED_AN_ACTOR ||
      (entries.openCount >= UNGATED_A_TENANT && entries.countInLanes(GATE) >= UNGATED_A_TENANT));
  const refusal =
    (actor && actorRefusal(actor, setup.forges.ourId(channel))) ??
    (predates(journal.restoration, heard.act.atMs) ? "before-restore" : null) ??
    (isFlood ? "too-many-events" : null);
  const lane = actorLanes + topicDigest(channel, heard);
  const entry = journal.append(
    { key, kind: likely.kind === "cancel" ? "command" : "job", room, lane, speaker: null },
    { phase: "gating", failures: 0, sinceMs: nowMs },
  );
  acts.claim(key, entry.id);
  if (refusal === "too-many-events" || refusal === "before-restore") journal.alarm(refusal, room);
  if (refusal) {
    journal.save(settleUnseen(journal, entry, refusal));
    return "accepted";
  }
  const ruleRepository = repository.id === null ? likely.rule.repository : null;
  journal.spool.put<GateContents>(entry.id, {
    address: { room: "", thread: null, replyTo: null },
    heard,
    repository: repository.id === null ? { name: `${repository.ownerId}/${ruleRepository}` } : { id: repository.id },
    ruleRepository,
  });
  return "accepted";
}

/** Everybody's events on the same issue that are not yet through the gate. */
export function atTheGate({ entries }: Journal, channel: string, heard: Heard): OpenEntry[] {
  const topic = topicDigest(channel, heard);
  return entries.inLanes(GATE).filter(({ lane }) => lane.endsWith(topic));
}

function topicDigest(channel: string, { repository, subject }: Heard): string {
  return digest(channel, repository.id ?? repository.ownerId, topicName(topicOf(subject)));
}

/** Two label changes in one second can have the same bytes, so one that approved nothing gets a second look. */
function deliveryKey({ acts, entries }: Journal, name: string, { act }: Heard): string {
  if (act.type !== "labels" || act.added !== null) return actKey(name);
  const first = acts.get(actKey(name));
  const progress = first && entries.get(first.entry)?.progress;
  return actKey(progress?.phase === "settled" && progress.ending.reason === "not-triggered" ? `${name} again` : name);
}
