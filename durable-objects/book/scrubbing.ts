// SQLite leaves what is deleted in its free space and its log, and a Durable Object may run no statement that clears them.
// So on an operator's own machine the book holds still, while the process that runs the Worker rewrites its file.

import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import { logError } from "../../shared/platform/log.ts";
import { sleep } from "../../shared/platform/timing.ts";
import { namesOf, quoted } from "../archive/snapshot.ts";
import type { Env } from "../env.ts";

const TRIES_LEFT = "scrubs-left";
/** A try that takes 30 s resets the object, so it must not go on for ever. */
const MOST_TRIES = 5;
const PAGES_A_MERGE = 100;

/** Call it in the transaction that removes something. Cloudflare has no file to rewrite. */
export function needScrub({ storage }: DurableObjectState, env: Env): void {
  if (env.DISK) storage.kv.put(TRIES_LEFT, MOST_TRIES);
}

/** If this fails or the gateway dies, the object's alarm must call it again. */
export async function scrubIfNeeded(ctx: DurableObjectState, { DISK }: Env): Promise<void> {
  const { storage } = ctx;
  if (!DISK || !storage.kv.get(TRIES_LEFT)) return;
  await comeBackSoon(storage);
  // The try below merges whatever this leaves, and counts its failures.
  await mergeIndexes(storage.sql).catch((error) => logError("scrub-failed", error));
  await ctx.blockConcurrencyWhile(async () => {
    const left = storage.kv.get<number>(TRIES_LEFT);
    if (!left) return;
    storage.kv.put(TRIES_LEFT, left - 1);
    await comeBackSoon(storage);
    try {
      // Only what has changed since is left to merge.
      for (const index of namesOf(storage.sql, "virtual").map(quoted))
        storage.sql.exec(`INSERT INTO ${index} (${index}) VALUES ('optimize')`);
      await storage.sync();
      const response = await DISK.fetch(`http://disk/${ctx.id}`, { method: "POST" });
      if (!response.ok) throw new Error(await response.text());
      storage.kv.delete(TRIES_LEFT);
    } catch (error) {
      logError("scrub-failed", error);
    }
  });
}

async function comeBackSoon(storage: DurableObjectStorage): Promise<void> {
  await storage.setAlarm(Math.min((await storage.getAlarm()) ?? Number.POSITIVE_INFINITY, Date.now() + MINUTE_MS));
}

/** A search index keeps a deleted row's words until it is merged. That goes in parts, since every object waits for each. */
async function mergeIndexes(sql: SqlStorage): Promise<void> {
  const changes = () => Number([...sql.exec("SELECT total_changes()").raw()][0]?.[0]);
  for (const index of namesOf(sql, "virtual").map(quoted)) {
    // A negative size starts a merge of everything. SQLite counts a part that finds nothing to do as one change.
    for (let pages = -PAGES_A_MERGE; ; pages = PAGES_A_MERGE) {
      const before = changes();
      sql.exec(`INSERT INTO ${index} (${index}, rank) VALUES ('merge', ${pages})`);
      if (changes() - before < 2) break;
      await sleep(1);
    }
  }
}
