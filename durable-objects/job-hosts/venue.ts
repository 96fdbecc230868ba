import { DurableObject } from "cloudflare:workers";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { orTimeout } from "../../shared/platform/timing.ts";
import type { WakeUp } from "../../shared/protocol/tasks.ts";
import type { Env } from "../env.ts";

/** Jobs that wait for a venue. Kept only in memory: an offer is a hint, which its tenant repeats until it is claimed. */
export class Offers {
  /** By tenant, in the order in which they will be served, so that one tenant's backlog does not hold up another. */
  readonly #waiting = new Map<string, Set<number>>();

  add({ tenant, entry }: WakeUp): void {
    this.#waiting.set(tenant, (this.#waiting.get(tenant) ?? new Set<number>()).add(entry));
  }

  take(): WakeUp | null {
    for (const [tenant, entries] of this.#waiting) {
      const [entry = 0, ...rest] = entries;
      this.#waiting.delete(tenant);
      if (rest.length > 0) this.#waiting.set(tenant, new Set(rest));
      return { tenant, entry };
    }
    return null;
  }
}

/** A runner with a free place asks again every 20 s. */
const ATTENDED_MS = 30 * SECOND_MS;

/** Where runners wait for work. It stores nothing: the claim is made in the tenant's journal. */
export class Venue extends DurableObject<Env> {
  readonly #offers = new Offers();
  readonly #waiting = new Set<(news: "offered") => void>();
  #askedAtMs = Number.NEGATIVE_INFINITY;

  isAttended(): boolean {
    return Date.now() - this.#askedAtMs < ATTENDED_MS;
  }

  offer(offer: WakeUp): void {
    this.#offers.add(offer);
    for (const wake of this.#waiting) wake("offered");
  }

  /** A runner that has gone leaves its wait behind, so one that waited is only told of an offer, and must ask again. */
  async next(waitMs: number): Promise<WakeUp | "offered" | null> {
    this.#askedAtMs = Date.now();
    const offer = this.#offers.take();
    if (offer) return offer;
    const { promise, resolve } = Promise.withResolvers<"offered" | null>();
    this.#waiting.add(resolve);
    const news = await orTimeout(waitMs, promise, null);
    this.#waiting.delete(resolve);
    return news;
  }
}
