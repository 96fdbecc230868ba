// An entry is one question, command or job in a tenant's journal. This file holds its shape: the phases of each
// workflow, its lease, and its record of attempts. What each phase does is in the Tenant object's two workflow.ts files.

import type { Bill } from "../billing/bill.ts";
import type { Decision } from "../chat/approval.ts";
import type { Cutback } from "../chat/attachments.ts";
import type { Outage } from "../chat/outage.ts";
import type { ProviderError, Run, RunFault } from "../chat/run.ts";
import type { JobProgress, JobReason, JobWork } from "../jobs/job.ts";
import type { ProgressReport } from "../jobs/progress.ts";
import type { Replay } from "../operations/live-check.ts";
import type { AppendFault } from "../records/notes.ts";
import type { TokenTerms } from "../tenancy/ask-tokens.ts";
import type { Certificate } from "../tenancy/member.ts";
import { LEASE_MS, MINUTE_MS } from "../util/limits.ts";
import type { AudienceRefusal, Delivery, DeliveryFault } from "./delivery.ts";
import type { Resolution } from "./resolution.ts";

const MAX_FAILED_STEPS = 20;
const FIRST_ATTEMPTS_KEPT = 8;
const LAST_ATTEMPTS_KEPT = 24;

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
  | "no-credit"
  | AudienceRefusal
  | "records-wrong-org"
  | "room-left"
  | "before-restore"
  | "not-retryable"
  | "not-decided"
  | "not-a-job"
  | "not-shared";

export type Reason = Refusal | RunFault | DeliveryFault | AppendFault | JobReason | "append-unresolved" | "stopped";

/** Decided once, and committed before it is shown. */
export type Ending = { outcome: "answered"; reason: null } | { outcome: Exclude<Outcome, "answered">; reason: Reason };

export type TurnHold = "paused" | "suspended" | "activating" | "unattested";

/** Nothing is reserved yet. The channel and the records may be read, since both are free and safe to repeat. */
interface Queued {
  phase: "queued";
  /** It has been given its start time. */
  paced: boolean;
  failures: number;
  held?: { why: TurnHold; sinceMs: number };
  /** Since when other work's reservations have kept it out of the budget. */
  blockedSinceMs?: number;
  /** Carried over from a call that provably never ran, or from an earlier round. */
  deadlineMs?: number;
}

export const NEWLY_QUEUED: Queued = { phase: "queued", paced: false, failures: 0 };

/** An answer that is sent again is `unprobed` until the channel has said who would hear it now. */
interface Showing {
  phase: "showing";
  ending: Ending;
  run: Run | null;
  unprobed?: true;
}

type ChatProgress =
  | Queued
  | { phase: "running"; run: Run }
  /**
   * The room is told that the turn is still being tried. It then goes back to its `run`, or else to the queue.
   * `isTrial`: it is shown only a placeholder, which must be posted before anything is paid.
   * `isForDrafts`: the placeholder is for the drafts of its running call. `isStopped`: it ends once its send is reported.
   */
  | { phase: "signalling"; run: Run | null; resumeAtMs: number; isTrial?: true; isForDrafts?: true; isStopped?: true }
  /** The model has asked for tools, and its call is settled. Its later calls keep this deadline. */
  | { phase: "using"; deadlineMs: number }
  /** An approved write. `maybeSent` is committed before it leaves. `isStopped`: it ends once the write is reported. */
  | { phase: "writing"; failures: number; giveUpAtMs: number; maybeSent?: true; isStopped?: true }
  | { phase: "appending"; failures: number; deadlineMs: number }
  /** A `/job` whose job is open. */
  | { phase: "following" }
  | { phase: "cancelling"; run: Run; ending: Ending }
  | Showing
  | { phase: "metering"; run: Run; ending: Ending };

export type Progress = ChatProgress | JobProgress;
export type ChatPhase = ChatProgress["phase"];
export type JobPhase = (JobProgress | Showing)["phase"];

interface Settled {
  phase: "settled";
  settledAtMs: number;
  run: Run | null;
  ending: Ending;
  /** Why the ending could not be shown, if it could not. */
  undelivered: DeliveryFault | null;
  /** What an operator made of it. */
  resolution?: Resolution;
}

