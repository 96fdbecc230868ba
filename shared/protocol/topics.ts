// What a Worker can wait for at an object, besides the reply to an act, whose topic is the act's key.

import type { Reply } from "../domain/chat/notices.ts";

/** What a caller finds that comes back for its reply. Only a pending one is worth waiting for. */
export type Collected = Reply | "pending" | "expired" | "unknown";

/** Where a turn's drafts are: the Call object of `lane` has them once it calls for `entry`. */
export interface DraftSource {
  lane: string;
  entry: number;
}

/** What a caller needs to follow an act. */
export interface Followed {
  found: Collected;
  source: DraftSource | null;
}

/** At a Call object: a call of this entry has started. */
export const callTopic = (entry: number) => `call-${entry}`;

/** At a Venue: a job has been offered. */
export const OFFERS_TOPIC = "offers";

/** At a Tenant: the wake-up for a negative entry has come through the queue. No entry has such a number. */
export const probeTopic = (entry: number) => `probe${entry}`;

/** At a Tenant: the entry may be claimed, or will need no more steps. */
export const standbyTopic = (entry: number) => `standby-${entry}`;
export type StandbyNews = "woken" | "closed";

/** Null for any other topic. */
export function standbyEntryOf(topic: string): number | null {
  const [, entry] = /^standby-(\d+)$/.exec(topic) ?? [];
  return entry ? Number(entry) : null;
}
