import type { AlarmCause } from "./health.ts";
import { isoTime } from "./iso.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "./limits.ts";
import { REMEDIES } from "./remedies.ts";

/** However many tenants are in trouble, a destination hears no more often than this. */
export const BULLETIN_GAP_MS = 5 * MINUTE_MS;
/** With `MOST_NAMED`, what keeps a bulletin within one chat message. */
export const CAUSES_A_BULLETIN = 8;
const MOST_NAMED = 3;

export type Destination = "room" | "webhook";

/** The last time that a cause was raised, and whether it still stands. */
export interface Sighting {
  cause: AlarmCause;
  subject: string;
  lastAtMs: number;
  stands: boolean;
}

interface Raised {
  cause: AlarmCause;
  /** A tenant's name, `channels.NAME` or `venues.NAME`. */
  about: string;
  subject: string;
  atMs: number;
}

/** Alarms that go out together. Its id and alarms are fixed before the first attempt, so a repeat is the same. */
export interface Bulletin {
  id: string;
  madeAtMs: number;
  alarms: Raised[];
  attempts: number;
  /** Its placeholder in the room. */
  slot: string | null;
}

/** What a tenant shows now, to judge its alarms by. */
export interface Condition {
  /** The causes that are a state and not an event, and that hold. */
  states: AlarmCause[];
  /** Why its parked entries are parked. */
  parkedFor: string[];
  /** When the last paid entry that ended well was admitted. */
  workedAtMs: number;
}

const STATES: AlarmCause[] = [
  "stalled",
  "schedule-paused",
  "member-drifted",
  "member-unverifiable",
  "member-rejected",
  "member-unsealed",
];
/** Each of these is raised once for a cap's period or for a member, so every raising is news. */
const WARNINGS: AlarmCause[] = ["budget-warning", "member-expiring"];

/** Silence does not clear a fault, since nobody may have asked: something must also have worked since. */
export function stillStands(cause: AlarmCause, lastAtMs: number, condition: Condition, nowMs: number): boolean {
  if (STATES.includes(cause)) return condition.states.includes(cause);
  if (WARNINGS.includes(cause)) return false;
  return nowMs - lastAtMs < HOUR_MS || condition.workedAtMs <= lastAtMs || condition.parkedFor.includes(cause);
}

/** Nothing shows that a channel's or a venue's trouble is over, so a day without it must do. */
export const LAPSES_AFTER_MS = DAY_MS;

/** One that came and went between two looks is news too. */
export function isNews(before: Sighting | undefined, seen: Sighting): boolean {
  return !before || (!before.stands && seen.lastAtMs > before.lastAtMs);
}

export function bulletinText({ alarms }: Bulletin): string {
  const paragraphs = [...Map.groupBy(alarms, ({ cause }) => cause)].map(([cause, all]) => {
    const named = all.slice(0, MOST_NAMED).map(({ about }) => `\`${about}\``);
    const others = all.length > named.length ? ` and ${all.length - named.length} more` : "";
    return `Alarm \`${cause}\`: ${named.join(", ")}${others}\n${REMEDIES[cause]}`;
  });
  return paragraphs.join("\n\n");
}

export function bulletinJson({ madeAtMs, alarms }: Bulletin): string {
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
