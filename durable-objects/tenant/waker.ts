import type { OpenEntry } from "../../shared/domain/entry.ts";
import { backoffMs, SECOND_MS } from "../../shared/domain/limits.ts";
import { lineOf, Turnstile } from "../../shared/domain/turnstile.ts";
import { logError } from "../../shared/log.ts";
import { sleep } from "../../shared/timing.ts";
import type { Env } from "../env.ts";

const QUEUE_BATCH = 100;
const SEND_ATTEMPTS = 4;

/** Sends a tenant's wake-ups. Work that has begun goes at once, and a flood of new work waits here and not in the queue. */
export class Waker {
  readonly #queue: Env["STEPS"];
  readonly #turnstiles = { work: new Turnstile(), notices: new Turnstile(), ungated: new Turnstile() };

  constructor(queue: Env["STEPS"]) {
    this.#queue = queue;
  }

  arrived(entry: number): void {
    for (const turnstile of Object.values(this.#turnstiles)) turnstile.leave(entry);
  }

  /** Null if there is nothing to send. Whatever does not get through, the alarm sends again. */
  wake(tenant: string, woken: OpenEntry[]): Promise<void> | null {
    const entries: number[] = [];
    for (const entry of woken) {
      const line = lineOf(entry);
      if (line) this.#turnstiles[line].join(entry.id);
      else entries.push(entry.id);
    }
    for (const turnstile of Object.values(this.#turnstiles)) entries.push(...turnstile.letIn(Date.now()));
    return entries.length > 0 ? this.#send(tenant, entries) : null;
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
