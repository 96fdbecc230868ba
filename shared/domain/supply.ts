import { digest } from "./digest.ts";
import type { Selection, Supplied } from "./selection.ts";

/** Raise this when `present` changes, so that threads are given their records again. */
const PRESENTATION = 1;
const MOST_REMEMBERED = 50;

export interface RecordsProfile {
  /** The id, and never a display name, so that the model sees one name whatever the store's state. */
  org: string;
  maxBytes: number;
  maxAgeMs: number | null;
}

export type Read = Extract<Selection, { state: "read" }>;

/** What one turn's model was given, in counts that both its envelope and `/why` are worded from. */
export interface Provenance {
  /** The first few of the records sent with this question. */
  sent: { id: string; name: string; updatedAt: string | null }[];
  sentCount: number;
  /** The first few of those that the thread already held. */
  earlier: string[];
  earlierCount: number;
  /** Held in a copy that has changed or could not be checked, and that nothing here replaces. */
  outdatedCount: number;
  /** Null when the store could not be read. */
  book:
    | (Pick<Read, "scope" | "total" | "dropped" | "listCut" | "readAtMs" | "importedAtMs"> & {
        leftOut: number;
        stale: boolean;
      })
    | null;
}

export function suppliedUnder(held: Supplied | null, declaredFacts: string[]): Supplied {
  const policy = digest(PRESENTATION, declaredFacts);
  return held?.policy === policy ? held : { policy, given: [], book: "unsent", absences: [] };
}

export function isStale({ readAtMs, importedAtMs }: Read, maxAgeMs: number | null): boolean {
  return maxAgeMs !== null && importedAtMs !== null && readAtMs - importedAtMs > maxAgeMs;
}

/** The outcome of sending the first `count` of the chosen records. */
export function supply(
  before: Supplied,
  read: Read | null,
  count: number,
  maxAgeMs: number | null,
): { supplied: Supplied; provenance: Provenance } {
  const sent = read?.records.slice(0, count) ?? [];
  const given = new Map(before.given);
  for (const id of read?.removed ?? []) given.delete(id);
  // An outdated copy keeps its old version, so that a later turn replaces it.
  const outdated = new Set(read?.outdated);
  const sentIds = new Set(sent.map(({ record }) => record.record_id));
  const earlier = [...given.keys()].filter((id) => !outdated.has(id) && !sentIds.has(id));
  const current = new Set([...earlier, ...sentIds]);
  for (const { record, version } of sent) given.set(record.record_id, version);

  const provenance = {
    sent: sent.slice(0, MOST_REMEMBERED).map(({ record: { record_id, account } }) => ({
      id: record_id,
      name: account.name,
      updatedAt: account.updated_at === undefined ? null : String(account.updated_at),
    })),
    sentCount: sent.length,
    earlier: earlier.slice(0, MOST_REMEMBERED),
    earlierCount: earlier.length,
    outdatedCount: given.size - current.size,
  };
  if (!read) return { supplied: before, provenance: { ...provenance, book: null } };

  const { scope, total, dropped, listCut, readAtMs, importedAtMs, named, absences } = read;
  const leftOut = scope === "named" ? named.filter((id) => !current.has(id)).length : Math.max(0, total - current.size);
  const book = scope === "named" || total === 0 ? before.book : leftOut === 0 ? "whole" : "part";
  return {
    supplied: { policy: before.policy, given: [...given], book, absences },
    provenance: {
      ...provenance,
      book: { scope, total, dropped, listCut, readAtMs, importedAtMs, leftOut, stale: isStale(read, maxAgeMs) },
    },
  };
}
