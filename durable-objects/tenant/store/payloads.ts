import { Buffer } from "node:buffer";
import { asc, between, sql } from "drizzle-orm";
import type { Probing } from "../../../shared/channels/channel.ts";
import type { Price } from "../../../shared/domain/billing/price.ts";
import type { Part } from "../../../shared/domain/chat/content.ts";
import type { Address, Ask } from "../../../shared/domain/chat/message.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { Thread } from "../../../shared/domain/chat/thread.ts";
import { KIB } from "../../../shared/domain/util/limits.ts";
import type { Vault } from "../../../shared/platform/crypto.ts";
import type { AppendTask } from "../../../shared/protocol/tasks.ts";
import type { RuntimeTarget } from "../../../shared/runtimes/index.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import { spool } from "./schema.ts";

/** A row may hold 2 MB. */
const CHUNK_BYTES = 1024 * KIB;
const CHUNKS_AN_ENTRY = 64;
/** Many objects share one isolate's 128 MB. */
const HELD_BYTES = 512 * KIB;

/** All that a replay needs. Nothing is derived again, so no later change can alter the bytes or the member. */
export interface CommittedRequest {
  runtime: RuntimeTarget;
  price: Price | null;
  body: string;
  input: readonly Part[];
  /** Without its history, which the body holds already. */
  thread: Thread;
  starved: boolean;
}

export interface Addressed {
  address: Address;
  /** The ending, as the channel will show it. */
  parts?: unknown[];
}

/** A question's or a command's text. */
export interface ChatPayload extends Addressed {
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
}

function prepare(db: Database) {
  const range = between(spool.id, given("first"), given("last"));
  return preparedOnUse({
    get: () => db.select({ sealed: spool.sealed }).from(spool).where(range).orderBy(asc(spool.id)),
    put: () =>
      db
        .insert(spool)
        .values({ id: given("id"), sealed: given("sealed") })
        .onConflictDoUpdate({ target: spool.id, set: { sealed: sql`excluded.sealed` } }),
    erase: () => db.delete(spool).where(range),
  });
}

/**
 * The sealed text of entries that are open or need an operator. A step's every task reads it, so the latest are
 * also held in memory, and what one transaction puts is written once, by `flush`.
 */
export class PayloadStore {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #vault: Vault;
  readonly #held = new Map<number, { payload: Addressed; bytes: number }>();
  readonly #unwritten = new Map<number, Addressed>();
  #heldBytes = 0;

  constructor(db: Database, vault: Vault) {
    this.#sql = prepare(db);
    this.#vault = vault;
  }

  get<Kind extends Addressed = ChatPayload>(entry: number): Readonly<Kind> {
    const known = this.#unwritten.get(entry) ?? this.#held.get(entry)?.payload;
    if (known) return known as Kind;
    const sealed = Buffer.concat(this.#sql.get.all(chunksFrom(entry, 0)).map((chunk) => chunk.sealed));
    const payload = this.#vault.decrypt<Kind>(`spool ${entry}`, sealed);
    this.#hold(entry, payload, sealed.length);
    return payload;
  }

  /** An entry may need an operator just because it is not. */
  isReadable(entry: number): boolean {
    try {
      this.get(entry);
      return true;
    } catch {
      return false;
    }
  }

  put<Kind extends Addressed = ChatPayload>(entry: number, payload: Kind): void {
    this.#unwritten.set(entry, payload);
  }

  erase(entry: number): void {
    this.#unwritten.delete(entry);
    this.#release(entry);
    this.#sql.erase.run(chunksFrom(entry, 0));
  }

  flush(): void {
    for (const [entry, payload] of this.#unwritten) {
      const sealed = this.#vault.encrypt(`spool ${entry}`, payload);
      const chunks = Math.ceil(sealed.length / CHUNK_BYTES);
      if (chunks > CHUNKS_AN_ENTRY) throw new RangeError("Too large for the spool");
      for (let chunk = 0; chunk < chunks; chunk++) {
        const id = chunksFrom(entry, chunk).first;
        this.#sql.put.run({ id, sealed: sealed.subarray(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES) });
      }
      const mayHaveShrunk = (this.#held.get(entry)?.bytes ?? Number.POSITIVE_INFINITY) > chunks * CHUNK_BYTES;
      if (mayHaveShrunk) this.#sql.erase.run(chunksFrom(entry, chunks));
      this.#hold(entry, payload, sealed.length);
    }
    this.#unwritten.clear();
  }

  forget(): void {
    this.#unwritten.clear();
    this.#held.clear();
    this.#heldBytes = 0;
  }

  #hold(entry: number, payload: Addressed, bytes: number): void {
    this.#release(entry);
    this.#held.set(entry, { payload, bytes });
    this.#heldBytes += bytes;
    for (const oldest of this.#held.keys()) {
      if (this.#heldBytes <= HELD_BYTES) return;
      this.#release(oldest);
    }
  }

  #release(entry: number): void {
    this.#heldBytes -= this.#held.get(entry)?.bytes ?? 0;
    this.#held.delete(entry);
  }
}

function chunksFrom(entry: number, chunk: number) {
  return { first: entry * CHUNKS_AN_ENTRY + chunk, last: (entry + 1) * CHUNKS_AN_ENTRY - 1 };
}
