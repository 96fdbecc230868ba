// What an operator does with entries that could not be finished: resend, rerun, put to rest, or give a reservation back.

import type { Resolved, Resolving } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { releaseUnmetered } from "../../../shared/domain/billing/bill.ts";
import { actKey, crowdingRefusal } from "../../../shared/domain/entry/admission.ts";
import { renew } from "../../../shared/domain/entry/delivery.ts";
import {
  type Entry,
  isOpen,
  logAttempt,
  NEWLY_QUEUED,
  type OpenEntry,
  type SettledEntry,
} from "../../../shared/domain/entry/entry.ts";
import {
  type Action,
  actionsFor,
  markedDelivered,
  mayBeSeenTwice,
  mayRelease,
} from "../../../shared/domain/entry/resolution.ts";
import { untried } from "../../../shared/domain/jobs/job.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { rebilled } from "../engine/billing.ts";
import { append, type Transaction, wake } from "../engine/transaction.ts";
import { type Enqueued, enqueue, operatorAct, rerunRequest, TENANT_CLOSED } from "../jobs/enqueue.ts";
import type { Payload } from "../store/payloads.ts";
import { parkedAfter } from "./views.ts";

const RESOLVED_A_PAGE = 100;

export function resolve(tx: Transaction, id: number, asked: Resolving): Resolved {
  const entry = tx.entries.get(id);
  const refused = (refusal: string) => ({ id, entry: null, refusal });
  const actions = entry ? actionsFor(entry) : [];
  if (!entry || isOpen(entry) || actions.length === 0) return refused("There is no such entry that needs an operator.");
  const { action } = asked;
  if (!actions.includes(action)) return refused(`This entry allows only: ${actions.join(", ")}.`);
  if ((action === "resend" || action === "rerun") && !tx.payloads.find(entry))
    return refused("Its text cannot be read, so it can only be put to rest.");
  if (action === "resend") {
    const refusal = resend(tx, entry, asked);
    return { id, entry: null, refusal };
  }
  const again = action === "rerun" ? rerun(tx, entry, asked) : { entry: null };
  if ("problem" in again) return refused(again.problem);

  const isReleased = action === "abandon" && asked.release_budget && entry.bill?.state === "unmetered";
  closeResolved(tx, isReleased ? rebilled(tx, entry, releaseUnmetered) : entry, action, again.entry);
  return { id, entry: again.entry, refusal: null };
}

export function resolveSince(tx: Transaction, after: number, sinceMs: number, asked: Resolving): Page<Resolved> {
  const { items, next } = parkedAfter(tx, after, RESOLVED_A_PAGE);
  // Or a repeat of this request, or a later page of it, would pay again for each rerun that has failed in its turn.
  const resolveOne = ({ id, standsFor }: Entry): Resolved =>
    asked.action === "rerun" && standsFor
      ? { id, entry: null, refusal: "It is a rerun already. To pay once more, resolve it by itself." }
      : resolve(tx, id, asked);
  return { items: items.filter(({ admittedAtMs }) => admittedAtMs >= sinceMs).map(resolveOne), next };
}

/** Running a parked job again resolves it, so that nobody who works through the parked ones pays for it a second time. */
export function rerunJob(tx: Transaction, requestId: string, id: number): Enqueued {
  const entry = tx.entries.get(id);
  const repeated = tx.acts.get(actKey(operatorAct(requestId)));
  if (repeated) return { entry: repeated.entry };
  if (!entry || isOpen(entry)) return rerunRequest(tx, requestId, id);
  const successor = entry.progress.resolution?.entry;
  if (successor) return { problem: `It has been run again already, as job ${successor}.` };
  const again = rerunRequest(tx, requestId, id);
  if ("entry" in again && actionsFor(entry).includes("rerun")) closeResolved(tx, entry, "rerun", again.entry);
  return again;
}

function closeResolved(
  { entries, payloads, nowMs }: Transaction,
  entry: SettledEntry,
  action: Action,
  rerunId: number | null,
): void {
  const { progress } = entry;
  const delivery = action === "mark-delivered" ? markedDelivered(entry.delivery) : entry.delivery;
  const resolution = { action, atMs: nowMs, entry: rerunId };
  entries.amend({ ...entry, delivery, progress: { ...progress, resolution } });
  payloads.erase(entry);
  const successor = rerunId === null ? null : entries.get(rerunId);
  if (isOpen(successor)) entries.put({ ...successor, standsFor: entry.standsFor ?? entry.key });
}

