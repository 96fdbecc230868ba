// How far each forge's log of deliveries has been read for webhooks that never arrived.

import { eq } from "drizzle-orm";
import type { Page } from "../../shared/api/route.ts";
import { type ChannelConfig, dialectOf, forgeOf } from "../../shared/channels/index.ts";
import { firstMark, isDue, type RedeliveryMark } from "../../shared/domain/forge/redelivery.ts";
import { redeliveries } from "./schema.ts";
import type { Store } from "./store.ts";

/** Keeps a mark for the channel if its forge has a log of deliveries. A mark that it has already stays. */
export function followDeliveries(db: Store["db"], channel: ChannelConfig): void {
  const log = dialectOf(channel.settings) && forgeOf(channel).deliveryLog;
  if (!log) return void forgetDeliveries(db, channel.name);
  const set = { isChannelWide: log.isChannelWide };
  db.insert(redeliveries)
    .values({ channel: channel.name, mark: firstMark(Date.now()), ...set })
    .onConflictDoUpdate({ target: redeliveries.channel, set })
    .run();
}

export function forgetDeliveries(db: Store["db"], channel: string): void {
  db.delete(redeliveries).where(eq(redeliveries.channel, channel)).run();
}

export function pageToRedeliver(
  store: Store,
  after: number,
  limit: number,
  when: "due" | "now",
): Page<{ channel: ChannelConfig; mark: RedeliveryMark }> {
  const { items: rows, next } = store.page(redeliveries, after, limit);
  const items = rows.flatMap(({ channel: name, mark, isChannelWide }) => {
    const channel = (when === "now" || isDue(mark, isChannelWide, Date.now())) && store.channel(name);
    return channel ? [{ channel, mark }] : [];
  });
  return { items, next };
}

export function markRedelivery({ db }: Store, channel: string, mark: RedeliveryMark): void {
  db.update(redeliveries).set({ mark }).where(eq(redeliveries.channel, channel)).run();
}
