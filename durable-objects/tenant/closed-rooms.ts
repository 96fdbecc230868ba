import { eq } from "drizzle-orm";
import { type Database, given } from "../storage.ts";
import { closedRooms } from "./schema.ts";

export class ClosedRooms {
  readonly #db: Database;
  readonly #find;

  constructor(db: Database) {
    this.#db = db;
    this.#find = db
      .select()
      .from(closedRooms)
      .where(eq(closedRooms.room, given("room")))
      .prepare();
  }

  has(room: string): boolean {
    return this.#find.get({ room }) !== undefined;
  }

  add(room: string): void {
    this.#db.insert(closedRooms).values({ room }).onConflictDoNothing().run();
  }

  delete(room: string): void {
    this.#db.delete(closedRooms).where(eq(closedRooms.room, room)).run();
  }
}