const firstLaneOf = ({ lane }: Entry) => lane.replace(/^resent \d+ /, "");

/** On a forge, an address names a repository, which may have been taken out of an `owner/*`. */
function isInOurRoom({ tenant, payloads }: Transaction, entry: Entry): boolean {
  const { room } = entry;
  return (
    tenant.rooms.has(room) &&
    !tenant.forges.isAnothers(splitRoomName(room).channel, payloads.get(entry, "address").address.room)
  );
}

/** In a lane of its own, since its old one has moved on. */
function resend(tx: Transaction, entry: SettledEntry, { accept_repeat }: Resolving): string | null {
  const { nowMs } = tx;
  const { run, ending } = entry.progress;
  if (!isInOurRoom(tx, entry)) return "Its room is no longer the tenant's.";
  if (mayBeSeenTwice(entry) && !accept_repeat)
    return "People may have read part of it already. To send it anyway, accept the repeat.";
  const unprobed = ending.outcome === "answered" ? tx.tenant.sender(entry.room).hidesAudience : undefined;
  const reopened: OpenEntry = {
    ...logAttempt(entry, "operator", "resend", nowMs),
    lane: `resent ${entry.id} ${firstLaneOf(entry)}`,
    fromBackup: accept_repeat ? undefined : entry.fromBackup,
    delivery: renew(entry.delivery, nowMs),
    progress: { phase: "showing", run, ending, unprobed },
    schedule: { state: "behind" },
    // Above any that a step of its first life can hold.
    epoch: nowMs,
    saidFull: false,
    failedSteps: 0,
  };
  tx.entries.amend(reopened);
  wake(tx, reopened);
  return null;
}

/** A new entry under a new key, which passes every check that the first did. */
function rerun(tx: Transaction, entry: SettledEntry, { accept_cost }: Resolving): Enqueued {
  const { tenant, payloads, entries, nowMs } = tx;
  const { room, speaker } = entry;
  const lane = firstLaneOf(entry);
  if (!accept_cost)
    return { problem: "A rerun costs money, and the first run may have been billed too. To go on, accept the cost." };
  if (!tenant.rooms.has(room)) return { problem: "Its room is no longer the tenant's." };
  if (takesNothingIn(tenant.config)) return TENANT_CLOSED;
  const act = `rerun of ${entry.key}`;
  const key = actKey(act);
  const again = (added: OpenEntry, payload: Payload) => {
    payloads.put(added, payload);
    return { entry: added.id };
  };
  if (entry.workflow === "job") {
    const progress = untried("gating", nowMs);
    if ("webhook" in (payloads.find(entry) ?? {}))
      return again(
        append(tx, { workflow: "job", kind: "job", key, room, lane, speaker, progress }),
        payloads.get(entry, "webhook"),
      );
    return { entry: enqueue(tx, act, room, { ...payloads.get(entry, "request").request, isByHand: true }) };
  }
  if (crowdingRefusal({ inLane: entries.countInLane(lane), inTenant: entries.openCount }, tenant.config.limits))
    return { problem: "Its thread or its tenant has too many open entries. Try again when some have ended." };
  // A refusal that it was admitted with stays. Who would hear may have changed, so the channel is asked again.
  const { request, rendered, ...asked } = payloads.get(entry, "ask");
  const { probe, hidesAudience } = tenant.sender(room);
  const unchecked = probe && { speaker: hidesAudience ? asked.speakerId : null, room: true };
  const added = append(tx, { workflow: "chat", kind: "turn", key, room, lane, speaker, progress: NEWLY_QUEUED });
  return again(added, { ...asked, unchecked });
}

/** Gives back what was reserved for entries that ended with no answer and no usage. Gives their numbers. */
export function releaseSince(tx: Transaction, after: number, sinceMs: number): Page<number> {
  const { entries, history } = tx;
  const { items, next } = history.admittedSince(sinceMs, after);
  const released = items.filter(mayRelease);
  for (const entry of released) entries.amend({ ...rebilled(tx, entry, releaseUnmetered), wasReleased: true });
  return { items: released.map(({ id }) => id), next };
}
