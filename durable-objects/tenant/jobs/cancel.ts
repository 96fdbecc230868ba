// A cancellation from a forge. Webhooks come in any order, so it stops what was asked for before it, even later.

import { type Entry, isOpen, type JobEntry, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { ForgeAct } from "../../../shared/domain/forge/event.ts";
import { isNoLaterThan, type Moment, momentOf } from "../../../shared/domain/jobs/job.ts";
import { eventOf, type LineOfWork } from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { refuseUnseen, settleUnseen } from "../engine/delivery.ts";
import { stop } from "../engine/phase.ts";
import type { Transaction } from "../engine/transaction.ts";
import { atTheGate, jobLaneOf } from "./enqueue.ts";
import { amend } from "./payload.ts";

export function stopAtTheGate(tx: Transaction, entry: JobEntry): Entry {
  return settleUnseen(tx, entry, { outcome: "cancelled", reason: "stopped" });
}

/** Stops all that was asked for before this cancellation, and remembers it for any delivery that is yet to come. */
export function obeyCancellation(tx: Transaction, entry: JobEntry, repositoryId: string, line: LineOfWork): Entry {
  const { cancellations, entries, payloads, nowMs } = tx;
  const lane = jobLaneOf(entry.room, { id: repositoryId }, line);
  const moment = askedAt(tx, entry);
  const known = cancellations.get(lane, nowMs);
  if (!known || isNoLaterThan(known, moment)) cancellations.put(lane, moment, nowMs + THREAD_KEPT_MS);

  const { webhook } = payloads.get(entry, "webhook");
  const waiting = atTheGate(tx, splitRoomName(entry.room).channel, webhook);
  // Replicas have lanes that start with their issue's.
  const earlier = [...entries.inLanes(lane), ...waiting].filter(
    (other) =>
      other.id !== entry.id &&
      other.kind === "job" &&
      !("ending" in other.progress) &&
      isNoLaterThan(askedAt(tx, other), moment),
  );
  // Stopping a job acknowledges the comments that it has read, so each entry is read afresh.
  const stopped = earlier.filter(({ id }) => {
    const job = entries.get(id);
    if (!isOpen(job) || job.workflow !== "job") return false;
    if (webhook.act.type === "closed" && job.progress.phase !== "gating") amend(tx, job, { wasClosed: true });
    return stop(tx, job);
  });
  return stopped.length > 0
    ? settleUnseen(tx, entry, { outcome: "answered", reason: null })
    : refuseUnseen(tx, entry, "nothing-to-cancel");
}

/** Whether a cancellation overtook this event on its way to the gate. */
export function wasCancelled(
  tx: Transaction,
  entry: JobEntry,
  repositoryId: string,
  line: LineOfWork,
  act: ForgeAct,
): boolean {
  return [line, { ...line, replica: "" }].some((each) => {
    const moment = tx.cancellations.get(jobLaneOf(entry.room, { id: repositoryId }, each), tx.nowMs);
    return (
      moment !== null &&
      isNoLaterThan(act.type === "check" ? momentOf(act, entry.admittedAtMs) : askedAt(tx, entry), moment)
    );
  });
}

function askedAt({ payloads }: Transaction, entry: OpenEntry): Moment {
  if (entry.progress.phase === "gating")
    return momentOf(payloads.get(entry, "webhook").webhook.act, entry.admittedAtMs);
  const { request } = payloads.get(entry, "request");
  return momentOf(request.isByHand ? null : (eventOf(request)?.act ?? null), entry.admittedAtMs);
}