/** Who moves an open entry next. Every state but `behind` has a time at which the object's alarm steps in. */
export type LeaseState =
  /** An earlier entry of its lane is open, and wakes it on settling. */
  | { state: "behind" }
  | { state: "waiting"; dueAtMs: number }
  /** A queue message was sent. It may be lost, so another follows at `dueAtMs`. */
  | { state: "woken"; dueAtMs: number; wakes: number }
  /** A step is carrying out the entry's task. A dead step says nothing, so only expiry reveals it. */
  | { state: "leased"; dueAtMs: number };

/** When it was reported, what was tried, what came of it, and how many times running. */
type Attempt = [atMs: number, task: string, result: string, times: number];

/** Identifiers, states and counts. Text lives in the entry's encrypted payload. */
interface Facts {
  id: number;
  key: string;
  /** The keys of any other acts that it answers for. */
  otherKeys?: string[];
  room: string;
  lane: string;
  /** Whose allowance it counts against: a person's, or an issue's. */
  speaker: string | null;
  /** Of the token that asked, if one of scope `ask` or a browser's did. */
  terms?: TokenTerms;
  admittedAtMs: number;
  bill: Bill | null;
  delivery: Delivery;
  trail?: Attempt[];
  /** When its bill was opened, which is when a statement counts it. */
  billedAtMs?: number;
  /** For a rerun or a retry: the key under which its caller collects the reply. */
  standsFor?: string;
  /** Until then its question is kept, so that the asker or an operator can have it run again. */
  retryUntilMs?: number;
  /** Until then it waits for somebody to approve or deny a write. */
  approvalUntilMs?: number;
  /** It carries on the turn of entry `on`, which asked for an approval. */
  decision?: { on: number; is: Decision };
  /** An operator gave its reservation back, though it may have been paid for. */
  wasReleased?: true;
  /** It was open or parked in a backup, so the gateway that made that may have finished it. */
  fromBackup?: true;
  report?: ProgressReport;
}

interface ChatFacts extends Facts {
  workflow: "chat";
  kind: "turn" | "command";
  /** The measurement of its member that a turn started on. */
  attested?: Certificate & { atMs: number };
  /** The runtime has refused its member once, without running it. */
  wasTurnedAway?: true;
  /** The model of its last call: as the provider named it, or else as it is configured. */
  model?: string;
  /** That call went to the tenant's fallback. */
  isOnFallback?: boolean;
  /** Its call is for a recording's transcript, on the runtime that the tenant names for that. */
  isTranscribing?: true;
  /** Of its last attempt, if that failed. */
  error?: ProviderError;
  outage?: Outage;
  /** What its next request goes without. */
  cutbacks?: Cutback[];
  /** The job that this command started. */
  follows?: number;
  /** Set on an entry of `tollgate doctor --live`, with what its replay showed. */
  liveCheck?: { replay?: Replay };
}

interface JobFacts extends Facts {
  workflow: "job";
  /** A command here is a cancellation, which passes the same gate as a job. */
  kind: "job" | "command";
  /** A digest of its repository, once the forge has said which it is. */
  repository?: string;
  /** Set once a runner has taken it. */
  work?: JobWork;
  /** Its `About`, encrypted. */
  about?: string;
  /** The running job that took this comment in, so that it was no job of its own. */
  passedTo?: number;
  /** The `/job` that shows it in a chat. */
  followedBy?: number;
  /** That command's `speaker`. Their id is not in `about`, so that forgetting them makes the job anonymous too. */
  askedBy?: string;
}

interface Open<Phase extends Progress["phase"]> {
  progress: Extract<Progress, { phase: Phase }>;
  schedule: LeaseState;
  /** Rises with every task handed out, so that a report on any earlier one is refused. */
  epoch: number;
  /** It runs before the entries that wait in its lane, which somebody else has flooded. */
  goesAhead?: true;
  /** The reply to a `/stop` stands for its ending. */
  stoppedInFlood?: true;
  /** Steps in a row that got nowhere: they went silent, or the journal threw. */
  failedSteps: number;
}

