// From a forge's webhook to a job. A forge does not deliver twice, so the event is stored first, and its author's
// permission is checked afterwards. Until then it blocks no job and is not marked as seen.

import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import type { Entry, JobEntry } from "../../../shared/domain/entry/entry.ts";
import { predates } from "../../../shared/domain/entry/resolution.ts";
import { topicName, topicOf, type WebhookEvent } from "../../../shared/domain/forge/event.ts";
import { roundActsOf } from "../../../shared/domain/forge/failed-check.ts";
import { aboutRequest, aboutTopic } from "../../../shared/domain/jobs/about.ts";
import { actorRefusal, deliveryName, untried } from "../../../shared/domain/jobs/job.ts";
import { type JobRequest, type LineOfWork, lineOfWork } from "../../../shared/domain/jobs/request.ts";
import { noRoundsLeft, OUTDATED } from "../../../shared/domain/jobs/status-comment.ts";
import { coversRepository, likelyMatch, type Match, match, phrasesOf } from "../../../shared/domain/jobs/triggers.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import type { ForgeResponse } from "../../../shared/forges/requests.ts";
import { end, refuseUnseen } from "../engine/delivery.ts";
import { alert, append, save, type Transaction, wakeNextInLane } from "../engine/transaction.ts";
import { withAbout } from "./about.ts";
import { obeyCancellation, stopAtTheGate, wasCancelled } from "./cancel.ts";
import { enqueue, GATE, placeInJournal, storeRequest, topicDigest } from "./enqueue.ts";

/** Anybody can cause an event, so those not yet gated have caps of their own, and one stranger cannot fill them. */
const UNGATED_AN_ACTOR = 200;
const UNGATED_A_TENANT = 2000;

export type EventAdmission = "accepted" | "duplicate" | "no-rule" | "suspended" | "not-mine";

/** An event waits for its actor's last one on that issue, so that a cancellation cannot overtake its job. */
export function admitEvent(
  tx: Transaction,
  channel: string,
  webhook: WebhookEvent,
  bodyDigest: string,
): EventAdmission {
  const { tenant } = tx;
  const room = tenant.forges.likelyRoom(channel, webhook.repository);
  if (!room) return "not-mine";
  if (takesNothingIn(tenant.config)) return "suspended";
  const rules = tenant.forges.rulesOn(channel);
  // A work item's jobs may be in any repository that a rule names, and its closing has to pass the gate of each.
  const isForEach = webhook.act.type === "closed" && webhook.repository.id === null;
  const groups = isForEach ? [...Map.groupBy(rules, ({ repository }) => repository).values()] : [rules];
  const name = deliveryName(channel, bodyDigest);
  const admissions = groups
    .flatMap((group) => likelyMatch(group, webhook) ?? [])
    .map((likely, index) =>
      admitMatch(tx, room, webhook, likely, index === 0 ? name : `${name} ${likely.rule.repository}`),
    );
  return admissions[0] ?? "no-rule";
}

function admitMatch(tx: Transaction, room: string, webhook: WebhookEvent, likely: Match, name: string): EventAdmission {
  const { acts, entries, tenant, nowMs } = tx;
  const { channel } = splitRoomName(room);
  const key = deliveryKey(tx, name, webhook);
  if (acts.get(key)) return "duplicate";

  const { repository, actor } = webhook;
  const actorLanes = `${GATE}${digest(channel, actor?.id)} `;
  const isFlood =
    entries.openCount >= UNGATED_AN_ACTOR &&
    (entries.countInLanes(actorLanes) >= UNGATED_AN_ACTOR ||
      (entries.openCount >= UNGATED_A_TENANT && entries.countInLanes(GATE) >= UNGATED_A_TENANT));
  const refusal =
    (actor && actorRefusal(actor, tenant.forges.ourId(channel))) ??
    (predates(tx.restoration ?? tx.tenant.config.restoration, webhook.act.atMs) ? "before-restore" : null) ??
    (isFlood ? "too-many-events" : null);
  const lane = actorLanes + topicDigest(channel, webhook);
  const kind = likely.kind === "cancel" ? "command" : "job";
  const entry = append(tx, {
    workflow: "job",
    kind,
    key,
    room,
    lane,
    speaker: null,
    progress: untried("gating", nowMs),
  });
  if (refusal === "too-many-events" || refusal === "before-restore") alert(tx, refusal, room);
  if (refusal) {
    save(tx, refuseUnseen(tx, entry, refusal));
    return "accepted";
  }
  const ruleRepository = repository.id === null ? likely.rule.repository : null;
  tx.payloads.put(entry, {
    webhook,
    repository: repository.id === null ? { name: `${repository.ownerId}/${ruleRepository}` } : { id: repository.id },
    ruleRepository,
  });
  return "accepted";
}

/** Two label changes in one second can have the same bytes, so one that approved nothing gets a second look. */
function deliveryKey({ acts, entries }: Transaction, name: string, { act }: WebhookEvent): string {
  if (act.type !== "labels" || act.added !== null) return actKey(name);
  const first = acts.get(actKey(name));
  const progress = first && entries.get(first.entry)?.progress;
  return actKey(progress?.phase === "settled" && progress.ending.reason === "not-triggered" ? `${name} again` : name);
}

