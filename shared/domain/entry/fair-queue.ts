// All tenants share one queue. This keeps one tenant's flood of new work out of the way of the others.

import { LEASE_MS } from "../util/limits.ts";
import { isBesideALane } from "./admission.ts";
import type { OpenEntry } from "./entry.ts";

/** How much of one tenant's new work may be in the shared queue, ahead of everybody else's. */
const MOST_UNCLAIMED = 32;

/** Null for work that has begun. The lines are apart so that a refusal is quick, and strangers on a forge hold up nobody. */
export function waitingLineOf({ progress, lane, bill }: OpenEntry): "work" | "notices" | "ungated" | null {
  if (progress.phase === "gating") return "ungated";
  if (progress.phase !== "queued" || bill?.state === "reserved") return null;
  return isBesideALane(lane) ? "notices" : "work";
}

/** Lets entries into the queue a few at a time, in order. It may be forgotten, since the alarm wakes each again. */
export class FairQueue {
  readonly #waiting = new Set<number>();
  readonly #letInAtMs = new Map<number, number>();

  join(entry: number): void {
    this.#letInAtMs.delete(entry);
    this.#waiting.add(entry);
  }

  leave(entry: number): void {
    this.#letInAtMs.delete(entry);
    this.#waiting.delete(entry);
  }

  letIn(nowMs: number): number[] {
    // A message that was lost must not keep its place for ever.
    for (const [entry, atMs] of this.#letInAtMs) if (Math.abs(nowMs - atMs) >= LEASE_MS) this.#letInAtMs.delete(entry);
    const next: number[] = [];
    for (const entry of this.#waiting) {
      if (this.#letInAtMs.size >= MOST_UNCLAIMED) break;
      next.push(entry);
      this.#waiting.delete(entry);
      this.#letInAtMs.set(entry, nowMs);
    }
    return next;
  }
}
