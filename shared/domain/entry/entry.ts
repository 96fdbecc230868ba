// An entry is one question, command or job in a tenant's journal. This file holds what every entry has: its phases,
// its lease and its record of attempts.

import type { Bill } from "../billing/budget.ts";
import type { JobTally } from "../billing/calls.ts";
import { abandonAttempt, type Run, type RunFault } from "../chat/run.ts";
import type { JobProgress, JobReason } from "../jobs/job.ts";
import type { AppendFault } from "../records/notes.ts";
import type { Certificate } from "../tenancy/member.ts";
import { LEASE_MS, MINUTE_MS, SECOND_MS, SEND_NEEDS_MS } from "../util/limits.ts";
import { type AudienceRefusal, abandonSend, type Delivery, type DeliveryFault } from "./delivery.ts";
import type { Resolution } from "./resolution.ts";

const MAX_FAILED_STEPS = 20;

export type Outcome = "answered" | "refused" | "failed" | "cancelled" | "needs-operator";

export type Refusal =
  | "not-ready"
  | "suspended"
  | "no-text"
  | "too-long"
  | "too-long-for-runtime"
  | "lane-full"
  | "tenant-full"
  | "over-budget"
  | AudienceRefusal
  | "records-wrong-org"
  | "room-left"
  | "before-restore"
  | "not-shared";

export type Reason = Refusal | RunFault | DeliveryFault | AppendFault | JobReason | "append-unresolved" | "stopped";

/** Decided once, and committed before anything is shown. */
export type Ending = { outcome: "answered"; reason: null } | { outcome: Exclude<Outcome, "answered">; reason: Reason };

/** Nothing is on the books yet. The channel and the records may be read, since both are free and safe to repeat. */
export interface Queued {
  phase: "queued";
  /** It has been given its start time. */
  paced: boolean;
  failures: number;
  /** The key and deadline to use, when a first key provably never ran. */
  secondRun: Run | null;
  held?: { why: TurnHold; sinceMs: number };
}

export type TurnHold = "paused" | "suspended" | "activating" | "unattested";

export const NEWLY_QUEUED: Queued = { phase: "queued", paced: false, failures: 0, secondRun: null };

export type Progress =
  | Queued
  | JobProgress
  | { phase: "running"; run: Run }
  | { phase: "appending"; failures: number; deadlineMs: number }
  /** The ending is fixed, and the runtime is being told to stop. */
  | { phase: "cancelling"; run: Run; ending: Ending; delivery: Delivery }
  /** An answer that is sent again is `unprobed` until the channel has said who would hear it now. */
  | { phase: "showing"; run: Run | null; ending: Ending; delivery: Delivery; unprobed?: true }
  /** Shown, and the runtime is asked once more for the usage that it left out. */
  | { phase: "metering"; run: Run; ending: Ending; delivery: Delivery };

export interface Settled {
  phase: "settled";
  settledAtMs: number;
  run: Run | null;
  ending: Ending;
  delivery: Delivery;
  /** Why the ending could not be shown, if it could not. */
  undelivered: DeliveryFault | null;
  /** What an operator made of it. */
  resolution?: Resolution;
}

/** Identifiers, states and counts. Text lives in the spool. */
interface EntryFacts {
  id: number;
  key: string;
  kind: "turn" | "job" | "command";
  room: string;
  lane: string;
  speaker: string | null;
  admittedAtMs: number;
  bill: Bill | null;
  /** A job has one once it has more than a reservation. */
  tally?: JobTally;
  trail?: Attempt[];
  /** When its bill was first reserved, which is when a statement counts it. */
  billedAtMs?: number;
  /** For a rerun: the key of the first run, under which its caller collects the reply. */
  standsFor?: string;
  /** The measurement of its member that a turn started on. */
  attested?: Certificate & { atMs: number };
  /** The runtime has refused its member once, without running it. */
  wasTurnedAway?: true;
  /** A digest of a job's repository, once the forge has said which it is. */
  repository?: string;
  /** An operator gave its reservation back, though it may have been paid for. */
  wasReleased?: true;
  /** It was open or parked in a backup, so the gateway that made that may have finished it. */
  fromBackup?: true;
}

export interface OpenEntry extends EntryFacts {
  progress: Progress;
  schedule: LeaseState;
  /** Rises with every task handed out, so that a report on any earlier one is refused. */
  epoch: number;
  /** The room has been told that the lane is full behind this entry. */
  saidFull: boolean;
  /** Steps in a row that got nowhere: they went silent, or the journal threw. */
  failedSteps: number;
}

export interface SettledEntry extends EntryFacts {
  progress: Settled;
}

export type Entry = OpenEntry | SettledEntry;

export function isOpen(entry: Entry): entry is OpenEntry {
  return entry.progress.phase !== "settled";
}

export function outcomeOf({ progress }: Entry): Outcome | null {
  if (progress.phase !== "settled") return null;
  const { undelivered, ending, resolution } = progress;
  const outcome = undelivered && resolution?.action !== "mark-delivered" ? "needs-operator" : ending.outcome;
  return resolution && outcome === "needs-operator" ? "failed" : outcome;
}

