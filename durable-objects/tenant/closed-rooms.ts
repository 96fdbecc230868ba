import { eq } from "drizzle-orm";
import type { Database } from "../storage.ts";
import { closedRooms } from "./schema.ts";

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
