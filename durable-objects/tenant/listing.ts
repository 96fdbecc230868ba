import type { EntryFilter } from "../../shared/api/journal-routes.ts";
import type { Page } from "../../shared/api/route.ts";
import type { EntryDetail, EntryView } from "../../shared/api/views.ts";
import type { Entry } from "../../shared/domain/entry.ts";
import type { Journal } from "./journal.ts";
import { detailOf, viewOf } from "./views.ts";

/** A filter has no index, which would add a billed row to every turn. So a page's work is bounded, and not its yield. */
const LOOKED_AT = 1000;
const PARKED_A_PAGE = 20;

export function listEntries(
  { history }: Journal,
  { after, order, limit, since, ...wanted }: EntryFilter,
): Page<EntryView> {
  const firstId = since === undefined ? 0 : history.firstAdmittedSince(Date.parse(since));
  const range =
    order === "oldest"
      ? { above: Math.max(after, firstId - 1), below: Number.MAX_SAFE_INTEGER }
      : { above: firstId - 1, below: after || Number.MAX_SAFE_INTEGER };
  const search = { ...range, ...wanted, isNewestFirst: order === "newest", limit, lookedAt: LOOKED_AT };
  const matches = history.search(search);
  return { items: matches.map(viewOf), next: matches[limit - 1]?.id ?? history.lastLookedAt(search) };
}

export function parkedAfter({ history }: Journal, above: number, limit: number): Page<Entry> {
  const wanted = {
    above,
    below: Number.MAX_SAFE_INTEGER,
    state: "needs-operator",
    isNewestFirst: false,
    limit,
    lookedAt: limit,
  } as const;
  const matches = history.search(wanted);
  return { items: matches, next: matches[limit - 1]?.id ?? null };
}

export function listParked(journal: Journal, after: number): Page<EntryDetail> {
  const { items, next } = parkedAfter(journal, after, PARKED_A_PAGE);
  return { items: items.map((entry) => detailOf(journal, entry)), next };
}
