// The small tables: the acts that have been admitted, the alerts that have been raised, and the rooms that are closed.

import { and, desc, eq, sql } from "drizzle-orm";
import type { AlarmView } from "../../../shared/api/views.ts";
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import type { Cache, Caches } from "./caches.ts";
import { acts, alerts, closedRooms } from "./schema.ts";

function prepare(db: Database) {
  return preparedOnUse({
    get: () =>
      db
        .select()
        .from(acts)
        .where(eq(acts.key, given("key"))),
    claim: () =>
      db
        .insert(acts)
        .values({ key: given("key"), entry: given("entry"), fingerprint: given("fingerprint") })
        .onConflictDoNothing(),
    takeOver: () =>
      db
        .update(acts)
        .set({ entry: given("entry") })
        .where(eq(acts.key, given("key"))),
  });
}

/** Which entry each act made, so that a redelivery makes no other. */
export class Acts {
  readonly #sql: ReturnType<typeof prepare>;

  constructor(db: Database) {
    this.#sql = prepare(db);
  }

  get(key: string): { entry: number; fingerprint: string } | undefined {
    return this.#sql.get.get({ key });
  }

  /** The first claim stands. Only a message has a fingerprint, which tells a redelivery from other content. */
  claim(key: string, entry: number, fingerprint = ""): void {
    this.#sql.claim.run({ key, entry, fingerprint });
  }

  /** Gives the act to this entry, whichever had it. It is dropped when the entry is, unless that was paid for. */
  takeOver<Of extends Entry>(key: string, entry: Of): Of {
    this.claim(key, entry.id);
    this.#sql.takeOver.run({ key, entry: entry.id });
    return { ...entry, otherKeys: [...(entry.otherKeys ?? []), key] };
  }
}

const MOST_LISTED = 100;

/** What the operator should know, once for each cause and subject. None expires with age. */
export class Alerts {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  raise(cause: AlertCause, subject: string, nowMs: number): void {
    this.#db
      .insert(alerts)
      .values({ cause, subject, count: 1, lastAtMs: nowMs })
      .onConflictDoUpdate({ target: [alerts.cause, alerts.subject], set: { count: sql`count + 1`, lastAtMs: nowMs } })
      .run();
  }

  has(cause: AlertCause, subject: string): boolean {
    return (
      this.#db
        .select()
        .from(alerts)
        .where(and(eq(alerts.cause, cause), eq(alerts.subject, subject)))
        .get() !== undefined
    );
  }

  /** SQLite takes the subject from the row that has the maximum. */
  lastOfEachCause(): { cause: AlertCause; subject: string; lastAtMs: number }[] {
    const { cause, subject } = alerts;
    return this.#db
      .select({ cause, subject, lastAtMs: sql<number>`max(last_at_ms)` })
      .from(alerts)
      .groupBy(cause)
      .all();
  }

  newest(): AlarmView[] {
    const found = this.#db.select().from(alerts).orderBy(desc(alerts.lastAtMs)).limit(MOST_LISTED).all();
    return found.map(({ lastAtMs, ...alert }) => ({ ...alert, last_at: isoTime(lastAtMs) }));
  }
}

/** Every turn asks, and there is seldom one, so all are held in memory. */
export class ClosedRooms {
  readonly #db: Database;
  readonly #held: Cache<Set<string>>;

  constructor(db: Database, caches: Caches) {
    this.#db = db;
    const all = () => db.select().from(closedRooms).all();
    this.#held = caches.add(() => new Set(all().map(({ room }) => room)));
  }

  has(room: string): boolean {
    return this.#held.get().has(room);
  }

  add(room: string): void {
    this.#db.insert(closedRooms).values({ room }).onConflictDoNothing().run();
    this.#held.get().add(room);
  }

  delete(room: string): void {
    if (this.#held.get().delete(room)) this.#db.delete(closedRooms).where(eq(closedRooms.room, room)).run();
  }
}
