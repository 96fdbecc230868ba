// A transaction on one tenant's journal, and the rules that hold for every write to an entry. Nothing here waits: what
// must happen outside is noted, and done by the committer afterwards.

import { type Bill, closeBill } from "../../../shared/domain/billing/bill.ts";
import { recharge } from "../../../shared/domain/billing/charge.ts";
import { firstLaneOf } from "../../../shared/domain/entry/admission.ts";
import { NO_MESSAGES } from "../../../shared/domain/entry/delivery.ts";
import {
  type ChatEntry,
  dueAt,
  type Entry,
  isIn,
  isOpen,
  type JobEntry,
  keysOf,
  type OpenEntry,
  outcomeOf,
  type SettledEntry,
  woken,
} from "../../../shared/domain/entry/entry.ts";
import type { Silence } from "../../../shared/domain/jobs/calls.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import { nextRetry, type RetryPolicy } from "../../../shared/domain/util/retry.ts";
import type { Identifiers } from "../../../shared/platform/log.ts";
import type { Stores } from "../store/index.ts";
import { balanceOf } from "./balance.ts";
import type { ResolvedConfig } from "./config.ts";
import { eraseUnusedFiles } from "./files.ts";
import type { Workflows } from "./phase.ts";

/** What a Tenant object keeps between transactions. */
export interface Journal extends Stores {
  tenant: ResolvedConfig;
  workflows: Workflows;
  databaseBytes(): number;
  /** Hints that a restart may lose. */
  memory: {
    /** Until then a deploy is expected, so no model call starts. */
    drainingUntilMs: number;
    /** The last time that a turn went to measure the member. `by` is that turn, until it is back. */
    measuring: { by: number | null; of: string | null; atMs: number } | null;
    /** When each model API last replied, or "none" if the last request to it got no reply. */
    replies: Map<string, number | "none">;
    /** For how long the broker has said nothing of a job's call in flight, by entry and call. */
    callSilences: Map<string, Silence>;
  };
}

/** A caller that offers to be the step of an entry that its transaction wakes. The commit says which, if any. */
export interface Volunteer {
  entry?: number;
}

/** What must happen outside once a transaction has committed. */
export interface Effects {
  woken: OpenEntry[];
  settled: number[];
  volunteer?: Volunteer;
  dueAtMs: number;
  /** Acts whose reply has reached the mailbox. */
  collectable: string[];
  logged: [event: string, identifiers: Identifiers][];
}

export interface Transaction extends Readonly<Journal> {
  /** One reading of the clock serves the whole transaction. */
  readonly nowMs: number;
  readonly effects: Effects;
}

type Draft<Of extends OpenEntry> = Pick<Of, "workflow" | "kind" | "key" | "room" | "lane" | "speaker" | "progress">;

export function begin(journal: Journal, nowMs: number): Transaction {
  const effects = { woken: [], settled: [], dueAtMs: Number.POSITIVE_INFINITY, collectable: [], logged: [] };
  return { ...journal, nowMs, effects };
}

/** Puts a new entry at the end of its lane, as the answer to the act with its key and to any `otherKeys`. */
export function append(
  tx: Transaction,
  draft: (Draft<ChatEntry> | Draft<JobEntry>) &
    Pick<OpenEntry, "otherKeys" | "standsFor" | "goesAhead" | "decision" | "terms">,
  fingerprint?: string,
): OpenEntry {
  const behind = { state: "behind" } as const;
  const entry = tx.entries.add({
    ...draft,
    admittedAtMs: tx.nowMs,
    bill: null,
    delivery: NO_MESSAGES,
    schedule: tx.entries.countInLane(draft.lane) > 0 ? behind : woken(behind, tx.nowMs),
    epoch: 0,
    failedSteps: 0,
  });
  for (const key of keysOf(entry)) tx.acts.claim(key, entry.id, fingerprint);
  logEvent(tx, "entry-admitted", { entry: entry.id, kind: entry.kind, room: entry.room });
  noteLease(tx, entry);
  return entry;
}

export function save(tx: Transaction, changed: Entry): void {
  const { bill } = changed;
  const isCutOff = !isOpen(changed) && bill?.state === "reserved";
  const entry = isCutOff ? billed(tx, changed, cutOff(changed, bill)) : changed;
  tx.entries.put(entry);
  if (isOpen(entry)) noteLease(tx, entry);
  else close(tx, entry);
  if (entry.workflow === "job" && entry.followedBy) wakeFollower(tx, entry.followedBy);
}

export function wake(tx: Transaction, entry: OpenEntry): void {
  save(tx, { ...entry, schedule: woken(entry.schedule, tx.nowMs) });
}

export function wakeNextInLane(tx: Transaction, lane: string): void {
  const first = tx.entries.firstInLane(lane);
  if (first?.schedule.state !== "behind") return;
  const next = tx.entries.firstAheadInLane(lane) ?? first;
  if (next.schedule.state === "behind") wake(tx, next);
}

