import { type ChannelConfig, servesManyTenants } from "../../shared/channels/index.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { afterReplacing, type Overlapping } from "../../shared/domain/tenancy/secret-overlap.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import type { VenueSettings } from "../../shared/jobs/settings.ts";
import { channelOf } from "./applying.ts";
import { rooms } from "./schema.ts";
import type { Store } from "./store.ts";

export interface Offer extends Omit<Plan, "channels"> {
  channels: ChannelConfig[];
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
