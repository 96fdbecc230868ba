import type { Reason } from "./entry.ts";
import { MINUTE_MS } from "./limits.ts";
import type { Absence } from "./selection.ts";

/** An alarm can be a minute late while its object fails over. */
const GRACE_MS = 2 * MINUTE_MS;

export type Health = "idle" | "working" | "stalled";
/** What the Worker finds out, and no tenant's journal could. */
export type GatewayCause =
  | "tenant-unreachable"
  | "redelivery-incomplete"
  | "redelivery-refused"
  | "channel-uninstalled"
  | "channel-dropping-events"
  | "containers-not-deployed";
export type AlarmCause =
  | GatewayCause
  | Reason
  | Absence["cause"]
  | "records-unavailable"
  | "records-stale"
  | "budget-warning"
  | "stalled"
  | "schedule-paused"
  | `member-${"drifted" | "unverifiable" | "rejected" | "unsealed" | "unreachable" | "expiring"}`;

export interface Backlog {
  open: number;
  /** The earliest time at which some open entry should have moved. */
  dueAtMs: number | null;
  /** The most queue messages that any one entry has had without a step taking it up. */
  unansweredWakes: number;
}

/** Being reachable proves nothing. A tenant is healthy when its work moves when it is due. */
export function healthOf({ open, dueAtMs, unansweredWakes }: Backlog, nowMs: number): Health {
  if (open === 0) return "idle";
  return dueAtMs === null || nowMs - dueAtMs > GRACE_MS || unansweredWakes >= 3 ? "stalled" : "working";
}