/** The act is claimed only now, with the permission known, so that a stranger cannot use its key up. */
export function recordGate(
  tx: Transaction,
  waiting: JobEntry,
  { repository, verdict }: Extract<ForgeResponse, { type: "gate" }>,
): Entry {
  const { forges } = tx.tenant;
  const { webhook, ruleRepository } = tx.payloads.get(waiting, "webhook");
  const { channel } = splitRoomName(waiting.room);
  const room = forges.roomOf(channel, repository);
  if (!room) return refuseUnseen(tx, waiting, "not-a-room");
  let entry = withAbout(
    tx,
    { ...waiting, room },
    {
      repository: repository.name,
      ...(typeof verdict === "string"
        ? aboutTopic(webhook.subject, webhook.actor)
        : aboutTopic(verdict.event.subject, verdict.event.actor)),
    },
  );
  const names = forges.namesOf(channel, repository);
  const rules = forges
    .rulesOn(channel)
    .filter((rule) => coversRepository(rule, names) && (ruleRepository ?? rule.repository) === rule.repository);

  const nameOf = (act: string) => `forge:${channel}:${repository.id} ${act}`;
  const claim = ({ act }: Pick<Match, "act">) => {
    const name = nameOf(act);
    const isFree = mayAskFor(tx, entry, name);
    if (isFree) entry = tx.acts.takeOver(actKey(name), entry);
    return isFree;
  };
  const cancel = (line: LineOfWork) => obeyCancellation(tx, entry, repository.id, line);
  const tell = (topic: string, reply: Reply) => {
    tx.payloads.put(entry, { address: { room: repository.id, thread: topic, replyTo: null } });
    return end(tx, entry, reply);
  };

  if (verdict === "outdated") {
    const likely = likelyMatch(rules, webhook);
    if (!likely) return refuseUnseen(tx, entry, "not-triggered");
    const topic = topicName(topicOf(webhook.subject));
    // A cancellation approves no commit, and a stranger must not fend it off by pushing to their fork.
    if (likely.kind === "cancel")
      return claim(likely) ? cancel({ line: topic, replica: "" }) : refuseUnseen(tx, entry, "duplicate-act");
    return tell(topic, OUTDATED);
  }
  if (typeof verdict === "string") return refuseUnseen(tx, entry, verdict);
  const { event, added } = verdict;
  // A failed check has no actor but the author of its pull request, who has to be us.
  const refusal = event.act.type === "check" ? null : actorRefusal(event.actor, forges.ourId(channel));
  const found = match(rules, event, added);
  if (refusal || !found) return refuseUnseen(tx, entry, refusal ?? "not-triggered");
  const line = lineOfWork(event, null);
  if (found.kind === "run" && wasCancelled(tx, entry, repository.id, line, event.act)) return stopAtTheGate(tx, entry);
  if (found.rule.on.type === "check" && mayAskFor(tx, entry, nameOf(found.act))) {
    const { rounds } = found.rule.on;
    if (!roundActsOf(event, rounds).some((act) => claim({ act }))) {
      // Each later check fails the same way, so a pull request is told once.
      const topic = topicName(topicOf(event.subject));
      const said = actKey(`said:${nameOf(`${topic} had ${rounds} rounds`)}`);
      if (tx.acts.get(said)) return refuseUnseen(tx, entry, "no-rounds-left");
      entry = tx.acts.takeOver(said, entry);
      return tell(topic, noRoundsLeft(rounds, phrasesOf(rules)));
    }
  }
  if (!claim(found)) return refuseUnseen(tx, entry, "duplicate-act");

  if (found.kind === "cancel") return cancel(line);
  const { recipe, matched, rule } = found;
  const requestOf = (replica: number | null): JobRequest => ({
    repository: { id: repository.id },
    origin: { kind: "event", event, matched, replica },
    recipe,
    isByHand: false,
  });
  for (let replica = 2; replica <= (rule.replicas ?? 1); replica++) {
    const id = enqueue(tx, `replica ${replica} of ${entry.key}`, room, requestOf(replica));
    const twin = tx.entries.get(id);
    // Asked for at the same moment as the first, so that one cancellation reaches them all.
    if (twin) tx.entries.put({ ...twin, admittedAtMs: entry.admittedAtMs });
  }
  return intoItsLane(tx, entry, requestOf(rule.replicas && 1));
}

function intoItsLane(tx: Transaction, entry: JobEntry, request: JobRequest): JobEntry {
  const { entries, nowMs } = tx;
  const place = placeInJournal(entry.room, request, entry.key);
  storeRequest(tx, entry, request);
  const schedule = entries.countInLane(place.lane) > 0 ? ({ state: "behind" } as const) : entry.schedule;
  entries.move(entry.id, place.lane);
  wakeNextInLane(tx, entry.lane);
  return {
    ...withAbout(tx, entry, aboutRequest(request)),
    ...place,
    kind: "job",
    schedule,
    progress: untried("surveying", nowMs),
  };
}

/** False if the act has its job. A refusal says to ask again, and on a pull request that is the same act: its commit. */
function mayAskFor({ acts, entries }: Transaction, entry: JobEntry, name: string): boolean {
  // Format 6 gave each further asking a key of its own.
  for (let held = acts.get(actKey(name)); held; held = acts.get(actKey(`${name} after ${held.entry}`))) {
    const progress = entries.get(held.entry)?.progress;
    if (progress?.phase !== "settled" || progress.ending.outcome !== "refused") return false;
    if (progress.settledAtMs >= entry.admittedAtMs) return false;
  }
  return true;
}