/**
 * Asked of the bill and not of the state, so that no new state can be forgotten here. One that an operator resolved
 * may have been paid for whatever its bill says: by its rerun, or before its reservation was given back.
 */
export function mayHaveCost({ bill, progress, wasReleased }: Entry): boolean {
  return (bill !== null && bill.state !== "released") || "resolution" in progress || wasReleased === true;
}

export function mayClaim({ schedule }: OpenEntry): boolean {
  return schedule.state === "woken";
}

export function holdsLease(entry: OpenEntry, epoch: number): boolean {
  return entry.schedule.state === "leased" && entry.epoch === epoch;
}

/** The least time that a step must have left to start on this phase. */
export function timeNeededMs({ phase }: Progress): number {
  return phase === "running" || phase === "cancelling" || phase === "metering" ? 5 * SECOND_MS : SEND_NEEDS_MS;
}

export function settle(
  { schedule, epoch, saidFull, failedSteps, ...facts }: OpenEntry,
  { run, ending, delivery }: Pick<Settled, "run" | "ending" | "delivery">,
  undelivered: DeliveryFault | null,
  nowMs: number,
): SettledEntry {
  return { ...facts, progress: { phase: "settled", settledAtMs: nowMs, run, ending, delivery, undelivered } };
}

/** Far more than any run of restarts. Such an entry would fail for ever, and hold its lane all the while. */
export function isWedged({ failedSteps }: OpenEntry): boolean {
  return failedSteps >= MAX_FAILED_STEPS;
}

/** Takes a lease away. Its task may have been carried out, so it counts as an attempt with an unknown result. */
export function revokeLease(entry: OpenEntry, nowMs: number): Entry {
  const { progress } = entry;
  if (entry.schedule.state !== "leased") return entry;
  const freed: OpenEntry = {
    ...entry,
    failedSteps: entry.failedSteps + 1,
    trail: logAttempt(entry.trail, progress.phase, "lease-expired", nowMs),
    schedule: { state: "waiting", dueAtMs: nowMs },
  };
  if (progress.phase === "running") return { ...freed, progress: { ...progress, run: abandonAttempt(progress.run) } };
  if (progress.phase === "appending") return { ...freed, progress: { ...progress, failures: progress.failures + 1 } };
  if (progress.phase === "publishing") return { ...freed, progress: { ...progress, inDoubt: true } };
  if (progress.phase === "announcing")
    return { ...freed, progress: { ...progress, delivery: abandonSend(progress.delivery, nowMs).delivery } };
  if (progress.phase !== "showing") return freed;
  const change = abandonSend(progress.delivery, nowMs);
  const showing = { ...progress, delivery: change.delivery };
  return change.next === "park" ? settle(freed, showing, change.fault, nowMs) : { ...freed, progress: showing };
}

/** Who moves an open entry next. Every state but `behind` has a time at which the alarm steps in. */
export type LeaseState =
  /** An earlier entry of its lane is open, and wakes it on settling. */
  | { state: "behind" }
  | { state: "waiting"; dueAtMs: number }
  /** A queue message was sent. It may be lost, so another follows at `dueAtMs`. */
  | { state: "woken"; dueAtMs: number; wakes: number }
  /** A step is carrying out the entry's task. A dead step says nothing, so only expiry reveals it. */
  | { state: "leased"; dueAtMs: number };

/**
 * The queue seldom loses a message, so it is given as long as a step, and one alarm serves for both.
 * Repeats slow down, so that a backlog in the queue does not feed itself.
 */
export function woken(schedule: LeaseState, nowMs: number): LeaseState {
  const wakes = schedule.state === "woken" ? schedule.wakes + 1 : 0;
  return { state: "woken", wakes, dueAtMs: nowMs + (wakes === 0 ? LEASE_MS : MINUTE_MS) };
}

export function leased(nowMs: number): LeaseState {
  return { state: "leased", dueAtMs: nowMs + LEASE_MS };
}

export function dueAt(schedule: LeaseState): number | null {
  return schedule.state === "behind" ? null : schedule.dueAtMs;
}

const FIRST_KEPT = 8;
const LAST_KEPT = 24;

/** An attempt: when it was reported, what was tried, what came of it, and how many times running. It is stored in every entry. */
export type Attempt = [atMs: number, task: string, result: string, times: number];

/** A long trail loses its middle. */
export function logAttempt(trail: Attempt[] = [], task: string, result: string, atMs: number): Attempt[] {
  const last = trail.at(-1);
  if (last?.[1] === task && last[2] === result) return trail.with(-1, [atMs, task, result, last[3] + 1]);
  const kept = trail.length < FIRST_KEPT + LAST_KEPT ? trail : trail.toSpliced(FIRST_KEPT, 1);
  return [...kept, [atMs, task, result, 1]];
}
