import { createHmac } from "node:crypto";
import { nowSeconds, type Timers } from "../timers.ts";
import type { Settings } from "./types.ts";

const RETRY_SECONDS = [0, 60, 300];
const DELAYED_RETRY_SECONDS = Array<number>(24).fill(3600);

interface Failure {
  reason: "http_timeout" | "connection_failed" | "http_error";
  final?: boolean;
}

/** Posts signed events to the request URL, each on its own and in no promised order. */
export class EventSender {
  url: string | undefined;
  /** The bodies of the events that Slack gave up on. */
  readonly lost: string[] = [];
  readonly #settings: Settings;
  readonly #timers: Timers;
  readonly #awaitingIdle: (() => void)[] = [];
  #unsettled = 0;
  #stopped = false;

  constructor(settings: Settings, timers: Timers) {
    this.#settings = settings;
    this.#timers = timers;
  }

  /** With no request URL there is no subscription, so nothing is kept for later. */
  send(body: string, { afterMs = 0, asRetry = false } = {}): void {
    if (this.url === undefined || this.#stopped) return;
    this.#track(this.#deliver(this.url, body, afterMs, asRetry));
  }

  /** A press is posted once, and never again. */
  sendPress(form: string): void {
    if (this.url === undefined || this.#stopped) return;
    this.#track(this.#attempt(this.url, form, { "content-type": "application/x-www-form-urlencoded" }));
  }

  post(url: string, body: string, extraHeaders: Record<string, string> = {}): Promise<Response> {
    const timestamp = `${nowSeconds()}`;
    const digest = createHmac("sha256", this.#settings.signingSecret).update(`v0:${timestamp}:${body}`).digest("hex");
    const headers = {
      "content-type": "application/json",
      "x-slack-request-timestamp": timestamp,
      "x-slack-signature": `v0=${digest}`,
      ...extraHeaders,
    };
    this.#settings.calls.event++;
    return fetch(url, { method: "POST", headers, body, redirect: "manual" });
  }

  async idle(): Promise<void> {
    if (this.#unsettled > 0 && !this.#stopped) await new Promise<void>((resolve) => this.#awaitingIdle.push(resolve));
  }

  stop(): void {
    this.#stopped = true;
    this.#release();
  }

  #track(delivery: Promise<unknown>): void {
    this.#unsettled++;
    void delivery.finally(() => {
      if (--this.#unsettled === 0) this.#release();
    });
  }

  #release(): void {
    for (const resolve of this.#awaitingIdle.splice(0)) resolve();
  }

  async #deliver(url: string, body: string, afterMs: number, asRetry: boolean): Promise<void> {
    const attempt = (headers?: Record<string, string>) => this.#attempt(this.url ?? url, body, headers);
    if (afterMs > 0) await this.#timers.sleep(afterMs);
    const fault = asRetry ? undefined : this.#settings.faults.take("event");
    const first = asRetry || fault === "lose-first-try" ? undefined : attempt();
    let failure: Failure | undefined = { reason: fault === "lose-first-try" ? "connection_failed" : "http_timeout" };
    if (fault === "lose-ack") await first;
    else if (first && fault !== "overlapping-retry") failure = await first;

    const waits = [...RETRY_SECONDS, ...(this.#settings.delayedEvents ? DELAYED_RETRY_SECONDS : [])];
    for (const [index, seconds] of waits.entries()) {
      if (!failure || failure.final || this.#stopped) break;
      await this.#timers.sleep(seconds * 1000 * this.#settings.retryScale);
      failure = await attempt({ "x-slack-retry-num": `${index + 1}`, "x-slack-retry-reason": failure.reason });
    }
    await first;
    if (failure) this.lost.push(body);
  }

  /** A timeout leaves the request running, so that the retry can overlap it. */
  #attempt(url: string, body: string, headers?: Record<string, string>): Promise<Failure | undefined> {
    return new Promise((resolve) => {
      const cancel = this.#timers.after(this.#settings.ackTimeoutMs, () => resolve({ reason: "http_timeout" }));
      void this.post(url, body, headers)
        .then(failureOf)
        .then(resolve, () => resolve({ reason: "connection_failed" }))
        .finally(cancel);
    });
  }
}

async function failureOf(response: Response): Promise<Failure | undefined> {
  await response.arrayBuffer();
  return response.ok ? undefined : { reason: "http_error", final: response.headers.get("x-slack-no-retry") === "1" };
}
