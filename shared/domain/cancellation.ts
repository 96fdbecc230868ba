import type { ForgeAct } from "./forge-event.ts";

/** When something was asked for. Deliveries come in any order, so the forge's word counts for more than ours. */
export interface Moment {
  /** Null unless it was asked for on the forge. */
  onForge: { atMs: number; comment: number | null } | null;
  admittedAtMs: number;
}

export function momentOf(act: ForgeAct | null, admittedAtMs: number): Moment {
  const comment = act?.type === "comment" && /^\d+$/.test(act.id) ? Number(act.id) : null;
  return { onForge: act && { atMs: act.atMs, comment }, admittedAtMs };
}

/** Most forges give whole seconds, and number their comments in order. */
export function isNoLaterThan(one: Moment, other: Moment): boolean {
  const [first, second] = [one.onForge, other.onForge];
  if (first && second && first.atMs !== second.atMs) return first.atMs < second.atMs;
  if (first?.comment && second?.comment) return first.comment < second.comment;
  return one.admittedAtMs <= other.admittedAtMs;
}
