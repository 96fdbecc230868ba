import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { predates } from "../../../shared/domain/entry/resolution.ts";
import { topicName, topicOf, type WebhookEvent } from "../../../shared/domain/forge/event.ts";
import { actorRefusal, deliveryName, isNoLaterThan, type Moment, momentOf } from "../../../shared/domain/jobs/job.ts";
import { eventOf, type JobRequest, type LineOfWork, lineOfWork } from "../../../shared/domain/jobs/request.ts";
import { OUTDATED } from "../../../shared/domain/jobs/status-comment.ts";
import { coversRepository, likelyMatch, type Match, match } from "../../../shared/domain/jobs/triggers.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import type { ForgeResponse } from "../../../shared/forges/requests.ts";
import { end, settleUnseen, settleWithout } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import { enqueue, jobLaneOf, placeInJournal, spoolRequest } from "./enqueue.ts";
import { endJob } from "./finish.ts";
import type { GatePayload, JobPayload } from "./payload.ts";

/** Anybody can cause an event, so those not yet gated have caps of their own, and one stranger cannot fill them. */
const UNGATED_AN_ACTOR = 200;
const UNGATED_A_TENANT = 2000;
const GATE = "gate ";

export type EventAdmission = "accepted" | "duplicate" | "no-rule" | "suspended" | "not-mine";

/** An event waits for its actor's last one on that issue, so that a cancellation cannot overtake its job. */
export function admitEvent(journal: Journal, channel: string, heard: WebhookEvent, bodyDigest: string): EventAdmission {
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
  journal.spool.put<GatePayload>(entry.id, {
    address: { room: "", thread: null, replyTo: null },
    heard,
    repository: repository.id === null ? { name: `${repository.ownerId}/${ruleRepository}` } : { id: repository.id },
    ruleRepository,
  });
  return "accepted";
}

/** Everybody's events on the same issue that are not yet through the gate. */
export function atTheGate({ entries }: Journal, channel: string, heard: WebhookEvent): OpenEntry[] {
  const topic = topicDigest(channel, heard);
  return entries.inLanes(GATE).filter(({ lane }) => lane.endsWith(topic));
}

function topicDigest(channel: string, { repository, subject }: WebhookEvent): string {
  return digest(channel, repository.id ?? repository.ownerId, topicName(topicOf(subject)));
}

/** Two label changes in one second can have the same bytes, so one that approved nothing gets a second look. */
function deliveryKey({ acts, entries }: Journal, name: string, { act }: WebhookEvent): string {
  if (act.type !== "labels" || act.added !== null) return actKey(name);
  const first = acts.get(actKey(name));
  const progress = first && entries.get(first.entry)?.progress;
  return actKey(progress?.phase === "settled" && progress.ending.reason === "not-triggered" ? `${name} again` : name);
}

/** The act is claimed only now, with the permission known, so that a stranger cannot use its key up. */
export function recordGate(
  journal: Journal,
  waiting: OpenEntry,
  { repository, verdict }: Extract<ForgeResponse, { type: "gate" }>,
): Entry {
  const { forges } = journal.setup;
  const { heard, ruleRepository } = journal.spool.get<GatePayload>(waiting.id);
  const { channel } = splitRoomName(waiting.room);
  const room = forges.roomOf(channel, repository);
  if (!room) return settleUnseen(journal, waiting, "not-a-room");
  const entry = { ...waiting, room };
  const names = forges.namesOf(channel, repository);
  const rules = forges
    .rulesOn(channel)
    .filter((rule) => coversRepository(rule, names) && (ruleRepository ?? rule.repository) === rule.repository);

  const claim = ({ act }: Match) => claimAct(journal, entry, `forge:${channel}:${repository.id} ${act}`);
  const cancel = (line: LineOfWork) => obeyCancellation(journal, entry, repository.id, line);

  if (verdict === "outdated") {
    const likely = likelyMatch(rules, heard);
    if (!likely) return settleUnseen(journal, entry, "not-triggered");
    const topic = topicName(topicOf(heard.subject));
    // A cancellation approves no commit, and a stranger must not fend it off by pushing to their fork.
    if (likely.kind === "cancel")
      return claim(likely) ? cancel({ line: topic, replica: "" }) : settleUnseen(journal, entry, "duplicate-act");
    return end(journal, entry, { address: { room: repository.id, thread: topic, replyTo: null } }, OUTDATED);
  }
  if (typeof verdict === "string") return settleUnseen(journal, entry, verdict);
  const { event, added } = verdict;
  const refusal = actorRefusal(event.actor, forges.ourId(channel));
  const found = match(rules, event, added);
  if (refusal || !found) return settleUnseen(journal, entry, refusal ?? "not-triggered");
  const line = lineOfWork(event, null);
  if (found.kind === "run" && wasCancelled(journal, entry, repository.id, line)) return stopAtTheGate(journal, entry);
  if (!claim(found)) return settleUnseen(journal, entry, "duplicate-act");

  if (found.kind === "cancel") return cancel(line);
  const { recipe, matched, rule } = found;
  const requestOf = (replica: number | null): JobRequest => ({
    repository: { id: repository.id },
    origin: { kind: "event", event, matched, replica },
    recipe,
    isByHand: false,
  });
  for (let replica = 2; replica <= (rule.replicas ?? 1); replica++) {
    const id = enqueue(journal, `replica ${replica} of ${entry.key}`, room, requestOf(replica));
    const twin = journal.entries.get(id);
    // Asked for at the same moment as the first, so that one cancellation reaches them all.
    if (twin) journal.entries.put({ ...twin, admittedAtMs: entry.admittedAtMs });
  }
  return intoItsLane(journal, entry, requestOf(rule.replicas && 1));
}

