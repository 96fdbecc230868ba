import { and, desc, eq, sql } from "drizzle-orm";
import type { AlarmView } from "../../shared/api/views.ts";
import type { AlarmCause } from "../../shared/domain/health.ts";
import { isoTime } from "../../shared/domain/iso.ts";
import type { Database } from "../storage.ts";
import { alarms } from "./schema.ts";

const MOST_LISTED = 100;

/** What the operator should know, once for each cause and subject. None expires with age. */
export class Alarms {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  raise(cause: AlarmCause, subject: string, nowMs: number): void {
    this.#db
      .insert(alarms)
      .values({ cause, subject, count: 1, lastAtMs: nowMs })
      .onConflictDoUpdate({ target: [alarms.cause, alarms.subject], set: { count: sql`count + 1`, lastAtMs: nowMs } })
      .run();
  }

  has(cause: AlarmCause, subject: string): boolean {
    return (
      this.#db
        .select()
        .from(alarms)
        .where(and(eq(alarms.cause, cause), eq(alarms.subject, subject)))
        .get() !== undefined
    );
  }

  /** SQLite takes the subject from the row that has the maximum. */
  lastOfEachCause(): { cause: AlarmCause; subject: string; lastAtMs: number }[] {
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
