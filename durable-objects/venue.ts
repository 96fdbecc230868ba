import { DurableObject } from "cloudflare:workers";
import type { WakeUp } from "../shared/orders.ts";
import { within } from "../shared/timing.ts";
import type { Env } from "./env.ts";

/**
 * Where runners wait for work. It stores nothing: an offer is only a hint, which its tenant repeats until the job is
 * claimed, and the claim is made in the tenant's journal.
 */
export class Venue extends DurableObject<Env> {
  /** By tenant, in the order in which they will be served, so that one tenant's backlog does not hold up another. */
  readonly #offers = new Map<string, Set<number>>();
  readonly #waiting = new Set<(offer: WakeUp) => void>();

  offer(offer: WakeUp): void {
    // The newest, since a runner that has gone away leaves its wait behind.
    const runner = [...this.#waiting].at(-1);
    if (runner) {
      this.#waiting.delete(runner);
      runner(offer);
    } else {
      this.#offers.set(offer.tenant, (this.#offers.get(offer.tenant) ?? new Set<number>()).add(offer.entry));
    }
  }

  async next(waitMs: number): Promise<WakeUp | null> {
    for (const [tenant, entries] of this.#offers) {
      const [entry = 0, ...rest] = entries;
      this.#offers.delete(tenant);
      if (rest.length > 0) this.#offers.set(tenant, new Set(rest));
      return { tenant, entry };
    }
    const { promise, resolve } = Promise.withResolvers<WakeUp | null>();
    this.#waiting.add(resolve);
    const offer = await within(waitMs, promise, null);
    this.#waiting.delete(resolve);
    return offer;
  }
}
