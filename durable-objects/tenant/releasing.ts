import type { Page } from "../../shared/api/route.ts";
import { mayRelease, withoutReservation } from "../../shared/domain/resolution.ts";
import type { Journal } from "./journal.ts";

const LOOKED_AT = 500;

/** Gives back what was reserved for entries that ended with no answer and no usage. Gives their numbers. */
export function releaseSince(journal: Journal, after: number, sinceMs: number): Page<number> {
  const { entries, history } = journal;
  const above = Math.max(after, history.firstAdmittedSince(sinceMs) - 1);
  const search = { above, below: Number.MAX_SAFE_INTEGER, isNewestFirst: false, limit: LOOKED_AT, lookedAt: LOOKED_AT };
  const released = history.search(search).filter(mayRelease);
  for (const entry of released) entries.markReleased(journal.billed(entry, withoutReservation(entry.bill, entry)));
  return { items: released.map(({ id }) => id), next: history.lastLookedAt(search) };
}
