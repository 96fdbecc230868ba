// An entry's text, which is kept encrypted while the entry is open or needs an operator, and then erased.

import { Buffer } from "node:buffer";
import { asc, between, eq, sql } from "drizzle-orm";
import type { Probing } from "../../../shared/channels/channel.ts";
import type { Usage } from "../../../shared/domain/billing/price.ts";
import type { Actor, DecidedWrite, Write } from "../../../shared/domain/chat/approval.ts";
import type { OpenedFiles } from "../../../shared/domain/chat/attachments.ts";
import type { Part, SentFile } from "../../../shared/domain/chat/content.ts";
import type { Address, Ask } from "../../../shared/domain/chat/message.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { OpenPrompt } from "../../../shared/domain/chat/prompt.ts";
import type { Recording, Transcript } from "../../../shared/domain/chat/readings.ts";
import type { Thread } from "../../../shared/domain/chat/thread.ts";
import type { Round } from "../../../shared/domain/chat/tools.ts";
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import type { WebhookEvent } from "../../../shared/domain/forge/event.ts";
import type { RepositoryRef } from "../../../shared/domain/forge/repositories.ts";
import type { JobLink } from "../../../shared/domain/jobs/from-chat.ts";
import type { JobRequest, JobResult } from "../../../shared/domain/jobs/request.ts";
import type { JobOutcome } from "../../../shared/domain/jobs/status-comment.ts";
import type { Answered } from "../../../shared/domain/operations/live-check.ts";
import { KIB } from "../../../shared/domain/util/limits.ts";
import type { PublishedPull } from "../../../shared/forges/publish.ts";
import type { Survey } from "../../../shared/forges/requests.ts";
import type { JobProfile } from "../../../shared/jobs/plan.ts";
import type { Vault } from "../../../shared/platform/crypto.ts";
import type { AppendTask } from "../../../shared/protocol/tasks.ts";
import type { RuntimeTarget } from "../../../shared/runtimes/index.ts";
import { type Database, given, preparedOnUse } from "../../storage.ts";
import type { Cache, Caches } from "./caches.ts";
import { entries, payloads } from "./schema.ts";
import { upgradePayload } from "./upgrade.ts";

/** Up to this it shares its entry's row, and so its writes. A larger one would be copied by every change of the entry. */
const IN_ROW_BYTES = 64 * KIB;
/** A row may hold 2 MB. */
const CHUNK_BYTES = 1024 * KIB;
const CHUNKS_AN_ENTRY = 64;
/** Many objects share one isolate's 128 MB. */
const HELD_BYTES = 512 * KIB;

/** All that a replay needs. Nothing is derived again, so no later change can alter the bytes or the member. */
export interface CommittedRequest {
  runtime: RuntimeTarget;
  body: string;
  input: readonly Part[];
  /** Without its history, which the body holds already. */
  thread: Thread;
  resetForRecords: boolean;
  /** Set when it asks for this file's transcript. It then has no input, and its thread is not kept. */
  recording?: Recording;
  /** Set if it has anything of a file. `sent` are those that `body` has marks for, and `notes` are for the asker. */
  files?: { sent: SentFile[]; textBytes: number; notes: string[] };
  /** Set if it offers tools. */
  offer?: Offer;
  /** Its question joined the thread while it waited for an approval, and others may have followed. */
  isRemembered?: true;
  /** It repeats a thread that a speaker has been erased from since, so nothing of it may join that thread. */
  isOutdated?: true;
  /** The version of its instructions, for a tenant that keeps a history. */
  instructions?: string;
}

interface CallSize {
  bodyBytes: number;
  usage: Usage | null;
}

/** What a further round is made from, so that it can repeat this request whatever has become of the thread. */
export interface Offer extends OpenPrompt {
  /** The call whose request ended in the question, and the latest, once they have asked for tools. */
  opening?: CallSize;
  latest?: CallSize;
}

interface Addressed {
  address: Address;
  /** The wanted text of each outgoing message, as the channel will show it. */
  rendered?: unknown[];
}

