import type { EntryView } from "../../shared/api/views.ts";
import { stateOf } from "../terminal/output.ts";
import type { AdminClient } from "./client.ts";

/** Entries that can still change tend to be neighbours, so they are read a stretch at a time. */
const STRETCH = 50;

/** Remembers what has been seen of a journal, so that a failed look loses nothing and repeats nothing. */
export class Follower {
  readonly #admin: AdminClient;
  readonly #tenant: string;
  /** The last state of each entry that is open, or that an operator may yet resolve. */
  readonly #watched = new Map<number, string>();
  #newest: number;

  /** Follows the entries after `after`, and also those in `earlier`. */
  constructor(admin: AdminClient, tenant: string, after: number, earlier: EntryView[] = []) {
    this.#admin = admin;
    this.#tenant = tenant;
    this.#newest = after;
    for (const entry of earlier) this.#note(entry);
  }

  /** Each entry that is new, or in another state, since the last look. */
  async *changes(): AsyncIterable<EntryView> {
    const tenant = this.#tenant;
    let reached = 0;
    for (const id of [...this.#watched.keys()].sort((one, other) => one - other)) {
      if (id <= reached) continue;
      const { items } = await this.#admin.call("listEntries", { tenant, after: id - 1, limit: STRETCH });
      reached = items.at(-1)?.id ?? id;
      for (const entry of items) {
        const before = this.#watched.get(entry.id);
        if (before !== undefined && before !== stateOf(entry)) yield this.#note(entry);
      }
    }
    for await (const { items } of this.#admin.pages("listEntries", { tenant, after: this.#newest }))
      for (const entry of items) {
        this.#newest = entry.id;
        yield this.#note(entry);
      }
  }

  #note(entry: EntryView): EntryView {
    if (entry.open || entry.actions.length > 0) this.#watched.set(entry.id, stateOf(entry));
    else this.#watched.delete(entry.id);
    return entry;
  }
}

/** The number after which a tenant's newest `count` entries come. */
export async function beforeNewest(admin: AdminClient, tenant: string, count: number): Promise<number> {
  const { items } = await admin.call("listEntries", { tenant, order: "newest", limit: 1 });
  return Math.max(0, (items[0]?.id ?? 0) - count);
}
