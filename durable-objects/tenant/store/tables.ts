import { and, desc, eq, sql } from "drizzle-orm";
import type { AlarmView } from "../../../shared/api/views.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import { acts, alarms, closedRooms } from "./schema.ts";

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
      .insert(alarms)
      .values({ cause, subject, count: 1, lastAtMs: nowMs })
      .onConflictDoUpdate({ target: [alarms.cause, alarms.subject], set: { count: sql`count + 1`, lastAtMs: nowMs } })
      .run();
  }

  has(cause: AlertCause, subject: string): boolean {
    return (
      this.#db
        .select()
        .from(alarms)
        .where(and(eq(alarms.cause, cause), eq(alarms.subject, subject)))
        .get() !== undefined
    );
  }

  /** SQLite takes the subject from the row that has the maximum. */
  lastOfEachCause(): { cause: AlertCause; subject: string; lastAtMs: number }[] {
    const { cause, subject } = alarms;
    return this.#db
      .select({ cause, subject, lastAtMs: sql<number>`max(last_at_ms)` })
      .from(alarms)
      .groupBy(cause)
      .all();
  }

  newest(): AlarmView[] {
    const found = this.#db.select().from(alarms).orderBy(desc(alarms.lastAtMs)).limit(MOST_LISTED).all();
    return found.map(({ lastAtMs, ...alarm }) => ({ ...alarm, last_at: isoTime(lastAtMs) }));
  }
}

/** Every turn asks, and there is seldom one, so all are held in memory. */
export class ClosedRooms {
  readonly #db: Database;
  #held: Set<string> | null = null;

  constructor(db: Database) {
    this.#db = db;
  }

  has(room: string): boolean {
    this.#held ??= new Set(
      this.#db
        .select()
        .from(closedRooms)
        .all()
        .map((closed) => closed.room),
    );
    return this.#held.has(room);
  }

  add(room: string): void {
    this.#db.insert(closedRooms).values({ room }).onConflictDoNothing().run();
    this.#held?.add(room);
  }

  delete(room: string): void {
    if (!this.has(room)) return;
    this.#db.delete(closedRooms).where(eq(closedRooms.room, room)).run();
    this.#held?.delete(room);
  }

  forget(): void {
    this.#held = null;
  }
}
