import { isNoLaterThan, type Moment, momentOf } from "../../../shared/domain/cancellation.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry.ts";
import { eventOf, type LineOfWork } from "../../../shared/domain/job-request.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/limits.ts";
import { splitRoomName } from "../../../shared/domain/routing.ts";
import type { Journal } from "../journal.ts";
import { settleUnseen, settleWithout } from "../replies.ts";
import { atTheGate } from "./admitting.ts";
import type { GateContents, JobContents } from "./contents.ts";
import { endJob } from "./ending.ts";
import { jobLaneOf } from "./enqueuing.ts";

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

  const waiting = atTheGate(journal, splitRoomName(entry.room).channel, spool.get<GateContents>(entry.id).heard);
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
  const contents = spool.get<GateContents | JobContents>(id);
  if ("heard" in contents) return momentOf(contents.heard.act, admittedAtMs);
  const { request } = contents;
  return momentOf(request.isByHand ? null : (eventOf(request)?.act ?? null), admittedAtMs);
}
