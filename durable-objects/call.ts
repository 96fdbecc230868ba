import { DurableObject } from "cloudflare:workers";
import { NO_USAGE, type Usage } from "../shared/domain/billing/price.ts";
import type { RunResult } from "../shared/domain/chat/run.ts";
import { DAY_MS, LEASE_MS, SECOND_MS, THREAD_KEPT_MS } from "../shared/domain/util/limits.ts";
import { Vault } from "../shared/platform/crypto.ts";
import { orTimeout } from "../shared/platform/timing.ts";
import { type RuntimeTarget, runtimeKind } from "../shared/runtimes/index.ts";
import { LOST } from "../shared/runtimes/model-api/refusals.ts";
import type { CallKeeper, Submission, Turn } from "../shared/runtimes/runtime.ts";
import type { Env } from "./env.ts";

/** The lane's newest call. Any older entry has had its chance, so one record is enough to refuse every late replay. */
type CallRecord = { entry: number; atMs: number } & (
  | { state: "calling" | "closed" }
  | { state: "turned-away" | "finished"; sealed: Uint8Array }
);

/** An answer may have been stored as one text. */
type StoredResult = RunResult | (Omit<Extract<RunResult, { kind: "answered" }>, "parts"> & { text: string });

/** It lasts until its result has been collected or stored. */
interface LiveCall {
  entry: number;
  result: Promise<RunResult>;
  finished: RunResult | null;
  controller: AbortController;
  collection: PromiseWithResolvers<boolean>;
}

/** The journal commits most results at once. Storing those here too would be two more commits, to write and to erase. */
const COLLECTED_WITHIN_MS = SECOND_MS / 2;
/** Far past any turn's deadline, and long enough for the turns of a conversation to share one alarm. */
const RECORD_KEPT_MS = DAY_MS;

/** Makes a model API safe to ask twice: it records the turn, calls once, outlives the step, and answers replays. */
export class Call extends DurableObject<Env> implements CallKeeper<RuntimeTarget> {
  #live: LiveCall | null = null;
  /** Safe to keep in memory, since a write that fails resets the object. */
  #record = this.ctx.storage.kv.get<CallRecord>("call");
  #keys: Vault | undefined;

  async submit(target: RuntimeTarget, submission: Submission, waitMs: number): Promise<RunResult> {
    if (this.#mayStart(submission.entry)) {
      // Records are deleted in the end, so a replay from long ago must not start anything either.
      if (Date.now() > submission.deadlineMs) return { kind: "deferred" };
      this.#start(target, submission);
    }
    return this.result(submission, waitMs);
  }

  async result({ entry, key }: Turn, waitMs: number): Promise<RunResult> {
    if (this.#live?.entry === entry) return orTimeout(waitMs, this.#live.result, { kind: "running", id: key });
    // Recorded as calling, with no call in memory: it was collected, or the object died. The turn is not run again.
    return this.#storedResult(entry) ?? LOST;
  }

  async cancel({ entry }: Turn): Promise<Usage | null> {
    const live = this.#live?.entry === entry ? this.#live : null;
    const result = live?.finished ?? this.#storedResult(entry);
    const neverRan = this.#mayStart(entry) || result?.kind === "rejected";
    const usage = neverRan ? NO_USAGE : result && "usage" in result ? result.usage : null;
    live?.controller.abort();
    if (live?.finished) this.#dropResult();
    if ((this.#record?.entry ?? 0) <= entry) this.#write({ entry, state: "closed", atMs: Date.now() });
    return usage;
  }

  async collected({ entry }: Turn): Promise<void> {
    if (this.#live?.entry === entry && this.#live.finished) this.#dropResult();
    const record = this.#record;
    if (record?.entry === entry && record.state === "finished")
      this.#write({ entry, state: "closed", atMs: Date.now() });
  }

  override async alarm(): Promise<void> {
    const keptMs = this.#record?.state === "finished" ? THREAD_KEPT_MS : RECORD_KEPT_MS;
    const expiresAtMs = (this.#record?.atMs ?? 0) + keptMs;
    if (expiresAtMs > Date.now()) return this.ctx.storage.setAlarm(expiresAtMs);
    this.#record = undefined;
    await this.ctx.storage.deleteAll();
  }

  #mayStart(entry: number): boolean {
    const record = this.#record;
    return !record || record.entry < entry || (record.entry === entry && record.state === "turned-away");
  }

  #start(target: RuntimeTarget, submission: Submission): void {
    const kind = runtimeKind(target);
    if (!("callOnce" in kind)) throw new TypeError("This runtime needs no Call object");
    const { entry, deadlineMs } = submission;
    // The platform holds the request back until this write is durable.
    this.#write({ entry, state: "calling", atMs: Date.now() });
    this.#live?.controller.abort();

    const controller = new AbortController();
    // The journal cancels a late turn. This is for when it cannot.
    const backstop = setTimeout(() => controller.abort(), deadlineMs + LEASE_MS - Date.now());
    const result = kind.callOnce(target, submission, controller.signal).finally(() => clearTimeout(backstop));
    this.#live = { entry, result, finished: null, controller, collection: Promise.withResolvers() };
    this.ctx.waitUntil(this.#finish(this.#live));
  }

  async #finish(live: LiveCall): Promise<void> {
    const { entry } = live;
    const result = await live.result;
    live.finished = result;
    // A call that was refused for its key did not run, and may come again with a new one.
    const isOfKey = result.kind === "rejected" && result.cause === "runtime-credential";
    const state = result.kind === "deferred" || isOfKey ? "turned-away" : "finished";
    if (state === "finished" && (await orTimeout(COLLECTED_WITHIN_MS, live.collection.promise, false))) return;
    if (this.#live === live) this.#live = null;
    if (this.#record?.entry === entry && this.#record.state === "calling")
      this.#write({ entry, state, atMs: Date.now(), sealed: this.#vault().encrypt(String(entry), result) });
  }

  #dropResult(): void {
    this.#live?.collection.resolve(true);
    this.#live = null;
  }

  #storedResult(entry: number): RunResult | null {
    const record = this.#record;
    if (record?.entry !== entry || !("sealed" in record)) return null;
    const result = this.#vault().decrypt<StoredResult>(String(entry), record.sealed);
    if (!("text" in result)) return result;
    const { text, ...answered } = result;
    return { ...answered, parts: [{ kind: "text", text }] };
  }

  #write(record: CallRecord): void {
    if (!this.#record) this.ctx.waitUntil(this.ctx.storage.setAlarm(record.atMs + RECORD_KEPT_MS));
    this.ctx.storage.kv.put("call", record);
    this.#record = record;
  }

  #vault(): Vault {
    this.#keys ??= Vault.fromKeyList(this.env.TOLLGATE_KEY, this.ctx.id.toString());
    return this.#keys;
  }
}
