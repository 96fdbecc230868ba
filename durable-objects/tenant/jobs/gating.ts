import type { ForgeAnswer } from "../../../shared/channels/forge/questions.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry.ts";
import { topicName, topicOf } from "../../../shared/domain/forge-event.ts";
import { actorRefusal } from "../../../shared/domain/job.ts";
import { type JobRequest, type LineOfWork, lineOfWork } from "../../../shared/domain/job-request.ts";
import { coversRepository, likelyMatch, type Match, match } from "../../../shared/domain/matcher.ts";
import { OUTDATED } from "../../../shared/domain/reporter.ts";
import { splitRoomName } from "../../../shared/domain/routing.ts";
import type { Journal } from "../journal.ts";
import { end, settleUnseen } from "../replies.ts";
import { obeyCancellation, stopAtTheGate, wasCancelled } from "./cancelling.ts";
import type { GateContents } from "./contents.ts";
import { enqueue, placeInJournal, spoolRequest } from "./enqueuing.ts";

/** The act is claimed only now, with the permission known, so that a stranger cannot use its key up. */
export function recordGate(
  journal: Journal,
  waiting: OpenEntry,
  { repository, verdict }: Extract<ForgeAnswer, { type: "gate" }>,
): Entry {
  const { forges } = journal.setup;
  const { heard, ruleRepository } = journal.spool.get<GateContents>(waiting.id);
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