export type ChatEntry<Phase extends ChatPhase = ChatPhase> = ChatFacts & Open<Phase>;
export type JobEntry<Phase extends JobPhase = JobPhase> = JobFacts & Open<Phase>;
export type OpenEntry = ChatEntry | JobEntry;
export type SettledEntry = (ChatFacts | JobFacts) & { progress: Settled };
export type Entry = OpenEntry | SettledEntry;

export type InPhase<Phase> =
  (Phase extends ChatPhase ? ChatEntry<Phase> : never) | (Phase extends JobPhase ? JobEntry<Phase> : never);

export function isOpen(entry: Entry | null | undefined): entry is OpenEntry {
  return entry != null && entry.progress.phase !== "settled";
}

export function isIn<Phase extends Progress["phase"]>(
  entry: Entry | null,
  phase: Phase,
): entry is Entry & InPhase<Phase> {
  return entry?.progress.phase === phase;
}

export function keysOf({ key, otherKeys = [] }: Entry): string[] {
  return [key, ...otherKeys];
}

export function outcomeOf({ progress }: Entry): Outcome | null {
  if (progress.phase !== "settled") return null;
  const { undelivered, ending, resolution } = progress;
  const outcome = undelivered && resolution?.action !== "mark-delivered" ? "needs-operator" : ending.outcome;
  return resolution && outcome === "needs-operator" ? "failed" : outcome;
}

/**
 * Asked of the bill and not of the phase, so that no new phase can be forgotten here. One that an operator resolved
 * may have been paid for whatever its bill says: by its rerun, or before its reservation was given back.
 */
export function mayHaveCost(entry: Entry): boolean {
  const { bill, progress, wasReleased } = entry;
  if ("passedTo" in entry || "follows" in entry) return true;
  return (bill !== null && bill.state !== "released") || "resolution" in progress || wasReleased === true;
}

export function mayClaim({ schedule }: OpenEntry): boolean {
  return schedule.state === "woken";
}

export function holdsLease(entry: OpenEntry, epoch: number): boolean {
  return entry.schedule.state === "leased" && entry.epoch === epoch;
}

/** Far more than any run of restarts. Such an entry would fail for ever, and hold its lane all the while. */
export function isWedged({ failedSteps }: OpenEntry): boolean {
  return failedSteps >= MAX_FAILED_STEPS;
}

export function settle(
  { schedule, epoch, goesAhead, stoppedInFlood, failedSteps, ...facts }: OpenEntry,
  { run, ending }: Pick<Settled, "run" | "ending">,
  undelivered: DeliveryFault | null,
  nowMs: number,
): SettledEntry {
  return { ...facts, progress: { phase: "settled", settledAtMs: nowMs, run, ending, undelivered } };
}

/**
 * The queue seldom loses a message, so it is given as long as a step, and one alarm serves for both.
 * Repeats slow down, so that a backlog in the queue does not feed itself.
 */
export function woken(before: LeaseState, nowMs: number): LeaseState {
  const wakes = before.state === "woken" ? before.wakes + 1 : 0;
  return { state: "woken", wakes, dueAtMs: nowMs + (wakes === 0 ? LEASE_MS : MINUTE_MS) };
}

export function dueAt(lease: LeaseState): number | null {
  return lease.state === "behind" ? null : lease.dueAtMs;
}

/** A long record loses its middle. */
export function logAttempt<Logged extends Entry>(entry: Logged, task: string, result: string, atMs: number): Logged {
  const { trail = [] } = entry;
  const last = trail.at(-1);
  if (last?.[1] === task && last[2] === result)
    return { ...entry, trail: trail.with(-1, [atMs, task, result, last[3] + 1]) };
  const isFull = trail.length >= FIRST_ATTEMPTS_KEPT + LAST_ATTEMPTS_KEPT;
  return { ...entry, trail: [...(isFull ? trail.toSpliced(FIRST_ATTEMPTS_KEPT, 1) : trail), [atMs, task, result, 1]] };
}
