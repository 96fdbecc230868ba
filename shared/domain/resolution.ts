import { type Bill, releaseBill } from "./budget.ts";
import type { Delivery } from "./delivery.ts";
import type { Entry, SettledEntry } from "./entry.ts";
import { mayHaveBeenSeen } from "./evidence.ts";
import { finalBill } from "./job-tally.ts";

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
