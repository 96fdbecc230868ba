// Gets a step to each entry that is woken: the caller that offered to be one, a step that stands by, or else a new one
// from the queue. None of this is stored. Whatever is lost here, the alarm wakes again.

import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { FairQueue, waitingLineOf } from "../../../shared/domain/entry/fair-queue.ts";
import { SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { backoffMs } from "../../../shared/domain/util/retry.ts";
import { logError } from "../../../shared/platform/log.ts";
import { sleep } from "../../../shared/platform/timing.ts";
import { type StandbyNews, standbyTopic } from "../../../shared/protocol/topics.ts";
import type { Env } from "../../env.ts";
import type { Waiters } from "../../waiters.ts";
import type { Effects } from "./transaction.ts";

const QUEUE_BATCH = 100;
const SEND_ATTEMPTS = 4;
/** A round trip between continents, and some. */
const STANDBY_CLAIMS_WITHIN_MS = SECOND_MS / 2;

export class WakeUps {
  readonly #queue: Env["STEPS"];
  readonly #lines = { work: new FairQueue(), notices: new FairQueue(), ungated: new FairQueue() };
  readonly #waiters: Waiters;
  /** The entries that a standby has been told of and has yet to claim. */
  readonly #offers = new Map<number, AbortController>();

  constructor(queue: Env["STEPS"], waiters: Waiters) {
    this.#queue = queue;
    this.#waiters = waiters;
  }

  arrived(entry: number): void {
    for (const line of Object.values(this.#lines)) line.leave(entry);
    this.#offers.get(entry)?.abort();
  }

  /** Acts on one commit. Null if that leaves nothing for the queue. */
  dispatch(tenant: string, effects: Effects[]): Promise<unknown> | null {
    const woken = effects.flatMap((each) => each.woken);
    const attended = woken.filter(({ id }) => this.#waiters.has(standbyTopic(id)));
    for (const { id } of woken) this.#tellStandbys(id, "woken");
    for (const id of effects.flatMap(({ settled }) => settled)) this.#tellStandbys(id, "closed");

    const due = this.#letIn(woken);
    for (const { volunteer, woken: own } of effects)
      if (volunteer) volunteer.entry = own.find(({ id, workflow }) => workflow === "chat" && due.delete(id))?.id;
    const sending = attended.flatMap(({ id }) => (due.delete(id) ? this.#sendUnlessClaimed(tenant, id) : []));
    if (due.size > 0) sending.push(this.#send(tenant, [...due]));
    return sending.length > 0 ? Promise.all(sending) : null;
  }

  /** Nothing but its claim shows that a standby is still alive. */
  async #sendUnlessClaimed(tenant: string, entry: number): Promise<void> {
    const offer = new AbortController();
    this.#offers.set(entry, offer);
    await sleep(STANDBY_CLAIMS_WITHIN_MS, offer.signal);
    if (this.#offers.get(entry) === offer) this.#offers.delete(entry);
    if (!offer.signal.aborted) await this.#send(tenant, [entry]);
  }

  #tellStandbys(entry: number, news: StandbyNews): void {
    this.#waiters.tell(standbyTopic(entry), () => news);
  }

  /** Work that has begun goes at once, and a flood of new work waits here for the tenant's share. */
  #letIn(woken: OpenEntry[]): Set<number> {
    const due = new Set<number>();
    for (const entry of woken) {
      const line = waitingLineOf(entry);
      if (line) this.#lines[line].join(entry.id);
      else due.add(entry.id);
    }
    for (const line of Object.values(this.#lines)) for (const id of line.letIn(Date.now())) due.add(id);
    return due;
  }

  async #send(tenant: string, entries: number[]): Promise<void> {
    for (let sent = 0, failures = 0; sent < entries.length; ) {
      try {
        const batch = entries.slice(sent, sent + QUEUE_BATCH);
        await this.#queue.sendBatch(batch.map((entry) => ({ body: { tenant, entry } })));
        sent += batch.length;
      } catch (error) {
        if (++failures === SEND_ATTEMPTS) return logError("queue-send-failed", error, { tenant });
        await sleep(backoffMs(failures, 2 * SECOND_MS));
      }
    }
  }
}
