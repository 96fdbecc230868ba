import { nowSeconds, Timers } from "../timers.ts";
import type { Settings } from "./types.ts";
import type { Update, UpdateQueue } from "./update-queue.ts";

const BACK_OFF_SECONDS = [0, 2, 4, 8, 16, 32];
const MAX_RETRY_AFTER_SECONDS = 3600;

export interface Webhook {
  url: string;
  secret: string | undefined;
  maxConnections: number;
}

interface Lane {
  name: string;
  updates: Set<Update>;
  failures: number;
}

interface Failure {
  reason: string;
  retryAfterSeconds?: number;
}

/** Posts updates to one webhook: in order within a lane, and lanes side by side. */
export class WebhookSender {
  readonly webhook: Webhook;
  lastError: { last_error_date: number; last_error_message: string } | undefined;
  readonly #settings: Settings;
  readonly #queue: UpdateQueue;
  readonly #timers = new Timers();
  readonly #lanes = new Map<string, Lane>();
  readonly #ready = new Set<Lane>();
  #connections = 0;
  #stopped = false;

  constructor(settings: Settings, queue: UpdateQueue, webhook: Webhook) {
    this.#settings = settings;
    this.#queue = queue;
    this.webhook = webhook;
    for (const update of [...queue.pending]) this.add(update);
  }

  add(update: Update): void {
    const lane = this.#lanes.get(update.lane) ?? { name: update.lane, updates: new Set(), failures: 0 };
    this.#lanes.set(lane.name, lane);
    if (lane.updates.add(update).size === 1) this.#resume(lane);
  }

  stop(): void {
    this.#stopped = true;
    this.#timers.clear();
  }

  #resume(lane: Lane): void {
    if (lane.updates.size > 0) this.#ready.add(lane);
    else this.#lanes.delete(lane.name);
    this.#fillConnections();
  }

  #fillConnections(): void {
    for (const lane of this.#ready) {
      if (this.#stopped || this.#connections >= this.webhook.maxConnections) return;
      this.#ready.delete(lane);
      const [oldest] = lane.updates;
      if (oldest) void this.#attempt(lane, oldest);
    }
  }

  async #attempt(lane: Lane, update: Update): Promise<void> {
    this.#connections++;
    const failure = await (Date.now() > update.expiresAtMs ? undefined : this.#postWithTimeout(update));
    this.#connections--;
    if (failure) {
      if (this.#stopped) return;
      this.lastError = { last_error_date: nowSeconds(), last_error_message: failure.reason };
      // The real cap is random between 60 and 120 s; the id spreads it the same way on every run.
      const backOff = BACK_OFF_SECONDS[lane.failures++] ?? 60 + (update.id % 61);
      const delayMs = (failure.retryAfterSeconds ?? backOff) * 1000 * this.#settings.retryScale;
      if (Date.now() + delayMs <= update.expiresAtMs) {
        this.#timers.after(delayMs, () => this.#resume(lane));
        this.#fillConnections();
        return;
      }
    }
    lane.updates.delete(update);
    lane.failures = 0;
    this.#queue.remove(update);
    this.#resume(lane);
  }

  /** A timeout leaves the request running, so that the retry can overlap it. */
  #postWithTimeout(update: Update): Promise<Failure | undefined> {
    return new Promise((resolve) => {
      const cancel = this.#timers.after(this.#settings.readTimeoutMs, () =>
        resolve({ reason: "Read timeout expired" }),
      );
      void this.#post(update)
        .then(resolve, () => resolve({ reason: "Connection reset by peer" }))
        .finally(cancel);
    });
  }

  async #post({ body }: Update): Promise<Failure | undefined> {
    const { url, secret } = this.webhook;
    const headers = {
      "content-type": "application/json",
      ...(secret && { "x-telegram-bot-api-secret-token": secret }),
    };
    this.#settings.calls.webhook++;
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual" });
    await response.arrayBuffer();
    if (response.ok) {
      return this.#settings.faults.take("webhook") === "lose-ack" ? { reason: "Connection reset by peer" } : undefined;
    }
    const asked = Number(response.headers.get("retry-after"));
    return {
      reason: `Wrong response from the webhook: ${response.status} ${response.statusText}`.trim(),
      retryAfterSeconds: asked > 0 ? Math.min(asked, MAX_RETRY_AFTER_SECONDS) : undefined,
    };
  }
}
