import { connectSender } from "../../shared/channels/index.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { withTimeout } from "../../shared/platform/timing.ts";
import type { Place } from "../../shared/protocol/tasks.ts";

/** An answer that comes sooner needs no indicator. */
const FIRST_AFTER_MS = 300;
/** Telegram shows one for 5 s. */
const AGAIN_AFTER_MS = 4.5 * SECOND_MS;
const TIMEOUT_MS = 2 * SECOND_MS;

/** The typing indicators of one batch. They take turns on a single connection, and no step waits for them. */
export class TypingIndicators {
  #line: Promise<unknown> = Promise.resolve();

  async during<Result>(place: Place | null, work: Promise<Result>): Promise<Result> {
    const channel = place && connectSender(place.channel);
    if (!place || !channel?.showTyping) return work;
    let working = true;
    const show = () => {
      this.#line = this.#line.then(async () => {
        if (!working) return;
        const fades = await withTimeout(TIMEOUT_MS, async (signal) => channel.showTyping?.(place.address, signal));
        if (working && fades) timer = setTimeout(show, AGAIN_AFTER_MS);
      });
    };
    let timer = setTimeout(show, FIRST_AFTER_MS);
    try {
      return await work;
    } finally {
      working = false;
      clearTimeout(timer);
    }
  }
}
