// What happens to a secret that is replaced: it is still accepted for a while, and may not be applied again.

import { eq } from "drizzle-orm";
import { type ChannelConfig, servesManyTenants } from "../../shared/channels/index.ts";
import type { Fault } from "../../shared/config/faults.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { placeName, type SlotLocation } from "../../shared/config/secrets.ts";
import { afterReplacing, type Overlapping } from "../../shared/domain/tenancy/secret-overlap.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import type { VenueSettings } from "../../shared/jobs/settings.ts";
import { upsert } from "../storage.ts";
import { channelOf } from "./applying.ts";
import { retiredSecrets, rooms, secretPlaces } from "./schema.ts";
import type { Store } from "./store.ts";

type PlaceRow = typeof secretPlaces.$inferSelect;

export interface Offer extends Omit<Plan, "channels"> {
  channels: ChannelConfig[];
}

/**
 * What each place held last, and which values were replaced, all by fingerprint. A place is remembered after it has
 * left the directory, so that leaving retires nothing and coming back with another value does.
 */
export class SecretHistory {
  readonly #db: Store["db"];
  readonly #places: Map<string, PlaceRow>;

  constructor({ db }: Store) {
    this.#db = db;
    const rows = db.select().from(secretPlaces).all();
    this.#places = new Map(rows.map((row) => [placeName(row), row]));
  }

  at(place: SlotLocation): PlaceRow | undefined {
    return this.#places.get(placeName(place));
  }

  naming(stored: string): PlaceRow[] {
    return [...this.#places.values()].filter((row) => row.stored === stored);
  }

  /** A place that never gave a value up is not bringing it back. */
  refusals(wanted: PlaceRow[]): Fault[] {
    return wanted.flatMap((row) => (this.at(row)?.fingerprint === row.fingerprint ? [] : this.refusal(row)));
  }

  refusal({ file, key, fingerprint }: SlotLocation & { fingerprint: string }): Fault[] {
    const retired = this.#db.select().from(retiredSecrets).where(eq(retiredSecrets.fingerprint, fingerprint)).get();
    if (!retired) return [];
    const problem = `That value was replaced on ${isoTime(retired.atMs)}, and is retired.`;
    const fix = `Use the current value. If replacing it was a mistake, run \`tollgate secret reinstate ${fingerprint}\` first.`;
    return [{ file, key, problem, fix, retired: fingerprint }];
  }

  /** Writes only what differs. A value that another place goes on using, as with a shared model key, is not retired. */
  record(wanted: PlaceRow[], inUse: ReadonlySet<string>): void {
    for (const row of wanted) {
      const before = this.at(row);
      if (before?.fingerprint === row.fingerprint && before.stored === row.stored) continue;
      if (before && !inUse.has(before.fingerprint)) {
        const retired = { fingerprint: before.fingerprint, atMs: Date.now() };
        this.#db.insert(retiredSecrets).values(retired).onConflictDoNothing().run();
      }
      const { file, key, ...secret } = row;
      upsert(this.#db, secretPlaces, { file, key }, secret);
      this.#places.set(placeName(row), row);
    }
  }

  reinstate(fingerprint: string): boolean {
    const found = eq(retiredSecrets.fingerprint, fingerprint);
    return this.#db.delete(retiredSecrets).where(found).returning().all().length > 0;
  }
}

/** Gives each channel and venue the former secrets that it goes on taking, with a warning for each that is new. */
export function withOverlaps(
  store: Store,
  offer: Offer,
  overlapMs: number,
  isInUse: (secret: string) => boolean,
): { offer: Offer; warnings: string[] } {
  const nowMs = Date.now();
  const warnings: string[] = [];
  const carry = (holder: string, held: Overlapping, before: string, after: string): Overlapping => {
    const all = before === after ? (held.former ?? []) : afterReplacing(before, held, overlapMs, nowMs);
    // A value that has moved to another place must not open both.
    const former = all.filter(({ secret }) => !isInUse(secret));
    const begun = former.find(({ secret }) => secret === before);
    if (begun) {
      warnings.push(
        `${holder}: The old secret is still taken until ${isoTime(begun.untilMs)}. Give its sender the new one. \`tollgate secret end-overlap ${holder}\` ends that sooner.`,
      );
    }
    return former.length > 0 ? { former } : {};
  };

  const handedOver = changingHands(store, offer);
  const channels = offer.channels.map(({ former: _, ...channel }) => {
    const { name, settings } = channel;
    const held = store.channel(name);
    // Whoever has the old secret spoke for the old tenant, and must not speak for the new.
    if (held?.settings.kind !== settings.kind || (handedOver.has(name) && !servesManyTenants(settings))) return channel;
    return { ...channel, ...carry(`channels.${name}`, held, held.settings.webhook_secret, settings.webhook_secret) };
  });
  const heldVenues = new Map(Object.entries(store.venues()));
  const venues = Object.entries(offer.venues).map(([name, { former: _, ...venue }]): [string, VenueSettings] => {
    const held = heldVenues.get(name);
    if (held?.kind !== "runner" || venue.kind !== "runner") return [name, venue];
    return [name, { ...venue, ...carry(`venues.${name}`, held, held.token, venue.token) }];
  });
  return { offer: { ...offer, channels, venues: Object.fromEntries(venues) }, warnings };
}

/** The channels on which a tenant is about to get its first room. */
function changingHands({ db }: Store, { tenants }: Offer): Set<string> {
  const bound = db.select({ name: rooms.name, tenant: rooms.tenant }).from(rooms).all();
  const served = new Set(bound.map(({ name, tenant }) => `${channelOf(name)} ${tenant}`));
  return new Set(
    tenants.flatMap((plan) => plan.rooms.map(channelOf).filter((channel) => !served.has(`${channel} ${plan.name}`))),
  );
}
