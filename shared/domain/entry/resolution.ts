// What an operator may do with an entry that could not be finished, and what a restore from a backup means for the
// journal.

import { type Bill, releaseBill } from "../billing/budget.ts";
import { finalBill } from "../billing/calls.ts";
import { abandonAttempt } from "../chat/run.ts";
import { type Delivery, mayHaveBeenSeen } from "./delivery.ts";
import type { Entry, OpenEntry, Progress, SettledEntry } from "./entry.ts";

export const ACTIONS = ["resend", "mark-delivered", "rerun", "abandon"] as const;
export type Action = (typeof ACTIONS)[number];

export interface Resolution {
  action: Action;
  atMs: number;
  /** The one that a rerun started. */
  entry: number | null;
}

/**
 * None unless it needs an operator. An answer that has been paid for is sent again, and never bought again. What was
 * refused or stopped is not bought at all, just because its notice could not be shown.
 */
export function actionsFor({ kind, progress }: Entry): Action[] {
  if (progress.phase !== "settled" || progress.resolution) return [];
  const { undelivered, ending } = progress;
  if (!undelivered && ending.outcome !== "needs-operator") return [];
  const mayRerun = kind !== "command" && (ending.outcome === "failed" || ending.outcome === "needs-operator");
  return ACTIONS.filter((action) => (action === "rerun" ? mayRerun : action === "abandon" || undelivered !== null));
}

/**
 * A slot can be filled again freely. One that has gone needs a new message, beside whatever was read in the old. A
 * backup's evidence says nothing of what its gateway sent afterwards.
 */
export function mayBeSeenTwice({ progress, fromBackup }: SettledEntry): boolean {
  return progress.delivery.parts.some(
    ({ slot, evidence }) => evidence !== "delivered" && slot === null && (fromBackup || mayHaveBeenSeen(evidence)),
  );
}

/** An answer was certainly paid for, so its reservation stands in for its usage. */
export function mayRelease(entry: Entry): entry is SettledEntry & { bill: Bill } {
  const { bill, progress } = entry;
  return progress.phase === "settled" && progress.ending.outcome !== "answered" && bill?.state === "unmetered";
}

/** Without what was only reserved. The calls of a job that did report their usage were spent, and stay. */
export function withoutReservation(bill: Bill, { tally }: Pick<Entry, "tally">): Bill {
  return tally?.claims ? finalBill(bill, { ...tally, reserved: [] }) : releaseBill(bill);
}

/** With its patience renewed, and its evidence as it was. One stray placeholder is still looked for. */
export function forResending({ parts }: Delivery, nowMs: number): Delivery {
  const renewed = parts.map((part) => ({
    ...part,
    lostSlots: 0,
    abandonedOpens: Math.min(1, part.lostSlots + part.abandonedOpens),
  }));
  return { parts: renewed, startedAtMs: nowMs, failures: 0 };
}

export function markedDelivered(delivery: Delivery): Delivery {
  return { ...delivery, parts: delivery.parts.map((part) => ({ ...part, evidence: "delivered" })) };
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

/** Such an act may have been paid for, with its key recorded only in storage that is gone. */
export function predates(restoration: Restoration | null, actAtMs: number | undefined): boolean {
  return restoration !== null && actAtMs !== undefined && actAtMs < restoration.restoredAtMs;
}

/**
 * Where an entry that was open in the backup goes on from, or "park" if going on could pay again. `replayUntilMs` is
 * null unless its runtime de-duplicates by key.
 */
export function afterRestore({ kind, progress }: OpenEntry, replayUntilMs: number | null): Progress | "park" {
  switch (progress.phase) {
    case "running":
      // The doubt rules out a second key, which the old gateway may have used.
      return replayUntilMs === null
        ? "park"
        : { ...progress, run: { ...abandonAttempt(progress.run), deadlineMs: replayUntilMs } };
    case "queued":
      // Its key would be the same, but not its bytes, and perhaps not its member.
      return kind === "turn" ? "park" : progress;
    case "cancelling":
      // The thread's newest run is somebody else's by now.
      return { ...progress, phase: "showing" };
    case "appending":
      return { ...progress, failures: progress.failures + 1 };
    case "showing":
    case "metering":
      return progress;
    default:
      return "park";
  }
}
