// The Call object, one for each lane. A model API bills every request that it is sent, so this records a call before
// making it, makes it once, outlives the step that asked, and answers replays. Where the API can resume, it also records
// the call's id, and picks the call up again after its own death. The answer can be followed while it is written.

import { DurableObject } from "cloudflare:workers";
import { NO_USAGE, type Usage } from "../shared/domain/billing/price.ts";
import type { DraftsEnd, RunResult } from "../shared/domain/chat/run.ts";
import { DAY_MS, LEASE_MS, SECOND_MS, THREAD_KEPT_MS } from "../shared/domain/util/limits.ts";
import { Vault } from "../shared/platform/crypto.ts";
import { orTimeout, withTimeout } from "../shared/platform/timing.ts";
import { reach } from "../shared/protocol/release.ts";
import type { Drafting } from "../shared/protocol/tasks.ts";
import { callTopic } from "../shared/protocol/topics.ts";
import { type RuntimeTarget, runtimeKind } from "../shared/runtimes/index.ts";
import { callModel, type ModelCall } from "../shared/runtimes/model-api/call.ts";
import { LOST } from "../shared/runtimes/model-api/refusals.ts";
import { type Bookmark, type ResumableCall, resume, startResumable } from "../shared/runtimes/model-api/resume.ts";
import { routeOf } from "../shared/runtimes/model-api/transcription.ts";
import { probeServer } from "../shared/runtimes/reachability.ts";
import type { CallKeeper, Draft, Submission, Turn } from "../shared/runtimes/runtime.ts";
import { Drafts } from "./drafts.ts";
import type { Env } from "./env.ts";
import { LiveText } from "./live-text.ts";
import { sendingFiles } from "./sending-files.ts";
import { Waiters } from "./waiters.ts";

/** A call's place in its lane. A record or a submission with no `call` is the entry's first. */
interface Position {
  entry: number;
  call?: number;
}

/** The lane's newest call. Any older one has had its chance, so one record is enough to refuse every late replay. */
type CallRecord = Position & { atMs: number } & CallState;
type CallState =
  | { state: "calling"; bookmark?: Uint8Array }
  | { state: "closed" }
  | { state: "turned-away" | "finished"; sealed: Uint8Array };

/** An answer may have been stored as one text. */
type StoredResult = RunResult | (Omit<Extract<RunResult, { kind: "answered" }>, "parts"> & { text: string });

/** It lasts until its result has been collected or stored. */
interface LiveCall extends Position {
  result: Promise<RunResult>;
  finished: RunResult | null;
  text: LiveText;
  controller: AbortController;
  /** Aborting it cancels it at the provider, and its result then has any usage. */
  isResumable: boolean;
  collection: PromiseWithResolvers<boolean>;
}

/**
 * The journal commits most results at once. Storing those here too would be two more commits, to write and to erase.
 * It allows for two round trips between continents, and a replicated commit.
 */
const COLLECTED_WITHIN_MS = 2 * SECOND_MS;
/** A follower that comes just before its call is kept waiting here. Any longer wait is on a socket, which is not billed. */
const STARTS_WITHIN_MS = SECOND_MS / 4;
/** Far past any turn's deadline, and long enough for the turns of a conversation to share one alarm. */
const RECORD_KEPT_MS = DAY_MS;

/** Negative if `held` comes before `other` or is absent, and 0 if they are the same call. */
function compare(held: Position | null | undefined, other: Position): number {
  return held ? held.entry - other.entry || (held.call ?? 0) - (other.call ?? 0) : -1;
}

export class Call extends DurableObject<Env> implements CallKeeper<RuntimeTarget> {
  #live: LiveCall | null = null;
  /** Safe to keep in memory, since a write that fails resets the object. */
  #record = this.ctx.storage.kv.get<CallRecord>("call");
  /** Of the last call that was started here. One that is picked up after a restart has none. */
  #drafted: (Position & { drafts: Drafts }) | null = null;
  readonly #waiters = new Waiters(this.ctx);
  #keys: Vault | undefined;
  #nextRecord = Promise.withResolvers<void>();