/** A question's or a command's text. */
export interface ChatPayload extends Addressed {
  conversational: boolean;
  speakerId: string | null;
  speakerName: string | null;
  isSpeakerShared?: true;
  /** Whose command it is, if not its speaker's: a token's, or the approver's of a job that the assistant proposed. */
  actor?: Actor;
  inPrivate: boolean;
  /** It carries a conversation on without naming us, so refusing it needs no notice. */
  overheard: boolean;
  /** What the channel has yet to be asked about. */
  unchecked?: Probing;
  ask: Ask;
  opened?: OpenedFiles;
  /** Those that it has paid for. */
  transcripts?: Transcript[];
  /** Known at admission, for an entry that needs no turn. */
  reply?: Reply;
  request?: CommittedRequest;
  /** Set once the model has asked for a tool. */
  loop?: { rounds: Round[] };
  /** The write that it waits to have approved, until the entry of the decision takes it up. */
  awaited?: { write: Write; askedAtMs: number };
  /** Those of this question that were approved or denied. Each of its endings says what became of them. */
  writes?: DecidedWrite[];
  /** The key under which the asker collects, which may not be that of whoever decided. */
  askedUnder?: string;
  /** A live check's answer, while its request is sent again. */
  firstAnswer?: Answered;
  append?: AppendTask;
  /** The job that it follows, and what that left for it on ending. */
  job?: Omit<JobLink, "pull_request">;
  jobReport?: JobReport;
}

export interface JobReport {
  reply: Reply;
  pullUrl: string | null;
}

/** A webhook at the gate. */
export interface GatePayload {
  webhook: WebhookEvent;
  repository: RepositoryRef;
  /** For a work item: the rules' `repository` that it is being checked against. */
  ruleRepository: string | null;
}

/** Fixed when the budget is reserved, so that no later change but a new secret reaches a job that is under way. */
export interface Started {
  profile: JobProfile;
  survey: Survey;
  defaultSha: string;
}

/** A job's text. Its address is a repository's id and a topic. */
export interface JobPayload extends Addressed {
  request: JobRequest;
  /** What the configuration knows its repository by, once the forge has said which it is. */
  names?: string[];
  started?: Started;
  result?: JobResult;
  /** How a job that did not finish will end, once its work has a pull request. */
  cutShort?: JobOutcome;
  pull?: PublishedPull;
  reviewed?: true;
  /** It was stopped by the closing of its issue. */
  wasClosed?: true;
}

export type Payload = ChatPayload | GatePayload | JobPayload | Addressed;

/** Each kind of payload, by a field that it always has. */
interface Having {
  address: Addressed;
  ask: ChatPayload;
  append: ChatPayload & { append: AppendTask };
  job: ChatPayload & { job: Omit<JobLink, "pull_request"> };
  webhook: GatePayload;
  started: JobPayload & { started: Started };
  request: JobPayload;
}

type Owner = Pick<Entry, "id">;

function prepare(db: Database) {
  const range = between(payloads.id, given("first"), given("last"));
  return preparedOnUse({
    getInRow: () =>
      db
        .select({ ciphertext: entries.payload })
        .from(entries)
        .where(eq(entries.id, given("id"))),
    get: () => db.select({ ciphertext: payloads.ciphertext }).from(payloads).where(range).orderBy(asc(payloads.id)),
    put: () =>
      db
        .insert(payloads)
        .values({ id: given("id"), ciphertext: given("ciphertext") })
        .onConflictDoUpdate({ target: payloads.id, set: { ciphertext: sql`excluded.sealed` } }),
    erase: () => db.delete(payloads).where(range),
  });
}

interface Held {
  payload: Payload;
  bytes: number;
  chunks: number;
}

/**
 * Every task reads its payload, so the latest are held in memory. What a transaction puts or erases is written once,
 * with its entry: see `Entries.flush`.
 */
export class PayloadStore {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #vault: Vault;
  readonly #held: Cache<{ byEntry: Map<number, Held>; bytes: number }>;
  /** Null for one that is erased. */
  readonly #unwritten: Cache<Map<number, Payload | null>>;

