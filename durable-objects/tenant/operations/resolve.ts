import type { Resolved, Resolving } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey, crowdingRefusal } from "../../../shared/domain/entry/admission.ts";
import {
  type Entry,
  isOpen,
  logAttempt,
  type OpenEntry,
  type SettledEntry,
} from "../../../shared/domain/entry/entry.ts";
import {
  type Action,
  actionsFor,
  forResending,
  markedDelivered,
  mayBeSeenTwice,
  mayRelease,
  withoutReservation,
} from "../../../shared/domain/entry/resolution.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import type { Journal } from "../engine/journal.ts";
import { type Enqueued, enqueue, operatorAct, rerunRequest, TENANT_CLOSED } from "../jobs/enqueue.ts";
import type { GatePayload, JobPayload } from "../jobs/payload.ts";
import { parkedAfter } from "./views.ts";

const RESOLVED_A_PAGE = 100;

export function resolve(journal: Journal, id: number, asked: Resolving): Resolved {
  const entry = journal.entries.get(id);
  const refused = (refusal: string) => ({ id, entry: null, refusal });
  const actions = entry ? actionsFor(entry) : [];
  if (!entry || isOpen(entry) || actions.length === 0) return refused("There is no such entry that needs an operator.");
  const { action } = asked;
  if (!actions.includes(action)) return refused(`This entry allows only: ${actions.join(", ")}.`);
  if ((action === "resend" || action === "rerun") && !journal.spool.isReadable(id))
    return refused("Its text cannot be read, so it can only be put to rest.");
  if (action === "resend") {
    const refusal = resend(journal, entry, asked);
    return { id, entry: null, refusal };
  }
  const again = action === "rerun" ? rerun(journal, entry, asked) : { entry: null };
  if ("problem" in again) return refused(again.problem);

  const { bill } = entry;
  const isReleased = action === "abandon" && asked.release_budget && bill?.state === "unmetered";
  closeResolved(
    journal,
    isReleased ? journal.billed(entry, withoutReservation(bill, entry)) : entry,
    action,
    again.entry,
  );
  return { id, entry: again.entry, refusal: null };
}

export function resolveSince(journal: Journal, after: number, sinceMs: number, asked: Resolving): Page<Resolved> {
  const { items, next } = parkedAfter(journal, after, RESOLVED_A_PAGE);
  // Or a repeat of this request, or a later page of it, would pay again for each rerun that has failed in its turn.
  const resolveOne = ({ id, standsFor }: Entry): Resolved =>
    asked.action === "rerun" && standsFor
      ? { id, entry: null, refusal: "It is a rerun already. To pay once more, resolve it by itself." }
      : resolve(journal, id, asked);
  return { items: items.filter(({ admittedAtMs }) => admittedAtMs >= sinceMs).map(resolveOne), next };
}

/** Running a parked job again resolves it, so that nobody who works through the parked ones pays for it a second time. */
export function rerunJob(journal: Journal, requestId: string, id: number): Enqueued {
  const entry = journal.entries.get(id);
  const repeated = journal.acts.get(actKey(operatorAct(requestId)));
  if (repeated) return { entry: repeated.entry };
  if (!entry || isOpen(entry)) return rerunRequest(journal, requestId, id);
  const successor = entry.progress.resolution?.entry;
  if (successor) return { problem: `It has been run again already, as job ${successor}.` };
  const again = rerunRequest(journal, requestId, id);
  if ("entry" in again && actionsFor(entry).includes("rerun")) closeResolved(journal, entry, "rerun", again.entry);
  return again;
}

function closeResolved(
  { entries, spool, nowMs }: Journal,
  entry: SettledEntry,
  action: Action,
  rerunId: number | null,
): void {
  const { progress } = entry;
  const delivery = action === "mark-delivered" ? markedDelivered(progress.delivery) : progress.delivery;
  const resolution = { action, atMs: nowMs, entry: rerunId };
  entries.unpark({ ...entry, progress: { ...progress, delivery, resolution } });
  spool.erase(entry.id);
  const successor = rerunId === null ? null : entries.get(rerunId);
  if (successor && isOpen(successor)) entries.put({ ...successor, standsFor: entry.standsFor ?? entry.key });
}

