const LIFETIME_MS = 24 * 3_600_000;
const PRESS_LIFETIME_MS = 150_000;

export interface Update {
  id: number;
  lane: string;
  /** Serialised once, because a retry carries the same bytes. */
  body: string;
  expiresAtMs: number;
  /** No offset can confirm a repeated update or one from before an id restart, so polling hands it out once. */
  outOfSequence?: boolean;
}

/** The bot's unconfirmed updates, oldest first, whichever way they are fetched. */
export class UpdateQueue {
  readonly pending = new Set<Update>();
  nextId = 700_000_001;
  /** Empty allows every kind that is simulated. */
  allowedKinds: string[] = [];
  onQueued: ((update: Update) => void) | undefined;
  readonly #awaitingEmpty: (() => void)[] = [];

  publish(kind: string, lane: string, payload: unknown): Update | undefined {
    if (this.allowedKinds.length > 0 && !this.allowedKinds.includes(kind)) return undefined;
    const id = this.nextId++;
    const body = JSON.stringify({ update_id: id, [kind]: payload });
    return this.#add({
      id,
      lane,
      body,
      expiresAtMs: Date.now() + (kind === "callback_query" ? PRESS_LIFETIME_MS : LIFETIME_MS),
    });
  }

  repeat(update: Update): void {
    this.#add({ ...update, outOfSequence: true });
  }

  restartIds(nextId: number): void {
    for (const update of this.pending) update.outOfSequence = true;
    this.nextId = nextId;
  }

  remove(update: Update): void {
    this.pending.delete(update);
    if (this.pending.size === 0) for (const resolve of this.#awaitingEmpty.splice(0)) resolve();
  }

  keepNewest(count: number): void {
    for (const update of this.pending) if (this.pending.size > count) this.remove(update);
  }

  async emptied(): Promise<void> {
    if (this.pending.size > 0) await new Promise<void>((resolve) => this.#awaitingEmpty.push(resolve));
  }

  #add(update: Update): Update {
    this.pending.add(update);
    this.onQueued?.(update);
    return update;
  }
}
