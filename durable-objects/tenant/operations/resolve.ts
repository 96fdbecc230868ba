// What an operator does with entries that could not be finished: resend, rerun, put to rest, or give a reservation back.

import type { Resolved, Resolving } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { releaseUnmetered } from "../../../shared/domain/billing/bill.ts";
import { actKey, crowdingRefusal, firstLaneOf, resentLaneOf } from "../../../shared/domain/entry/admission.ts";
import { renew } from "../../../shared/domain/entry/delivery.ts";
import {
  type Entry,
  isOpen,
  logAttempt,
  type OpenEntry,
  type SettledEntry,
} from "../../../shared/domain/entry/entry.ts";
import { actionsFor, hasNobodyToAnswer, mayBeSeenTwice, mayRelease } from "../../../shared/domain/entry/resolution.ts";
import { untried } from "../../../shared/domain/jobs/job.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { askAgain, keptQuestion, markResolved, rerunAct } from "../chat/retry.ts";
import { rebilled } from "../engine/billing.ts";
import { append, type Transaction, wake } from "../engine/transaction.ts";
import { type Enqueued, enqueue, operatorAct, rerunRequest, TENANT_CLOSED } from "../jobs/enqueue.ts";
import { parkedAfter } from "./views.ts";

const RESOLVED_A_PAGE = 100;

export function resolve(tx: Transaction, id: number, asked: Resolving): Resolved {
  const entry = tx.entries.get(id);
  const refused = (refusal: string) => ({ id, entry: null, refusal });
  const actions = entry ? actionsFor(entry, tx.nowMs) : [];
  if (!entry || isOpen(entry) || actions.length === 0) return refused("There is no such entry that needs an operator.");
  const { action } = asked;
  if (action === "rerun" && hasNobodyToAnswer(entry))
    return refused(
      "It came through the OpenAI-compatible API, so nobody would get the answer. Its caller must ask again.",
    );
  if (!actions.includes(action)) return refused(`This entry allows only: ${actions.join(", ")}.`);
  if ((action === "resend" || action === "rerun") && !(tx.payloads.find(entry) ?? keptQuestion(tx, entry)))
    return refused("Its text cannot be read, so it can only be put to rest.");
  if (action === "resend") return { id, entry: null, refusal: resend(tx, entry, asked) };
  if (action === "rerun") {
    const again = rerun(tx, entry, asked);
    return "problem" in again ? refused(again.problem) : { id, entry: again.entry, refusal: null };
  }
  const isReleased = action === "abandon" && asked.release_budget && entry.bill?.state === "unmetered";
  markResolved(tx, isReleased ? rebilled(tx, entry, releaseUnmetered) : entry, action, null);
  return { id, entry: null, refusal: null };
}

export function resolveSince(tx: Transaction, after: number, sinceMs: number, asked: Resolving): Page<Resolved> {
  // A failed turn that is kept is not parked. Abandoning it takes Retry from its asker, so that is done only for its budget.
  const { items, next } =
    asked.action === "rerun" || (asked.action === "abandon" && asked.release_budget)
      ? tx.history.admittedSince(sinceMs, after)
      : parkedAfter(tx, after, RESOLVED_A_PAGE);
  const isWanted = (entry: Entry) =>
    entry.admittedAtMs >= sinceMs &&
    actionsFor(entry, tx.nowMs).length > 0 &&
    !(asked.action === "rerun" && hasNobodyToAnswer(entry));
  // Or a repeat of this request, or a later page of it, would pay again for each rerun that has failed in its turn.
  const resolveOne = ({ id, standsFor }: Entry): Resolved =>
    asked.action === "rerun" && standsFor
      ? { id, entry: null, refusal: "It is a rerun already. To pay once more, resolve it by itself." }
      : resolve(tx, id, asked);
  return { items: items.filter(isWanted).map(resolveOne), next };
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
  if ("entry" in again && actionsFor(entry, tx.nowMs).includes("rerun")) handOver(tx, entry, again.entry);
  return again;
}

/** Marks a job as run again, and its successor as a rerun. */
function handOver(tx: Transaction, entry: SettledEntry, rerunId: number): Enqueued {
  markResolved(tx, entry, "rerun", rerunId);
  const successor = tx.entries.get(rerunId);
  if (isOpen(successor)) tx.entries.put({ ...successor, standsFor: entry.standsFor ?? entry.key });
  return { entry: rerunId };
}

/** On a forge, an address names a repository, which may have been taken out of an `owner/*`. */
function isInOurRoom({ tenant, payloads }: Transaction, entry: Entry): boolean {
  const { room } = entry;
  return (
    tenant.rooms.has(room) &&
    !tenant.forges.isAnothers(splitRoomName(room).channel, payloads.get(entry, "address").address.room)
  );
}

function resend(tx: Transaction, entry: SettledEntry, { accept_repeat }: Resolving): string | null {
  const { nowMs } = tx;
  const { run, ending } = entry.progress;
  if (!isInOurRoom(tx, entry)) return "Its room is no longer the tenant's.";
  if (mayBeSeenTwice(entry) && !accept_repeat)
    return "People may have read part of it already. To send it anyway, accept the repeat.";
  const unprobed = ending.outcome === "answered" ? tx.tenant.sender(entry.room).hidesAudience : undefined;
  const reopened: OpenEntry = {
    ...logAttempt(entry, "operator", "resend", nowMs),
    lane: resentLaneOf(entry),
    fromBackup: accept_repeat ? undefined : entry.fromBackup,
    delivery: renew(entry.delivery, nowMs),
    progress: { phase: "showing", run, ending, unprobed },
    schedule: { state: "behind" },
    // Above any that a step of its first life can hold.
    epoch: nowMs,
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
  const act = rerunAct(entry);
  if (tx.acts.get(actKey(act))) return { problem: "Its asker has retried it already." };
  const question = keptQuestion(tx, entry);
  if (question) {
    if (crowdingRefusal({ inLane: entries.countInLane(lane), inTenant: entries.openCount }, tenant.config.limits))
      return { problem: "Its thread or its tenant has too many open entries. Try again when some have ended." };
    return { entry: askAgain(tx, entry, question).id };
  }
  if (!("webhook" in (payloads.find(entry) ?? {})))
    return handOver(tx, entry, enqueue(tx, act, room, { ...payloads.get(entry, "request").request, isByHand: true }));
  const progress = untried("gating", nowMs);
  const added = append(tx, { workflow: "job", kind: "job", key: actKey(act), room, lane, speaker, progress });
  payloads.put(added, payloads.get(entry, "webhook"));
  return handOver(tx, entry, added.id);
}

/** Gives back what was reserved for entries that ended with no answer and no usage. Gives their numbers. */
export function releaseSince(tx: Transaction, after: number, sinceMs: number): Page<number> {
  const { entries, history } = tx;
  const { items, next } = history.admittedSince(sinceMs, after);
  const released = items.filter(mayRelease);
  for (const entry of released) entries.amend({ ...rebilled(tx, entry, releaseUnmetered), wasReleased: true });
  return { items: released.map(({ id }) => id), next };
}
