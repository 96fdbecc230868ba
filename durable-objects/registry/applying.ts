// Makes the Registry match an applied configuration, and says what changed.

import { eq, isNotNull, notInArray, sql } from "drizzle-orm";
import type { Applied } from "../../shared/api/views.ts";
import { type ChannelConfig, channelKind } from "../../shared/channels/index.ts";
import { findClashes } from "../../shared/config/clashes.ts";
import { type Fault, tenantPath } from "../../shared/config/faults.ts";
import type { Service } from "../../shared/config/files.ts";
import type { Wordings } from "../../shared/config/languages.ts";
import type { Plan } from "../../shared/config/plan.ts";
import type { TenantPlan } from "../../shared/config/tenant-config.ts";
import { DEFAULT_LANGUAGE } from "../../shared/domain/language/words.ts";
import { everyRoomOf, splitRoomName } from "../../shared/domain/tenancy/routing.ts";
import { MAX_TENANTS } from "../../shared/domain/util/limits.ts";
import { profilesOf } from "../../shared/jobs/plan.ts";
import { upsert } from "../storage.ts";
import { followDeliveries, forgetDeliveries } from "./redeliveries.ts";
import { awaitsResume } from "./restoring.ts";
import { channels, moves, rooms, services, tenants } from "./schema.ts";
import { type Store, storedForm } from "./store.ts";

type RoomRow = typeof rooms.$inferSelect;
type Binding = Pick<RoomRow, "tenant" | "joined">;

const MOST_ROOMS_NAMED = 5;
const START_PAUSED =
  "This gateway was restored from a backup, so new tenants start paused. Once the old gateway is stopped for good, run `tollgate resume --all`.";

export const channelOf = (room: string) => splitRoomName(room).channel;

/** Swaps the directory in. It finds every fault before its first write, and writes only what differs. */
export function apply(
  store: Store,
  offered: ChannelConfig[],
  { tenants: offeredPlans, venues, alarms, languages, defaultLanguage, operator }: Omit<Plan, "channels">,
  prune: boolean,
): Omit<Applied, "removed"> | { faults: Fault[] } {
  const { db } = store;
  const departed = new Set(store.departed(false));
  const plans = offeredPlans.filter(({ name }) => !departed.has(name));
  const held = fingerprintsIn(db, tenants);
  const listed = new Set(plans.map(({ name }) => name));
  const missing = [...held.keys()].filter((name) => !listed.has(name));
  const heldRooms = db.select().from(rooms).all();

  // A tenant that the directory leaves out keeps everything, its channels included.
  const leftOut = store.lightPlans(missing);
  const everyone = [...leftOut, ...plans];
  const wanted = new Map(offered.map((channel) => [channel.name, channel]));
  for (const { name, tenant } of heldRooms) {
    const kept =
      tenant !== null && !listed.has(tenant) && !wanted.has(channelOf(name)) && store.channel(channelOf(name));
    if (kept) wanted.set(kept.name, kept);
  }
  const bindings = bindRooms(heldRooms, everyone, wanted);

  const settings = Object.fromEntries([...wanted].map(([name, channel]) => [name, channel.settings]));
  const faults = [
    ...findClashes({ channels: settings, tenants: everyone, alarms }),
    ...findUndoneMoves(store, bindings),
    ...findJoinedByOthers(bindings),
  ];
  if (everyone.length > MAX_TENANTS) {
    faults.push({
      file: "tenants",
      key: "",
      problem: `The gateway would pass its limit of ${MAX_TENANTS} tenants.`,
      fix: "Use a second gateway.",
    });
  }
  if (faults.length > 0) return { faults };

  const inUse = Object.entries(store.venues()).filter(([venue]) =>
    everyone.some(({ jobs }) => jobs && profilesOf(jobs).some(({ settings }) => settings.venue === venue)),
  );
  const reworded = writeWordings(store, languages, leftOut);
  const tables = [
    ...(store.putVenues({ ...Object.fromEntries(inUse), ...venues }) ? ["venues"] : []),
    ...(store.putAlertSettings(alarms) ? ["alarms"] : []),
    ...(store.putDefaultLanguage(defaultLanguage) ? ["defaults.language"] : []),
    ...(store.putOperator(operator) ? ["operator"] : []),
  ];
  // A channel also holds the ids of the repositories that tenants name, and those are no setting of tollgate.toml.
  const edited = [...new Set([...fingerprintsIn(db, channels).keys(), ...wanted.keys()])].filter(
    (name) => JSON.stringify(store.channel(name)?.settings) !== JSON.stringify(wanted.get(name)?.settings),
  );
  const changedChannels = writeChannels(store, wanted);
  const changed = new Set([...writeTenants(store, plans, held), ...writeRooms(store, heldRooms, bindings)]);
  for (const [room, { tenant }] of bindings) if (tenant && changedChannels.has(channelOf(room))) changed.add(tenant);
  for (const plan of everyone) if (reworded.includes(languageOf(plan))) changed.add(plan.name);
  for (const name of changed) store.touch(name);
  const left = missing.filter((name) => !departed.has(name));
  for (const name of prune ? left : [])
    if (store.tenant(name)?.suspension !== "suspended") store.suspend(name, "suspended");
  const addsPaused = awaitsResume(store) && plans.some(({ name }) => !held.has(name));
  return {
    changed: [...changed].sort(),
    changed_settings: [...tables, ...edited.map((name) => `channels.${name}`)].sort(),
    missing: left,
    warnings: [...strandedRooms(heldRooms, bindings, wanted), ...(addsPaused ? [START_PAUSED] : [])],
  };
}

