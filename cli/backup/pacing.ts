import { setTimeout as sleep } from "node:timers/promises";
import { mapConcurrently } from "../../shared/platform/timing.ts";
import { Unreachable } from "../gateway/client.ts";

const OBJECTS_AT_ONCE = 6;
const OBJECTS_A_REPORT = 500;
const RETRY_AFTER_MS = [200, 1000];

/** An object's restart is routine, and with thousands of them it is likely. */
export async function persistently<Result>(attempt: () => Promise<Result>): Promise<Result> {
  for (const waitMs of RETRY_AFTER_MS) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      await sleep(waitMs);
    }
  }
  return attempt();
}

export function eachObject<Item, Result>(
  objects: Item[],
  verb: string,
  work: (object: Item) => Promise<Result>,
): Promise<Result[]> {
  let done = 0;
  return mapConcurrently(objects, OBJECTS_AT_ONCE, async (object) => {
    const result = await work(object);
    if (++done % OBJECTS_A_REPORT === 0) console.error(`${verb} ${done} of ${objects.length} objects …`);
    return result;
  });
}
