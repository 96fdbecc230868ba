import { eq } from "drizzle-orm";
import { type Database, given, preparedOnUse } from "../storage.ts";
import { acts } from "./schema.ts";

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
