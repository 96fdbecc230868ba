import { Buffer } from "node:buffer";
import { asc, between, sql } from "drizzle-orm";
import type { Probing } from "../../shared/channels/channel.ts";
import { KIB } from "../../shared/domain/limits.ts";
import type { Address, Ask } from "../../shared/domain/message.ts";
import type { Reply } from "../../shared/domain/notices.ts";
import type { Price } from "../../shared/domain/price.ts";
import type { Thread } from "../../shared/domain/thread.ts";
import type { AppendTask } from "../../shared/orders.ts";
import type { RuntimeTarget } from "../../shared/runtimes/index.ts";
import type { Vault } from "../../shared/sealing.ts";
import { type Database, given } from "../storage.ts";
import { spool } from "./schema.ts";

/** A row may hold 2 MB. */
const CHUNK_BYTES = 1024 * KIB;
const CHUNKS_AN_ENTRY = 64;

/** All that a replay needs. Nothing is derived again, so no later change can alter the bytes or the member. */
export interface CommittedRequest {
  runtime: RuntimeTarget;
  price: Price | null;
  body: string;
  input: string;
  /** Without its history, which the body holds already. */
  thread: Thread;
  starved: boolean;
}

export interface Contents {
  address: Address;
  conversational: boolean;
  speakerId: string | null;
  speakerName: string | null;
  inPrivate: boolean;
  /** It carries a conversation on without naming us, so refusing it needs no notice. */
  overheard: boolean;
  /** What the channel has yet to be asked about. */
  unchecked?: Probing;
  ask: Ask;
  /** Known at admission, for an entry that needs no turn. */
  reply?: Reply;
  request?: CommittedRequest;
  append?: AppendTask;
  /** The ending, as the channel will show it. */
  parts?: unknown[];
}

function prepare(db: Database) {
  const range = between(spool.id, given("first"), given("last"));
  return {
    get: db.select({ sealed: spool.sealed }).from(spool).where(range).orderBy(asc(spool.id)).prepare(),
    put: db
      .insert(spool)
      .values({ id: given("id"), sealed: given("sealed") })
      .onConflictDoUpdate({ target: spool.id, set: { sealed: sql`excluded.sealed` } })
      .prepare(),
    erase: db.delete(spool).where(range).prepare(),
  };
}

/** The sealed text of entries that are open or need an operator. */
export class Spool {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #vault: Vault;

  constructor(db: Database, vault: Vault) {
    this.#sql = prepare(db);
    this.#vault = vault;
  }

  get(entry: number): Contents {
    const chunks = this.#sql.get.all(chunksFrom(entry, 0)).map(({ sealed }) => sealed);
    return this.#vault.open(`spool ${entry}`, Buffer.concat(chunks));
  }

  put(entry: number, contents: Contents): void {
    const sealed = this.#vault.seal(`spool ${entry}`, contents);
    const chunks = Math.ceil(sealed.length / CHUNK_BYTES);
    if (chunks > CHUNKS_AN_ENTRY) throw new RangeError("Too large for the spool");
    for (let chunk = 0; chunk < chunks; chunk++) {
      const id = chunksFrom(entry, chunk).first;
      this.#sql.put.run({ id, sealed: sealed.subarray(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES) });
    }
    this.#sql.erase.run(chunksFrom(entry, chunks));
  }

  erase(entry: number): void {
    this.#sql.erase.run(chunksFrom(entry, 0));
  }
}

function chunksFrom(entry: number, chunk: number) {
  return { first: entry * CHUNKS_AN_ENTRY + chunk, last: (entry + 1) * CHUNKS_AN_ENTRY - 1 };
}
