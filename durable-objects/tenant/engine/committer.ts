// Runs transactions, and afterwards does what they asked for: sends wake-ups to the queue, sets the alarm and writes the log.

import { MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import { log } from "../../../shared/platform/log.ts";
import type { Env } from "../../env.ts";
import type { Waiters } from "../../waiters.ts";
import { begin, type Effects, type Journal, type Transaction } from "./transaction.ts";
import { nextDueAtMs } from "./upkeep.ts";
import { WakeUps } from "./wake-ups.ts";

/** An alarm reads every open entry, so the more there are, the longer it rests: a second for 10,000. */
const ENTRIES_A_MS_OF_REST = 10;

export type Mutation<Result> = (tx: Transaction) => Result extends Promise<unknown> ? never : Result;

/** Runs changes to the journal. Those that arrive together share one commit, one queue batch and one alarm. */
export class Committer {
  readonly wakeUps: WakeUps;
  readonly #ctx: DurableObjectState;
  readonly #env: Env;
  readonly #journal: Journal;
  readonly #waiters: Waiters;
  #pending: (() => void)[] = [];
  #effects: Effects[] = [];
  /** Null when it is not known, as after a restart. */
  #alarmAtMs: number | null = null;

  constructor(ctx: DurableObjectState, env: Env, journal: Journal, waiters: Waiters) {
    this.wakeUps = new WakeUps(env.STEPS, waiters);
    this.#ctx = ctx;
    this.#env = env;
    this.#journal = journal;
    this.#waiters = waiters;
  }

  /** `change` is synchronous, so nothing can come between its reads and its writes. If it throws, only it is undone. */
  run<Result>(change: Mutation<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#pending.length === 0) setTimeout(() => this.#flush(), 0);
      this.#pending.push(() => {
        const tx = begin(this.#journal, Date.now());
        try {
          resolve(
            this.#ctx.storage.transactionSync(() => {
              const result = change(tx);
              tx.entries.flush();
              return result;
            }),
          );
          this.#effects.push(tx.effects);
        } catch (error) {
          tx.caches.dropAll();
          reject(error);
        }
      });
    });
  }

  /** The alarm has fired, or may have been lost. */
  forgetAlarm(): void {
    this.#alarmAtMs = null;
  }

  #flush(): void {
    for (const run of this.#pending.splice(0)) run();
    const effects = this.#effects.splice(0);
    this.#arm(effects.reduce((soonest, { dueAtMs }) => Math.min(soonest, dueAtMs), Number.POSITIVE_INFINITY));
    // Forgetting a speaker ends their question and erases its reply in one commit.
    for (const key of effects.flatMap(({ collectable }) => collectable))
      this.#waiters.tell(key, () => this.#journal.mailbox.get(key, Date.now()) ?? "expired");
    for (const [event, identifiers] of effects.flatMap(({ logged }) => logged))
      if (this.#env.TOLLGATE_LOG_ENTRIES || !("entry" in identifiers)) log(event, identifiers);
    const sending = this.wakeUps.dispatch(this.#journal.tenant.config.name, effects);
    if (sending) this.#ctx.waitUntil(sending);
  }

  /** Only ever moves the alarm earlier. One that fires with nothing due costs less than a write for every step. */
  #arm(dueAtMs: number): void {
    const nowMs = Date.now();
    // An alarm that is long overdue will never fire.
    const armedMs = this.#alarmAtMs !== null && this.#alarmAtMs > nowMs - MINUTE_MS ? this.#alarmAtMs : null;
    const restedAtMs = nowMs + Math.floor(this.#journal.entries.openCount / ENTRIES_A_MS_OF_REST);
    const wantedMs = Math.max(restedAtMs, armedMs === null ? nextDueAtMs(this.#journal) : dueAtMs);
    this.#alarmAtMs = armedMs ?? Number.POSITIVE_INFINITY;
    if (wantedMs >= this.#alarmAtMs) return;
    // An alarm set for this very moment from inside the handler is lost.
    this.#alarmAtMs = Math.max(wantedMs, nowMs + 1);
    this.#ctx.waitUntil(this.#ctx.storage.setAlarm(this.#alarmAtMs));
  }
}
