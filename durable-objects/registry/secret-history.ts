import { eq } from "drizzle-orm";
import type { Fault } from "../../shared/config/faults.ts";
import { placeName, type SlotLocation } from "../../shared/config/secrets.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { upsert } from "../storage.ts";
import { retiredSecrets, secretPlaces } from "./schema.ts";
import type { Store } from "./store.ts";

type PlaceRow = typeof secretPlaces.$inferSelect;

/**
 * What each place held last, and which values were replaced, all by fingerprint. A place is remembered after it has
 * left the directory, so that leaving retires nothing and coming back with another value does.
 */
export class SecretHistory {
  readonly #db: Store["db"];
  readonly #places: Map<string, PlaceRow>;

  constructor({ db }: Store) {
    this.#db = db;
    const rows = db.select().from(secretPlaces).all();
    this.#places = new Map(rows.map((row) => [placeName(row), row]));
  }

  at(place: SlotLocation): PlaceRow | undefined {
    return this.#places.get(placeName(place));
  }

  naming(stored: string): PlaceRow[] {
    return [...this.#places.values()].filter((row) => row.stored === stored);
  }

  /** A place that never gave a value up is not bringing it back. */
  refusals(wanted: PlaceRow[]): Fault[] {
    return wanted.flatMap((row) => (this.at(row)?.fingerprint === row.fingerprint ? [] : this.refusal(row)));
  }

  refusal({ file, key, fingerprint }: SlotLocation & { fingerprint: string }): Fault[] {
    const retired = this.#db.select().from(retiredSecrets).where(eq(retiredSecrets.fingerprint, fingerprint)).get();
    if (!retired) return [];
    const problem = `That value was replaced on ${isoTime(retired.atMs)}, and is retired.`;
    const fix = `Use the current value. If replacing it was a mistake, run \`tollgate secret reinstate ${fingerprint}\` first.`;
    return [{ file, key, problem, fix, retired: fingerprint }];
  }

  /** Writes only what differs. A value that another place goes on using, as with a shared model key, is not retired. */
  record(wanted: PlaceRow[], inUse: ReadonlySet<string>): void {
    for (const row of wanted) {
      const before = this.at(row);
      if (before?.fingerprint === row.fingerprint && before.stored === row.stored) continue;
      if (before && !inUse.has(before.fingerprint)) {
        const retired = { fingerprint: before.fingerprint, atMs: Date.now() };
        this.#db.insert(retiredSecrets).values(retired).onConflictDoNothing().run();
      }
      const { file, key, ...secret } = row;
      upsert(this.#db, secretPlaces, { file, key }, secret);
      this.#places.set(placeName(row), row);
    }
  }

  reinstate(fingerprint: string): boolean {
    const found = eq(retiredSecrets.fingerprint, fingerprint);
    return this.#db.delete(retiredSecrets).where(found).returning().all().length > 0;
  }
}