function intoItsLane(journal: Journal, entry: OpenEntry, request: JobRequest): OpenEntry {
  const { entries, nowMs } = journal;
  const place = placeInJournal(entry.room, request, entry.key);
  spoolRequest(journal, entry, request);
  const schedule = entries.countInLane(place.lane) > 0 ? ({ state: "behind" } as const) : entry.schedule;
  entries.move(entry.id, place.lane);
  const nextAtGate = entries.firstInLane(entry.lane);
  if (nextAtGate?.schedule.state === "behind") journal.wake(nextAtGate);
  return { ...entry, ...place, kind: "job", schedule, progress: { phase: "surveying", failures: 0, sinceMs: nowMs } };
}

/** False if the act has its job. A refusal says to ask again, and on a pull request that is the same act: its commit. */
function claimAct({ acts, entries }: Journal, entry: OpenEntry, name: string): boolean {
  let key = actKey(name);
  for (let held = acts.get(key); held; held = acts.get(key)) {
    const progress = entries.get(held.entry)?.progress;
    const wasRefused =
      progress?.phase === "settled" &&
      progress.ending.outcome === "refused" &&
      progress.settledAtMs < entry.admittedAtMs;
    if (!wasRefused) return false;
    key = actKey(`${name} after ${held.entry}`);
  }
  acts.claim(key, entry.id);
  return true;
}

/** False if it is past stopping. Leaving the working phase kills the token, and the runner then removes the container. */
export function cancelJob(journal: Journal, entry: OpenEntry): boolean {
  const { phase } = entry.progress;
  if (phase === "gating") {
    journal.save(stopAtTheGate(journal, entry));
    return true;
  }
  if (!["surveying", "held", "announcing", "offering", "working"].includes(phase)) return false;
  const ended = endJob(journal, entry, { kind: "stopped" });
  // An announcement on its way cannot be found yet, so its step keeps the lease and reports the slot.
  if (phase === "announcing" && entry.schedule.state === "leased") journal.save(ended);
  else journal.interrupt(ended);
  return true;
}

export function stopAtTheGate(journal: Journal, entry: OpenEntry): Entry {
  return settleWithout(journal, entry, { outcome: "cancelled", reason: "stopped" });
}

/** Stops all that was asked for before this cancellation, and remembers it for any delivery that is yet to come. */
export function obeyCancellation(journal: Journal, entry: OpenEntry, repositoryId: string, line: LineOfWork): Entry {
  const { cancellations, entries, spool, nowMs } = journal;
  const lane = jobLaneOf(entry.room, { id: repositoryId }, line);
  const moment = askedAt(journal, entry);
  const known = cancellations.get(lane, nowMs);
  if (!known || isNoLaterThan(known, moment)) cancellations.put(lane, moment, nowMs + THREAD_KEPT_MS);

  const waiting = atTheGate(journal, splitRoomName(entry.room).channel, spool.get<GatePayload>(entry.id).heard);
  // Replicas have lanes that start with their issue's.
  const earlier = [...entries.inLanes(lane), ...waiting].filter(
    (other) => other.id !== entry.id && other.kind === "job" && isNoLaterThan(askedAt(journal, other), moment),
  );
  return earlier.filter((job) => cancelJob(journal, job)).length > 0
    ? settleWithout(journal, entry, { outcome: "answered", reason: null })
    : settleUnseen(journal, entry, "nothing-to-cancel");
}

/** Whether a cancellation overtook this event on its way to the gate. */
export function wasCancelled(journal: Journal, entry: OpenEntry, repositoryId: string, line: LineOfWork): boolean {
  return [line, { ...line, replica: "" }].some((each) => {
    const moment = journal.cancellations.get(jobLaneOf(entry.room, { id: repositoryId }, each), journal.nowMs);
    return moment !== null && isNoLaterThan(askedAt(journal, entry), moment);
  });
}

function askedAt({ spool }: Journal, { id, admittedAtMs }: OpenEntry): Moment {
  const payload = spool.get<GatePayload | JobPayload>(id);
  if ("heard" in payload) return momentOf(payload.heard.act, admittedAtMs);
  const { request } = payload;
  return momentOf(request.isByHand ? null : (eventOf(request)?.act ?? null), admittedAtMs);
}