const firstLaneOf = ({ lane }: Entry) => lane.replace(/^resent \d+ /, "");

/** On a forge, an address names a repository, which may have been taken out of an `owner/*`. */
function isInOurRoom({ setup, spool }: Journal, { id, room }: Entry): boolean {
  return setup.rooms.has(room) && !setup.forges.isAnothers(splitRoomName(room).channel, spool.get(id).address.room);
}

/** In a lane of its own, since its old one has moved on. */
function resend(journal: Journal, entry: SettledEntry, { accept_repeat }: Resolving): string | null {
  const { nowMs } = journal;
  const { run, ending, delivery } = entry.progress;
  if (!isInOurRoom(journal, entry)) return "Its room is no longer the tenant's.";
  if (mayBeSeenTwice(entry) && !accept_repeat)
    return "People may have read part of it already. To send it anyway, accept the repeat.";
  const unprobed = ending.outcome === "answered" ? journal.setup.channel(entry.room).hidesAudience : undefined;
  const reopened: OpenEntry = {
    ...entry,
    lane: `resent ${entry.id} ${firstLaneOf(entry)}`,
    fromBackup: accept_repeat ? undefined : entry.fromBackup,
    progress: { phase: "showing", run, ending, delivery: forResending(delivery, nowMs), unprobed },
    schedule: { state: "behind" },
    // Above any that a step of its first life can hold.
    epoch: nowMs,
    saidFull: false,
    failedSteps: 0,
    trail: logAttempt(entry.trail, "operator", "resend", nowMs),
  };
  journal.entries.unpark(reopened);
  journal.wake(reopened);
  return null;
}

/** A new entry under a new key, which passes every check that the first did. */
function rerun(journal: Journal, entry: SettledEntry, { accept_cost }: Resolving): Enqueued {
  const { setup, spool, entries, nowMs } = journal;
  const { kind, room, speaker } = entry;
  const lane = firstLaneOf(entry);
  if (!accept_cost)
    return { problem: "A rerun costs money, and the first run may have been billed too. To go on, accept the cost." };
  if (!setup.rooms.has(room)) return { problem: "Its room is no longer the tenant's." };
  if (takesNothingIn(setup.config)) return TENANT_CLOSED;
  const act = `rerun of ${entry.key}`;
  const key = actKey(act);
  if (kind === "job") {
    const payload = spool.get<JobPayload | GatePayload>(entry.id);
    if ("request" in payload) return { entry: enqueue(journal, act, room, { ...payload.request, isByHand: true }) };
    const { id } = journal.append({ key, kind, room, lane, speaker }, { phase: "gating", failures: 0, sinceMs: nowMs });
    spool.put(id, payload);
    return { entry: id };
  }
  if (crowdingRefusal({ inLane: entries.countInLane(lane), inTenant: entries.openCount }, setup.config.limits))
    return { problem: "Its thread or its tenant has too many open entries. Try again when some have ended." };
  // A refusal that it was admitted with stays. Who would hear may have changed, so the channel is asked again.
  const { request, parts, ...asked } = spool.get(entry.id);
  const { probe, hidesAudience } = setup.channel(room);
  const unchecked = probe && { speaker: hidesAudience ? asked.speakerId : null, room: true };
  const { id } = journal.append({ key, kind, room, lane, speaker });
  spool.put(id, { ...asked, unchecked });
  return { entry: id };
}

const LOOKED_AT = 500;

/** Gives back what was reserved for entries that ended with no answer and no usage. Gives their numbers. */
export function releaseSince(journal: Journal, after: number, sinceMs: number): Page<number> {
  const { entries, history } = journal;
  const above = Math.max(after, history.firstAdmittedSince(sinceMs) - 1);
  const search = { above, below: Number.MAX_SAFE_INTEGER, isNewestFirst: false, limit: LOOKED_AT, lookedAt: LOOKED_AT };
  const released = history.search(search).filter(mayRelease);
  for (const entry of released) entries.markReleased(journal.billed(entry, withoutReservation(entry.bill, entry)));
  return { items: released.map(({ id }) => id), next: history.lastLookedAt(search) };
}