  async submit(target: RuntimeTarget, submission: Submission, waitMs: number, drafting?: Drafting): Promise<RunResult> {
    const startMs = Date.now();
    // Records are deleted in the end, so a replay from long ago must not start anything either.
    if (this.#mayStart(submission) && startMs > submission.deadlineMs) return { kind: "deferred" };
    const probes = submission.probesFirst && this.#mayStart(submission);
    const down = probes && (await withTimeout(waitMs / 2, (signal) => probeServer(target, signal)));
    // Asked again, since a replay or a cancel may have come during the probe.
    if (this.#mayStart(submission)) {
      if (down) this.#store(submission, "finished", down);
      else this.#start(target, submission, drafting);
    }
    return this.result(submission, waitMs - (Date.now() - startMs), target, drafting);
  }

  async result(turn: Turn, waitMs: number, target?: RuntimeTarget, drafting?: Drafting): Promise<RunResult> {
    const live = this.#liveCall(turn) ?? this.#pickUp(turn, target);
    const drafts = this.#draftsOf(turn);
    drafts?.allow(drafting);
    const running = { kind: "running", id: turn.key } as const;
    const drafted = drafts?.slotWanted()?.then((): RunResult => ({ ...running, hasDraft: true }));
    const result = live
      ? await orTimeout(waitMs, drafted ? Promise.race([live.result, drafted]) : live.result, running)
      : // Recorded as calling, with no call in memory: it was collected, or the object died. It is not run again.
        (this.#storedResult(turn) ?? LOST);
    return drafts && result.kind !== "running" ? { ...result, ...(await drafts.close()) } : result;
  }

  async endDrafts(turn: Turn): Promise<DraftsEnd> {
    return (await this.#draftsOf(turn)?.close()) ?? {};
  }

  /**
   * The text of the entry's call, once it is not `length` characters long or `waitMs` have passed. Null if it has none
   * running and has had one. It changes nothing, so anybody may ask.
   */
  async draft(entry: number, length: number, waitMs: number): Promise<Draft | "unstarted" | null> {
    const endMs = Date.now() + waitMs;
    const startsByMs = Math.min(endMs, Date.now() + STARTS_WITHIN_MS);
    const isAhead = () => (this.#record?.entry ?? -1) < entry;
    while (isAhead() && Date.now() < startsByMs)
      await orTimeout(startsByMs - Date.now(), this.#nextRecord.promise, undefined);
    if (isAhead()) return "unstarted";
    if (this.#live?.entry !== entry) return null;
    const { call = 0, text } = this.#live;
    await text.changeFrom(length, endMs - Date.now());
    return { call, text: text.text, isOver: text.isOver };
  }

  /** For a Worker that waits for an entry's next call to start. */
  override fetch(request: Request): Response {
    const live = this.#live;
    return this.#waiters.accept(request, (topic) => live && !live.text.isOver && topic === callTopic(live.entry));
  }

  override webSocketClose(socket: WebSocket): void {
    socket.close();
  }

  async cancel(turn: Turn, waitMs = 0, target?: RuntimeTarget): Promise<Usage | null> {
    const live = this.#liveCall(turn) ?? this.#pickUp(turn, target);
    const result = live?.finished ?? this.#storedResult(turn);
    const neverRan = this.#mayStart(turn) || result?.kind === "rejected" || result?.kind === "deferred";
    live?.controller.abort();
    if (live?.finished) this.#dropResult();
    if (compare(this.#record, turn) <= 0) this.#write(turn, { state: "closed" });
    if (neverRan) return NO_USAGE;
    const last = result ?? (live?.isResumable ? await orTimeout<RunResult | null>(waitMs, live.result, null) : null);
    return last && "usage" in last ? last.usage : null;
  }

  async collected(turn: Turn): Promise<void> {
    if (this.#liveCall(turn)?.finished) this.#dropResult();
    const record = this.#recordOf(turn);
    // A bookmark that was left would have a late replay fetch the answer again, and store it.
    if (record?.state === "finished" || (record && "bookmark" in record && !this.#liveCall(turn)))
      this.#write(turn, { state: "closed" });
  }

  holdsPaidWork(): boolean {
    return this.#live !== null;
  }

  override async alarm(): Promise<void> {
    const keptMs = this.#record?.state === "finished" ? THREAD_KEPT_MS : RECORD_KEPT_MS;
    const expiresAtMs = (this.#record?.atMs ?? 0) + keptMs;
    if (expiresAtMs > Date.now()) return this.ctx.storage.setAlarm(expiresAtMs);
    this.#record = undefined;
    await this.ctx.storage.deleteAll();
  }

  #liveCall(turn: Position): LiveCall | null {
    return compare(this.#live, turn) === 0 ? this.#live : null;
  }

  #draftsOf(turn: Position): Drafts | undefined {
    return compare(this.#drafted, turn) === 0 ? this.#drafted?.drafts : undefined;
  }

  #recordOf(turn: Position): CallRecord | undefined {
    return compare(this.#record, turn) === 0 ? this.#record : undefined;
  }

  #mayStart(turn: Position): boolean {
    return compare(this.#record, turn) < 0 || this.#recordOf(turn)?.state === "turned-away";
  }

  #start(target: RuntimeTarget, submission: Submission, drafting: Drafting | undefined): void {
    const { key, body, entry, call, files, recording } = submission;
    const { wire, encoding } = routeOf(runtimeKind(target), recording);
    // The platform holds the request back until this write is durable.
    this.#write(submission, { state: "calling" });
    const resumable = this.#resumable(submission, target);
    const send = (watch: Pick<ModelCall, "signal" | "onProgress" | "fillIn">) =>
      resumable ? startResumable({ ...resumable, ...watch }, body) : callModel(wire, target, { key, body, ...watch });
    const { text } = this.#run(submission, resumable !== null, (watch) => {
      if (!files) return send(watch);
      const { fileChunk } = reach(this.env, this.env.TENANT, files.tenant);
      return sendingFiles(files.sent, encoding, fileChunk, (fillIn) => send({ ...watch, fillIn }));
    });
    const drafts = drafting && new Drafts(key, text, drafting, reach(this.env, this.env.PACER, drafting.channel.name));
    this.#drafted = drafts ? { entry, call, drafts } : null;
  }

  /** Takes up a call that this object died in, if its id was recorded. */
  #pickUp(turn: Turn, target: RuntimeTarget | undefined): LiveCall | null {
    const record = this.#recordOf(turn);
    if (record?.state !== "calling" || !record.bookmark || !target) return null;
    const resumable = this.#resumable(turn, target);
    const bookmark = this.#readBookmark(turn, record.bookmark);
    return resumable && bookmark && this.#run(turn, true, (watch) => resume({ ...resumable, ...watch }, bookmark));
  }

  /** Null if its key has been retired, and the call is then lost like any other. */
  #readBookmark({ entry }: Position, ciphertext: Uint8Array): Bookmark | null {
    try {
      return this.#vault().decrypt<Bookmark>(`bookmark ${entry}`, ciphertext);
    } catch {
      return null;
    }
  }

  #resumable(turn: Turn, target: RuntimeTarget): Omit<ResumableCall<RuntimeTarget>, "signal"> | null {
    const kind = runtimeKind(target);
    const resumer = kind.resumer?.(target);
    if (!kind.wire || !resumer || turn.recording) return null;
    const save = (bookmark: Bookmark) => {
      if (this.#recordOf(turn)?.state !== "calling") return;
      this.#write(turn, { state: "calling", bookmark: this.#vault().encrypt(`bookmark ${turn.entry}`, bookmark) });
    };
    return { wire: kind.wire, resumer, target, key: turn.key, save };
  }

  #run(
    { entry, call, deadlineMs }: Turn,
    isResumable: boolean,
    work: (watch: Pick<ModelCall, "signal" | "onProgress">) => Promise<RunResult>,
  ): LiveCall {
    this.#live?.controller.abort();
    const controller = new AbortController();
    // The journal cancels a late turn. This is for when it cannot. One picked up after its deadline still gets a look.
    const backstop = setTimeout(() => controller.abort(), Math.max(0, deadlineMs - Date.now()) + LEASE_MS);
    const text = new LiveText();
    const result = work({ signal: controller.signal, onProgress: (read) => text.update(read) }).finally(() => {
      clearTimeout(backstop);
      text.end();
    });
    const collection = Promise.withResolvers<boolean>();
    this.#live = { entry, call, result, finished: null, text, controller, isResumable, collection };
    this.ctx.waitUntil(this.#finish(this.#live));
    this.#waiters.tell(callTopic(entry), () => true);
    return this.#live;
  }

  async #finish(live: LiveCall): Promise<void> {
    const result = await live.result;
    live.finished = result;
    // A call that was refused for its key may come again with a new one. Any other result is final, so that the journal
    // can give its reservation back with no late replay left to start it.
    const isOfKey = result.kind === "rejected" && result.cause === "runtime-credential";
    const isAwaited = !isOfKey && result.kind !== "deferred";
    if (isAwaited && (await orTimeout(COLLECTED_WITHIN_MS, live.collection.promise, false))) return;
    if (this.#live === live) this.#live = null;
    if (this.#recordOf(live)?.state === "calling") this.#store(live, isOfKey ? "turned-away" : "finished", result);
  }

  #store(position: Position, state: "turned-away" | "finished", result: RunResult): void {
    this.#write(position, { state, sealed: this.#vault().encrypt(String(position.entry), result) });
  }

  #dropResult(): void {
    this.#live?.collection.resolve(true);
    this.#live = null;
  }

  #storedResult(turn: Position): RunResult | null {
    const record = this.#recordOf(turn);
    if (!record || !("sealed" in record)) return null;
    const result = this.#vault().decrypt<StoredResult>(String(turn.entry), record.sealed);
    if (!("text" in result)) return result;
    const { text, ...answered } = result;
    return { ...answered, parts: [{ kind: "text", text }] };
  }

  #write({ entry, call = 0 }: Position, state: CallState): void {
    const record = { entry, call, atMs: Date.now(), ...state };
    if (!this.#record) this.ctx.waitUntil(this.ctx.storage.setAlarm(record.atMs + RECORD_KEPT_MS));
    this.ctx.storage.kv.put("call", record);
    this.#record = record;
    this.#nextRecord.resolve();
    this.#nextRecord = Promise.withResolvers();
  }

  #vault(): Vault {
    this.#keys ??= Vault.fromKeyList(this.env.TOLLGATE_KEY, this.ctx.id.toString());
    return this.#keys;
  }
}