  constructor(db: Database, vault: Vault, caches: Caches) {
    this.#sql = prepare(db);
    this.#vault = vault;
    this.#held = caches.add(() => ({ byEntry: new Map(), bytes: 0 }));
    this.#unwritten = caches.add(() => new Map());
  }

  /** Throws unless it is of the kind that has this field. */
  get<Field extends keyof Having>({ id }: Owner, field: Field): Readonly<Having[Field]> {
    const payload = this.#read(id);
    if (!(field in payload)) throw new RangeError(`The entry's payload has no ${field}`);
    return payload as Having[Field];
  }

  /** Null if it cannot be read. An entry may need an operator for just that reason. */
  find({ id }: Owner): Readonly<Payload> | null {
    try {
      return this.#read(id);
    } catch {
      return null;
    }
  }

  put({ id }: Owner, payload: Payload): void {
    this.#unwritten.get().set(id, payload);
  }

  erase({ id }: Owner): void {
    this.#unwritten.get().set(id, null);
  }

  /** The entries whose payloads have changed. */
  unwritten(): number[] {
    return [...this.#unwritten.get().keys()];
  }

  /** Writes any chunks of a changed payload, and gives what its entry's row must hold. Undefined if it has not changed. */
  write(entry: number, isNew: boolean): Uint8Array | null | undefined {
    const payload = this.#unwritten.get().get(entry);
    if (payload === undefined) return undefined;
    const ciphertext = payload ? this.#vault.encrypt(`spool ${entry}`, payload) : Buffer.alloc(0);
    const chunks = ciphertext.length > IN_ROW_BYTES ? Math.ceil(ciphertext.length / CHUNK_BYTES) : 0;
    if (chunks > CHUNKS_AN_ENTRY) throw new RangeError("Too large for a payload");
    for (let chunk = 0; chunk < chunks; chunk++) {
      const id = chunksFrom(entry, chunk).first;
      this.#sql.put.run({ id, ciphertext: ciphertext.subarray(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES) });
    }
    const chunksBefore = isNew ? 0 : (this.#held.get().byEntry.get(entry)?.chunks ?? CHUNKS_AN_ENTRY);
    if (chunksBefore > chunks) this.#sql.erase.run(chunksFrom(entry, chunks));
    this.#unwritten.get().delete(entry);
    if (payload) this.#hold(entry, { payload, bytes: ciphertext.length, chunks });
    else this.#release(entry);
    return payload && chunks === 0 ? ciphertext : null;
  }

  #read(entry: number): Payload {
    const unwritten = this.#unwritten.get().get(entry);
    if (unwritten === null) throw new RangeError("The entry's payload has been erased");
    const known = unwritten ?? this.#held.get().byEntry.get(entry)?.payload;
    if (known) return known;
    const inRow = this.#sql.getInRow.get({ id: entry })?.ciphertext;
    const chunks = inRow ? [] : this.#sql.get.all(chunksFrom(entry, 0));
    const ciphertext = inRow ?? Buffer.concat(chunks.map((chunk) => chunk.ciphertext));
    const payload = upgradePayload(this.#vault.decrypt(`spool ${entry}`, ciphertext));
    this.#hold(entry, { payload, bytes: ciphertext.length, chunks: chunks.length });
    return payload;
  }

  #hold(entry: number, latest: Held): void {
    const held = this.#held.get();
    this.#release(entry);
    held.byEntry.set(entry, latest);
    held.bytes += latest.bytes;
    for (const oldest of held.byEntry.keys()) {
      if (held.bytes <= HELD_BYTES) return;
      this.#release(oldest);
    }
  }

  #release(entry: number): void {
    const held = this.#held.get();
    held.bytes -= held.byEntry.get(entry)?.bytes ?? 0;
    held.byEntry.delete(entry);
  }
}

function chunksFrom(entry: number, chunk: number) {
  return { first: entry * CHUNKS_AN_ENTRY + chunk, last: (entry + 1) * CHUNKS_AN_ENTRY - 1 };
}
