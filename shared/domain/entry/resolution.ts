// What an operator may do with an entry that could not be finished, and what a restore from a backup means for the
// journal.

import { API_ROOM } from "../tenancy/routing.ts";
import { DAY_MS } from "../util/limits.ts";
import { type Delivery, mayHaveBeenSeen } from "./delivery.ts";
import type { Entry, Reason, SettledEntry } from "./entry.ts";

export const ACTIONS = ["resend", "mark-delivered", "rerun", "abandon"] as const;
export type Action = (typeof ACTIONS)[number];

export interface Resolution {
  action: Action;
  atMs: number;
  /** The one that a rerun started. */
  entry: number | null;
}

/** The others would end the same way, so only an operator who has changed a setting gains by asking again. */
export function isWorthRetrying(reason: Reason | null): boolean {
  return reason !== "output-limit" && reason !== "over-rate-limit";
}

/** A caller of the OpenAI-compatible API was given the failure and has gone, so a second answer would reach nobody. */
export function hasNobodyToAnswer({ room }: Entry): boolean {
  return room === API_ROOM;
}

/**
 * None unless it needs an operator, or failed and is still kept. An answer that has been paid for is sent again, and never
 * bought again. What was refused or stopped is not bought at all, just because its notice could not be shown.
 */
export function actionsFor(entry: Entry, nowMs: number): Action[] {
  const { kind, progress, retryUntilMs = 0 } = entry;
  if (progress.phase !== "settled" || progress.resolution) return [];
  const { undelivered, ending } = progress;
  // The only refusal that keeps its question is that of a rerun for which there was no money.
  const isKept = (ending.outcome === "failed" || ending.outcome === "refused") && nowMs < retryUntilMs;
  if (!undelivered && ending.outcome !== "needs-operator" && !isKept) return [];
  const isUnanswered = isKept || ending.outcome === "failed" || ending.outcome === "needs-operator";
  const mayRerun = kind !== "command" && isUnanswered && !hasNobodyToAnswer(entry);
  return ACTIONS.filter((action) => (action === "rerun" ? mayRerun : action === "abandon" || undelivered !== null));
}

/**
 * A slot can be filled again freely. One that has gone needs a new message, beside whatever was read in the old. A
 * backup's evidence says nothing of what its gateway sent afterwards.
 */
export function mayBeSeenTwice({ delivery, fromBackup }: SettledEntry): boolean {
  return delivery.messages.some(
    ({ slot, evidence }) => evidence !== "delivered" && slot === null && (fromBackup || mayHaveBeenSeen(evidence)),
  );
}

/** An answer was certainly paid for, so its reservation stands in for its usage. A job's lost calls gave none. */
export function mayRelease(entry: Entry): boolean {
  const { bill, progress } = entry;
  if (progress.phase !== "settled" || bill?.state !== "unmetered") return false;
  return progress.ending.outcome !== "answered" || (entry.workflow === "job" && Boolean(entry.work?.lostCalls?.length));
}

export function markedDelivered(delivery: Delivery): Delivery {
  const messages = delivery.messages.map((each) => ({ ...each, shown: each.wanted, evidence: "delivered" as const }));
  return { ...delivery, messages };
}

/** An object serves about one request a millisecond at most. */
const ENTRIES_A_MS = 1;
const ROUND_NUMBER = 1000;

/** Between these two times another gateway may have done anything, and this one knows nothing of it. */
export interface Restoration {
  backup: string;
  takenAtMs: number;
  restoredAtMs: number;
}

/** Entry numbers are in job branches and comments, so none that the old gateway can have reached is used again. */
export function firstUnusedEntry(lastEntry: number, { takenAtMs, restoredAtMs }: Restoration): number {
  const reachable = lastEntry + Math.max(0, restoredAtMs - takenAtMs) * ENTRIES_A_MS;
  return (Math.floor(reachable / ROUND_NUMBER) + 1) * ROUND_NUMBER;
}

/**
 * Such an act may have been paid for, with its key recorded only in storage that is gone. One that is undated is taken
 * to be a repeat of what was first sent up to a day earlier.
 */
export function predates(
  restoration: Restoration | undefined,
  actAtMs: number | undefined,
  isUndated = false,
): boolean {
  if (!restoration || actAtMs === undefined) return false;
  return actAtMs - (isUndated ? DAY_MS : 0) < restoration.restoredAtMs;
}