function fingerprintsIn(db: Store["db"], table: typeof tenants | typeof channels): Map<string, string> {
  const rows = db.select({ name: table.name, fingerprint: table.fingerprint }).from(table).all();
  return new Map(rows.map(({ name, fingerprint }) => [name, fingerprint]));
}

/** The directory wins over an invitation, and otherwise leaves it be, even while its channel is away. */
function bindRooms(
  held: RoomRow[],
  plans: TenantPlan[],
  channelsByName: Map<string, ChannelConfig>,
): Map<string, Binding> {
  const bindings = new Map<string, Binding>();
  for (const { name, tenant, joined } of held) {
    const channel = channelsByName.get(channelOf(name));
    if (joined && (!channel || channelKind(channel.settings).shareable)) bindings.set(name, { tenant, joined });
  }
  for (const plan of plans) for (const room of plan.rooms) bindings.set(room, { tenant: plan.name, joined: false });
  return bindings;
}

/** One warning for each channel that can no longer serve the rooms that were joined on it. */
function strandedRooms(held: RoomRow[], bindings: Map<string, Binding>, wanted: Map<string, ChannelConfig>): string[] {
  const stranded = held.filter(({ name, joined }) => joined && !(bindings.has(name) && wanted.has(channelOf(name))));
  return [...Map.groupBy(stranded, ({ name }) => channelOf(name))].map(([channel, all]) => {
    const some = all.slice(0, MOST_ROOMS_NAMED).map(({ name, tenant }) => `${name} (${tenant})`);
    const named = some.join(", ") + (all.length > some.length ? ` and ${all.length - some.length} more` : "");
    return wanted.has(channel)
      ? `channels.${channel}: It is no longer a chat bot, so the rooms that /join bound on it are unbound: ${named}.`
      : `channels.${channel}: It is not in this directory. The rooms that /join bound on it are dormant until it is back: ${named}. \`tollgate tenant unbind\` gives one up.`;
  });
}

function findUndoneMoves({ db }: Store, bindings: Map<string, Binding>): Fault[] {
  const moved = db.select().from(moves).all();
  return moved.flatMap(({ name, origin }) => {
    const [claimant, owner] = [bindings.get(name)?.tenant, bindings.get(origin)?.tenant];
    if (!claimant || !owner || claimant === owner) return [];
    const problem = `"${name}" is the new id of "${origin}", which belongs to "${owner}".`;
    const fix = "Remove it from one of them: a room has one tenant.";
    return [{ file: tenantPath(claimant), key: "rooms", problem, fix }];
  });
}

