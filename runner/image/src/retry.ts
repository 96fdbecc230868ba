import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 7 * 60_000;
const LONGEST_PAUSE_MS = 2000;

/** Repeats what is safe to repeat, for long enough to outlast a restart of the gateway. */
export async function throughOutage<T>(attempt: () => Promise<T>, isOutage: (error: Error) => boolean): Promise<T> {
  const giveUpAtMs = Date.now() + PATIENCE_MS;
  for (let pauseMs = 100; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isOutage(error as Error) || Date.now() > giveUpAtMs) throw error;
      await sleep(pauseMs);
    }
  }
}
