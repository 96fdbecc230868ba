import { z } from "zod";
import type { Timers } from "../timers.ts";
import { apiError, badRequest, tooManyRequests } from "./errors.ts";
import type { Settings } from "./types.ts";
import type { UpdateQueue } from "./update-queue.ts";
import { type Webhook, WebhookSender } from "./webhook-sender.ts";

export const DEFAULT_MAX_CONNECTIONS = 40;

const allowedUpdates = z.array(z.string()).optional();
export const deleteWebhookArguments = z.object({ drop_pending_updates: z.boolean().default(false) });
export const setWebhookArguments = deleteWebhookArguments.extend({
  url: z.string().default(""),
  secret_token: z.string().optional(),
  max_connections: z.coerce.number().default(DEFAULT_MAX_CONNECTIONS),
  allowed_updates: allowedUpdates,
});
export const getUpdatesArguments = z.object({
  offset: z.coerce.number().default(0),
  limit: z.coerce.number().default(100),
  timeout: z.coerce.number().default(0),
  allowed_updates: allowedUpdates,
});

/** The two ways of receiving updates, webhook and polling, each of which shuts out the other. */
export class UpdateMethods {
  readonly #settings: Settings;
  readonly #queue: UpdateQueue;
  readonly #timers: Timers;
  #sender: WebhookSender | undefined;
  #endPoll: ((conflict?: string) => void) | undefined;
  #lastPoll = { offset: 0, atMs: -Infinity };
  #lastConflictAtMs = -Infinity;
  #lastSetAtMs = -Infinity;

  constructor(settings: Settings, queue: UpdateQueue, timers: Timers) {
    this.#settings = settings;
    this.#queue = queue;
    this.#timers = timers;
    queue.onQueued = (update) => (this.#sender ? this.#sender.add(update) : this.#endPoll?.());
  }

  get webhook(): Webhook | undefined {
    return this.#sender?.webhook;
  }

  useWebhook(webhook: Webhook | undefined): void {
    this.#sender?.stop();
    this.#sender = webhook && new WebhookSender(this.#settings, this.#queue, webhook);
    if (webhook) this.#endPoll?.("terminated by setWebhook request");
  }

  stop(): void {
    this.#sender?.stop();
    this.#endPoll?.();
  }

  /** Returns the reply's description. */
  setWebhook(args: z.infer<typeof setWebhookArguments>): string {
    if (args.url === "") return this.deleteWebhook(args);
    if (this.#isWithin(1000, this.#lastSetAtMs)) throw tooManyRequests(1);
    this.#lastSetAtMs = Date.now();

    const webhook = { url: args.url, secret: args.secret_token, maxConnections: clamp(args.max_connections, 1, 100) };
    const kinds = args.allowed_updates ?? this.#queue.allowedKinds;
    const unchanged = JSON.stringify([webhook, kinds]) === JSON.stringify([this.webhook, this.#queue.allowedKinds]);
    if (unchanged && !args.drop_pending_updates) return "Webhook is already set";
    // As on the real server, a call that is about to be rejected has already removed the old webhook.
    this.deleteWebhook(args);
    checkWebhook(webhook);
    this.#queue.allowedKinds = kinds;
    this.useWebhook(webhook);
    return "Webhook was set";
  }

  deleteWebhook(args: z.infer<typeof deleteWebhookArguments>): string {
    const description = this.webhook ? "Webhook was deleted" : "Webhook is already deleted";
    this.useWebhook(undefined);
    if (args.drop_pending_updates) this.#queue.keepNewest(0);
    return description;
  }

  getWebhookInfo() {
    const { pending, allowedKinds } = this.#queue;
    return {
      url: this.webhook?.url ?? "",
      has_custom_certificate: false,
      pending_update_count: pending.size,
      max_connections: this.webhook?.maxConnections,
      allowed_updates: allowedKinds.length > 0 ? allowedKinds : undefined,
      ...this.#sender?.lastError,
    };
  }

  async getUpdates({ offset, limit, timeout, allowed_updates }: z.infer<typeof getUpdatesArguments>) {
    if (this.webhook) {
      await this.#conflict(
        "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
      );
    }
    this.#endPoll?.("terminated by other getUpdates request; make sure that only one bot instance is running");
    if (allowed_updates) this.#queue.allowedKinds = allowed_updates;

    const repeatsWithin = (ms: number) => offset === this.#lastPoll.offset && this.#isWithin(ms, this.#lastPoll.atMs);
    const count = repeatsWithin(500) ? 1 : clamp(limit, 1, 100);
    const waitMs = clamp(timeout * 1000, repeatsWithin(3000) ? 3000 * this.#settings.retryScale : 0, 50_000);
    this.#lastPoll = { offset, atMs: Date.now() };

    this.#confirm(offset);
    const conflict = this.#queue.pending.size === 0 && waitMs > 0 ? await this.#longPoll(waitMs) : undefined;
    if (conflict) await this.#conflict(conflict);
    return this.#read(count);
  }

  #confirm(offset: number): void {
    if (offset < 0) this.#queue.keepNewest(-offset);
    const firstKept = offset > this.#queue.nextId + 10 ? 0 : offset;
    for (const update of this.#queue.pending) {
      if (update.outOfSequence) continue;
      if (update.id >= firstKept && Date.now() <= update.expiresAtMs) return;
      this.#queue.remove(update);
    }
  }

  #read(count: number): unknown[] {
    const batch: { id: number; body: string }[] = [];
    for (const update of this.#queue.pending) {
      if (update.outOfSequence) this.#queue.remove(update);
      if (batch.push(update) >= count) break;
    }
    return batch.sort((a, b) => a.id - b.id).map(({ body }) => JSON.parse(body));
  }

  /** Resolves with the conflict that ended the wait, if one did. */
  #longPoll(waitMs: number): Promise<string | undefined> {
    return new Promise((resolve) => {
      const cancel = this.#timers.after(waitMs, () => this.#endPoll?.());
      this.#endPoll = (conflict) => {
        this.#endPoll = undefined;
        cancel();
        resolve(conflict);
      };
    });
  }

  async #conflict(reason: string): Promise<never> {
    if (this.#isWithin(3000, this.#lastConflictAtMs)) await this.#timers.sleep(3000 * this.#settings.retryScale);
    else this.#lastConflictAtMs = Date.now();
    throw apiError(409, `Conflict: ${reason}`);
  }

  #isWithin(ms: number, sinceMs: number): boolean {
    return Date.now() - sinceMs < ms * this.#settings.retryScale;
  }
}

function checkWebhook({ url: address, secret = "" }: Webhook): void {
  const url = URL.parse(address);
  if (!url) throw badRequest("invalid webhook URL specified");
  if (secret.length > 256) throw badRequest("secret token is too long");
  if (/[^\w-]/.test(secret)) throw badRequest("secret token contains unallowed characters");
  // Unlike the real service, so that a gateway on this computer can register itself.
  if (url.protocol === "http:" && ["127.0.0.1", "localhost", "[::1]"].includes(url.hostname)) return;
  if (url.protocol !== "https:") throw badRequest("bad webhook: An HTTPS URL must be provided for webhook");
  if (!["", "80", "88", "8443"].includes(url.port)) {
    throw badRequest("bad webhook: Webhook can be set up only on ports 80, 88, 443 or 8443");
  }
}

function clamp(value: number, least: number, most: number): number {
  return Math.min(most, Math.max(least, value));
}