/** Saves an entry that was changed from outside its step, which so loses its lease. */
export function interrupt(tx: Transaction, entry: Entry): void {
  if (isOpen(entry) && entry.schedule.state !== "behind") wake(tx, entry);
  else save(tx, entry);
}

/** Never for over a day, whatever an outside service asks: by then every retry has given up. */
export function waiting<Waiting extends OpenEntry>({ nowMs }: Transaction, entry: Waiting, waitMs: number): Waiting {
  const dueAtMs = Math.ceil(nowMs + Math.min(waitMs, DAY_MS));
  return waitMs > 0 ? { ...entry, schedule: { state: "waiting", dueAtMs } } : entry;
}

/** The entry, waiting to try its task again. Null when it is time to give up. */
export function retryLater<Retried extends OpenEntry & { progress: { failures: number } }>(
  tx: Transaction,
  entry: Retried,
  policy: RetryPolicy,
): Retried | null {
  const { state: progress, waitMs, givesUp } = nextRetry(entry.progress, policy, tx.nowMs);
  return givesUp ? null : waiting(tx, { ...entry, progress }, waitMs);
}

/** The entry with a new bill, which its charge, the day's totals and the balance follow. */
export function billed<Billed extends Entry>(tx: Transaction, before: Billed, changed: Bill): Billed {
  const bill = recharge(before.bill, changed, () => balanceOf(tx).microUsd);
  const isNew = before.bill === null || before.bill.state === "released";
  const entry = isNew ? { ...before, billedAtMs: tx.nowMs } : before;
  tx.ledger.replace(entry, bill);
  if (tx.entries.openCount > 1) wakeNextForBudget(tx);
  return { ...entry, bill };
}

export function alert(tx: Transaction, cause: AlertCause, subject: string): void {
  tx.alerts.raise(cause, subject, tx.nowMs);
  logEvent(tx, "alarm", { cause, subject });
}

/** Written once the transaction is through, so that the log tells of nothing that was undone. */
export function logEvent({ effects, tenant }: Transaction, event: string, identifiers: Identifiers): void {
  effects.logged.push([event, { tenant: tenant.config.name, ...identifiers }]);
}

/** Has the object's alarm fire no later than this. */
export function wakeBy({ effects }: Transaction, timeMs: number): void {
  effects.dueAtMs = Math.min(effects.dueAtMs, timeMs);
}

/** Work that ends with its bill open may have run, and may never report. Its reservations stand. */
function cutOff({ workflow }: Entry, bill: Bill): Bill {
  // A turn may end between two calls, as when its recording is silent, and then all that it cost is known.
  return workflow === "chat" && bill.calls.length > 0 ? closeBill(bill) : { ...closeBill(bill), state: "unmetered" };
}

/** A call that is settled makes room for the oldest turn that waits, and one that fits may leave room for the next. */
function wakeNextForBudget(tx: Transaction): void {
  if (!tx.tenant.config.chat) return;
  const ids = [...tx.entries.turnsAwaitingBudget.get().keys()];
  const oldest = ids.length > 0 ? tx.entries.get(ids.reduce((one, other) => Math.min(one, other))) : null;
  if (isOpen(oldest)) wake(tx, oldest);
}

/** One that is not waiting is about to look at its job in any case. */
function wakeFollower(tx: Transaction, id: number): void {
  const follower = tx.entries.get(id);
  if (isIn(follower, "following") && follower.schedule.state === "waiting") wake(tx, follower);
}

function noteLease(tx: Transaction, entry: OpenEntry): void {
  const { id, schedule, progress } = entry;
  if (schedule.state === "waiting")
    logEvent(tx, "entry-waiting", { entry: id, phase: progress.phase, waitMs: schedule.dueAtMs - tx.nowMs });
  if (schedule.state === "woken") tx.effects.woken.push(entry);
  wakeBy(tx, dueAt(schedule) ?? Number.POSITIVE_INFINITY);
}

/** An entry that needs an operator keeps its text, and still gives up its lane. */
function close(tx: Transaction, entry: SettledEntry): void {
  const { undelivered, ending } = entry.progress;
  logEvent(tx, "entry-settled", {
    entry: entry.id,
    outcome: outcomeOf(entry),
    reason: undelivered ?? ending.reason,
    bill: entry.bill?.state ?? null,
    tokens: entry.bill?.spend.tokens ?? 0,
    tookMs: tx.nowMs - entry.admittedAtMs,
  });
  if (outcomeOf(entry) !== "needs-operator") tx.payloads.erase(entry);
  eraseUnusedFiles(tx, firstLaneOf(entry));
  if (undelivered) alert(tx, undelivered, entry.room);
  tx.effects.settled.push(entry.id);
  wakeNextInLane(tx, entry.lane);
}