/** The directory does not list a joined room, so only here can it be seen to lie under another tenant's `CHANNEL:*`. */
function findJoinedByOthers(bindings: Map<string, Binding>): Fault[] {
  return [...bindings].flatMap(([room, { tenant, joined }]) => {
    const claimant = joined && bindings.get(everyRoomOf(room))?.tenant;
    if (!claimant || claimant === tenant) return [];
    const problem = `"${everyRoomOf(room)}" includes "${room}", which /join bound to "${tenant}".`;
    const fix = `List this tenant's rooms one by one, or run \`tollgate tenant unbind ${tenant} ${room}\`.`;
    return [{ file: tenantPath(claimant), key: "rooms", problem, fix }];
  });
}

const languageOf = ({ language }: TenantPlan) => language ?? DEFAULT_LANGUAGE;

/** Gives the languages that changed. One whose file is gone is kept while a tenant that is left out speaks it. */
function writeWordings(store: Store, wanted: Wordings, leftOut: TenantPlan[]): string[] {
  const kept = new Set(leftOut.map(languageOf));
  const tags = new Set([...store.wordingTags().filter((tag) => !kept.has(tag)), ...Object.keys(wanted)]);
  return [...tags].filter((tag) => store.putWording(tag, wanted[tag]));
}

function writeChannels({ db, vault }: Store, wanted: Map<string, ChannelConfig>): Set<string> {
  const held = fingerprintsIn(db, channels);
  const changed = new Set<string>();
  for (const [name, channel] of wanted) {
    const fingerprint = vault.fingerprint(channel);
    if (held.get(name) === fingerprint) continue;
    upsert(db, channels, { name }, { fingerprint, ciphertext: vault.encrypt(`channel ${name}`, channel) });
    followDeliveries(db, channel);
    changed.add(name);
  }
  for (const name of held.keys()) {
    if (wanted.has(name)) continue;
    forgetDeliveries(db, name);
    db.delete(channels).where(eq(channels.name, name)).run();
    changed.add(name);
  }
  return changed;
}

function writeTenants(store: Store, plans: TenantPlan[], held: Map<string, string>): string[] {
  const { db, vault } = store;
  const suspension = awaitsResume(store) ? "paused" : null;
  const serviceFingerprints = new Map<Service, string>();
  const writeService = (service: Service) => {
    const fingerprint = vault.fingerprint(service);
    db.insert(services)
      .values({ fingerprint, ciphertext: vault.encrypt(`service ${fingerprint}`, service) })
      .onConflictDoNothing()
      .run();
    serviceFingerprints.set(service, fingerprint);
    return fingerprint;
  };
  const changed = plans.flatMap((plan) => {
    const { chat } = plan;
    const service = chat && (serviceFingerprints.get(chat.service) ?? writeService(chat.service));
    const { stored, fingerprint } = storedForm(vault, plan, service);
    if (held.get(plan.name) === fingerprint) return [];
    const set = {
      fingerprint,
      service,
      awaitsActivation: true,
      ciphertext: vault.encrypt(`tenant ${plan.name}`, stored),
    };
    db.insert(tenants)
      .values({
        name: plan.name,
        version: sql`coalesce((SELECT last_version FROM lifecycles WHERE tenant = ${plan.name}), 0)`,
        heldVersion: 0,
        suspension,
        ...set,
      })
      .onConflictDoUpdate({ target: tenants.name, set })
      .run();
    return [plan.name];
  });
  const used = db.select({ used: tenants.service }).from(tenants).where(isNotNull(tenants.service));
  db.delete(services).where(notInArray(services.fingerprint, used)).run();
  return changed;
}

/** Gives the tenants that gained or lost a room. */
function writeRooms({ db }: Store, heldRooms: RoomRow[], bindings: Map<string, Binding>): string[] {
  const held = new Map(heldRooms.map((room) => [room.name, room]));
  return [...new Set([...held.keys(), ...bindings.keys()])].flatMap((name) => {
    const before = held.get(name);
    const { tenant, joined } = bindings.get(name) ?? { tenant: null, joined: false };
    if (before?.tenant === tenant && before.joined === joined) return [];
    const former = before?.releasing ?? before?.tenant ?? null;
    upsert(db, rooms, { name }, { tenant, joined, releasing: former === tenant ? null : former });
    return [tenant, before?.tenant].filter((affected) => typeof affected === "string");
  });
}
