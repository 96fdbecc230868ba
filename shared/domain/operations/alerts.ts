// Alerts tell an operator what needs attention. This file names their causes, says when one is over, and words the
// message that carries them.

import type { Reason } from "../entry/entry.ts";
import type { Absence } from "../records/selection.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../util/limits.ts";
import { isoTime } from "../util/time.ts";
import { REMEDIES } from "./remedies.ts";

/** The platform's alarm can be a minute late while its object fails over. */
const GRACE_MS = 2 * MINUTE_MS;
/** However many tenants are in trouble, a destination hears no more often than this. */
export const BATCH_GAP_MS = 5 * MINUTE_MS;
/** With `MOST_NAMED`, what keeps a batch within one chat message. */
export const CAUSES_A_BATCH = 8;
const MOST_NAMED = 3;
/** Nothing shows that a channel's or a venue's trouble is over, so a day without it must do. */
export const LAPSES_AFTER_MS = DAY_MS;

export type Health = "idle" | "working" | "stalled";
/** What the Worker finds out, and no tenant's journal could. */
export type GatewayCause =
  | "tenant-unreachable"
  | "redelivery-incomplete"
  | "redelivery-refused"
  | "channel-uninstalled"
  | "channel-dropping-events"
  | "containers-not-deployed";
export type AlertCause =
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

export type Destination = "room" | "webhook";

/** The last time that a cause was raised, and whether it still stands. */
export interface AlertState {
  cause: AlertCause;
  subject: string;
  lastAtMs: number;
  stands: boolean;
}

interface Raised {
  cause: AlertCause;
  /** A tenant's name, `channels.NAME` or `venues.NAME`. */
  about: string;
  subject: string;
  atMs: number;
}

/** Alerts that go out together. Its id and alerts are fixed before the first attempt, so a repeat is the same. */
export interface AlertBatch {
  id: string;
  madeAtMs: number;
  alarms: Raised[];
  attempts: number;
  /** Its placeholder in the room. */
  slot: string | null;
}

/** What a tenant shows now, to judge its alerts by. */
export interface Condition {
  /** The causes that are a state and not an event, and that hold. */
  states: AlertCause[];
  /** Why its parked entries are parked. */
  parkedFor: string[];
  /** When the last paid entry that ended well was admitted. */
  workedAtMs: number;
}

const STATES: AlertCause[] = [
  "stalled",
  "schedule-paused",
  "member-drifted",
  "member-unverifiable",
  "member-rejected",
  "member-unsealed",
];
/** Each of these is raised once for a cap's period or for a member, so every raising is news. */
const WARNINGS: AlertCause[] = ["budget-warning", "member-expiring"];

/** Being reachable proves nothing. A tenant is healthy when its work moves when it is due. */
export function healthOf({ open, dueAtMs, unansweredWakes }: Backlog, nowMs: number): Health {
  if (open === 0) return "idle";
  return dueAtMs === null || nowMs - dueAtMs > GRACE_MS || unansweredWakes >= 3 ? "stalled" : "working";
}

/** Silence does not clear a fault, since nobody may have asked: something must also have worked since. */
export function stillStands(cause: AlertCause, lastAtMs: number, condition: Condition, nowMs: number): boolean {
  if (STATES.includes(cause)) return condition.states.includes(cause);
  if (WARNINGS.includes(cause)) return false;
  return nowMs - lastAtMs < HOUR_MS || condition.workedAtMs <= lastAtMs || condition.parkedFor.includes(cause);
}

/** One that came and went between two looks is news too. */
export function isNews(before: AlertState | undefined, seen: AlertState): boolean {
  return !before || (!before.stands && seen.lastAtMs > before.lastAtMs);
}

export function alertText({ alarms }: AlertBatch): string {
  const paragraphs = [...Map.groupBy(alarms, ({ cause }) => cause)].map(([cause, all]) => {
    const named = all.slice(0, MOST_NAMED).map(({ about }) => `\`${about}\``);
    const others = all.length > named.length ? ` and ${all.length - named.length} more` : "";
    return `Alarm \`${cause}\`: ${named.join(", ")}${others}\n${REMEDIES[cause]}`;
  });
  return paragraphs.join("\n\n");
}

export function alertJson({ madeAtMs, alarms }: AlertBatch): string {
  return JSON.stringify({
    type: "alarms",
    timestamp: isoTime(madeAtMs),
    alarms: alarms.map(({ cause, about, subject, atMs }) => ({
      cause,
      about,
      subject,
      at: isoTime(atMs),
      fix: REMEDIES[cause],
    })),
  });
}
