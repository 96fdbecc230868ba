import { searchText, type VersionedRecord } from "./account.ts";
import type { BookView } from "./selection.ts";

/** A book of which only these records have been fetched. */
export function fetchedBook(
  records: Map<string, VersionedRecord>,
  size: number,
  isListed: (id: string) => boolean,
): BookView {
  return {
    size,
    isListed,
    get: (id) => records.get(id) ?? null,
    version: (id) => records.get(id)?.version ?? null,
    firstIds: (limit) => [...records.keys()].slice(0, limit),
    search: (terms, limit) => rank(records, terms).slice(0, limit),
  };
}

/** The fewer records hold a term, the more it counts. */
function rank(records: Map<string, VersionedRecord>, terms: string[]): string[] {
  const texts = [...records].map(([id, { record }]) => ({ id, text: searchText(record).toLowerCase() }));
  const scores = new Map<string, number>();
  for (const term of terms) {
    const holders = texts.filter(({ text }) => text.includes(term));
    for (const { id } of holders) scores.set(id, (scores.get(id) ?? 0) + 1 / holders.length);
  }
  return [...scores].sort(([, a], [, b]) => b - a).map(([id]) => id);
}
